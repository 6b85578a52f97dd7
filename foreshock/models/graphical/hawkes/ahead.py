"""Waits, forecasts and simulation from a Hawkes model's state."""

import heapq
import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammainc

from foreshock.compiled import Floats, Ints, compiled, inlined
from foreshock.durations import FOREVER, SECOND
from foreshock.models.graphical.hawkes.cycles import Baselines, baseline_at, baseline_over
from foreshock.models.graphical.hawkes.design import fill_drift, fill_passed
from foreshock.models.graphical.hawkes.stream import Terms, Traces, moved

_GRID_RATIO = 1.6
_SURVIVORS = 1e-4
"""A forecast stops where the chance that nothing has come yet falls below this."""


class Grid(NamedTuple):
    """Growing waits from zero to forever, with the kernels' integrals worked out once."""

    waits: Floats
    passed: Floats
    """[waits, scales, stages]"""

    @classmethod
    def over(cls, scales: Floats, depth: int) -> Self:
        steps = math.ceil(math.log(FOREVER / SECOND / scales[0] * 8, _GRID_RATIO))
        waits = np.r_[0, scales[0] / 8 * _GRID_RATIO ** np.arange(max(steps, 0) + 1)]
        return cls(waits, gammainc(np.arange(1, depth + 1), (waits[:, None] / scales)[:, :, None]))


class Offspring(NamedTuple):
    """The terms again, ordered by trace."""

    term: Ints
    of_trace: Ints


@inlined
def _later(time: int, seconds: float) -> int:
    return min(time + int(min(max(math.ceil(min(seconds, 1e9 * 5) * SECOND), 1), FOREVER)), FOREVER)


@compiled
def _pool(traces: Traces, mass: Floats, row: int, pooled: Floats) -> None:
    """`pooled[scale, d]`: the events to come that are `d + 1` steps of that scale away, whatever their label."""
    pooled.fill(0)
    for trace in range(len(traces.scale)):
        for d in range(traces.stage[trace] + 1):
            pooled[traces.scale[trace], d] += traces.outgoing[trace] * mass[row, 1 + trace - d]


@inlined
def _integral_to(baselines: Baselines, pooled: Floats, passed: Floats, node: int, latest: int, time: int) -> float:
    total = baseline_over(baselines, len(baselines.rates) - 1, latest, time)
    for scale in range(pooled.shape[0]):
        for d in range(pooled.shape[1]):
            total += pooled[scale, d] * passed[node, scale, d]
    return total


@compiled
def waits(traces: Traces, baselines: Baselines, grid: Grid, state: Ints, levels: Floats) -> Floats:
    """Bracket each wait on the grid, then close in by Newton's method."""
    scales, mass, result = traces.scales, state.view(np.float64), np.empty(levels.shape)
    pooled, drift = np.zeros((len(scales), traces.depth)), np.zeros((len(scales), traces.depth))
    passed = np.zeros((1, len(scales), traces.depth))
    shares, everything = passed[0], len(baselines.rates) - 1
    for row in range(len(state)):
        _pool(traces, mass, row, pooled)
        latest, node, below, above = state[row, 0], 0, 0.0, 0.0
        for column in range(levels.shape[1]):
            level = levels[row, column]
            while above <= level and node + 1 < len(grid.waits):
                node += 1
                time = _later(latest, grid.waits[node])
                below, above = above, _integral_to(baselines, pooled, grid.passed, node, latest, time)
            if above <= level:
                result[row, column] = np.inf
                continue
            low, high = grid.waits[node - 1], grid.waits[node]
            wait = low + (high - low) * (level - below) / (above - below)
            for _ in range(40):
                time = _later(latest, wait)
                fill_drift(scales, wait, drift)
                fill_passed(scales, wait, drift, shares)
                excess = _integral_to(baselines, pooled, passed, 0, latest, time) - level
                rate = baseline_at(baselines, everything, time)
                for scale in range(len(scales)):
                    for d in range(traces.depth):
                        rate += pooled[scale, d] * drift[scale, d] / scales[scale]
                low, high = (low, wait) if excess > 0 else (wait, high)
                step = excess / rate
                wait = wait - step if low <= wait - step <= high else (low + high) / 2
                if abs(step) <= 1e-4 * wait + 1 / SECOND:
                    break
            result[row, column] = wait
    return result


