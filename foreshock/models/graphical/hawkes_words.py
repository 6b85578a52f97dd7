"""A Hawkes model's kernels and baselines, summed up for people."""

from typing import NamedTuple

import numpy as np

from foreshock.compiled import Floats, Ints
from foreshock.models.contract import Basis
from foreshock.models.graphical.hawkes_ahead import Grid

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOST = 0.8


class Kernel(NamedTuple):
    events: float
    """That each cause brings about directly."""
    onset: float
    lag: float
    """Seconds by which a fifth, and four fifths, of them have come."""
    ratio: float
    """The effect's average rate within the lag, over its average rate from all else."""


class Kernels:
    def __init__(self, basis: Basis, terms: Ints, weights: Floats, baselines: Floats, grid: Grid) -> None:
        self._terms, self._weights, self._grid = terms, weights, grid
        self._baselines, self._frequencies = baselines, basis.counts / basis.exposure
        self._pairs = terms[:, 0] * basis.unknown + terms[:, 1]

    def get(self, cause: int, effect: int) -> Kernel | None:
        pair = effect * len(self._frequencies) + cause
        own = slice(*np.searchsorted(self._pairs, [pair, pair + 1]))
        if not (events := float(self._weights[own].sum())):
            return None
        passed = self._grid.passed[:, self._terms[own, 2], self._terms[own, 3]] @ self._weights[own] / events
        onset, lag = np.interp([1 - _MOST, _MOST], passed, self._grid.waits).tolist()
        otherwise = max(self._frequencies[effect] - events * self._frequencies[cause], self._baselines[effect])
        return Kernel(events, onset, lag, float(1 + _MOST * events / lag / otherwise))


def describe_cycle(hourly: Floats, timezone: str) -> str:
    by_day = hourly.reshape(7, 24)
    day, hour = divmod(int(hourly.argmax()), 24)
    cycle, when = ("daily", "") if (by_day == by_day[0]).all() else ("weekly", f"on {_DAYS[day]} ")
    peak, trough = hourly.max() / hourly.mean(), hourly.min() / hourly.mean()
    return f"A {cycle} cycle from {trough:.2g} to {peak:.2g} times that, highest {when}from {hour:02}:00 {timezone}."
