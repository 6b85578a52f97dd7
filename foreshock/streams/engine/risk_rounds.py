"""Risk for every live key, at each multiple of `--risk-every`."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import FOREVER, NEVER, SECOND
from foreshock.basics.text import LONGEST_MESSAGE, percent
from foreshock.domain.coded import CONTEXT, OWN, CodedEvents
from foreshock.domain.record_fields import RecordHeader, event_lists
from foreshock.domain.records import Records
from foreshock.models.contract import PointProcess
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.detectors.told import Risk, Told
from foreshock.streams.alerting.evidence import FADING, NO_ROW, OVER, PASSING, Evidence
from foreshock.streams.alerting.watch import Watch
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.in_service import InService
from foreshock.streams.engine.risk_answers import Answer, Answerer
from foreshock.streams.risk.causes import Because, describe_causes
from foreshock.streams.risk.estimator import hazard
from foreshock.streams.risk.levels import RecentTargets
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.risk.scores import Scorecard, Sums
from foreshock.streams.risk.thresholds import Balance
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_states import KeyStates

KIND = Risk.kind
_RESOLVES_BELOW = 0.5
"""Of the threshold."""
_RECORDS_AT_ONCE = 200_000
_DECIMALS = 6
_ROOM_FOR_A_KEY = 20


class _Keys(NamedTuple):
    names: list[str]
    hashes: Hashes
    rows: Ints
    """`NO_ROW` for a listed key that has no state."""


class RiskRounds(Part):
    next_round: Saved[int]
    _recent: Saved[dict[str, RecentTargets]]
    _balances: Saved[dict[str, Balance]]
    _scorecards: Saved[dict[str, Scorecard]]
    _answerers: Derived[list[Answerer]]

    def __init__(
        self, states: KeyStates, watch: Watch, in_service: InService, settings: ProcessorSettings, seed: int
    ) -> None:
        self._in_service = in_service
        self._states, self._watch, self._settings, self._seed = states, watch, settings, seed
        self.next_round = FOREVER
        self._serving = False
        self._answerers = [Answerer(question, states, settings) for question in questions(settings)]
        self._recent = {answerer.question.name: answerer.recent for answerer in self._answerers}
        self._balances = {answerer.question.name: answerer.balance for answerer in self._answerers}
        self._scorecards = {answerer.question.name: answerer.scorecard for answerer in self._answerers}

    @property
    def sums(self) -> list[Sums]:
        """How its risks have done."""
        return [scorecard.sums for scorecard in self._scorecards.values()]

    def resume(self) -> None:
        """A service may restart with another interval."""
        planned, self.next_round = self.next_round, FOREVER
        self.begin(planned)

    def stride(self, next_event: Callable[[], int]) -> int:
        """The time by which a batch's worth of records is due. The rounds begin with the first event."""
        if not self._serving:
            return FOREVER
        if (first := next_event()) < self.next_round - self._settings.risk_interval:
            return first + 1
        listed = self._in_service.index.fleet.keys.height
        rounds = _RECORDS_AT_ONCE // (len(self._answerers) * max(self._states.keys.count("live"), listed, 100)) + 1
        return min(self.next_round + rounds * self._settings.risk_interval, FOREVER)

    def serve(self, fitted: Fitted, now: int) -> None:
        """Use this model's estimators from `now` on, which is `NEVER` before the first event."""
        self._serving = bool(self._answerers)
        for answerer in self._answerers:
            answerer.serve(fitted, self._seed)
        self.begin(now)

    def see(self, events: CodedEvents) -> None:
        """Note the ends and targets among events that are due, the targets of other shards too."""
        if not self._answerers:
            return
        for answerer in self._answerers:
            answerer.recent.forget(min(int(events.times.min()), self.next_round))
            if len(targets := events.take(events.matching(answerer.question.target) & (events.kinds != CONTEXT))):
                answerer.recent.add(targets.key_hashes, targets.times)
        if len(ends := events.take(events.matching(*self._settings.end_label) & (events.kinds == OWN))):
            self._in_service.note_ends(ends.key_hashes, ends.times)

    def begin(self, time: int) -> int:
        """Note that there may be keys from this time on, and give `next_round`, which is not before it."""
        if self._serving and time != NEVER:
            self.next_round = min(time + -time % self._settings.risk_interval, self.next_round)
        return self.next_round

    def run(self, model: PointProcess, header: RecordHeader) -> pl.DataFrame:
        """Hold the round that is due, and move `next_round` on, past any time in which there is no key."""
        time, self.next_round = self.next_round, FOREVER
        self.begin(time + 1 if self._states.keys.count("live") else self._in_service.index.next_in_service(time + 1))
        return self.assess_all(model, header, time, regular=True)

    def assess_all(self, model: PointProcess, header: RecordHeader, time: int, regular: bool = False) -> pl.DataFrame:
        """A round at this time, which no event taken in is after."""
        tables, hashes, given = list[pl.DataFrame](), list[Hashes](), list[list[Floats]]()
        for answerer in self._answerers:
            answerer.begin_round(model, time, self._in_service.index, regular)
        for keys, answers in self._answers(time):
            # Every risk that is recorded can raise an alert, which is what a backtest counts on.
            for answerer, (chances, causes) in zip(self._answerers, answers, strict=True):
                self._alert(answerer, keys, time, chances, causes)
            tables += self._records(header, keys.names, keys.hashes, time, answers)
            hashes.append(keys.hashes)
            given.append([chances for chances, _ in answers])
        for answerer, *its in zip(self._answerers, *given, strict=True) if regular and given else ():
            answerer.end_round(np.concatenate(hashes), np.concatenate(its))
        return pl.concat(tables) if tables else Records().risks

    def _answers(self, time: int) -> Iterator[tuple[_Keys, list[Answer]]]:
        """For some keys at a time, an answer to each question."""
        keys, live = self._states.keys, self._states.keys.live_rows()
        since, until = self._in_service.index.service_of(keys.hashes[live])
        for rows in in_groups(live[(since <= time) & (time < until)]):
            some = _Keys(keys.names[rows].tolist(), keys.hashes[rows], rows)
            yield some, self._in_order([answerer.of_live(rows) for answerer in self._answerers])
        names, hashes = self._in_service.unheard(time)
        for places in in_groups(np.arange(len(names))):
            some = _Keys(names[places[0] : places[-1] + 1], hashes[places], np.full(len(places), NO_ROW))
            yield some, self._in_order([answerer.of_unheard(some.hashes) for answerer in self._answerers])

    def _in_order(self, answers: list[Answer]) -> list[Answer]:
        """Rounded, and never lower than at a shorter horizon."""
        horizons = len(set(self._settings.horizon))
        chances = np.array([_rounded(chances) for chances, _ in answers]).reshape(-1, horizons, len(answers[0][0]))
        rising = np.maximum.accumulate(chances, axis=1).reshape(len(answers), -1)
        return [(each, causes) for each, (_, causes) in zip(rising, answers, strict=True)]

    def _records(
        self, header: RecordHeader, names: list[str], keys: Hashes, time: int, answers: list[Answer]
    ) -> Iterator[pl.DataFrame]:
        horizons = np.array(sorted(set(self._settings.horizon))) / SECOND
        for place, (answerer, (chances, causes)) in enumerate(zip(self._answerers, answers, strict=True)):
            question = answerer.question
            table = header.columns([f"{KIND}\0{question.name}"], names, keys, np.full(len(keys), time)).with_columns(
                target=pl.lit(question.target),
                horizon=pl.lit(question.horizon / SECOND),
                p=pl.Series(chances),
                because=event_lists([causes.get(index, ()) for index in range(len(keys))], "ratio"),
            )
            if len(horizons) > 1 and place % len(horizons) == 0:
                waits = _waits(np.array([each for each, _ in answers[place : place + len(horizons)]]), horizons)
            yield table.with_columns(wait=waits) if len(horizons) > 1 else table

    def _alert(self, answerer: Answerer, keys: _Keys, time: int, chances: Floats, causes: dict[int, Because]) -> None:
        question, threshold, usual = answerer.question, answerer.threshold, answerer.base_rate
        unresolved = self._watch.incidents.unresolved
        alerting = np.array([each.key_hash for each in unresolved if each.topic == question.name], np.uint64)
        chosen, notes = np.flatnonzero((chances >= threshold) | np.isin(keys.hashes, alerting)), []
        # An alert that rounds stop renewing, because its target is no longer asked for, ends by itself.
        common = {
            "label": question.target,
            "topic": question.name,
            "until": min(time + 2 * self._settings.risk_interval, FOREVER - 1),
        }
        for index, chance in zip(chosen.tolist(), chances[chosen].tolist(), strict=True):
            because, fallen = causes.get(index, ()), chance < _RESOLVES_BELOW * threshold
            clause = (
                f"the chance fell to {percent(chance)}" if fallen else _describe(question, chance, usual, because, time)
            )
            notes.append(
                common
                | {"key": keys.names[index], "key_hash": int(keys.hashes[index]), "because": because, "clause": clause}
            )
        fallen_below = chances[chosen] < _RESOLVES_BELOW * threshold, chances[chosen] < threshold
        phases = np.select(fallen_below, (OVER, FADING), PASSING)
        figures = {"observed": chances[chosen], "expected": usual, "phases": phases}
        self._watch.look(Told(KIND, Evidence.of(keys.rows[chosen], time, hazard(chances[chosen]), notes, **figures)))


