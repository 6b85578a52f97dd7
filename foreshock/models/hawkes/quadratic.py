"""The least of a small quadratic over points with no negative part, by Lawson and Hanson's active sets.

SciPy's `nnls` cannot start from a point, and importing it takes about as long as a whole fit.
"""

import math

import numpy as np

from foreshock.basics.compiled import Floats, Ints, kernel, step

_SETTLED = 1e-10
"""A slope below this is rounding."""


def minimise(matrix: Floats, linear: Floats, point: Floats) -> None:
    """Move `point` to the least `x @ matrix @ x / 2 - linear @ x`. The matrix is positive definite, with ones on
    its diagonal.
    """
    _minimise(matrix, linear, point, np.empty(len(point), np.int64), np.empty_like(matrix), np.empty_like(point))


@step
def _solve(matrix: Floats, linear: Floats, free: Ints, factor: Floats, factored: int, best: Floats) -> None:
    """For the free parts alone. So many rows of their Cholesky factor are there already."""
    for i in range(len(free)):
        for j in range(i + 1 if i >= factored else 0):
            rest = matrix[free[i], free[j]]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, 1e-18))
        rest = linear[free[i]]
        for k in range(i):
            rest -= factor[i, k] * best[k]
        best[i] = rest / factor[i, i]
    for i in range(len(free) - 1, -1, -1):
        best[i] /= factor[i, i]
        for k in range(i):
            best[k] -= factor[i, k] * best[i]


@kernel
def _minimise(matrix: Floats, linear: Floats, point: Floats, free: Ints, factor: Floats, best: Floats) -> None:
    size, factored = 0, 0
    for part in range(len(point)):
        free[size], size = part, size + (point[part] > 0)
    # Every round improves the point. The limit is for rounding, which can free and bind one part for ever.
    for _ in range(10 * len(point)):
        _solve(matrix, linear, free[:size], factor, factored, best)
        length, bound = 1.0, -1
        for i in range(size):
            if best[i] < 0 and point[free[i]] < length * (point[free[i]] - best[i]):
                length, bound = point[free[i]] / (point[free[i]] - best[i]), i
        for i in range(size):
            point[free[i]] = max(point[free[i]] + length * (best[i] - point[free[i]]), 0.0) * (i != bound)
        if bound >= 0:
            size, factored = size - 1, bound
            for i in range(bound, size):
                free[i] = free[i + 1]
            continue
        steepest, freed = _SETTLED, -1
        for part in range(len(point)):
            slope, is_free = linear[part], False
            for i in range(size):
                slope, is_free = slope - matrix[part, free[i]] * point[free[i]], is_free or free[i] == part
            if slope > steepest and not is_free:
                steepest, freed = slope, part
        if freed < 0:
            return
        free[size], factored, size = freed, size, size + 1
