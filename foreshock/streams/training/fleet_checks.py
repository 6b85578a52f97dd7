"""Reads the fleet for a finished log, and says how well the two match."""

import polars as pl

from foreshock.connectors.reading import SortedLog, read_fleet
from foreshock.errors import InputError
from foreshock.feedback import Feedback
from foreshock.fleet import Fleet
from foreshock.settings import Settings
from foreshock.streams.state.fleet_index import MOST_LINKS, index_of
from foreshock.text import counted

_PART = 2**19


def fleet_of(source: SortedLog, settings: Settings, feedback: Feedback) -> Fleet:
    fleet = read_fleet(settings, settings, source.clock.dated)
    if fleet.version:
        keys = pl.Series("key", [], pl.String)
        for start in range(0, source.count, _PART):
            keys = keys.append(source.slice(start, _PART)["key"].unique()).unique()
        check_keys(fleet, keys, feedback)
    return fleet


def check_keys(fleet: Fleet, keys: pl.Series, feedback: Feedback) -> None:
    """`keys` are the log's, each once. A table that has none of them is a mistake."""
    for option, listed in ("--key-table", fleet.keys["key"]), ("--topology", fleet.links["key"].unique().sort()):
        shared = int(keys.is_in(listed.implode()).sum())
        if len(listed) and not shared:
            raise InputError(f"{option}: none of its keys is in the log. It has {listed[0]!r}, the log {keys.min()!r}")
        if len(listed) and shared < max(len(keys), len(listed)):
            lacking, unheard = counted(len(keys) - shared, "key"), len(listed) - shared
            feedback.note(f"{option} lacks {lacking} of the log, and the log has no event of {unheard:,} of its keys.")
    if hubs := index_of(fleet).hubs:
        feedback.note(f"--topology: {counted(hubs, 'key')} with over {MOST_LINKS} links will give and take no context.")
