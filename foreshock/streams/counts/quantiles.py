"""Quantiles of a count from its mean and variance, and their loss."""

import math

import numpy as np

from foreshock.basics.compiled import Floats, compiled, step

LEVELS = 0.1, 0.5, 0.9
_NORMAL = -1.2816, 0.0, 1.2816
_LARGEST_SUMMED = 25.0


@step
def quantiles(mean: float, dispersion: float, found: Floats) -> None:
    """Of a negative binomial count, or a binomial one, with this variance over mean. The whole parts count."""
    mean = max(mean, 1e-4)
    if mean > _LARGEST_SUMMED or mean * dispersion > 4 * _LARGEST_SUMMED**2:
        # Wilson and Hilferty's cube root makes a gamma normal.
        variance = mean * dispersion / (3 * mean + 1.5) ** 2
        for level in range(3):
            root = max(1 - variance + _NORMAL[level] * math.sqrt(variance), 0)
            found[level] = max((mean + 0.5) * root**3, LEVELS[level])
        return
    dispersion = 1.001 if abs(dispersion - 1) < 1e-3 else dispersion
    chance, below, count, level = math.exp(-mean * math.log(dispersion) / (dispersion - 1)), 0.0, 0, 0
    while level < 3:
        if below + chance >= LEVELS[level] or chance <= 0:
            found[level] = count + ((LEVELS[level] - below) / chance if chance > 0 else 0)
            level += 1
        else:
            below += chance
            chance *= (count + (mean - count) / dispersion) / (count + 1)
            count += 1


@compiled
def quantiles_of(means: Floats, dispersions: Floats) -> Floats:
    found = np.empty((len(means), 3))
    for row in range(len(means)):
        quantiles(means[row], dispersions[row], found[row])
    return found


@step
def pinball(count: float, found: Floats) -> float:
    loss = 0.0
    for level in range(3):
        miss = count - math.floor(found[level])
        loss += max(LEVELS[level] * miss, (LEVELS[level] - 1) * miss) / 3
    return loss
