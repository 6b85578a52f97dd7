"""Risk for every live key, at each multiple of `--risk-every`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from foreshock.compiled import Floats, Ints
from foreshock.durations import FOREVER, NEVER, SECOND, describe_events
from foreshock.models.contract import Model
from foreshock.records import Records
from foreshock.settings import Settings
from foreshock.streams.alerting.alert_records import event_lists
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.estimator import Because, Estimator, hazard
from foreshock.streams.risk.features import Lookup
from foreshock.streams.risk.paths import Outset
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.risk.simulated import Simulated
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_state import Fleet
from foreshock.streams.state.stamps import Stamp
from foreshock.text import percent

KIND = "risk"
_RESOLVES_BELOW = 0.5
"""Of the threshold."""
_RECORDS_AT_ONCE = 200_000
_DECIMALS = 6


class RiskRounds:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings = fleet, settings
        self.next_round = FOREVER
        self._answerers: dict[Question, Estimator | Simulated] = {}
        self._lookups: dict[Question, Lookup] = {}

    def stride(self, next_event: Callable[[], int]) -> int:
        """The time by which a batch's worth of records is due. The rounds begin with the first event."""
        if not self._answerers:
            return FOREVER
        if self.next_round == FOREVER:
            return min(next_event() + 1, FOREVER)
        rounds = _RECORDS_AT_ONCE // (len(self._answerers) * max(self._fleet.keys.count("live"), 100)) + 1
        return min(self.next_round + rounds * self._settings.risk_interval, FOREVER)

    def serve(self, fitted: Fitted, now: int) -> None:
        """Use this model's estimators from `now` on, which is `NEVER` before the first event."""
        self._lookups = {}
        self._answerers = {
            question: Estimator.from_parts(fitted.risks[question.name])
            if question.name in fitted.risks
            else Simulated(fitted.model, question, self._settings.seed)
            for question in questions(self._settings)
        }
        if now != NEVER:
            self.begin(now)

    def begin(self, time: int) -> int:
        """Note an event at this time, and give `next_round`, which is not before it."""
        if self._answerers and self.next_round == FOREVER:
            self.next_round = min(time + -time % self._settings.risk_interval, FOREVER)
        return self.next_round

    def run(self, model: Model, stamp: Stamp, before: int) -> pl.DataFrame:
        """Hold the round that is due, and move `next_round` on. No event comes before `before`."""
        time, self.next_round = self.next_round, FOREVER
        self.begin(time + 1 if self._fleet.keys.count("live") else before)
        return self.hold(model, stamp, time)

    def hold(self, model: Model, stamp: Stamp, time: int) -> pl.DataFrame:
        """A round at this time, which no event taken in is after."""
        keys, tables = self._fleet.keys, [Records().risks]
        for rows in in_groups(keys.live_rows()):
            for question in self._answerers:
                chances, causes = self._assess(question, model, rows, time)
                chances = np.clip(chances.round(_DECIMALS), 10**-_DECIMALS, 1 - 10**-_DECIMALS)
                self._alert(question, rows, time, chances, causes)
                about = keys.names[rows].tolist(), keys.hashes[rows], np.full(len(rows), time)
                table = stamp.columns([f"{KIND}\0{question.name}"], *about).with_columns(
                    target=pl.lit(question.target),
                    horizon=pl.lit(question.horizon / SECOND),
                    p=pl.Series(chances),
                    because=event_lists([causes.get(index, ()) for index in range(len(rows))], "ratio"),
                )
                tables.append(table)
        return pl.concat(tables)

    def save(self) -> dict[str, Any]:
        return {"next_round": self.next_round}

    def restore(self, saved: dict[str, Any]) -> None:
        """A service may restart with other targets or another interval."""
        self.next_round = FOREVER
        self.begin(saved["next_round"])

    def _assess(self, question: Question, model: Model, rows: Ints, time: int) -> tuple[Floats, dict[int, Because]]:
        fleet, answerer, threshold = self._fleet, self._answerers[question], self._settings.risk_threshold
        if isinstance(answerer, Simulated):
            standing = fleet.state[rows], fleet.factors.current(rows), fleet.keys.hashes[rows]
            return answerer.assess(model, Outset(*standing, np.full(len(rows), time)), threshold)
        lookup = self._lookups.get(question)
        if lookup is None or len(lookup.columns) < len(fleet.labels.names):
            lookup = self._lookups[question] = answerer.features.lookup(fleet.labels.names)
        return answerer.assess(answerer.features.memory(fleet.history, rows, lookup), time, threshold)

    def _alert(self, question: Question, rows: Ints, time: int, chances: Floats, causes: dict[int, Because]) -> None:
        fleet, threshold, usual = self._fleet, self._settings.risk_threshold, self._answerers[question].base_rate
        # An alert that rounds stop renewing, because its target is no longer asked for, ends by itself.
        until = min(time + 2 * self._settings.risk_interval, FOREVER - 1)
        alerting = [row for row, kind, topic in fleet.incidents.open if kind == KIND and topic == question.name]
        for index in np.flatnonzero((chances >= threshold) | np.isin(rows, alerting)).tolist():
            row, chance = int(rows[index]), float(chances[index])
            if chance >= threshold:
                score = float(hazard(chance) / np.log(10))
                evidence = fleet.evidence(KIND, row, question.target, time, until, score, chance, usual, 0)
                evidence.topic, evidence.because = question.name, causes.get(index, ())
                evidence.clause = _describe(question, chance, usual, evidence.because, time)
                fleet.incidents.report(evidence)
            elif incident := fleet.incidents.find((row, KIND, question.name), time):
                incident.until = until
                if chance < _RESOLVES_BELOW * threshold:
                    fleet.incidents.close(incident, time, f"the chance fell to {percent(chance)}")


def _describe(question: Question, chance: float, usual: float, because: Because, now: int) -> str:
    clause = f"is at risk of {question}: the chance is {percent(chance)}, against {percent(usual)} usually"
    return (
        f"{clause}, after {describe_events([(label, now - time) for label, time, _ in because])}" if because else clause
    )
