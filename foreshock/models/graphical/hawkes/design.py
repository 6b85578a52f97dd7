"""The kernels that a Hawkes edge is mixed from, and their values and integrals over a log.

Every kernel is a gamma density: a delay made of `stage + 1` exponential steps of one mean length.
An event is a unit of mass that enters stage 0 and drifts through the stages, so a few numbers
hold a key's whole past exactly. Stage 0 alone is the exponential kernel.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, compiled, inlined
from foreshock.durations import SECOND
from foreshock.models.log import EventLog

_SCALE_RATIO = 3
_MOST_SCALES = 14
_MOST_EVENTS = 40_000
NEGLIGIBLE = 1e-30
"""Less mass than this is none: subnormal floats are very slow."""


def time_scales(log: EventLog) -> Floats:
    """A geometric ladder of seconds, from the log's shortest waits to a quarter of a typical key's life."""
    lives = log.ends - log.times[log.offsets[:-1]]
    shortest = max(float(np.quantile(log.gaps, 0.002)) if len(log.gaps) else 0, log.resolution)
    longest = max(float(np.median(lives[log.rows])) / 4, shortest)
    steps = math.ceil(math.log(longest / shortest, _SCALE_RATIO))
    return np.geomspace(shortest / SECOND, longest / SECOND, min(steps + 1, _MOST_SCALES))


@inlined
def fill_drift(scales: Floats, seconds: float, drift: Floats) -> None:
    """`drift[scale, d]`: the share of mass that moves exactly `d` stages in this time."""
    for scale in range(len(scales)):
        steps = seconds / scales[scale]
        share = math.exp(-steps) if steps < 80 else 0.0
        drift[scale, 0] = share
        for d in range(1, drift.shape[1]):
            share *= steps / d
            drift[scale, d] = share


@inlined
def fill_passed(scales: Floats, seconds: float, drift: Floats, passed: Floats) -> None:
    """`passed[scale, d]`: the share that moves more than `d` stages, given the drift for the same time."""
    for scale in range(len(scales)):
        steps = seconds / scales[scale]
        share = 1 - drift[scale, 0] if steps > 1e-4 else steps * (1 - steps / 2 * (1 - steps / 3))
        passed[scale, 0] = share
        for d in range(1, drift.shape[1]):
            share = max(share - drift[scale, d], 0.0)
            passed[scale, d] = share


@dataclass(frozen=True, eq=False)
class Design:
    """A log seen through a dictionary of kernels, ordered by scale and then by stage."""

    log: EventLog
    scales: Floats
    stages: Ints

    @property
    def kernels(self) -> int:
        return len(self.scales) * len(self.stages)

    @cached_property
    def _by_label(self) -> list[Ints]:
        order = np.argsort(self.log.labels, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.log.labels, minlength=len(self.log.names)))[:-1])

    @cached_property
    def _columns(self) -> list[tuple[Ints, Ints]]:
        return [(self.log.rows[events], self.log.times[events]) for events in self._by_label]

    @cached_property
    def exposures(self) -> Floats:
        """[labels, kernels]: the mass that each label's events release while their keys are observed."""
        log = self.log
        released = np.zeros((len(log.names), len(self.scales), self.stages[-1] + 1))
        _release(log.labels, log.times, log.starts[log.rows], log.ends[log.rows], self.scales, released)
        return released[:, :, self.stages].reshape(len(log.names), -1)

    def sample(self, label: int, rng: np.random.Generator) -> tuple[Ints, float]:
        """The label's scored events, and the share of them that was kept.

        Random thinning multiplies an intensity by that share and changes nothing else, so a very
        frequent label costs bounded memory.
        """
        events = self._by_label[label][self.log.scored[self._by_label[label]]]
        if len(events) <= _MOST_EVENTS:
            return events, 1.0
        return np.sort(rng.choice(events, _MOST_EVENTS, replace=False)), _MOST_EVENTS / len(events)

    def companions(self, events: Ints) -> Flags:
        """The labels that occur in a sequence with one of these events."""
        chosen = np.zeros(self.log.sequences, np.bool_)
        chosen[self.log.rows[events]] = True
        sequences, labels = self._pairs
        return np.bincount(labels[chosen[sequences]], minlength=len(self.log.names)) > 0

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        return np.divmod(np.unique(self.log.rows * len(self.log.names) + self.log.labels), len(self.log.names))

    def fill(self, causes: Ints, events: Ints, values: Floats) -> None:
        """Set `values[cause * kernels + kernel, event]`, all zero so far, to that kernel's sum at the event."""
        rows, times = self.log.rows[events], self.log.times[events]
        for position, cause in enumerate(causes):
            block = values[position * self.kernels : (position + 1) * self.kernels]
            _convolve(*self._columns[cause], rows, times, self.scales, self.stages, block)


@compiled
def _release(labels: Ints, times: Ints, starts: Ints, ends: Ints, scales: Floats, released: Floats) -> None:
    drift, passed = np.zeros(released.shape[1:]), np.zeros(released.shape[1:])
    for event in range(len(times)):
        for sign, bound in ((1, ends[event]), (-1, starts[event])):
            if bound > times[event]:
                fill_drift(scales, (bound - times[event]) / SECOND, drift)
                fill_passed(scales, (bound - times[event]) / SECOND, drift, passed)
                for scale in range(len(scales)):
                    for stage in range(released.shape[2]):
                        released[labels[event], scale, stage] += sign * passed[scale, stage]


@compiled
def _convolve(
    cause_rows: Ints, cause_times: Ints, rows: Ints, times: Ints, scales: Floats, stages: Ints, values: Floats
) -> None:
    """Merge one cause's events with the effect's. Sequences that lack either cost next to nothing."""
    depth = stages[-1] + 1
    mass, drift = np.zeros((len(scales), depth)), np.zeros((len(scales), depth))
    cause, row, latest = 0, -1, 0
    for event in range(len(times)):
        while cause < len(cause_rows) and cause_rows[cause] < rows[event]:
            cause += 1
        while cause < len(cause_rows) and cause_rows[cause] == rows[event] and cause_times[cause] < times[event]:
            # An endless wait clears what the previous sequence left.
            fill_drift(scales, (cause_times[cause] - latest) / SECOND if row == rows[event] else 1e30, drift)
            for scale in range(len(scales)):
                for stage in range(depth - 1, -1, -1):
                    mass[scale, stage] = _arriving(mass, drift, scale, stage)
                mass[scale, 0] += 1
            row, latest = rows[event], cause_times[cause]
            cause += 1
        if row == rows[event]:
            fill_drift(scales, (times[event] - latest) / SECOND, drift)
            for scale in range(len(scales)):
                for position in range(len(stages)):
                    arriving = _arriving(mass, drift, scale, stages[position])
                    values[scale * len(stages) + position, event] = arriving / scales[scale]


@inlined
def _arriving(mass: Floats, drift: Floats, scale: int, stage: int) -> float:
    total = 0.0
    for d in range(stage + 1):
        total += mass[scale, stage - d] * drift[scale, d]
    return total if total > NEGLIGIBLE else 0.0
