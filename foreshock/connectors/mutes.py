"""The mutes of a deployment, one object each in the store."""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace

from foreshock.basics.text import as_json
from foreshock.connectors.store import Store
from foreshock.domain.mutes import Mute
from foreshock.migrations import FORMAT, upgrade

_FOLDER = "mutes/"


def read_mutes(store: Store) -> tuple[Mute, ...]:
    mutes = []
    for name in store.list(_FOLDER):
        with suppress(FileNotFoundError):
            fields = store.read_json(_FOLDER + name)
            mutes.append(Mute(**upgrade("mute", fields, fields.pop("format", 1), store.describe(_FOLDER + name))))
    return tuple(mutes)


def write_mute(store: Store, mute: Mute) -> None:
    store.write(f"{_FOLDER}{mute.id}.json", as_json({"format": FORMAT} | asdict(mute)))


def add_mutes(store: Store, mutes: Iterable[Mute]) -> None:
    """What somebody has just done. To do it again, say with a new reason, leaves its time as it was."""
    now, earlier = time.time_ns(), {mute.action: mute.made for mute in read_mutes(store)}
    for mute in mutes:
        write_mute(store, replace(mute, made=earlier.get(mute.action) or now))


def replace_mutes(store: Store, source: str, mutes: Iterable[Mute]) -> int:
    """Put these, with ids of their own, in place of those that this source gave before. Gives how many went."""
    prefix = f"{_digest(source)}-"
    named = [replace(mute, id=prefix + _digest(repr((mute.key, mute.start, mute.length)))) for mute in mutes]
    add_mutes(store, named)
    kept = {mute.id for mute in named}
    gone = [mute for mute in read_mutes(store) if mute.id.startswith(prefix) and mute.id not in kept]
    for mute in gone:
        remove_mute(store, mute)
    return len(gone)


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=5).hexdigest()


def remove_mute(store: Store, mute: Mute) -> None:
    store.remove(f"{_FOLDER}{mute.id}.json")
