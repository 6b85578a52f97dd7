"""Reports keys that pass their silence deadline, and ends those incidents when they are heard from."""

import numpy as np

from foreshock.compiled import Flags, Floats, Ints
from foreshock.durations import FOREVER, NEVER
from foreshock.models.contract import PointProcess, State
from foreshock.streams.alerting.detectors import silence
from foreshock.streams.alerting.detectors.base import Baseline
from foreshock.streams.alerting.explanations import add_causes
from foreshock.streams.alerting.incidents import Incident, Incidents
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.scored_batch import ScoredBatch
from foreshock.text import in_sentence

_LEEWAY, _MOST_STEPS = 2.0, 10
"""For each recent silence that chance does not explain, the next must be this many times as long."""


class Silences:
    def __init__(self, states: KeyStates, incidents: Incidents) -> None:
        self._states, self._incidents = states, incidents
        self.deadlines = silence.Deadlines(states.columns)
        states.columns.add("silent", np.array(False))
        states.columns.add("past_silences", np.array(0.0))
        states.columns.add("leeway", np.array(1.0))

    def serve(self, model: PointProcess, baseline: Baseline, threshold: float | None) -> None:
        """Deadlines that are already set stay, so that a new model raises no flood."""
        self._model, self._scales, self._zone, self._threshold = model, baseline.scales, baseline.zone, threshold

    def silent(self, rows: Ints) -> Flags:
        return self._states.columns["silent"][rows]

    def schedule(self, rows: Ints, not_before: int = NEVER) -> None:
        """Set these keys' deadlines from their state."""
        if self._threshold is not None:
            for some in in_groups(rows):
                deadlines = self._deadlines(self._states.model_state.take(some, axis=0), some, self._threshold)
                self.deadlines.set(some, np.where(deadlines < not_before, FOREVER, deadlines))

    def inspect(self, scored: ScoredBatch) -> Flags:
        """Report the silences that began and ended within a batch, and mark the events that end any."""
        ended = np.zeros(len(scored.rows), np.bool_)
        if self._threshold is None:
            return ended
        rows, times = scored.rows, scored.times
        # A key's first event here has its deadline stored. For later ones the integral shows which to work out.
        firsts = scored.predecessors < 0
        stored = np.where(firsts, self.deadlines.of(rows), FOREVER)
        shape, rate = self._factors(rows)
        long = np.flatnonzero(~firsts & (scored.scores.integral * shape >= rate * self._threshold * np.log(10)))
        long = long[scored.scores.integral[long] >= silence.level(self._threshold, shape[long], rate[long])]
        events = np.union1d(np.flatnonzero(stored < times), long)
        begun: dict[int, Incident] = {}
        if len(events):
            state = scored.states_before(events)
            earliest = np.where(firsts[events], stored[events], NEVER)
            deadlines = np.maximum(earliest, self._deadlines(state, rows[events], self._threshold))
            passed = deadlines < times[events]
            evidence = self._evidence(state[passed], rows[events[passed]], deadlines[passed])
            begun = dict(zip(events[passed].tolist(), evidence, strict=True))
        ended[list(begun)] = True
        ended |= firsts & self.silent(rows)
        events = np.flatnonzero(ended)
        integrals = scored.scores.integral[events]
        scores = silence.score(integrals, shape[events], rate[events]).tolist()
        expected = (integrals * shape[events] / rate[events]).tolist()
        for event, *peak in zip(events.tolist(), scores, expected, strict=True):
            if event in begun:
                self._incidents.report(begun[event])
            self._end(int(rows[event]), int(times[event]), *peak)
        return ended

    def hear_from(self, rows: Ints, time: int) -> None:
        """End the silence of keys whose events came late."""
        for row in rows[self.silent(rows)].tolist():
            self._end(row, time, 0, 0)

    def settle(self, time: int) -> None:
        """Report the silences that began before `time` and are still going on."""
        rows, deadlines = self.deadlines.take_due(time)
        if len(rows) == 0 or self._threshold is None:
            return
        # Rates may have fallen since a deadline was set, and then it is put off.
        deadlines = np.maximum(deadlines, self._deadlines(self._states.model_state[rows], rows, self._threshold))
        self.deadlines.set(rows[deadlines >= time], deadlines[deadlines >= time])
        live = deadlines < np.minimum(self._states.keys.retired_at[rows], time)
        rows, deadlines = rows[live], deadlines[live]
        self._states.columns["silent"][rows] = True
        for evidence in self._evidence(self._states.model_state[rows], rows, deadlines):
            self._incidents.report(evidence)

    def turn(self, half_lives: float) -> None:
        """Let an epoch pass. A key that keeps falling silent and coming back gets longer before the next alert."""
        past, rows = self._states.columns["past_silences"], np.flatnonzero(self._states.columns["past_silences"])
        past *= 0.5**half_lives
        events = self._states.factors.lagged(rows)[0] - self._states.factors.prior_shape
        by_chance = 1 + 2 * events * 10.0 ** -(self._threshold or 0)
        self._states.columns["leeway"][rows] = _LEEWAY ** np.clip(past[rows] - by_chance, 0, _MOST_STEPS)

    def retire_long_silent(self, time: int) -> None:
        """A key that stays silent for as long as the model's whole memory has stopped for good."""
        for incident in self._incidents.open.values():
            if incident.kind == silence.KIND and time - incident.opened > max(
                self._scales.memory, self._scales.new_normal_after
            ):
                self._states.keys.retire(incident.row, time - 1)

    def _factors(self, rows: Ints) -> tuple[Floats, Floats]:
        shape, rate = self._states.factors.lagged(rows)
        return shape, rate * self._states.columns["leeway"][rows]

    def _deadlines(self, state: State, rows: Ints, threshold: float) -> Ints:
        return silence.deadlines(self._model, state, silence.level(threshold, *self._factors(rows)), self._zone)

    def _evidence(self, state: State, rows: Ints, deadlines: Ints) -> list[Incident]:
        if len(rows) == 0:
            return []
        shape, rate = self._factors(rows)
        integrals = self._model.integral(state, deadlines)
        codes = self._model.forecast(state, shape / rate, 1).labels[:, 0]
        figures = silence.score(integrals, shape, rate), integrals * shape / rate, deadlines - state[:, 0]
        found = []
        for row, code, time, score, expected, span in zip(
            *(column.tolist() for column in (rows, codes, deadlines, *figures)), strict=True
        ):
            label = self._model.basis.names[code]
            found.append(Incident(kind=silence.KIND, row=row, opened=time, span=span, score=score, expected=expected))
            found[-1].label, found[-1].clause = label, silence.describe(in_sentence(label), expected, span)
        add_causes(found, self._model, state, codes)
        return found

    def _end(self, row: int, time: int, score: float, expected: float) -> None:
        self._states.columns["silent"][row] = False
        self._states.columns["past_silences"][row] += 1
        if incident := self._incidents.find((row, silence.KIND, ""), time):
            incident.score, incident.expected = max(incident.score, score), max(incident.expected, expected)
            self._incidents.close(incident, time, "events have resumed")
