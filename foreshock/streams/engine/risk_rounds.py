"""Risk for every live key, at each multiple of `--risk-every`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from foreshock.compiled import Floats, Hashes, Ints
from foreshock.durations import FOREVER, NEVER, SECOND, describe_events
from foreshock.models.contract import PointProcess
from foreshock.records import Records
from foreshock.settings.risk import Risk
from foreshock.streams.alerting.incidents import Incident, Incidents
from foreshock.streams.alerting.record_fields import RecordHeader, event_lists
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.in_service import InService
from foreshock.streams.risk.estimator import Because, Estimator, hazard
from foreshock.streams.risk.features import Lookup
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.risk.simulated import Simulated
from foreshock.streams.state.columns import Columns, in_groups
from foreshock.streams.state.history import History
from foreshock.streams.state.key_states import KeyStates
from foreshock.text import LONGEST_MESSAGE, percent

KIND = "risk"
_RESOLVES_BELOW = 0.5
"""Of the threshold."""
_RECORDS_AT_ONCE = 200_000
_DECIMALS = 6
_ROOM_FOR_A_KEY = 20


class RiskRounds:
    def __init__(
        self, states: KeyStates, incidents: Incidents, in_service: InService, settings: Risk, seed: int
    ) -> None:
        self._in_service = in_service
        self._states, self._incidents, self._settings, self._seed = states, incidents, settings, seed
        self.next_round = FOREVER
        self._estimators: dict[Question, Estimator | Simulated] = {}
        self._lookups: dict[Question, Lookup] = {}

    def stride(self, next_event: Callable[[], int]) -> int:
        """The time by which a batch's worth of records is due. The rounds begin with the first event."""
        if not self._estimators:
            return FOREVER
        if self.next_round == FOREVER:
            return min(next_event() + 1, FOREVER)
        listed = self._in_service.index.fleet.keys.height
        rounds = _RECORDS_AT_ONCE // (len(self._estimators) * max(self._states.keys.count("live"), listed, 100)) + 1
        return min(self.next_round + rounds * self._settings.risk_interval, FOREVER)

    def serve(self, fitted: Fitted, now: int) -> None:
        """Use this model's estimators from `now` on, which is `NEVER` before the first event."""
        self._lookups = {}
        self._estimators = {
            question: Estimator.from_parts(fitted.risks[question.name])
            if question.name in fitted.risks
            else Simulated(fitted.model, question, self._seed)
            for question in questions(self._settings)
        }
        if now != NEVER:
            self.begin(now)

    def begin(self, time: int) -> int:
        """Note an event at this time, and give `next_round`, which is not before it."""
        if self._estimators and self.next_round == FOREVER:
            self.next_round = min(time + -time % self._settings.risk_interval, FOREVER)
        return self.next_round

    def run(self, model: PointProcess, header: RecordHeader, before: int) -> pl.DataFrame:
        """Hold the round that is due, and move `next_round` on. No event comes before `before`."""
        time, self.next_round = self.next_round, FOREVER
        self.begin(time + 1 if self._states.keys.count("live") else before)
        return self.assess_all(model, header, time)

    def assess_all(self, model: PointProcess, header: RecordHeader, time: int) -> pl.DataFrame:
        """A round at this time, which no event taken in is after."""
        keys, tables = self._states.keys, [Records().risks]
        for rows in in_groups(keys.live_rows()):
            for question in self._estimators:
                chances, causes = self._assess(question, model, rows, time)
                chances = _rounded(chances)
                self._alert(question, rows, time, chances, causes)
                tables.append(
                    _records(header, question, keys.names[rows].tolist(), keys.hashes[rows], time, chances, causes)
                )
        names, hashes = self._in_service.unheard(time)
        for question, estimator in self._estimators.items() if names else ():
            chances = np.array([estimator.base_rate])
            if isinstance(estimator, Estimator):
                nothing = estimator.features.memory(
                    History(Columns(1)), np.zeros(1, np.int64), self._lookup(question, estimator)
                )
                chances = estimator.assess(nothing, time, 1)[0]
            tables.append(_records(header, question, names, hashes, time, _rounded(chances).repeat(len(names)), {}))
        return pl.concat(tables)

    def save(self) -> dict[str, Any]:
        return {"next_round": self.next_round}

    def restore(self, saved: dict[str, Any]) -> None:
        """A service may restart with other targets or another interval."""
        self.next_round = FOREVER
        self.begin(saved["next_round"])

    def _assess(
        self, question: Question, model: PointProcess, rows: Ints, time: int
    ) -> tuple[Floats, dict[int, Because]]:
        states, estimator, threshold = self._states, self._estimators[question], self._settings.risk_threshold
        if isinstance(estimator, Simulated):
            standing = states.model_state[rows], states.factors.current(rows), states.keys.hashes[rows]
            return estimator.assess(model, PathStart(*standing, np.full(len(rows), time)), threshold)
        memory = estimator.features.memory(states.history, rows, self._lookup(question, estimator))
        return estimator.assess(memory, time, threshold)

    def _lookup(self, question: Question, estimator: Estimator) -> Lookup:
        lookup, names = self._lookups.get(question), self._states.labels.names
        if lookup is None or len(lookup.columns) < len(names):
            lookup = self._lookups[question] = estimator.features.lookup(names)
        return lookup

    def _alert(self, question: Question, rows: Ints, time: int, chances: Floats, causes: dict[int, Because]) -> None:
        threshold, usual = self._settings.risk_threshold, self._estimators[question].base_rate
        # An alert that rounds stop renewing, because its target is no longer asked for, ends by itself.
        until = min(time + 2 * self._settings.risk_interval, FOREVER - 1)
        alerting = [row for row, kind, topic in self._incidents.open if kind == KIND and topic == question.name]
        for index in np.flatnonzero((chances >= threshold) | np.isin(rows, alerting)).tolist():
            row, chance = int(rows[index]), float(chances[index])
            if chance >= threshold:
                evidence = Incident(kind=KIND, row=row, opened=time, until=until, observed=chance, expected=usual)
                evidence.label, evidence.topic = question.target, question.name
                evidence.score, evidence.because = float(hazard(chance) / np.log(10)), causes.get(index, ())
                evidence.clause = _describe(question, chance, usual, evidence.because, time)
                self._incidents.report(evidence)
            elif incident := self._incidents.find((row, KIND, question.name), time):
                incident.until = until
                if chance < _RESOLVES_BELOW * threshold:
                    self._incidents.close(incident, time, f"the chance fell to {percent(chance)}")


def _rounded(chances: Floats) -> Floats:
    return np.clip(chances.round(_DECIMALS), 10**-_DECIMALS, 1 - 10**-_DECIMALS)


def _records(
    header: RecordHeader,
    question: Question,
    names: list[str],
    keys: Hashes,
    time: int,
    chances: Floats,
    causes: dict[int, Because],
) -> pl.DataFrame:
    return header.columns([f"{KIND}\0{question.name}"], names, keys, np.full(len(keys), time)).with_columns(
        target=pl.lit(question.target),
        horizon=pl.lit(question.horizon / SECOND),
        p=pl.Series(chances),
        because=event_lists([causes.get(index, ()) for index in range(len(keys))], "ratio"),
    )


def _describe(question: Question, chance: float, usual: float, because: Because, now: int) -> str:
    clause = f"is at risk of {question}: the chance is {percent(chance)}, against {percent(usual)} usually"
    causes = [(label, float(now - time)) for label, time, _ in because]
    longer = (f"{clause}, after {describe_events(causes[:most])}" for most in range(len(causes), 0, -1))
    return next((each for each in longer if len(each) <= LONGEST_MESSAGE - _ROOM_FOR_A_KEY), clause)
