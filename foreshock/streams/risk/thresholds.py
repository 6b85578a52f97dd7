"""The risk at which an alert fires, unless the user chooses one.

Misses and false call-outs balance best, by the F1 score, at a threshold of half that score, if risks mean what they say
(Lipton, Elkan and Narayanaswamy, 2014). Such risks also tell what the score will be. So the threshold needs no
outcomes, and follows the risks as they are given.
"""

import math

import numpy as np

from foreshock.basics.compiled import Floats
from foreshock.basics.declared import Part, Saved
from foreshock.streams.risk.accuracy import BINS, bins_of, log_odds
from foreshock.streams.risk.surroundings import WINDOWS

_LOWEST = 0.01
"""An alert that comes true less often than this is not one to raise unasked."""
_LEAST_RATIO, _UNTESTED_RATIO = 2, 3
"""To the usual rate of targets."""
_FEWEST_TARGETS, _TARGETS_REMEMBERED = 10, 200


class Balance(Part):
    """Recent risks, each counted by the share of a horizon that it stands for."""

    _sizes: Saved[Floats]
    _expected: Saved[Floats]

    def __init__(self) -> None:
        self._sizes, self._expected = np.zeros(BINS), np.zeros(BINS)

    def add(self, chances: Floats, weights: Floats | float) -> None:
        bins = bins_of(log_odds(chances))
        self._sizes = self._sizes + np.bincount(bins, np.broadcast_to(weights, len(bins)), BINS)
        self._expected = self._expected + np.bincount(bins, weights * chances, BINS)

    def add_round(self, chances: Floats, share: float) -> None:
        """Earlier rounds fade as targets are expected, and as time passes."""
        kept = math.exp(-share * (chances.sum() / _TARGETS_REMEMBERED + 1 / WINDOWS[-1]))
        self._sizes, self._expected = self._sizes * kept, self._expected * kept
        self.add(chances, share)

    def best(self, base_rate: float) -> float:
        """Where risks tell little, the best score would come of calling out for every key, so there is a floor."""
        hits, called = self._expected.cumsum(), self._sizes.cumsum()
        return _rounded(max(float((hits / (hits[-1] + called)).max()), _at_ratio(base_rate, _LEAST_RATIO)))

    def threshold(self, start: float, base_rate: float) -> float:
        """It is the estimator's `start` until the risks have foretold some targets."""
        return self.best(base_rate) if self._expected.sum() >= _FEWEST_TARGETS else start


def untested_threshold(base_rate: float) -> float:
    """For risks of which nothing more is known."""
    return _rounded(_at_ratio(base_rate, _UNTESTED_RATIO))


def _at_ratio(chance: float, ratio: int) -> float:
    return 1 - (1 - chance) ** ratio


def _rounded(threshold: float) -> float:
    return float(f"{np.clip(threshold, _LOWEST, 1 - _LOWEST):.2g}")
