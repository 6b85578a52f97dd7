"""Holds events until the watermark passes, then releases them in an order that arrival cannot change."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.compiled import Flags, Hashes, Ints
from foreshock.durations import FOREVER, NEVER
from foreshock.events import no_events
from foreshock.models.log import Batch
from foreshock.streams.state.fleet_index import is_context
from foreshock.streams.state.hashing import hash_texts

TIE_STEPS = 1000
"""Ordered ties are spaced by this fraction of the clock's resolution."""


class Arrivals(NamedTuple):
    """Events by time, then key, then context before the key's own, then label (or row, where ties are ordered)."""

    times: Ints
    keys: Hashes
    labels: Hashes
    linked: Flags
    """Which are context."""
    positions: Ints
    """Where each event is in `table`, which has its key and label as text."""
    table: pl.DataFrame

    def take(self, chosen: Flags | slice) -> "Arrivals":
        columns = self.times[chosen], self.keys[chosen], self.labels[chosen], self.linked[chosen]
        return Arrivals(*columns, self.positions[chosen], self.table)

    def texts(self, column: str, events: Ints) -> list[str]:
        return self.table[column].gather(self.positions[events]).to_list()


def arrange(events: pl.DataFrame, ordered_ties: bool) -> Arrivals:
    times = events["time"].to_numpy()
    keys, labels = hash_texts(events["key"]), hash_texts(events["label"])
    linked = is_context(events["label"])
    order = np.argsort(times, kind="stable")
    times = times[order]
    repeats = times[1:] == times[:-1]
    if repeats.any():
        tied = np.flatnonzero(np.r_[repeats, False] | np.r_[False, repeats])
        rows = order[tied]
        order[tied] = rows[np.lexsort((rows if ordered_ties else labels[rows], ~linked[rows], keys[rows], times[tied]))]
    return Arrivals(times, keys[order], labels[order], linked[order], order, events)


def space_ties(keys: Hashes | Ints, times: Ints, step: int) -> Ints:
    """Move the k-th event of a key's instant k steps later. It does not depend on how many follow."""
    ranks = np.arange(len(times)) - Batch(keys.view(np.int64), times, times).instant_starts()
    spaced: Ints = times + np.minimum(ranks, TIE_STEPS - 1) * step
    return spaced


class ReorderBuffer:
    """Every event before the watermark has been released; one that comes with such a time is late."""

    def __init__(self) -> None:
        self.watermark = NEVER
        self._waiting: list[pl.DataFrame] = []

    @property
    def waiting(self) -> pl.DataFrame:
        return pl.concat(self._waiting) if self._waiting else no_events()

    def earliest(self) -> int:
        return min((int(events["time"].to_numpy().min()) for events in self._waiting), default=FOREVER)

    def add(self, events: pl.DataFrame) -> pl.DataFrame:
        """Take the events that are on time, and give back the late ones."""
        late, on_time = _divide(events, self.watermark)
        if on_time.height:
            self._waiting.append(on_time)
        return late

    def release(self, watermark: int) -> pl.DataFrame:
        self.watermark = max(self.watermark, watermark)
        due, rest = _divide(self.waiting, self.watermark)
        self._waiting = [rest.rechunk()] if rest.height else []
        return due


def _divide(events: pl.DataFrame, time: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events before a time, and the others."""
    before = events["time"].to_numpy() < time
    count = int(before.sum())
    if before[:count].all():
        return events.slice(0, count), events.slice(count)
    return events.filter(before), events.filter(~before)
