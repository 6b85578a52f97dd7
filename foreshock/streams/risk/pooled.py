"""A logistic model of recency and counts. It starts from what holds in most fleets, so a few targets are enough."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from foreshock.basics.compiled import Floats
from foreshock.streams.risk.surroundings import AGE, COUNT, LOG_RATIO, Matrix
from foreshock.streams.risk.trees import Examples

_STIFFNESS = 1.0
"""How hard a weight is held to its prior, in nats for the square of the distance."""


class Pooled(NamedTuple):
    kinds: NDArray[np.int64]
    weights: Floats
    """One for each term, then the intercept, then the horizon in the steps that ages count."""

    def hazards(self, matrix: Matrix) -> Floats:
        hazards: Floats = np.logaddexp(0, _sums(_terms(matrix, self.kinds, self.weights[-1]), self.weights[:-1]))
        return hazards

    def gains_of(self, features: int) -> Floats:
        """How much each feature tells, going by its first term."""
        gains, used = np.zeros(features), np.flatnonzero(self.kinds <= LOG_RATIO)
        gains[used] = np.abs(self.weights[: len(used)])
        return gains

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in self._asdict().items()}


def fit_pooled(examples: Examples, kinds: NDArray[np.int64], prior: Floats, horizon: float) -> Pooled:
    """`prior` has a weight for each feature."""
    terms, (_, outcomes, weights) = _terms(examples.features, kinds, horizon), examples
    terms, start = np.c_[terms, np.ones(len(terms))], np.r_[prior[kinds <= LOG_RATIO], prior[kinds == AGE], 0]
    start[-1] = np.log(weights[outcomes].sum() / weights.sum()) - np.average(terms @ start, weights=weights)
    found, stiffness = start, np.r_[np.full(len(start) - 1, 2 * _STIFFNESS), 1e-2]
    for _ in range(30):
        chances = scipy.special.expit(terms @ found)
        slope = terms.T @ (weights * (chances - outcomes)) + stiffness * (found - start)
        bend = (terms.T * (weights * chances * (1 - chances))) @ terms + np.diag(stiffness)
        step = np.linalg.solve(bend, slope)
        found = found - step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-3:
            break
    return Pooled(kinds, np.r_[found.round(4), horizon])


def _terms(matrix: Matrix, kinds: NDArray[np.int64], horizon: float) -> Floats:
    """An age gives two, which fade over one horizon and over sixteen."""
    used = kinds <= LOG_RATIO
    values, kinds = matrix[:, used].astype(np.float64), kinds[used]
    ages = values[:, kinds == AGE] / horizon
    values[:, kinds == AGE], values[:, kinds == COUNT] = 1 / (1 + ages**2), np.log1p(values[:, kinds == COUNT])
    return np.hstack([values, 1 / (1 + ages / 16)])


def _sums(terms: Floats, weights: Floats) -> Floats:
    # Not a product of matrices, whose rounding depends on how many rows there are.
    sums: Floats = (terms * weights[:-1]).sum(axis=1) + weights[-1]
    return sums
