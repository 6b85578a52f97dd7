"""Turns what keys remember into numbers for trees. Training and serving both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints
from foreshock.basics.durations import DAY, NEVER
from foreshock.models.clocks.calendar import WEEK, zone_table
from foreshock.streams.risk.questions import matching
from foreshock.streams.risk.surroundings import (
    AGE,
    LOG_RATIO,
    OTHER,
    UNSEEN,
    WINDOWS,
    FleetTargets,
    Matrix,
    Surroundings,
)
from foreshock.streams.state.history import RECENT, History

UNWATCHED = -1
_ACTIVITY = [RECENT - 1, RECENT - 4, 0]
"""Places among the recent events: the latest, the fourth latest and the oldest."""


class Lookup(NamedTuple):
    """For each label number."""

    columns: Ints
    targets: Flags


class Memory(NamedTuple):
    """Of some keys, a row for each. Columns are the watched labels, and last any target."""

    latest: Ints
    gaps: Matrix
    activity: Ints
    around: Matrix
    """The features of `Surroundings`."""

    @property
    def has_failed(self) -> Ints:
        """1 for a key that has had a target in the longest window. First targets and further ones differ in level."""
        return np.asarray(self.around[:, len(WINDOWS) - 1 : len(WINDOWS)].any(axis=1), np.int64)

    def take(self, rows: Ints) -> "Memory":
        return Memory(self.latest[rows], self.gaps[rows], self.activity[rows], self.around[rows])


@dataclass(frozen=True)
class Features:
    target: str
    labels: list[str]
    """Those watched."""
    cycles: list[int]
    """For each column of a `Memory`, a period, or 0."""
    step: int
    """Ages count whole steps of the clock, so that a moment between two ticks is like the earlier tick."""
    timezone: str | None
    """None on a log's own clock."""
    surroundings: Surroundings | None = None

    @cached_property
    def subjects(self) -> Ints:
        """For each feature, the column of a `Memory` that it is about, or `UNWATCHED`."""
        columns, general = np.arange(len(self.cycles)), len(_ACTIVITY) + 2 * bool(self.timezone) + 1
        around = np.where(np.arange(len(self._around)) <= len(WINDOWS), columns[-1], UNWATCHED)
        return np.concatenate([columns, np.flatnonzero(self.cycles), np.full(general, UNWATCHED), columns, around])

    @cached_property
    def kinds(self) -> Ints:
        kinds, activity = np.full(len(self.subjects), OTHER), len(self.cycles) + np.count_nonzero(self.cycles)
        kinds[: len(self.cycles)] = kinds[activity : activity + len(_ACTIVITY)] = AGE
        kinds[len(kinds) - len(self._around) :] = self._around
        return kinds

    @property
    def prior(self) -> Floats:
        """Each feature's weight in most fleets: trouble follows trouble, on a key more than near it."""
        own = self.subjects == len(self.cycles) - 1
        aged = np.where(own, 0.5, 0.1 * (self.subjects == UNWATCHED))
        return np.where(self.kinds == AGE, aged, np.where(own, 0.15, 0.05) * np.where(self.kinds == LOG_RATIO, 2, 1))

    @property
    def _around(self) -> list[int]:
        return self.surroundings.kinds if self.surroundings else []

    @property
    def timing(self) -> int:
        """So many features come first that are about when things happened. The rest are about how often."""
        return len(self.subjects) - len(self.cycles) - len(self._around)

    def own_targets(self, matrix: Matrix) -> tuple[Floats, Floats]:
        """For each row, the time since the key's latest target, and how many it has had in the longest window."""
        longest = matrix.shape[1] - len(self._around) + len(WINDOWS) - 1
        counts = matrix[:, longest] if self.surroundings else np.zeros(len(matrix))
        return matrix[:, len(self.labels)].astype(np.float64) * self.step, counts.astype(np.float64)

    def lookup(self, names: Sequence[str]) -> Lookup:
        column_of = {name: column for column, name in enumerate(self.labels)}
        columns = np.array([column_of.get(name, UNWATCHED) for name in names], np.int64)
        return Lookup(columns, matching(names, self.target))

    def memory(self, history: History, rows: Ints, lookup: Lookup) -> Memory:
        seen, shape = history.sightings(rows), (len(rows), len(self.cycles))
        latest, gaps = np.full(shape, NEVER), np.full(shape, UNSEEN, np.float32)
        columns, targets = lookup.columns[seen.labels], lookup.targets[seen.labels]
        watched = columns != UNWATCHED
        places = seen.owners[watched], columns[watched]
        latest[places], gaps[places] = seen.times[watched], np.minimum(seen.gaps[watched], UNSEEN)
        np.maximum.at(latest[:, -1], seen.owners[targets], seen.times[targets])
        np.minimum.at(gaps[:, -1], seen.owners[targets], seen.gaps[targets].astype(np.float32))
        return Memory(latest, gaps, history.recent(rows)[1][:, _ACTIVITY], gaps[:, :0])

    def blank(self, size: int) -> Memory:
        """Of keys that have had no event."""
        gaps = np.full((size, len(self.cycles)), UNSEEN, np.float32)
        return Memory(np.full(gaps.shape, NEVER), gaps, np.full((size, len(_ACTIVITY)), NEVER), gaps[:, :0])

    def surrounded(self, memory: Memory, targets: FleetTargets, keys: Hashes, times: Ints) -> Memory:
        return memory._replace(around=self.surroundings.matrix(targets, keys, times)) if self.surroundings else memory

    def matrix(self, memory: Memory, times: Ints, leads: Ints) -> Matrix:
        """As things will stand `leads` after `times`, going by what is known at `times`."""
        then, cyclic = times + leads, np.flatnonzero(self.cycles)
        periods = np.array(self.cycles)[cyclic] // self.step
        clock = []
        if self.timezone:
            local = zone_table(self.timezone).local(then)
            clock = [local % DAY // self.step, local % WEEK // DAY]

        def ages(past: Ints, periods: Ints | None = None) -> Matrix:
            steps = np.maximum(then[:, None] - past, 0) // self.step
            return np.where(past == NEVER, UNSEEN, steps if periods is None else steps % periods).astype(np.float32)

        timing = [ages(memory.latest), ages(memory.latest[:, cyclic], periods), ages(memory.activity), *clock, leads]
        return np.column_stack([*(np.asarray(block, np.float32) for block in timing), memory.gaps, memory.around])
