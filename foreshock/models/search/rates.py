"""From counts and exposures to likelihoods and rates."""

import numpy as np

from foreshock.basics.compiled import Floats

_PRIOR_VARIANCE = 5.0
"""Of the log of a cell's rate, about its label's mean. One deviation is a factor of nine."""


def log_likelihoods(counts: Floats, seconds: Floats) -> Floats:
    """Of each cell at its own best rate."""
    seen = (counts > 0) & (seconds > 0)
    return np.where(seen, counts * (np.log(np.where(seen, counts, 1) / np.where(seen, seconds, 1)) - 1), 0)


def smoothed(counts: Floats, seconds: Floats, means: Floats | float) -> Floats:
    """The posterior mode of each rate, under a log-normal prior about its mean.

    A Gamma prior would flatten a brief cell whose rate is thousands of times the mean. Here an
    empty cell gets the mean, and a few events are enough to move far from it.
    """
    expected = means * seconds
    # Newton's method on a concave function, from above the root, so that it cannot overshoot.
    shift = np.minimum(_PRIOR_VARIANCE * counts, np.log(np.maximum(counts / np.maximum(expected, 1e-100), 1)))
    for _ in range(30):
        fitted = expected * np.exp(shift)
        shift = shift + (step := (counts - fitted - shift / _PRIOR_VARIANCE) / (fitted + 1 / _PRIOR_VARIANCE))
        if np.abs(step).max(initial=0) < 1e-9:
            break
    rates: Floats = means * np.exp(shift)
    return rates


def rate_ratio(inside: Floats, outside: Floats) -> float:
    """The rate inside over the rate outside, pooled over strata (Mantel-Haenszel). Both are [2, strata] tallies."""
    seconds = np.maximum(inside[1] + outside[1], 1e-300)
    share = inside[1] / seconds
    # Half an event, shared out by exposure, keeps the ratio finite and draws it towards one.
    prior = 0.5 * (seconds * share * (1 - share)).sum() / seconds.sum() + 1e-300
    return float(((inside[0] * (1 - share)).sum() + prior) / ((outside[0] * share).sum() + prior))
