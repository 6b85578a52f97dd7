"""Waits, forecasts and simulation for rates that are constant over stretches."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints, at, kernel, step
from foreshock.basics.durations import FOREVER, HOUR, SECOND
from foreshock.models.clocks.calendar import WEEK, time_of_week
from foreshock.models.contract import Forecast
from foreshock.models.log import Batch
from foreshock.models.rules.forest import Rates
from foreshock.models.rules.scoring import (
    SECONDS,
    TREE,
    Walk,
    activate,
    mean_total,
    rate_of,
    situation_of,
    stretch,
)
from foreshock.models.search.history import INSTANT, load, remember, store

_NEGLIGIBLE = 1e-6
"""A forecast stops once the chance that nothing has come is below this."""
_UNLIKELY = 1e-3
"""Below this it goes by each situation's mean over a week. Following the clock that far would be most of its cost."""
_SHORT_WAIT = 6 * HOUR
"""After so long, a wait passes situations whole, and follows the clock only in those that reach its level."""
_TINY = 1e-300
"""The least weight, so that a phase met is never taken for one not met."""


@step
def _wait(walk: Walk, level: float) -> tuple[float, int, float, int]:
    """Seconds until the integral reaches a level; that time in whole nanoseconds; the total rate and phase then."""
    forest, _, history, active = walk
    start = now = history.head[INSTANT]
    unseen, near = FOREVER, len(forest.shares) == 1
    activate(forest, history, active, now)
    while now < FOREVER:
        by_clock = near or now - start < _SHORT_WAIT
        until, total, phase = stretch(walk, now, unseen, by_clock)
        if not by_clock:
            clock, change = time_of_week(forest.changes, forest.offsets, now)
            until = min(until, change)
            total = mean_total(walk, clock, until - now)
        amount = total * (until - now) * SECONDS
        if amount >= level and not by_clock:
            near = True
            continue
        if amount >= level and phase == len(forest.shares):
            # It is reached within these weeks: skip only those before it.
            unseen = min(now + int(level / total * SECOND), until - 1)
            continue
        if amount >= level:
            remainder = level / total
            time = now + min(max(math.ceil(remainder * SECOND), 1), until - now)
            return (now - start) * SECONDS + remainder, time, total, phase
        level, now = level - amount, until
    return math.inf, FOREVER, 0.0, 0


@kernel
def waits(walk: Walk, state: Ints, levels: Floats, seconds: Floats) -> None:
    for row in range(len(state)):
        load(walk.history, state, row)
        for column in range(levels.shape[1]):
            seconds[row, column] = _wait(walk, levels[row, column])[0]


class ChanceSums(NamedTuple):
    """A label's chance of coming next is its resting rate in each phase times that phase's weight, plus its extra."""

    weights: Floats
    extras: Floats
    phases: Ints
    """Those with a weight."""
    activated: Ints
    """The trees that may have an extra."""
    ranked_for: Ints
    """For each tree, the last row in which it was ranked."""


def new_chance_sums(rates: Rates) -> ChanceSums:
    phases, trees = rates.resting.shape
    listed, activated = np.zeros(phases, np.int64), np.zeros(trees, np.int64)
    return ChanceSums(np.zeros(phases), np.zeros(trees), listed, activated, ranked_for=np.full(trees, -1))


@step
def _chance_of_any(expected: float) -> float:
    """Most stretches are short, and for them the series is as exact as `expm1` and far quicker."""
    if expected > 1 / 32:
        return 1 - math.exp(-expected)
    series = 1.0
    for term in range(7, 1, -1):
        series = 1 - expected * (1 / term) * series
    return expected * series


@step
def _sum_chances(walk: Walk, sums: ChanceSums, factor: float, levels: Floats, seconds: Floats) -> int:
    """Walk on while an event may yet come, filling in the sums and the seconds to each level. Gives how many phases."""
    forest, _, history, active = walk
    start = now = history.head[INSTANT]
    survival, integral, reached, phases = 1.0, 0.0, 0, 0
    week_end, resume, resumed_integral = FOREVER, 0, 0.0
    while now < FOREVER and survival > _NEGLIGIBLE:
        unseen = FOREVER if week_end == FOREVER and now - start >= WEEK else now
        by_clock = survival > _UNLIKELY
        until, total, phase = stretch(walk, now, unseen, by_clock)
        until = min(until, week_end)
        amount = factor * total * (until - now) * SECONDS
        if phase == len(forest.shares) and by_clock:
            # These weeks are all alike, so walk through the first and sum the geometric series.
            survival *= math.expm1(-amount) / math.expm1(-factor * total * WEEK * SECONDS)
            week_end, resume, resumed_integral = now + WEEK, until, integral + amount
            continue
        while reached < len(levels) and integral + amount >= levels[reached]:
            if integral <= levels[reached]:
                seconds[reached] = (now - start) * SECONDS + (levels[reached] - integral) / (factor * total)
            reached += 1
        arrival = survival * _chance_of_any(amount)
        weight = max(arrival / total, _TINY)
        if sums.weights[phase] == 0:
            sums.phases[phases], phases = phase, phases + 1
        sums.weights[phase] += weight
        for place in range(active.size[0]):
            sums.extras[at(active.trees[place, TREE])] += weight * active.excesses[place]
        now, survival, integral = until, survival - arrival, integral + amount
        if now == week_end and now < FOREVER:
            now, survival, integral, week_end = resume, math.exp(-resumed_integral), resumed_integral, FOREVER
    return phases


