"""The kernels that a Hawkes edge is mixed from, and their values and integrals over a log.

Every kernel is a gamma density: a delay made of `stage + 1` exponential steps of one mean length.
An event is a unit of mass that enters stage 0 and drifts through the stages, so a few numbers
hold a key's whole past exactly. Stage 0 alone is the exponential kernel.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, kernel, step
from foreshock.basics.durations import SECOND
from foreshock.models.log import EventLog

_SCALE_RATIO = 3
MOST_SCALES = 14
MOST_EVENTS = 10_000
"""Of one label. With these, its weights are within about a thousandth of a nat an event of the best."""
NEGLIGIBLE = 1e-30
"""Less mass than this is none: subnormal floats are very slow."""


def time_scales(log: EventLog) -> Floats:
    """A geometric ladder of seconds, from the log's shortest waits to a quarter of a typical key's life."""
    lives = log.ends - log.times[log.offsets[:-1]]
    shortest = max(float(np.quantile(log.gaps, 0.002)) if len(log.gaps) else 0, log.resolution)
    longest = max(float(np.median(lives[log.rows])) / 4, shortest)
    steps = math.ceil(math.log(longest / shortest, _SCALE_RATIO))
    return np.geomspace(shortest / SECOND, longest / SECOND, min(steps + 1, MOST_SCALES))


class StageShares(NamedTuple):
    """Scratch space for what one wait does to mass, as [scales, d] shares of it."""

    scales: Floats
    drift: Floats
    """That moves exactly `d` stages."""
    passed: Floats
    """That moves more than `d` stages."""

    @classmethod
    def of(cls, scales: Floats, depth: int) -> Self:
        return cls(scales, np.zeros((len(scales), depth)), np.zeros((len(scales), depth)))


@step
def set_wait(shares: StageShares, seconds: float) -> None:
    scales, drift, passed = shares
    for scale in range(len(scales)):
        steps = seconds / scales[scale]
        share = math.exp(-steps) if steps < 80 else 0.0
        gone = 1 - share if steps > 1e-4 else steps * (1 - steps / 2 * (1 - steps / 3))
        drift[scale, 0], passed[scale, 0] = share, gone
        for d in range(1, drift.shape[1]):
            share *= steps / d
            gone = max(gone - share, 0.0)
            drift[scale, d], passed[scale, d] = share, gone


@dataclass(frozen=True, eq=False)
class Design:
    """A log seen through a dictionary of kernels, ordered by scale and then by stage."""

    log: EventLog
    scales: Floats
    stages: Ints
    most_events: int = MOST_EVENTS

    @property
    def kernels(self) -> int:
        return len(self.scales) * len(self.stages)

    @cached_property
    def _by_label(self) -> list[Ints]:
        order = np.argsort(self.log.labels, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.log.labels, minlength=len(self.log.names)))[:-1])

    @cached_property
    def _decays(self) -> Floats:
        """[scales, events]: what the wait for the next event leaves. Products of these spare every later `exp`."""
        steps = np.maximum(np.diff(self.log.times, append=self.log.times[-1]), 0) / (-SECOND * self.scales[:, None])
        return np.exp(np.maximum(steps, -200, out=steps), out=steps)

    @cached_property
    def exposures(self) -> Floats:
        """[labels, kernels]: the mass that each label's events release while their keys are observed."""
        log, shares = self.log, self._shares()
        released = np.zeros((len(log.names), *shares.drift.shape))
        for sign, bounds in [(1.0, log.ends), (-1.0, log.starts)]:
            waits = bounds[log.rows] - log.times
            _release(log.labels[waits > 0], waits[waits > 0] / SECOND, sign, shares, released)
        return released[:, :, self.stages].reshape(len(log.names), -1)

    def sample(self, label: int, rng: np.random.Generator) -> tuple[Ints, float]:
        """The label's scored events, and the share of them that was kept.

        Random thinning multiplies an intensity by that share and changes nothing else, so a very
        frequent label costs bounded memory.
        """
        events = self._by_label[label][self.log.scored[self._by_label[label]]]
        if len(events) <= self.most_events:
            return events, 1.0
        return np.sort(rng.choice(events, self.most_events, replace=False)), self.most_events / len(events)

    def cooccurring(self, events: Ints) -> Flags:
        """The labels that occur in a sequence with one of these events."""
        chosen = np.zeros(self.log.sequences, np.bool_)
        chosen[self.log.rows[events]] = True
        sequences, labels = self._pairs
        return np.bincount(labels[chosen[sequences]], minlength=len(self.log.names)) > 0

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        return np.divmod(np.unique(self.log.rows * len(self.log.names) + self.log.labels), len(self.log.names))

    def fill(self, causes: Ints, events: Ints, values: Floats) -> None:
        """Set `values[cause * kernels + kernel, event]` to that kernel's sum at the event."""
        log, shares = self.log, self._shares()
        places = np.full(len(log.names), len(causes))
        places[causes] = np.arange(len(causes))
        mass, openings = np.zeros((*shares.drift.shape, len(causes) + 1)), log.offsets[log.rows[events]]
        _convolve(
            (log.labels, log.times, self._decays), places, (events, openings), self.stages, shares, mass, values=values
        )

    def _shares(self) -> StageShares:
        return StageShares.of(self.scales, self.stages[-1] + 1)


