"""Maximum likelihood for an intensity that is a non-negative mixture of known columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from foreshock.basics.compiled import Flags, Floats
from foreshock.models.hawkes.quadratic import minimise

_TOLERANCE = 0.05
"""Nats. The search ends with a step that promised less, which leaves about the square of that."""
_MOST_STEPS = 100
_NEWCOMERS = 12


class Mixture(NamedTuple):
    weights: Floats
    rates: Floats
    """At each event."""
    score: float
    """The log-likelihood, less penalties."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many calls of `maximise`. On a busy machine, BLAS's threads spin for longer than its small products take."""
    with threadpool_limits(1, "blas"):
        yield


def maximise(values: Floats, costs: Floats, start: Floats, allowed: Flags, curvature: Floats | None = None) -> Mixture:
    """The weights `w >= 0` that maximise `sum(log(w @ values)) - costs @ w - w @ curvature @ w / 2`.

    `values` is [columns, events], and the allowed part of `start` gives every event a positive
    rate. The problem is concave, and its solution sparse. Each step is Newton's on the columns in
    use and the most promising others, so a few dozen steps do what takes EM thousands.
    """

    def penalty(weights: Floats) -> float:
        return float(costs @ weights + (0 if curvature is None else weights @ curvature @ weights / 2))

    weights = np.where(allowed, start, 0)
    rates = weights[weights > 0] @ values[weights > 0]
    score = float(np.log(rates).sum()) - penalty(weights)
    for _ in range(_MOST_STEPS):
        inverse = 1 / rates
        slope = values @ inverse - costs - (0 if curvature is None else curvature @ weights)
        promise = np.divide(slope, costs, out=np.zeros_like(slope), where=allowed & (weights == 0))
        newcomers = np.argsort(-promise, kind="stable")[:_NEWCOMERS]
        used = np.concatenate([np.flatnonzero(weights), newcomers[promise[newcomers] > 0]])
        relative = values[used]
        relative *= inverse
        hessian = relative @ relative.T + (0 if curvature is None else curvature[np.ix_(used, used)])
        step = _bounded_newton_step(hessian, slope[used], weights[used])
        expected, change = float(slope[used] @ step), step @ relative
        if expected < 1e-6:
            break
        # Newton's model of the logarithm is poor near zero, so no rate may fall tenfold in a step.
        length = 0.9 / max(-float(change.min()), 0.9)
        while length > 1e-9:
            tried = weights.copy()
            tried[used] = np.maximum(weights[used] + length * step, 0)
            gain = float(np.log1p(length * change).sum()) - penalty(tried) + penalty(weights)
            if gain > 0.01 * length * expected:
                break
            length /= 2
        else:
            break
        weights, rates, score = tried, rates * (1 + length * change), score + gain
        if expected < _TOLERANCE and length == 1:
            break
    return Mixture(weights, rates, score)


def _bounded_newton_step(hessian: Floats, slope: Floats, weights: Floats) -> Floats:
    """The step to the best point of the quadratic model at which no weight is negative."""
    size = np.sqrt(np.maximum(hessian.diagonal(), 1e-200))
    # The ridge settles ties between equal columns, as of two labels that always come together.
    scaled, point = hessian / np.outer(size, size) + 1e-9 * np.eye(len(size)), weights * size
    minimise(scaled, scaled @ point + slope / size, point)
    return point / size - weights
