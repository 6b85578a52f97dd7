"""From tables of events to the logs that models learn from and are scored on."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from foreshock.compiled import Ints
from foreshock.errors import InputError
from foreshock.events import no_events
from foreshock.feedback import SILENT, Feedback
from foreshock.models.contract import Basis
from foreshock.models.log import EventLog, clock_resolution
from foreshock.settings.reading import Reading
from foreshock.streams.state.hashing import hash_texts
from foreshock.streams.state.ordering import TIE_STEPS, space_ties

if TYPE_CHECKING:
    from foreshock.connectors.reading import SortedLog

MOST_EVENTS = 2_000_000
"""A fit takes this many events at most, so that its memory does not grow with the log."""
_FEWEST_KEYS = 20


class Sample(NamedTuple):
    events: pl.DataFrame
    coverage: float
    """The share of all the events of its span that it holds."""


def sample_keys(parts: Iterable[pl.DataFrame]) -> Sample:
    """Whole keys, up to `MOST_EVENTS`, so that the span and its cycles are kept. Of a few busy keys, the latest."""
    held, size, highest, coverage = [no_events()], 0, np.uint64(2**64 - 1), 1.0
    for part in chain(parts, [None]):
        if part is not None:
            held.append(part if coverage == 1 else part.filter(hash_texts(part["key"]) <= highest))
            size += held[-1].height
        if size > (MOST_EVENTS if part is None else 2 * MOST_EVENTS):
            events = pl.concat(held)
            hashes = hash_texts(events["key"])
            keys, counts = np.unique(hashes, return_counts=True)
            fitting = int(np.cumsum(counts).searchsorted(MOST_EVENTS, "right"))
            if (kept := max(fitting, _FEWEST_KEYS)) < len(keys):
                highest = keys[kept - 1]
                events = events.filter(hashes <= highest)
            coverage *= events.height / size
            held = [events.sort("time", maintain_order=True).tail(MOST_EVENTS)]
            size = held[0].height
    return Sample(pl.concat(held).sort("time", maintain_order=True), coverage)


def read_log(source: "SortedLog", reading: Reading, stop: int | None = None, feedback: Feedback = SILENT) -> EventLog:
    """The log to learn from: the source's events before position `stop`."""
    stop = source.count if stop is None else stop
    parts = (source.slice(start, min(MOST_EVENTS, stop - start)) for start in range(0, stop, MOST_EVENTS))
    events, coverage = sample_keys(parts)
    if events.height < stop:
        keys = f"a sample of {events['key'].n_unique():,} keys" if coverage < 1 else "the latest"
        feedback.note(f"Learning from {events.height:,} of {stop:,} events: {keys}.")
    return replace(build_log(events, reading, source.clock.dated), coverage=coverage)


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
