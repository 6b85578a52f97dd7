"""From tables of events to the logs that models learn from and are scored on."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from foreshock.compiled import Ints
from foreshock.errors import InputError
from foreshock.feedback import SILENT, Feedback
from foreshock.models.contract import Basis
from foreshock.models.log import EventLog, clock_resolution
from foreshock.settings.reading import Reading
from foreshock.streams.state.ordering import TIE_STEPS, space_ties

if TYPE_CHECKING:
    from foreshock.connectors.reading import SortedLog

MOST_EVENTS = 2_000_000
"""A fit takes the latest this many events, so that its memory does not grow with the log."""


def read_log(source: "SortedLog", reading: Reading, stop: int | None = None, feedback: Feedback = SILENT) -> EventLog:
    """The log to learn from: the source's events before position `stop`."""
    stop = source.count if stop is None else stop
    start = max(stop - MOST_EVENTS, 0)
    if start:
        feedback.note(f"Learning from the latest {MOST_EVENTS:,} of {stop:,} events.")
    return build_log(source.slice(start, stop - start), reading, source.clock.dated)


def build_log(
    events: pl.DataFrame, reading: Reading, dated: bool, basis: Basis | None = None, end: int | None = None
) -> EventLog:
    """One sequence for each key, in the order of their names. With a basis, label codes are that model's."""
    if events.is_empty():
        raise InputError("there are no events to learn from before that time; give a later --warmup or --until")
    names = basis.names if basis else tuple(events["label"].unique().sort())
    keys = _codes(events["key"], events["key"].unique().sort())
    labels, times = _codes(events["label"], pl.Series(names, dtype=pl.String)), events["time"].to_numpy()
    resolution = basis.resolution if basis else clock_resolution(times)
    if reading.ties == "ordered":
        resolution = resolution if basis else max(resolution // TIE_STEPS, 1)
        order = np.lexsort((times, keys))
        keys, labels, times = keys[order], labels[order], space_ties(keys[order], times[order], resolution)
    end = None if end is None else max(end, int(times.max()))
    open_ended = reading.key_ends == "log-end"
    return EventLog.build(
        names, keys, labels, times, end=end, resolution=resolution, dated=dated, open_ended=open_ended
    )


def _codes(texts: pl.Series, names: pl.Series) -> Ints:
    return texts.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64).fill_null(len(names)).to_numpy()
