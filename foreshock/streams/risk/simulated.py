"""Risk from the model's own intensities, for a question that no estimator has learned."""

import numpy as np

from foreshock.basics.compiled import Floats
from foreshock.basics.durations import SECOND
from foreshock.models.contract import PointProcess
from foreshock.streams.risk.causes import LEAST_RATIO, MOST_CAUSES, Because
from foreshock.streams.risk.estimator import needing_causes
from foreshock.streams.risk.paths import PathLimits, PathStart, futures
from foreshock.streams.risk.questions import Question, matching
from foreshock.streams.risk.thresholds import untested_threshold

_EVENTS_A_KEY, _EVENTS_A_PATH = 2000, 200
_FEWEST_PATHS, _MOST_PATHS = 10, 100


class Simulated:
    def __init__(self, model: PointProcess, question: Question, seed: int) -> None:
        basis, self._horizon, self._seed = model.basis, question.horizon, seed
        self._targets = matching(basis.names, question.target) & (np.arange(basis.unknown) < basis.own)
        # A path with many events is its own average, so fewer are needed.
        paths = _EVENTS_A_KEY * basis.mean_gap * SECOND / question.horizon
        self._limits = PathLimits(int(np.clip(paths, _FEWEST_PATHS, _MOST_PATHS)), _EVENTS_A_PATH)
        rate = max(basis.counts[self._targets].sum() / basis.exposure, basis.floor_rate)
        self.base_rate = float(-np.expm1(-rate * question.horizon / SECOND))
        self.threshold = untested_threshold(self.base_rate)

    def assess(self, model: PointProcess, start: PathStart, threshold: float) -> tuple[Floats, dict[int, Because]]:
        """As `Estimator.assess`. The model is the one given first, with the rates that it has learned since."""
        chances = np.full(len(start.state), self.base_rate)
        if not self._targets.any():
            return chances, {}
        for some, _, hazards in futures(model, start, self._horizon, self._seed, self._limits, self._targets):
            chances[some] = -np.expm1(-hazards).mean(axis=1)
        raised = needing_causes(chances, self.base_rate, threshold)
        state = start.state[raised]
        times = np.maximum(start.times[raised], state[:, 0]) + 1
        likeliest = np.where(self._targets, model.intensities(state, times)[:, :-1], 0).argmax(axis=1)
        names = model.basis.names
        return chances, {
            row: tuple((names[label], time, ratio) for label, time, ratio in causes if ratio >= LEAST_RATIO)[
                :MOST_CAUSES
            ]
            for row, (causes, _) in zip(raised.tolist(), model.explain(state, times, likeliest), strict=True)
        }
