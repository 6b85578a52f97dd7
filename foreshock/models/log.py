"""A finished log in the form that models learn from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Ints, plain, step
from foreshock.basics.durations import SECOND

LINKED = " on a linked key"
"""Ends the name of a context label."""
HELD_OUT = 0.3
"""The share of a log on which a trial is judged."""


class Batch(NamedTuple):
    """Events to advance past. Those of one row are in time order, and adjacent where they share an instant."""

    rows: Ints
    labels: Ints
    times: Ints

    def take(self, chosen: Ints | Flags | slice) -> "Batch":
        return Batch(self.rows[chosen], self.labels[chosen], self.times[chosen])

    def instant_ends(self) -> Flags:
        """Which events are the last of their row's instant."""
        ends = np.ones(len(self.rows), np.bool_)
        ends[:-1] = (self.rows[1:] != self.rows[:-1]) | (self.times[1:] != self.times[:-1])
        return ends

    def instant_starts(self) -> Ints:
        """For each event, the first of its row's instant."""
        return np.maximum.accumulate(np.where(np.roll(self.instant_ends(), 1), np.arange(len(self.rows)), 0))

    def plain(self) -> "Batch":
        return Batch(*map(plain, self))


@step
def instant_end(batch: Batch, first: int) -> int:
    """The event after the last of this one's instant."""
    end = first + 1
    while end < len(batch.rows) and batch.times[end] == batch.times[first] and batch.rows[end] == batch.rows[first]:
        end += 1
    return end