@compiled
def chances(traces: Traces, terms: Terms, baselines: Baselines, grid: Grid, state: Ints, factors: Floats) -> Floats:
    """[rows, labels]: of being next. Within a step of the grid, labels share its chance by their integrals."""
    labels, mass = len(baselines.rates) - 2, state.view(np.float64)
    result = np.zeros((len(state), labels))
    pooled, reach = np.zeros((len(traces.scales), traces.depth)), np.zeros((len(traces.scales), traces.depth))
    cyclic = np.flatnonzero(baselines.cyclic[:labels])
    for row in range(len(state)):
        _pool(traces, mass, row, pooled)
        reach.fill(0)
        latest = previous = state[row, 0]
        before, surviving, seconds = 0.0, 1.0, 0.0
        for node in range(1, len(grid.waits)):
            time = _later(latest, grid.waits[node])
            now = _integral_to(baselines, pooled, grid.passed, node, latest, time)
            if now <= before:
                continue
            left = math.exp(-factors[row] * now)
            worth = (surviving - left) / (now - before)
            seconds += worth * (time - previous) / SECOND
            for label in cyclic:
                result[row, label] += worth * baseline_over(baselines, label, previous, time)
            for scale in range(reach.shape[0]):
                for d in range(reach.shape[1]):
                    reach[scale, d] += worth * (grid.passed[node, scale, d] - grid.passed[node - 1, scale, d])
            before, surviving, previous = now, left, time
            if surviving < _SURVIVORS:
                break
        for label in range(labels):
            if not baselines.cyclic[label]:
                result[row, label] = seconds * baselines.rates[label]
        for term, trace in enumerate(terms.trace):
            released = moved(mass, row, trace, traces.stage[trace], reach, traces.scale[trace])
            result[row, terms.effect[term]] += terms.weight[term] * released
    return result


@compiled
def _exponential(rng: np.random.Generator) -> float:
    return -math.log(1 - rng.random())


@compiled
def simulate(
    traces: Traces,
    terms: Terms,
    offspring: Offspring,
    baselines: Baselines,
    state: Ints,
    until: Ints,
    rng: np.random.Generator,
    limit: int,
) -> Ints:
    """[events, 3]: row, label and time, drawn as a branching process. The state is left as it is.

    Each event draws its children at once, and they wait in a heap. Candidates lie along one line,
    each as long as its expected number of children; a unit-rate Poisson process on that line picks
    how many there are and which, at one random number a child.
    """
    labels, mass = len(baselines.rates) - 2, state.view(np.float64)
    ceilings = np.cumsum(baselines.peaks[:labels])
    drawn, count, position = np.empty((1024, 3), np.int64), 0, _exponential(rng)
    for row in range(len(state)):
        time, stop = state[row, 0], count + limit
        # The code -1 is the next event that nothing causes, whose label is drawn when its time comes.
        pending = [(_later(time, _exponential(rng) / ceilings[-1]), -1)]
        first, last, inherited = 0, len(traces.scale), True
        while count < stop:
            for trace in range(first, last):
                stage = traces.stage[trace]
                for steps in range(0 if inherited else stage, stage + 1):
                    parents = mass[row, 1 + trace - steps] if inherited else 1.0
                    while position < parents * traces.outgoing[trace]:
                        slot, rest = offspring.of_trace[trace], position / parents
                        while slot + 1 < offspring.of_trace[trace + 1] and rest >= terms.weight[offspring.term[slot]]:
                            rest -= terms.weight[offspring.term[slot]]
                            slot += 1
                        delay = 0.0
                        for _ in range(steps + 1):
                            delay += _exponential(rng) * traces.scales[traces.scale[trace]]
                        if _later(time, delay) <= until[row]:
                            heapq.heappush(pending, (_later(time, delay), terms.effect[offspring.term[slot]]))
                        position += _exponential(rng)
                    position -= parents * traces.outgoing[trace]
            first, last, inherited = 0, 0, False
            due, label = heapq.heappop(pending)
            if max(due, time + 1) > until[row] or due >= FOREVER:
                break
            if label < 0:
                heapq.heappush(pending, (_later(due, _exponential(rng) / ceilings[-1]), -1))
                label = min(np.searchsorted(ceilings, rng.random() * ceilings[-1]), labels - 1)
                if rng.random() * baselines.peaks[label] > baseline_at(baselines, label, due):
                    continue
            if count == len(drawn):
                drawn = np.concatenate((drawn, drawn))
            time = max(due, time + 1)
            drawn[count, 0], drawn[count, 1], drawn[count, 2] = row, label, time
            first, last, count = traces.of_cause[label], traces.of_cause[label + 1], count + 1
    return drawn[:count]