def _rounded(chances: Floats) -> Floats:
    return np.clip(chances.round(_DECIMALS), 10**-_DECIMALS, 1 - 10**-_DECIMALS)


def _waits(chances: Floats, horizons: Floats) -> pl.Series:
    """Quantiles of the time to the next target, from [horizons, keys]. One past the longest horizon is null."""
    hazards, ends = np.vstack([np.zeros(chances.shape[1]), hazard(chances)]), np.r_[0, horizons]
    keys, quantiles = np.arange(chances.shape[1]), {}
    for name, level in ("p10", hazard(0.1)), ("p50", hazard(0.5)), ("p90", hazard(0.9)):
        after = np.maximum((hazards >= level).argmax(axis=0), 1)
        low, high = hazards[after - 1, keys], hazards[after, keys]
        waits = ends[after - 1] + (ends[after] - ends[after - 1]) * (level - low) / (high - low)
        quantiles[name] = np.where(high >= level, waits.round(3), np.nan)
    return pl.DataFrame(quantiles, nan_to_null=True).to_struct()


def _describe(question: Question, chance: float, usual: float, because: Because, now: int) -> str:
    clause = f"is at risk of {question}: the chance is {percent(chance)}, against {percent(usual)} usually"
    causes = [(label, float(now - time)) for label, time, _ in because]
    longer = (f"{clause}, after {describe_causes(causes[:most])}" for most in range(len(causes), 0, -1))
    return next((each for each in longer if len(each) <= LONGEST_MESSAGE - _ROOM_FOR_A_KEY), clause)
