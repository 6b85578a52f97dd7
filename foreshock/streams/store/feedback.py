"""What operators say of incidents. It is kept as mutes, and so reaches every shard the way that those do."""

import glob
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import digest
from foreshock.connectors.mutes import add_mutes, read_mutes, remove_mute
from foreshock.connectors.store import Store
from foreshock.domain.mutes import Mute
from foreshock.streams.store.overview import all_published, written_in

_MOST_KEPT = 200
"""Mutes of acknowledgements. Every shard is sent them all, so the oldest go."""
_INCIDENT = ["incident", "key", "kind", "label", "t", "score", "message"]
_SITUATION = ["situation", "status", "incidents", "message"]


class Said(NamedTuple):
    message: str
    """Of the incident or situation."""
    mutes: list[Mute]


def acknowledge(store: Store, name: str, reason: str) -> Said:
    """A mute that stops nothing is kept for each kind and label, to say that they mattered."""
    incidents, situations = _known(store)
    message, mutes = _said("ack", name, reason, incidents, situations)
    alike = {(mute.kind, mute.label): replace(mute, stops_alerts=False, below=None) for mute in reversed(mutes)}
    added = list(alike.values())[-_MOST_KEPT // 10 :]
    add_mutes(store, added)
    in_hand = set(situations.filter(pl.col("status") != "resolved")["situation"])
    kept = [mute for mute in read_mutes(store) if mute.about and mute.below is None]
    for mute in sorted(kept, key=lambda mute: (-(mute.made or 0), -mute.start))[_MOST_KEPT:]:
        if (mute.page or mute.about) not in in_hand:
            remove_mute(store, mute)
    return Said(message, added)


def dismiss(store: Store, name: str, reason: str) -> Said:
    """A mute for each incident concerned."""
    said = _said("dismiss", name, reason, *_known(store))
    add_mutes(store, said.mutes)
    return said


def undo(store: Store, name: str) -> list[Mute]:
    """Remove the mute or the action with this id; or else all that was said of this incident or situation."""
    mutes = read_mutes(store)
    found = [mute for mute in mutes if name in (mute.id, mute.action)]
    about = {each for mute in mutes for each in (mute.about, mute.incident) if name and each and each.startswith(name)}
    if not found and len(about) > 1:
        raise InputError(f"more than one incident or situation has an id that starts with {name!r}")
    if not (found := found or [mute for mute in mutes if about & {mute.about, mute.incident}]):
        raise InputError(f"there is no mute {name!r} in {store.place}; see `foreshock mute list`")
    for mute in found:
        remove_mute(store, mute)
    return found


def _said(verb: str, name: str, reason: str, incidents: pl.DataFrame, situations: pl.DataFrame) -> Said:
    """A dismissal for each incident that is concerned, in time order. Saying it again gives the same ids."""
    found = _find(name, incidents, situations)
    about = found.get("situation") or found["incident"]
    page = next(iter(situations.filter(pl.col("incidents").list.contains(about)).reverse()["situation"]), None)
    common = Mute(digest(f"{verb} {about}")[:8], 0, 0, "", stops_learning=False, reason=reason, below=0, about=about)
    common = replace(common, page=found.get("situation") or page)
    concerned = incidents.filter(pl.col("incident").is_in(found.get("incidents") or [about])).sort("t", "incident")
    return Said(found["message"], [_of(each, common) for each in concerned.to_dicts()] or [common])


def _of(incident: dict[str, Any], common: Mute) -> Mute:
    """A silence's label is only the likeliest of several, so it is left out."""
    return replace(
        common,
        id=f"{common.id}-{incident['incident'][:8]}",
        start=round(incident["t"] * SECOND),
        key=glob.escape(incident["key"]),
        label=glob.escape(incident["label"]) if incident["label"] and incident["kind"] != "silence" else "*",
        kind=incident["kind"],
        below=incident["score"],
        incident=incident["incident"],
    )


def _known(store: Store) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those that the page can show, and all of a run whose folder is the store."""
    incidents, situations = [written_in(store, "alerts").select(_INCIDENT)], [written_in(store, "situations")]
    statuses = all_published(store, "status")
    trees = *statuses, *all_published(store, "details"), *all_published(store, "incidents")
    incidents += [tree["incidents"] for tree in trees]
    situations += [status["situations"] for status in statuses]
    peaks = pl.concat(incidents, how="diagonal").select(_INCIDENT).with_columns(pl.col("score").max().over("incident"))
    latest = pl.concat(situations, how="diagonal").select(_SITUATION)
    latest = latest.unique("situation", keep="last", maintain_order=True)
    return peaks.unique("incident", keep="first"), latest


def _find(name: str, incidents: pl.DataFrame, situations: pl.DataFrame) -> dict[str, Any]:
    found = [
        row
        for table in (incidents, situations)
        for row in table.filter(pl.nth(0).str.starts_with(name)).head(2).to_dicts()
    ]
    if len(found) != 1:
        how_many = "more than one" if found else "no"
        raise InputError(f"{how_many} open or recent incident or situation has an id that starts with {name!r}")
    return found[0]
