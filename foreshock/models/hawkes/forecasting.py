"""Waits and forecasts from a Hawkes model's state."""

import math
from typing import NamedTuple, Self

import numpy as np

from foreshock.basics.compiled import Floats, Ints, kernel, step
from foreshock.basics.durations import FOREVER, SECOND
from foreshock.models.hawkes.baselines import BaselineRates, add_cycles, baseline_at, baseline_over
from foreshock.models.hawkes.design import StageShares, set_wait
from foreshock.models.hawkes.scoring import Process, StateView, Traces, moved

_GRID_RATIO = 1.6
_NEWTON_STEPS = 8
"""Then the bracket is halved. On a weekly cycle, Newton's method can swing between two waits for ever."""
_SURVIVORS = 1e-4
"""A forecast stops where the chance that nothing has come yet falls below this."""
_LEAST_STEP = 0.01
"""Events expected. Steps of the grid are joined until they hold so many."""


class Grid(NamedTuple):
    """Growing waits from zero to forever, with the kernels' integrals worked out once."""

    waits: Floats
    passed: Floats
    """[waits, scales, stages]"""

    @classmethod
    def over(cls, scales: Floats, depth: int) -> Self:
        steps = math.ceil(math.log(FOREVER / SECOND / scales[0] * 8, _GRID_RATIO))
        waits = np.r_[0, scales[0] / 8 * _GRID_RATIO ** np.arange(max(steps, 0) + 1)]
        grid = cls(waits, np.zeros((len(waits), len(scales), depth)))
        _fill(grid, StageShares.of(scales, depth))
        return grid


@kernel
def _fill(grid: Grid, shares: StageShares) -> None:
    for node in range(len(grid.waits)):
        set_wait(StageShares(shares.scales, shares.drift, grid.passed[node]), grid.waits[node])


@step
def add_seconds(time: int, seconds: float) -> int:
    """At least a nanosecond later, and `FOREVER` at most."""
    return min(time + max(math.ceil(min(seconds * SECOND, 2.0**62)), 1), FOREVER)


@step
def _pool(traces: Traces, mass: Floats, row: int, pooled: Floats) -> None:
    """`pooled[scale, d]`: the events to come that are `d + 1` steps of that scale away, whatever their label."""
    _clear(pooled)
    for trace in range(len(traces.scale)):
        for d in range(traces.stage[trace] + 1):
            pooled[traces.scale[trace], d] += traces.outgoing[trace] * mass[row, 1 + trace - d]


@step
def _clear(table: Floats) -> None:
    for scale in range(table.shape[0]):
        for d in range(table.shape[1]):
            table[scale, d] = 0.0


@step
def _integral_to(baselines: BaselineRates, pooled: Floats, passed: Floats, latest: int, time: int) -> float:
    total = baseline_over(baselines, len(baselines.rates) - 1, latest, time)
    for scale in range(pooled.shape[0]):
        for d in range(pooled.shape[1]):
            total += pooled[scale, d] * passed[scale, d]
    return total


@kernel
def waits(process: Process, grid: Grid, pooled: Floats, view: StateView, levels: Floats, seconds: Floats) -> None:
    """Bracket each wait on the grid, then close in by Newton's method. `seconds` is all infinite so far."""
    (traces, _, baselines, shares), (mass, instants) = process, view
    for row in range(len(mass)):
        _pool(traces, mass, row, pooled)
        latest, last = instants[row], len(grid.waits) - 1
        ever = _integral_to(baselines, pooled, grid.passed[last], latest, add_seconds(latest, grid.waits[last]))
        for column in range(levels.shape[1]):
            level, first, node, below, above = levels[row, column], 0, last, 0.0, ever
            if above <= level:
                break
            while node - first > 1:
                middle = (first + node) >> 1
                time = add_seconds(latest, grid.waits[middle])
                there = _integral_to(baselines, pooled, grid.passed[middle], latest, time)
                if there > level:
                    node, above = middle, there
                else:
                    first, below = middle, there
            low, high = grid.waits[first], grid.waits[node]
            wait = low + (high - low) * (level - below) / (above - below)
            for attempt in range(40):
                time = add_seconds(latest, wait)
                set_wait(shares, wait)
                excess = _integral_to(baselines, pooled, shares.passed, latest, time) - level
                if abs(excess) <= 1e-6 * level or high - low <= 1 / SECOND:
                    break
                rate = baseline_at(baselines, len(baselines.rates) - 1, time)
                for scale in range(pooled.shape[0]):
                    for d in range(pooled.shape[1]):
                        rate += pooled[scale, d] * shares.drift[scale, d] / shares.scales[scale]
                low, high = (low, wait) if excess > 0 else (wait, high)
                wait -= excess / rate
                if attempt >= _NEWTON_STEPS or not low <= wait <= high:
                    wait = (low + high) / 2
            seconds[row, column] = wait


@kernel
def chances(process: Process, grid: Grid, view: StateView, factors: Floats, cyclic: Ints, result: Floats) -> None:
    """Add up [rows, labels] chances of being next. Within a step of the grid, labels share by their integrals."""
    (traces, terms, baselines, (_, pooled, reach)), (mass, instants) = process, view
    for row in range(len(mass)):
        _pool(traces, mass, row, pooled)
        _clear(reach)
        latest = previous = instants[row]
        taken, before, surviving, seconds = 0, 0.0, 1.0, 0.0
        for node in range(1, len(grid.waits)):
            time = add_seconds(latest, grid.waits[node])
            now = _integral_to(baselines, pooled, grid.passed[node], latest, time)
            if factors[row] * (now - before) <= _LEAST_STEP * (node + 1 < len(grid.waits)):
                continue
            left = math.exp(-factors[row] * now)
            worth = (surviving - left) / (now - before)
            seconds += worth * (time - previous) / SECOND
            add_cycles(baselines, cyclic, previous, time, worth, result[row])
            for scale in range(reach.shape[0]):
                for d in range(reach.shape[1]):
                    reach[scale, d] += worth * (grid.passed[node, scale, d] - grid.passed[taken, scale, d])
            taken, before, surviving, previous = node, now, left, time
            if surviving < _SURVIVORS:
                break
        for label in range(result.shape[1]):
            if not baselines.cyclic[label]:
                result[row, label] = seconds * baselines.rates[label]
        for term in range(len(terms.trace)):
            result[row, terms.effect[term]] += terms.weight[term] * moved(traces, mass, row, terms.trace[term], reach)
