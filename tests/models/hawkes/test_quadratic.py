import numpy as np
import pytest
from scipy.optimize import nnls

from foreshock.models.hawkes.quadratic import minimise


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_what_scipy_finds_from_any_start_though_columns_are_alike(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 40)
    columns = rng.random((60, size)) ** 4
    columns[:, -1] = columns[:, 0]
    columns /= np.linalg.norm(columns, axis=0)
    matrix, linear = columns.T @ columns + 1e-9 * np.eye(size), columns.T @ rng.normal(1, 2, 60)
    factor = np.linalg.cholesky(matrix)
    best = nnls(factor.T, np.linalg.solve(factor, linear))[0]
    minimise(matrix, linear, point := rng.exponential(5, size) * (rng.random(size) < seed % 3 / 2))
    assert point.min() >= 0
    assert columns @ point == pytest.approx(columns @ best, abs=1e-6)
