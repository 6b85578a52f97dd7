"""The usual number of events, but the wrong ones. Only the model can see that."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Ints, at, prefetch_row, step
from foreshock.basics.durations import NEVER
from foreshock.basics.text import one_in
from foreshock.streams.alerting.detectors.base import EachEvent
from foreshock.streams.alerting.evidence import LEAST, NO_LABEL, PASSING, RUNG, Scored
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.state.columns import Table, blank
from foreshock.streams.state.history import RECENT
from foreshock.streams.state.key_states import KeyStates

_ROW = np.dtype([("since", "i8"), ("sum", "f4"), ("events", "f4")])
_NO_STEPS = np.zeros(0, np.int64)
_LIKELY = math.exp(-LEAST) * 1.001
"""A label with a larger share is no evidence, so it needs no logarithm."""


class Unexpected(EachEvent[Scored]):
    """An event whose label the model all but ruled out at that moment."""

    name, abnormal, together = "unexpected", True, "had {labels} out of place"

    def reader(self) -> "_Steps":
        seen = np.append(self.baseline.basis.counts, 0)
        if counts := self.baseline.counts:
            return _Steps(counts.steps, counts.taken, seen, 0.0 if counts.went_on.any() else math.exp(-RUNG * LEAST))
        return _Steps(_NO_STEPS, _NO_STEPS, seen, math.inf)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, a 1 in {one_in(expected)} chance at that moment"


class _Steps(NamedTuple):
    steps: Ints
    taken: Ints
    """These two are as in `LabelCounts`."""
    seen: Ints
    usual: float
    """A step with this share by counting has only come at an odd time. In sessions, whose last step says where they
    stand, that goes for any."""

    @step
    def read(self, seen: Observation) -> Reading:
        share, statistic = seen.own / seen.total, 0.0
        # A label that the model lacks is announced once as `new_label`, not on every key.
        if seen.known and share < _LIKELY:
            taken = _times_taken(self.steps, self.taken, seen.earlier * len(self.seen) + seen.code)
            counted = (taken + 0.5) / (self.seen[seen.earlier] + taken + 0.5)
            statistic = -math.log(max(share, counted * (counted >= self.usual)))
        return Reading(statistic, 1.0, share, seen.label, 0, PASSING)


@step
def _times_taken(steps: Ints, taken: Ints, sought: int) -> int:
    """A bisection without branches, which the processor could not foresee."""
    low, size = 0, len(steps)
    while size > 1:
        low += (size >> 1) * (steps[at(low + (size >> 1))] <= sought)
        size -= size >> 1
    return int(taken[low]) if size and steps[low] == sought else 0


class Misfit(EachEvent[Scored]):
    """A run of a key's events that are each more surprising than usual, though none is enough by itself (a CUSUM)."""

    name, abnormal, together = "misfit", True, "had their usual events in an unusual order"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        states.columns.add("misfit", blank(_ROW, since=NEVER))

    def reader(self) -> "_Runs":
        return _Runs(self.states.columns["misfit"])

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {observed:,.0f} events in a row in an unusual order"


class _Runs(NamedTuple):
    table: Table

    @step
    def read(self, seen: Observation) -> Reading:
        prefetch_row(self.table, seen.ahead, 1)
        row, gain = self.table[seen.row], min(seen.surprise - 0.5, 1.0)
        if row["sum"] <= 0:
            row["sum"], row["events"], row["since"] = 0, 0, seen.time
        # The leak lets it fall back soon after a long run.
        row["sum"], row["events"] = row["sum"] * math.exp(-0.5 / RECENT) + gain, row["events"] + 1
        events, span = np.float64(row["events"]), seen.time - row["since"]
        return Reading(np.float64(row["sum"]) * (gain > 0), events, events, NO_LABEL, span, PASSING)
