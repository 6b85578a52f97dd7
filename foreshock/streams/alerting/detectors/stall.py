"""A key that stops at a point where nearly all others go on, such as a job that is never finished."""

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import describe_duration
from foreshock.basics.text import percent
from foreshock.streams.alerting.detectors.base import Timed
from foreshock.streams.alerting.evidence import LASTING, OVER, Clock, Evidence, Scored
from foreshock.streams.state.key_states import KeyStates


class Stall(Timed[Scored | Clock]):
    name, watches = "stall", (Scored, Clock)
    together, ended = "stopped after {labels}", "it has gone on"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states, "stall_deadline", "stalled")

    def inspect(self, sight: Scored | Clock) -> Evidence | None:
        states, stalled = self.states, self.states.columns["stalled"]
        if isinstance(sight, Clock):
            rows, due = self._deadlines.take_due(sight.time)
            rows, due = rows[live := due < states.keys.retired_at[rows]], due[live]
            stalled[rows], codes = True, states.labels.codes[states.columns["stall_label"][rows]]
            return self._stalled(rows, due, codes, states.keys.latest[rows])
        own, begun = sight.own, None
        resumed = (firsts := own.predecessors < 0) & stalled[own.rows]
        if sight.usual_until is not None:
            due = np.where(firsts, self._deadlines.of(own.rows), sight.usual_until[~sight.whole.linked])
            if (late := due < own.times).any():
                begun = self._stalled(own.rows[late], due[late], own.earlier_codes(states)[late], own.previous[late])
                resumed |= late
            self._deadlines.set(own.rows, states.columns["usual_until"][own.rows])
        if not resumed.any():
            return None
        stalled[own.rows[resumed]], ends = False, Evidence.of(own.rows[resumed], own.times[resumed], 0, phases=OVER)
        return Evidence.joining([begun, ends]) if begun else ends

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"stopped after {label} {describe_duration(span)} ago; {percent(expected)} of keys go on by then"

    def explain(self, *_: object) -> None:
        """Counts have no causes to give."""

    def _stalled(self, rows: Ints, times: Ints, codes: Ints, since: Ints) -> Evidence | None:
        if len(rows) == 0 or (counts := self.baseline.counts) is None:
            return None
        going = counts.went_on[codes] / np.maximum(counts.went_on + counts.stops, 1)[codes]
        about = {"observed": 0, "expected": going, "labels": codes, "spans": times - since, "phases": LASTING}
        # A new model may have no wait for a label after which a deadline was set.
        return Evidence.of(rows, times, counts.statistics(counts.stops[codes]), **about).take(np.flatnonzero(going))
