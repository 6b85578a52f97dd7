"""A run's folder belongs to one job, which one process works on at a time."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foreshock.basics.errors import InputError
from foreshock.basics.text import as_json
from foreshock.connectors.sinks.files import NAMES
from foreshock.connectors.store import Store
from foreshock.settings import OPTIONS, Settings, flag

SUMMARY = "summary.json"
_JOB, _LOCK = "job.json", ".lock"
_SHAPING = {option.name for option in OPTIONS if option.shapes_result}


def make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / _LOCK).touch()
    except OSError as error:
        raise InputError(f"cannot write to the folder {out}: {error.strerror}") from None


@contextmanager
def claimed(out: Path, source: str, settings: Settings) -> Iterator[None]:
    """Hold the folder for the job with this source and these settings, if it is free or already that job's."""
    options = settings.model_dump(mode="json", include=_SHAPING, exclude_unset=True, warnings=False)
    job = {"source": hashlib.sha256(source.encode()).hexdigest(), "options": options}
    make_folder(out)
    try:
        lock = FileLock(out / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {out}") from None
    with lock:
        folder, store = Store(out), Store(settings.store or out)
        # A run that stopped before it had a model or a checkpoint left nothing worth keeping.
        begun = store.list("checkpoints") or store.list("serving") or folder.is_file(SUMMARY)
        if begun and folder.is_file(_JOB):
            _check_same(folder.read_json(_JOB), job, out)
        elif begun:
            raise InputError(f"{store.place} holds another job's results; choose a new --out or --store")
        elif not folder.is_file(_JOB) and (taken := [n for n in NAMES if folder.is_file(f"{n}.jsonl")]):
            raise InputError(f"{out} already holds {taken[0]}.jsonl; choose a new --out")
        else:
            folder.write(_JOB, as_json(job))
        yield


def _check_same(theirs: dict[str, Any], ours: dict[str, Any], out: Path) -> None:
    # An option that an earlier release took once may now be a list.
    before, now = (
        {name: v if isinstance(v, list) else [v] for name, v in job["options"].items()} for job in (theirs, ours)
    )
    changed = sorted(flag(name) for name in _SHAPING if before.get(name) != now.get(name))
    if changed or theirs["source"] != ours["source"]:
        difference = f"other options ({', '.join(changed)})" if changed else "other input"
        raise InputError(f"{out} holds a run with {difference}; choose a new --out, or remove that folder")
