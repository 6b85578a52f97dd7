"""The usual number of events, but the wrong ones. Only the model can see that."""

import math

import numpy as np

from foreshock.basics.compiled import Floats, Ints, compiled
from foreshock.basics.durations import NEVER
from foreshock.basics.text import one_in
from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.evidence import LEAST, RUNG, Evidence, Scored
from foreshock.streams.state.columns import Table, blank
from foreshock.streams.state.history import RECENT
from foreshock.streams.state.key_states import KeyStates

_ROW = np.dtype([("since", "i8"), ("sum", "f4"), ("events", "f4")])


class Unexpected(Detector[KeyStates, Scored]):
    """An event whose label the model all but ruled out at that moment."""

    name, abnormal, together = "unexpected", True, "had {labels} out of place"

    def inspect(self, sight: Scored) -> Evidence:
        seen, shares = sight.seen, sight.seen.own / sight.seen.total
        # A label that the model lacks is announced once as `new_label`, not on every key.
        statistics = np.where(seen.known, -np.log(shares), 0)
        if (counts := self.baseline.counts) and len(rather := np.flatnonzero(statistics >= LEAST)):
            # A usual step has only come at an odd time. And in sessions, whose last step says where they stand, no
            # step is rarer than counting has found it.
            events = sight.places[rather]
            earlier, codes = sight.own.earlier_codes(self.states)[events], sight.own.batch.labels[events]
            taken, seen_before = counts.times_taken(earlier, codes), self.baseline.times_seen(earlier)
            counted = np.log1p(seen_before / (taken + 0.5))
            counted[(counted > RUNG * LEAST) & ~counts.went_on.any()] = np.inf
            statistics[rather] = np.minimum(statistics[rather], counted)
        return Evidence.among(sight, statistics, expected=shares, labels=seen.labels)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, a 1 in {one_in(expected)} chance at that moment"


class Misfit(Detector[KeyStates, Scored]):
    """A run of a key's events that are each more surprising than usual, though none is enough by itself (a CUSUM)."""

    name, abnormal, together = "misfit", True, "had their usual events in an unusual order"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        states.columns.add("misfit", blank(_ROW, since=NEVER))

    def inspect(self, sight: Scored) -> Evidence:
        seen = sight.seen
        statistics, observed, spans = _sum(self.states.columns["misfit"], seen.rows, seen.times, seen.surprises)
        return Evidence.among(sight, statistics, observed=observed, expected=observed, spans=spans)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {observed:,.0f} events in a row in an unusual order"


@compiled
def _sum(table: Table, rows: Ints, times: Ints, surprises: Floats) -> tuple[Floats, Floats, Ints]:
    statistics, observed, spans = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    for event in range(len(rows)):
        row, gain = table[rows[event]], min(surprises[event] - 0.5, 1.0)
        if row["sum"] <= 0:
            row["sum"], row["events"], row["since"] = 0, 0, times[event]
        # The leak lets it fall back soon after a long run.
        row["sum"], row["events"] = row["sum"] * math.exp(-0.5 / RECENT) + gain, row["events"] + 1
        if gain > 0:
            statistics[event], observed[event], spans[event] = row["sum"], row["events"], times[event] - row["since"]
    return statistics, observed, spans