@kernel
def _release(labels: Ints, waits: Floats, sign: float, shares: StageShares, released: Floats) -> None:
    for event in range(len(labels)):
        set_wait(shares, waits[event])
        for scale in range(released.shape[1]):
            for stage in range(released.shape[2]):
                released[labels[event], scale, stage] += sign * shares.passed[scale, stage]


@kernel
def _convolve(
    log: tuple[Ints, Ints, Floats],
    places: Ints,
    wanted: tuple[Ints, Ints],
    stages: Ints,
    shares: StageShares,
    mass: Floats,
    values: Floats,
) -> None:
    """Carry [scales, stages, causes] mass from each of the events to the next, and add what came in between.

    All labels that are not causes share one more place, which is never read. `wanted` holds the events, and
    the first of each one's sequence.
    """
    (labels, times, decays), (events, openings) = log, wanted
    (scales, depth, spare), drift, taken = mass.shape, shares.drift, 0
    for column in range(len(events)):
        end = events[column]
        time, fresh = times[end], column == 0 or openings[column] != openings[column - 1]
        while end > openings[column] and times[end - 1] == time:
            end -= 1
        first, taken = openings[column] if fresh else taken, end
        # An endless wait clears what the previous sequence left.
        set_wait(shares, 1e30 if fresh else (time - times[events[column - 1]]) / SECOND)
        for scale in range(scales):
            held, speed, left = mass[scale], 1 / shares.scales[scale], 1.0
            _carry(held, drift[scale])
            for earlier in range(end - 1, first - 1, -1):
                share = left = left * decays[scale, earlier]
                if left < NEGLIGIBLE:
                    break
                place = places[labels[earlier]]
                held[0, place] += share
                for stage in range(1, depth):
                    share *= (time - times[earlier]) * (speed / SECOND / stage)
                    held[stage, place] += share
            for position in range(len(stages)):
                row, stage = scale * len(stages) + position, stages[position]
                for place in range(spare - 1):
                    values[place * scales * len(stages) + row, column] = held[stage, place] * speed


@step
def _carry(mass: Floats, drift: Floats) -> None:
    """Move [stages, causes] mass on by one wait."""
    for stage in range(len(mass) - 1, -1, -1):
        staying = drift[0]
        for place in range(mass.shape[1]):
            left = mass[stage, place] * staying
            mass[stage, place] = left if left > NEGLIGIBLE else 0.0
        for d in range(1, stage + 1):
            for place in range(mass.shape[1]):
                mass[stage, place] += mass[stage - d, place] * drift[d]
