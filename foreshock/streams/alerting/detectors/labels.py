"""Events that tell by their label alone: one that is new, one that few keys have, and an error that is seldom seen."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints, compiled, step
from foreshock.basics.declared import Saved
from foreshock.basics.durations import NEVER
from foreshock.basics.text import one_in
from foreshock.domain.levels import ERROR
from foreshock.streams.alerting.detectors.base import Detector, EachEvent
from foreshock.streams.alerting.evidence import ENOUGH, PASSING, Arrived, Evidence, Scored
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.state.key_states import KeyStates


class NewLabel(Detector[KeyStates, Arrived]):
    name, watches, always, by_label = "new_label", Arrived, True, True
    together = "had {labels}, never seen before"

    def inspect(self, sight: Arrived) -> Evidence:
        basis = self.baseline.basis
        events = sight.firsts[self.states.labels.codes[sight.labels[sight.firsts]] == basis.unknown]
        # The share of events whose label came just once is the chance of a new one (Good and Turing).
        chance = (1 + np.count_nonzero(basis.counts[: basis.own] <= 1)) / (1 + basis.counts.sum())
        return Evidence.of(sight.rows[events], sight.times[events], -np.log(chance), labels=sight.labels[events])

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, a label never seen before"


class Rare(EachEvent[Scored]):
    """A key's first event of a label that few keys ever have."""

    name, together = "rare", "had {labels}, which few keys have"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        # A bit for each label number, modulo 64.
        states.columns.add("rare_labels", np.array(0, np.uint64))

    def reader(self) -> "_Firsts":
        had, counts = self.states.columns["rare_labels"], self.baseline.counts
        return _Firsts(had, counts.keys, *counts.totals.tolist()) if counts else _Firsts(had, np.zeros(0, int), 0, 0)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, which only 1 key in {one_in(expected)} has"


class _Firsts(NamedTuple):
    had: Hashes
    keys: Ints
    """That had each label, as in `LabelCounts`."""
    all_keys: int
    all_events: int

    @step
    def read(self, seen: Observation) -> Reading:
        keys, bit = self.keys[seen.code] if len(self.keys) else 0, np.uint64(1) << np.uint64(seen.label % 64)
        if not keys or self.had[seen.row] & bit:
            return Reading(0.0, 0.0, 0.0, seen.label, 0, PASSING)
        self.had[seen.row] |= bit
        return Reading(math.log(self.all_events / (keys + 0.5)), 1.0, keys / self.all_keys, seen.label, 0, PASSING)


class Errors(Detector[KeyStates, Arrived]):
    """A line at the level of an error, unless such lines are routine. Those are left to the other detectors."""

    name, watches, calibrated, by_label, abnormal = "error", Arrived, False, True, True
    together = "logged errors: {labels}"

    _spells: Saved[Floats]
    _latest: Saved[Ints]
    """By label number."""

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        self._spells, self._latest = np.zeros(0), np.zeros(0, np.int64)

    def inspect(self, sight: Arrived) -> Evidence | None:
        if len(events := np.flatnonzero(sight.events.levels >= ERROR)) == 0:
            return None
        baseline, labels, times = self.baseline, sight.labels[events], sight.times[events]
        if new := len(self.states.labels.names) - len(self._spells):
            self._spells, self._latest = np.r_[self._spells, np.zeros(new)], np.r_[self._latest, np.full(new, NEVER)]
        seldom = _seldom(self._spells, self._latest, labels, times, baseline.block, baseline.scales.memory)
        codes = self.states.labels.codes[labels]
        if baseline.counts:
            seldom &= ~baseline.counts.routine(baseline.pace.pages(baseline.budget))[codes]
        events, statistics = events[seldom], baseline.rarity(codes[seldom])
        notes = [{"level": level} for level in sight.events.levels[events].tolist()]
        return Evidence.of(sight.rows[events], sight.times[events], statistics, notes, labels=labels[seldom])

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"logged an error that is seldom seen: {label}"


@compiled
def _seldom(spells: Floats, latest: Ints, labels: Ints, times: Ints, block: int, half_life: int) -> Flags:
    """Enough spells make an error routine. One that never stops counts a spell in each block."""
    seldom = np.empty(len(labels), np.bool_)
    for event in range(len(labels)):
        label, time = labels[event], times[event]
        if time - block > latest[label]:
            spells[label], latest[label] = 1 + spells[label] * 0.5 ** ((time - latest[label]) / half_life), time
        seldom[event] = spells[label] <= ENOUGH
    return seldom
