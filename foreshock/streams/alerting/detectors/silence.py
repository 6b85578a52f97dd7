"""Keys that are quiet for too long. No event announces that, so each key has a deadline in event time."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import FOREVER, NEVER, describe_duration
from foreshock.basics.text import amount
from foreshock.models.contract import PointProcess, State, after
from foreshock.streams.alerting.detectors.base import Timed
from foreshock.streams.alerting.evidence import ENOUGH, LASTING, LEAST, OVER, RUNG, Arrived, Clock, Evidence, Scored
from foreshock.streams.alerting.explanations import add_causes
from foreshock.streams.alerting.incidents import Incident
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


class Silence(Timed[_Sight]):
    """The statistic is from the chance of no event for so long, so a key that normally just stops gives none."""

    name, watches, abnormal = "silence", (Scored, Clock, Arrived), True
    together, ended = "have gone silent", "events have resumed"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states, "deadline", "silent")
        states.columns.add("lag", np.array(0))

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
        whole, own, seen, silent = sight.whole, sight.own, sight.seen, self.states.columns["silent"]
        lags, usual = self.states.columns["lag"], sight.usual_until
        # A key's first event here has its deadline stored. For later instants the integral shows which to work out.
        firsts, untied = whole.predecessors < 0, whole.times > whole.times[whole.predecessors]
        long = untied & (whole.scores.integral * self.states.factors.lagged_mean(whole.rows) >= self.floor)
        events, found = np.flatnonzero(np.where(firsts, self._deadlines.of(whole.rows) < whole.times, long)), []
        if len(events):
            rows, before = whole.rows[events], whole.states_before(events)
            late = lags[rows] * firsts[events]
            until = np.full(len(events), FOREVER) if usual is None else usual[events]
            waits = _Waits(rows, before, whole.previous[events], whole.carried[events], late, until)
            due = np.where(firsts[events], self._deadlines.of(rows), self._next(whole.model, waits, waits.carried))
            found = self._climb(whole.model, waits, due, whole.times[events])[0]
        # A deadline lies one step of the clock later than the integral puts it.
        waited = seen.integral * np.maximum(1 - self.baseline.basis.resolution / seen.gaps, 0)
        waited[(lags[seen.rows] > 0) & (own.predecessors[sight.places] < 0)] = 0
        if usual is not None:
            waited[seen.times <= _or_never(usual[~whole.linked][sight.places])] = 0
        some = np.flatnonzero((waited * seen.shape >= LEAST * seen.rate) | silent[seen.rows])
        rows, expected = seen.rows[some], (waited * seen.shape / seen.rate)[some]
        statistics = self._statistics(rows, waited[some]) * (waited[some] >= self._least(rows))
        about = {"expected": expected, "spans": seen.gaps[some], "phases": OVER, "events": sight.places[some]}
        found.append(Evidence.of(rows, seen.times[some], statistics, **about))
        silent[own.rows], lags[own.rows] = False, 0
        # Context may have come after a deadline, and leaves the key silent.
        for each in found[:-1]:
            silent[each.rows[self.states.keys.latest[each.rows] < each.times]] = True
        self.schedule(whole.model, whole.touched, -FOREVER)
        return Evidence.joining(found, whole.model.width)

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

    def _least(self, rows: Ints) -> Floats:
        """A busy key that misses fewer events may only have slowed down, which its `drop` is there to say."""
        return self.states.among(self.baseline.busy, rows) * ENOUGH / self.states.factors.lagged_mean(rows)

    def _next(self, model: PointProcess, waits: _Waits, integrals: Floats) -> Ints:
        """When waits that have got so far reach their next rung."""
        shape, rate = self.states.factors.lagged(waits.rows)
        so_far = np.maximum(shape * np.log1p(integrals / rate) / self.floor, 1 / RUNG)
        rungs = np.floor(np.log(so_far) / np.log(RUNG) + 1.001)
        levels = rate * np.expm1(np.minimum(1.0001 * self.floor * RUNG**rungs / shape, 200))
        levels, latest, zone = np.maximum(levels, self._least(waits.rows)), waits.state[:, 0], self.baseline.zone
        reached = after(latest, model.waits(waits.state, (levels - waits.carried).clip(1e-12)[:, None])[:, 0])
        if len(zone.offsets) > 1:
            # When the clocks go back, a job that runs by them is due that much later.
            repeated = (reached - latest) - (zone.local(reached) - zone.local(latest))
            reached += np.where((repeated > 0) & (reached - latest > 2 * repeated), repeated, 0)
        # A coarse clock can lengthen a gap by one step.
        reached = (reached + model.basis.resolution + waits.lags).clip(_or_never(waits.usual_until), FOREVER)
        # By then it has paged if it ever will.
        return np.where(so_far < ENOUGH, reached, FOREVER)


def _or_never(times: Ints) -> Ints:
    return np.where(times < FOREVER, times, NEVER)
