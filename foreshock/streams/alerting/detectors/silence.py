"""Keys that are quiet for too long. No event announces that, so each key has a deadline in event time."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, step
from foreshock.basics.durations import FOREVER, NEVER, describe_duration
from foreshock.basics.text import amount
from foreshock.models.contract import PointProcess, State, after
from foreshock.streams.alerting.detectors.base import EachEvent, Timed
from foreshock.streams.alerting.evidence import (
    ENOUGH,
    LASTING,
    LEAST,
    NO_LABEL,
    OVER,
    RUNG,
    Arrived,
    Clock,
    Evidence,
    Scored,
)
from foreshock.streams.alerting.explanations import add_causes
from foreshock.streams.alerting.incidents import Incident
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_states import KeyStates

_Sight = Scored | Clock | Arrived


class _Waits(NamedTuple):
    """Keys that await their next event."""

    rows: Ints
    state: State
    since: Ints
    carried: Floats
    lags: Ints
    """How late each one's last event was. Its next may be as late, so the wait counts from when it was heard."""
    usual_until: Ints
    """No wait is a silence that plain counting finds usual, however sure the model is."""

    def take(self, chosen: Ints) -> "_Waits":
        return _Waits._make(column[chosen] for column in self)


class Silence(Timed[_Sight], EachEvent[_Sight]):
    """The statistic is from the chance of no event for so long, so a key that normally just stops gives none."""

    name, watches, abnormal = "silence", (Scored, Clock, Arrived), True
    together, ended = "have gone silent", "events have resumed"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states, "deadline", "silent")
        states.columns.add("lag", np.array(0))

    def reader(self) -> "_Ends":
        columns = self.states.columns
        return _Ends(columns["deadline"], columns["silent"], columns["lag"], self.baseline.basis.resolution)

    def inspect(self, sight: _Sight) -> Evidence | None:
        if not self.baseline.open_ended:
            return None
        if isinstance(sight, Scored):
            if not sight.late:
                return self._between_events(sight)
            self.schedule(sight.whole.model, sight.whole.touched, -FOREVER)
            return None
        if isinstance(sight, Clock):
            return self._until(sight)
        return self._late(sight) if sight.late else None

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        quiet = describe_duration(span)
        return f"has had no event for {quiet}, where {amount(expected)} would be usual, mostly {label}"

    def explain(self, sight: _Sight, evidence: Evidence, alerts: list[Incident]) -> None:
        assert evidence.states is not None and not isinstance(sight, Arrived)
        model = sight.model if isinstance(sight, Clock) else sight.whole.model
        add_causes(alerts, model, evidence.states, evidence.labels)

    def schedule(self, model: PointProcess, rows: Ints, not_before: int) -> None:
        """Set these keys' deadlines from their state."""
        for some in in_groups(rows):
            waits = self._standing(some)
            due = self._next(model, waits, waits.carried)
            self._deadlines.set(some, np.where(due < not_before, FOREVER, due))

    def _between_events(self, sight: Scored) -> Evidence:
        whole, own, ends, columns = sight.whole, sight.own, sight.read[self.name], self.states.columns
        silent, lags, found = columns["silent"], columns["lag"], []
        events = whole.with_context(ends.events)
        rows, times, earlier = whole.rows[events], whole.times[events], whole.predecessors[events]
        # A key's first event here has its deadline stored. For later instants the integral shows which to work out.
        long = whole.scores.integral[events] * self.states.factors.lagged_mean(rows) >= self.floor
        chosen = np.where(earlier < 0, self._deadlines.of(rows) < times, long & (times > whole.times[earlier]))
        if chosen.any():
            events, rows, firsts = events[chosen], rows[chosen], earlier[chosen] < 0
            until = np.full(len(events), FOREVER) if sight.usual_until is None else sight.usual_until[events]
            since = whole.previous[events], whole.carried[events], lags[rows] * firsts
            waits = _Waits(rows, whole.states_before(events), *since, until)
            due = np.where(firsts, self._deadlines.of(rows), self._next(whole.model, waits, waits.carried))
            found = self._climb(whole.model, waits, due, times[chosen])[0]
        silent[own.rows], lags[own.rows] = False, 0
        # Context may have come after a deadline, and leaves the key silent.
        for each in found:
            silent[each.rows[self.states.keys.latest[each.rows] < each.times]] = True
        self.schedule(whole.model, whole.touched, -FOREVER)
        ends = ends._replace(statistics=ends.statistics * (ends.expected >= self._fewest(ends.rows)))
        return Evidence.joining([*found, ends], whole.model.width)

    def _until(self, clock: Clock) -> Evidence | None:
        rows, due = self._deadlines.take_due(clock.time)
        if len(rows) == 0:
            return None
        ends = self.states.keys.retired_at[rows].clip(None, clock.time)
        found, due = self._climb(clock.model, self._standing(rows), due, ends)
        self._deadlines.set(rows, np.where(due < clock.time, FOREVER, due))
        return Evidence.joining(found, clock.model.width) if found else None

    def _late(self, sight: Arrived) -> Evidence:
        silent, lags = self.states.columns["silent"], self.states.columns["lag"]
        lags[sight.rows] = np.maximum(sight.times - self.states.keys.latest[sight.rows], 0)
        rows = np.unique(sight.rows[silent[sight.rows]])
        silent[rows] = False
        return Evidence.of(rows, sight.times[0], 0, phases=OVER)

    def _climb(self, model: PointProcess, waits: _Waits, due: Ints, ends: Ints) -> tuple[list[Evidence], Ints]:
        """The evidence at each deadline before a wait's end, and the deadlines that are left."""
        found, due = [], due.copy()
        while len(places := np.flatnonzero(due < ends)):
            some, times = waits.take(places), due[places]
            integrals = model.integral(some.state, np.maximum(times - some.lags, some.state[:, 0])) + some.carried
            factors, statistics = self.states.factors.lagged_mean(some.rows), self._statistics(some.rows, integrals)
            codes = model.forecast(some.state, factors, 1).labels[:, 0]
            spans = times - some.lags - some.since
            about = {"expected": integrals * factors, "labels": codes, "observed": 0, "spans": spans, "phases": LASTING}
            found.append(Evidence.of(some.rows, times, statistics, **about)._replace(states=some.state))
            self.states.columns["silent"][some.rows] = True
            # A model's waits can fall short of their level, and the same rung must not come for ever.
            due[places] = np.where((then := self._next(model, some, integrals)) > times, then, times + spans // 100 + 1)
        return found, due

    def _standing(self, rows: Ints) -> _Waits:
        states, columns = self.states, self.states.columns
        by_row = states.model_state, states.keys.latest, states.carried, columns["lag"], columns["usual_until"]
        return _Waits._make([rows, *(column.take(rows, axis=0) for column in by_row)])

    def _statistics(self, rows: Ints, integrals: Floats) -> Floats:
        """The chance is averaged over the key's factor."""
        shape, rate = self.states.factors.lagged(rows)
        return shape * np.log1p(integrals / rate)

    def _fewest(self, rows: Ints) -> Ints:
        """A busy key that misses fewer events may only have slowed down, which its `drop` is there to say."""
        return self.states.among(self.baseline.busy, rows) * ENOUGH

    def _next(self, model: PointProcess, waits: _Waits, integrals: Floats) -> Ints:
        """When waits that have got so far reach their next rung."""
        shape, rate = self.states.factors.lagged(waits.rows)
        so_far = np.maximum(shape * np.log1p(integrals / rate) / self.floor, 1 / RUNG)
        rungs = np.floor(np.log(so_far) / np.log(RUNG) + 1.001)
        levels = rate * np.expm1(np.minimum(1.0001 * self.floor * RUNG**rungs / shape, 200))
        levels = np.maximum(levels, self._fewest(waits.rows) / (shape / rate))
        latest, zone = waits.state[:, 0], self.baseline.zone
        reached = after(latest, model.waits(waits.state, (levels - waits.carried).clip(1e-12)[:, None])[:, 0])
        if len(zone.offsets) > 1:
            # When the clocks go back, a job that runs by them is due that much later.
            repeated = (reached - latest) - (zone.local(reached) - zone.local(latest))
            reached += np.where((repeated > 0) & (reached - latest > 2 * repeated), repeated, 0)
        # A coarse clock can lengthen a gap by one step.
        usual_until = np.where(waits.usual_until < FOREVER, waits.usual_until, NEVER)
        reached = (reached + model.basis.resolution + waits.lags).clip(usual_until, FOREVER)
        # By then it has paged if it ever will.
        return np.where(so_far < ENOUGH, reached, FOREVER)


class _Ends(NamedTuple):
    """Reads the end of each wait that was long, or may have passed a deadline."""

    deadlines: Ints
    silent: Flags
    lags: Ints
    resolution: int

    @step
    def read(self, seen: Observation) -> Reading:
        overdue = seen.first and (self.silent[seen.row] or self.deadlines[seen.row] < seen.time)
        if not overdue and seen.integral * seen.shape < LEAST * seen.rate:
            return Reading(0.0, 0.0, 0.0, NO_LABEL, 0, LASTING)
        # A deadline lies one step of the clock later than the integral puts it.
        waited = seen.integral * max(1 - self.resolution / seen.gap, 0)
        if (seen.first and self.lags[seen.row] > 0) or seen.time <= seen.usual_until < FOREVER:
            waited = 0.0
        statistic = seen.shape * math.log1p(waited / seen.rate)
        return Reading(statistic, 1.0, waited * seen.shape / seen.rate, NO_LABEL, seen.gap, OVER)
