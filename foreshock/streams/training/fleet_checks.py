"""Reads the fleet for a finished log, and says how well the two match."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts
from foreshock.basics.progress import Feedback
from foreshock.basics.text import counted, matches
from foreshock.connectors.reading import SortedLog, read_fleet
from foreshock.domain.fleet import Fleet
from foreshock.settings import Settings
from foreshock.settings.risk import Risk
from foreshock.streams.risk.hindsight import Watch, written_afterwards
from foreshock.streams.risk.questions import questions
from foreshock.streams.state.fleet_index import MOST_LINKS, index_of

_PART = 2**19


def fleet_of(source: SortedLog, settings: Settings, feedback: Feedback) -> Fleet:
    fleet = read_fleet(settings, settings, source.clock.dated)
    if fleet.version:
        keys = pl.Series("key", [], pl.String)
        for start in range(0, source.count, _PART):
            keys = keys.append(source.slice(start, _PART)["key"].unique()).unique()
        check_keys(fleet, keys, feedback)
    return known_beforehand(fleet, (source.slice(start, _PART) for start in range(0, source.count, _PART)), settings)


def known_beforehand(fleet: Fleet, log: Iterable[pl.DataFrame], settings: Risk) -> Fleet:
    """Less the columns that tell how this log turned out. Learning looks too, but sees only the log's start."""
    if not (settings.target and fleet.attributes.width):
        return fleet

    def matching(events: pl.DataFrame, *globs: str) -> pl.DataFrame:
        return events.filter(pl.col("label").is_in([z for z in events["label"].unique() if matches(z, *globs)]))

    found = [(part["time"][0], part["time"][-1], matching(part, *settings.target)) for part in log if part.height]
    if not found:
        return fleet
    firsts, lasts, parts = zip(*found, strict=True)
    index, reasons = index_of(fleet), dict[str, str]()
    since, until = index.service_of(index.listed)
    watch = Watch(index.listed, np.maximum(since, firsts[0]), np.minimum(until, lasts[-1]))
    for target, horizon in questions(settings):
        its = matching(pl.concat(parts), target)
        reasons |= written_afterwards(index, watch, hash_texts(its["key"]), its["time"].to_numpy(), horizon)
    return fleet.without(reasons)


def check_keys(fleet: Fleet, keys: pl.Series, feedback: Feedback) -> None:
    """`keys` are the log's, each once. A table that has none of them is a mistake."""
    for option, listed in ("--key-table", fleet.keys["key"]), ("--topology", fleet.links["key"].unique().sort()):
        shared = int(keys.is_in(listed.implode()).sum())
        if len(listed) and not shared:
            raise InputError(f"{option}: none of its keys is in the log. It has {listed[0]!r}, the log {keys.min()!r}")
        if len(listed) and shared < len(keys):
            feedback.warn(f"{option} lacks {counted(len(keys) - shared, 'key')} of the log.")
        if shared < len(listed):
            feedback.note(f"{option} has {counted(len(listed) - shared, 'key')} with no event in the log.")
    if hubs := index_of(fleet).hubs:
        feedback.warn(f"--topology: {counted(hubs, 'key')} with over {MOST_LINKS} links will give and take no context.")
