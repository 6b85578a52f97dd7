"""Answers one question for a shard's keys, round after round."""

from dataclasses import replace

import numpy as np

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.models.contract import PointProcess
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.causes import Because
from foreshock.streams.risk.estimator import Estimator
from foreshock.streams.risk.features import Lookup, Memory
from foreshock.streams.risk.levels import RecentTargets, follow_keys
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.scores import Scorecard
from foreshock.streams.risk.simulated import Simulated
from foreshock.streams.risk.thresholds import Balance
from foreshock.streams.state.fleet_index import FleetIndex
from foreshock.streams.state.key_states import KeyStates

Answer = tuple[Floats, dict[int, Because]]


def estimator_for(fitted: Fitted, question: Question, seed: int = 0) -> Estimator | Simulated:
    parts = fitted.risks.get(question.name)
    return Estimator.from_parts(parts) if parts else Simulated(fitted.model, question, seed)


class Answerer:
    def __init__(self, question: Question, states: KeyStates, settings: ProcessorSettings) -> None:
        self.question, self._states, self._settings, self._interval = question, states, settings, settings.risk_interval
        self.balance, self.scorecard = Balance(), Scorecard(question)
        self.recent, self._column = RecentTargets(question.horizon), f"risk of {question.name}"
        states.columns.add(self._column, np.zeros(2))
        self._estimator: Estimator | Simulated | None = None

    @property
    def base_rate(self) -> float:
        return self._estimator.base_rate if self._estimator else 0.0

    def serve(self, fitted: Fitted, seed: int) -> None:
        former, self._estimator = self._estimator, estimator_for(fitted, self.question, seed)
        self._lookup: Lookup | None = None
        if getattr(former, "calibrated", None) != getattr(self._estimator, "calibrated", None):
            self._states.columns[self._column][:] = 0

    def begin_round(self, model: PointProcess, time: int, index: FleetIndex, regular: bool) -> None:
        """Only a `regular` round leaves a trace."""
        assert self._estimator
        self._model, self._time, self._regular, self._targets = model, time, regular, self.recent.at(time, index)
        start = self._estimator.threshold
        self.threshold = self._settings.risk_threshold or self.balance.threshold(start, self.base_rate)
        if isinstance(learned := self._estimator, Estimator):
            shifts = self.recent.shifts(time, learned.calibrated, index) if learned.calibrated else np.zeros(2)
            self._levelled = replace(learned, shifts=tuple(learned.shifts + shifts)) if shifts.any() else learned
            self._level = float(np.exp(shifts[1]))

    def end_round(self, keys: Hashes, chances: Floats) -> None:
        """Note all the risks that a regular round gave."""
        self.scorecard.add_round(self._time, keys, chances, self.base_rate, self._targets)
        if self._settings.half_life != "never":
            self.balance.add_round(chances, self._interval / self.question.horizon)

    def of_live(self, rows: Ints) -> Answer:
        states, estimator, keys = self._states, self._estimator, self._states.keys.hashes[rows]
        assert estimator
        if isinstance(estimator, Simulated):
            start = PathStart(
                states.model_state[rows], states.factors.current(rows), keys, np.full(len(rows), self._time)
            )
            return estimator.assess(self._model, start, self.threshold)
        if self._lookup is None or len(self._lookup.columns) < len(states.labels.names):
            self._lookup = estimator.features.lookup(states.labels.names)
        chances, causes = self._assess(estimator.features.memory(states.history, rows, self._lookup), keys)
        if estimator.calibrated:
            sums, share = states.columns[self._column][rows], self._interval / self.question.horizon
            chances = follow_keys(sums, chances, self._came(keys), share, self._level)
            if self._regular:
                states.columns[self._column][rows] = sums
        return chances, causes

    def of_unheard(self, keys: Hashes) -> Answer:
        if isinstance(self._estimator, Estimator):
            return self._assess(self._estimator.features.blank(len(keys)), keys)
        return np.full(len(keys), self.base_rate), {}

    def _assess(self, memory: Memory, keys: Hashes) -> Answer:
        return self._levelled.assess(memory, self._targets, keys, self._time, self.threshold)

    def _came(self, keys: Hashes) -> Floats:
        """For how many horizons of rounds each key's risks have come true since the last round."""
        step = max(self._interval / self.question.horizon, 1 / 16)
        lengths = self._interval + (np.arange(0, 1, step) * self.question.horizon).astype(np.int64)
        counts, _ = self._targets.own.counts(keys, np.full(len(keys), self._time), lengths)
        came: Floats = (counts[:, 0] > 0) * (counts == counts[:, :1]).sum(axis=1) * step
        return came