@dataclass(frozen=True, eq=False, kw_only=True)
class EventLog:
    """Sequences of events, each sorted by time and then label.

    Sequence `s` holds events `offsets[s]:offsets[s + 1]`, at least one, and is observed over
    `(starts[s], ends[s]]`. Its events up to `starts[s]`, which always include the first instant,
    are history: conditioned on, never scored. A key is usually one sequence.
    """

    names: tuple[str, ...]
    """Label names. The code `len(names)` is any unknown label; it occurs only in logs being scored."""
    labels: Ints
    times: Ints
    offsets: Ints
    starts: Ints
    ends: Ints
    resolution: int
    """The clock's step. No window, kernel or density may be narrower."""
    dated: bool = False
    """Whether times count from the Unix epoch, so that they have a time of day."""
    open_ended: bool = True
    """Whether keys are still observed after their last event."""
    coverage: float = 1.0
    """The share of the stream's events that it holds, where keys were sampled."""
    context: int = 0
    """The last this many `names` are events of linked keys. Those are history wherever they come: never scored."""
    keys: NDArray[np.object_] | None = None
    """Each sequence's key, where that is known."""
    levels: NDArray[np.int8] | None = None
    """Each label's log level, likewise. No model uses it."""

    @classmethod
    def build(
        cls,
        names: tuple[str, ...],
        keys: Ints,
        labels: Ints,
        times: Ints,
        *,
        end: int | None = None,
        resolution: int | None = None,
        dated: bool = False,
        open_ended: bool = True,
        context: int = 0,
    ) -> Self:
        """Group at least one event, in any order, into one sequence for each key, ordered by key code."""
        order = np.lexsort((labels, times, keys))
        keys, labels, times = keys[order], labels[order].astype(np.int64), times[order].astype(np.int64)
        offsets = np.r_[0, np.flatnonzero(np.diff(keys)) + 1, len(keys)].astype(np.int64)
        ends = times[offsets[1:] - 1]
        if open_ended:
            ends[:] = times.max() if end is None else end
        return cls(
            names=names,
            labels=labels,
            times=times,
            offsets=offsets,
            starts=times[offsets[:-1]],
            ends=ends,
            resolution=resolution or clock_resolution(times),
            dated=dated,
            open_ended=open_ended,
            context=context,
        )

    @property
    def sequences(self) -> int:
        return len(self.starts)

    @cached_property
    def rows(self) -> Ints:
        """The sequence of each event."""
        return np.repeat(np.arange(self.sequences), np.diff(self.offsets))

    @property
    def batch(self) -> Batch:
        return Batch(self.rows, self.labels, self.times)

    @property
    def own(self) -> int:
        """The labels that are not context."""
        return len(self.names) - self.context

    @cached_property
    def linked(self) -> Flags:
        """Which events are context."""
        return (self.labels >= self.own) & (self.labels < len(self.names))

    @cached_property
    def observed(self) -> Flags:
        return self.times > self.starts[self.rows]

    @cached_property
    def scored(self) -> Flags:
        return self.observed & ~self.linked if self.context else self.observed

    def without_context(self) -> Self:
        if not self.context:
            return self
        alone = self._subset(~self.linked, self.starts, self.ends)
        # A piece of a sequence may have had nothing but context as its history.
        starts = np.maximum(alone.starts, alone.times[alone.offsets[:-1]])
        labels = np.minimum(alone.labels, self.own)
        return replace(alone, names=self.names[: self.own], labels=labels, starts=starts, context=0)

    def of_known_labels(self) -> Self:
        """So that a model can learn from a log that has another model's label codes."""
        known = self._subset(self.labels < len(self.names), self.starts, self.ends)
        starts = np.maximum(known.starts, known.times[known.offsets[:-1]])
        return replace(known, starts=starts)

    def previous_instants(self) -> Ints:
        """For each scored event, the last event of the latest earlier instant that is not all context."""
        ends, starts = self.batch.instant_ends(), self.batch.instant_starts()
        counting = np.isin(starts, starts[~self.linked | ~self.observed]) if self.context else True
        latest = np.maximum.accumulate(np.where(ends & counting, np.arange(len(ends)), 0))
        return latest[starts[self.scored] - 1]

    @cached_property
    def counts(self) -> Ints:
        """Scored events of each known label."""
        return np.bincount(self.labels[self.scored], minlength=len(self.names) + 1)[:-1]

    @cached_property
    def exposure(self) -> float:
        """Seconds observed, summed over sequences."""
        return float(((self.ends - self.starts) / SECOND).sum())

    @cached_property
    def gaps(self) -> Ints:
        """The positive waits between a sequence's instants."""
        gaps = np.diff(self.times)
        waits: Ints = gaps[(gaps > 0) & (np.diff(self.rows) == 0)]
        return waits

    def until(self, time: int) -> Self:
        """What was known at `time`."""
        return self._subset(self.times <= time, self.starts, np.minimum(self.ends, time))

    def since(self, time: int) -> Self:
        """The same events, with those up to `time` as history only."""
        starts = np.maximum(self.starts, time)
        return self._subset((starts <= self.ends)[self.rows], starts, self.ends)

    def select(self, sequences: Flags) -> Self:
        return self._subset(sequences[self.rows], self.starts, self.ends)

    def sample(self, events: int) -> Self:
        """About so many scored events, or all: evenly spread keys if those are many, then the latest stretch."""
        log, share = self, events / max(self.counts.sum(), 1)
        if share < 1 and log.sequences * share >= 100:
            log = log.select(np.diff(np.floor(np.arange(log.sequences + 1) * share)) > 0)
        times = log.times[log.scored]
        return log.since(int(np.partition(times, -events)[-events])) if len(times) > 1.5 * events else log

    def split(self, held_out: float) -> tuple[Self, Self]:
        """A part to learn from, and about the share `held_out` of the scored events to judge on.

        That is the latest stretch. Sequences that end at their last event are held out whole
        instead, evenly spread, since each may run on a clock of its own.
        """
        if not self.open_ended and self.sequences * held_out >= 5:
            chosen = np.diff(np.floor(np.arange(self.sequences + 1) * held_out)) > 0
            return self.select(~chosen), self.select(chosen)
        times = np.sort(self.times[self.scored] if self.scored.any() else self.times)
        cut = int(times[int((1 - held_out) * (len(times) - 1))])
        return self.until(cut), self.since(cut)

    def _subset(self, kept: Flags, starts: Ints, ends: Ints) -> Self:
        sizes = np.bincount(self.rows[kept], minlength=self.sequences)
        observed = (sizes > 0) & (starts <= ends)
        kept = kept & observed[self.rows]
        return replace(
            self,
            labels=self.labels[kept],
            times=self.times[kept],
            offsets=np.r_[0, np.cumsum(sizes[observed])].astype(np.int64),
            starts=starts[observed],
            ends=ends[observed],
            keys=None if self.keys is None else self.keys[observed],
        )


def clock_resolution(times: Ints) -> int:
    """The step of the grid that most times lie on. A few stray times off the grid do not change it."""
    steps = np.diff(np.sort(times))
    if len(steps := steps[steps > 0]) == 0:
        return SECOND
    divisors = np.sort(np.gcd.reduceat(steps, np.arange(0, max(len(steps) - 31, 1), 32)))
    return int(divisors[(len(divisors) - 1) // 2])