@step
def _rank(walk: Walk, sums: ChanceSums, met: tuple[int, float], label: int, row: int, found: Forecast) -> None:
    """Put a label in its place among a row's likeliest, if it has one. `met` are how many phases, and their weight."""
    (labels, chances, _), (phases, weight), chance, rates = found, met, sums.extras[label], walk.rates
    sums.extras[label], sums.ranked_for[label], place = 0.0, row, labels.shape[1] - 1
    if walk.forest.follows_clock[label]:
        for i in range(phases):
            chance += sums.weights[at(sums.phases[i])] * rates.resting[at(sums.phases[i]), at(label)]
    else:
        chance += weight * rates.resting[0, label]
    chance = max(chance, 0.0)
    if chance > chances[row, place]:
        while place > 0 and chance > chances[row, place - 1]:
            labels[row, place], chances[row, place] = labels[row, place - 1], chances[row, place - 1]
            place -= 1
        labels[row, place], chances[row, place] = label, chance


@kernel
def forecast(walk: Walk, sums: ChanceSums, state: Ints, factors: Floats, levels: Floats, found: Forecast) -> None:
    """Fill in the labels, the chances (which start below zero) and those waits that the walk reaches.

    Labels at rest are read from the top of their rankings, until none further down could be among
    the likeliest (Fagin's threshold algorithm). So most of a large vocabulary is never looked at.
    """
    (forest, rates, history, active), (_, chances, seconds) = walk, found
    for row in range(len(state)):
        load(history, state, row)
        activate(forest, history, active, history.head[INSTANT])
        activated, weight = active.size[0], 0.0
        for place in range(activated):
            sums.activated[place] = active.trees[place, TREE]
        phases = _sum_chances(walk, sums, factors[row], levels, seconds[row])
        for i in range(phases):
            weight += sums.weights[at(sums.phases[i])]
        for place in range(activated):
            _rank(walk, sums, (phases, weight), sums.activated[place], row, found)
        for place in range(len(rates.steady)):
            label = rates.steady[place]
            if weight * rates.resting[0, label] <= chances[row, -1]:
                break
            if sums.ranked_for[label] != row:
                _rank(walk, sums, (phases, weight), label, row, found)
        for depth in range(rates.cyclic.shape[1]):
            ceiling = 0.0
            for i in range(phases):
                phase = at(sums.phases[i])
                label = rates.cyclic[phase, depth]
                ceiling += sums.weights[phase] * rates.resting[phase, at(label)]
                if sums.ranked_for[at(label)] != row:
                    _rank(walk, sums, (phases, weight), label, row, found)
            if ceiling <= chances[row, -1]:
                break
        for i in range(phases):
            sums.weights[at(sums.phases[i])] = 0.0


@kernel
def simulate(
    walk: Walk, state: Ints, limits: tuple[Ints, Ints], row: int, numbers: tuple[Floats, Floats], drawn: Batch
) -> tuple[int, int]:
    """Draw from `row` on, until the random numbers run out. Gives the row to resume at, and the events drawn."""
    (forest, rates, history, active), (until, allowed), (levels, picks) = walk, limits, numbers
    size, unknown = 0, len(forest.roots) - 1
    for draw in range(len(levels)):
        if row == len(state):
            break
        load(history, state, row)
        _, time, total, phase = _wait(walk, levels[draw])
        if time > until[row] or time == FOREVER or allowed[row] <= 0:
            row += 1
            continue
        label, pick = 0, picks[draw] * (total - rates.resting[phase, unknown])
        while label < unknown - 1:
            pick -= rate_of(walk, phase, situation_of(forest, active, label))
            if pick < 0:
                break
            label += 1
        remember(history, forest.needs, label, time)
        store(history, state, row)
        drawn.rows[size], drawn.labels[size], drawn.times[size] = row, label, time
        size += 1
        allowed[row] -= 1
    return row, size
