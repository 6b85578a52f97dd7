"""Foreshock's own neural model. Nothing here imports torch until it is asked to learn."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Floats, Ints, plain
from foreshock.models.contract import QUANTILE_LEVELS, Basis, FitOptions, Forecast, Parts, PointProcess, Scores, State
from foreshock.models.log import Batch, EventLog
from foreshock.models.neural import mixture_kernels as kernels
from foreshock.models.neural.log_normal import invert
from foreshock.models.neural.mixture_weights import BINS, Weights, gap_bins
from foreshock.models.neural.served import ServedNetwork
from foreshock.models.neural.spec import Spec
from foreshock.models.registry import check_can_train

_CUT_LEVELS = np.sort(np.r_[QUANTILE_LEVELS, -np.log1p(-np.array([0.3, 0.7, 0.97, 0.999]))])
"""Where a forecast cuts the wait into stretches."""
_QUANTILE_CUTS = np.searchsorted(_CUT_LEVELS, QUANTILE_LEVELS)


class Neural(ServedNetwork):
    """A GRU predicts the wait and the label together, as log-normal components that each favour some labels.

    Besides the events, it reads each label's time since last seen, the key's habits and, on dated
    logs, the time of day and whether it is the weekend. The state is constant in size. Likelihood,
    survival and forecasts are in closed form. It gives no graph.
    """

    name = "neural"

    def __init__(self, basis: Basis, spec: Spec, arrays: Mapping[str, NDArray[Any]]) -> None:
        if spec.labels != len(basis.names):
            raise ValueError("the weights do not fit the labels")
        super().__init__(basis, spec)
        self._arrays, self._weights = dict(arrays), Weights.of(spec, arrays)
        self._units = kernels.Units(spec.unit, self._seconds, self._floors, self._floor, basis.own)

    @classmethod
    def fit(cls, log: EventLog, options: FitOptions) -> Self:
        return cls._learn(log, options, None)

    def refit(self, log: EventLog, options: FitOptions) -> Self:
        return self._learn(log, options, self)

    @classmethod
    def _learn(cls, log: EventLog, options: FitOptions, earlier: "Neural | None") -> Self:
        check_can_train(cls.name)
        from foreshock.models.neural.mixture_network import MixtureRecipe
        from foreshock.models.neural.weights import weights_of

        network, _ = MixtureRecipe.learn(log, options, cls.tunable, earlier)
        return cls(Basis.of(log), network.spec, weights_of(network))

    def to_parts(self) -> Parts:
        return Parts(self.spec.to_fields(), self._arrays)

    @classmethod
    def from_parts(cls, basis: Basis, parts: Parts) -> Self:
        return cls(basis, Spec.from_fields(parts.fields), parts.arrays)

    @property
    def width(self) -> int:
        return 1 + 2 * self.spec.size.width + self.spec.labels + self._weights.priors.size

    def inherit(self, state: State, earlier: PointProcess, theirs: State) -> None:
        """Habits are plain counts, which rest on no weight. Those of gaps hold as long as the bins are the same."""
        if not isinstance(earlier, Neural) or earlier.spec.size.habits != self.spec.size.habits:
            return
        codes = {name: code for code, name in enumerate(earlier.basis.names)}
        pairs = [(code, codes[name]) for code, name in enumerate(self.basis.names) if name in codes]
        if (self.spec.unit, gap_bins(self.spec)) == (earlier.spec.unit, gap_bins(earlier.spec)):
            pairs += [(self.spec.labels + place, earlier.spec.labels + place) for place in range(BINS)]
        here, there = np.array(pairs, np.int64).reshape(-1, 2).T
        state[:, self._habit_columns()[:, here]] = theirs[:, earlier._habit_columns()[:, there]]

    def _habit_columns(self) -> Ints:
        """[habits, labels + bins]"""
        priors = self._weights.priors
        return np.arange(self.width - priors.size, self.width).reshape(priors.shape)

    def advance(self, state: State, batch: Batch, keep: Flags | None = None) -> Scores:
        """A late event enters as one more step, a gap of 0 after the instant that it shares."""
        keep = np.zeros(len(batch.rows), np.bool_) if keep is None else plain(keep)
        kept, ends = np.empty((np.count_nonzero(keep), self.width), np.int64), batch.instant_ends()
        read = batch.labels[np.lexsort((batch.labels, np.cumsum(ends) - ends))]
        own, total, integral = kernels.advance(
            self._weights, self._units, state, batch.plain(), read, self.spec.clock(batch.times), keep, kept
        )
        return Scores(own, total, integral, kept)

    def intensities(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, times)[0]

    def integral(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, times)[1]

    def waits(self, state: State, levels: Floats) -> Floats:
        return self._in_seconds(state, self._invert(self._heads(state), levels))

    def forecast(self, state: State, factors: Floats, top: int) -> Forecast:
        heads = self._heads(state)
        cuts = self._invert(heads, _CUT_LEVELS / factors[:, None])
        chances = kernels.next_labels(self._weights, self._floor, heads, cuts, _CUT_LEVELS, plain(factors))
        return Forecast.of(chances[:, : self.basis.own], self._in_seconds(state, cuts[:, _QUANTILE_CUTS]), top)

    def _heads(self, state: State) -> kernels.Heads:
        return kernels.heads_of(self._weights, plain(state))

    def _look_ahead(self, state: State, times: Ints) -> tuple[Floats, Floats]:
        return kernels.look_ahead(self._weights, self._units, self._heads(state), self._elapsed(state[:, 0], times))

    def _invert(self, heads: kernels.Heads, levels: Floats) -> Floats:
        return invert(np.exp(heads.log_weights), heads.means, heads.spreads, plain(levels), self._floor)
