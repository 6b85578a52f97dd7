"""Exact waits, forecasts and simulation for rates that are constant over stretches."""

import math

from foreshock.compiled import Floats, Ints
from foreshock.durations import FOREVER, SECOND
from foreshock.models.graphical.calendar import WEEK
from foreshock.models.graphical.forest import Layout, Rates
from foreshock.models.graphical.history import INSTANT, History, kernel, load, remember, step, store
from foreshock.models.graphical.walking import CELL, SECONDS, TREE, Awake, rate_of, stretch, wake
from foreshock.models.log import Batch

_NEGLIGIBLE = 1e-7
"""A forecast stops once the chance that nothing has come is below this."""


@step
def _wait(layout: Layout, rates: Rates, history: History, awake: Awake, level: float) -> tuple[float, int, float, int]:
    """Seconds until the integral reaches a level; that time in whole nanoseconds; the total rate and phase then."""
    start = now = history.head[INSTANT]
    wake(layout, history, awake, now)
    while now < FOREVER:
        unseen = now + int(min(level / rates.totals[-1] * SECOND, FOREVER))
        until, total, phase = stretch(layout, rates, history, awake, now, unseen)
        amount = total * (until - now) * SECONDS
        if amount >= level:
            remainder = level / total
            time = now + min(max(math.ceil(remainder * SECOND), 1), until - now)
            return (now - start) * SECONDS + remainder, time, total, phase
        level, now = level - amount, until
    return math.inf, FOREVER, 0.0, 0


@kernel
def waits(
    layout: Layout, rates: Rates, history: History, awake: Awake, state: Ints, levels: Floats, seconds: Floats
) -> None:
    for row in range(len(state)):
        load(history, state, row)
        for column in range(levels.shape[1]):
            seconds[row, column] = _wait(layout, rates, history, awake, levels[row, column])[0]


@step
def _rank(labels: Ints, chances: Floats, row: int, label: int, chance: float) -> None:
    place = labels.shape[1] - 1
    if chance > chances[row, place]:
        while place > 0 and chance > chances[row, place - 1]:
            labels[row, place], chances[row, place] = labels[row, place - 1], chances[row, place - 1]
            place -= 1
        labels[row, place], chances[row, place] = label, chance


@kernel
def forecast(
    layout: Layout,
    rates: Rates,
    history: History,
    awake: Awake,
    state: Ints,
    factors: Floats,
    levels: Floats,
    ranked: Ints,
    cyclic: int,
    woken: Ints,
    extra: Floats,
    labels: Ints,
    chances: Floats,
    seconds: Floats,
) -> None:
    """Fill in `labels`, `chances` (which starts below zero) and those `seconds` that the walk reaches.

    `ranked` holds the `cyclic` labels that look at the clock, then the others by falling resting
    rate. `extra` gathers what a label's chance has beyond its resting rate in phase 0.
    """
    for row in range(len(state)):
        load(history, state, row)
        start = now = history.head[INSTANT]
        wake(layout, history, awake, now)
        touched = 0
        for place in range(awake.size[0]):
            if not layout.clocked[awake.trees[place, TREE]]:
                woken[touched], touched = awake.trees[place, TREE], touched + 1
        factor, end, survival, integral, weights, reached = factors[row], FOREVER, 1.0, 0.0, 0.0, 0
        while now < end and survival > _NEGLIGIBLE:
            until, total, phase = stretch(layout, rates, history, awake, now, now)
            if cyclic and awake.size[0] == 0 and end == FOREVER:
                # Every week from here is alike, so walk through one and sum the geometric series.
                end = min(now + WEEK, FOREVER - 1)
                survival /= -math.expm1(-factor * rates.totals[-1] * WEEK * SECONDS)
            amount = factor * total * (min(until, end) - now) * SECONDS
            while reached < len(levels) and integral + amount >= levels[reached]:
                seconds[row, reached] = (now - start) * SECONDS + (levels[reached] - integral) / (factor * total)
                reached += 1
            arrival = survival if amount > 40 else -survival * math.expm1(-amount)
            weight = arrival / total
            for place in range(awake.size[0]):
                tree = awake.trees[place, TREE]
                extra[tree] += weight * (rates.cells[awake.trees[place, CELL]] - rates.resting[phase, tree])
            for place in range(cyclic):
                extra[ranked[place]] += weight * (rates.resting[phase, ranked[place]] - rates.resting[0, ranked[place]])
            now, survival, integral, weights = until, survival - arrival, integral + amount, weights + weight
        for place in range(touched + cyclic):
            label = woken[place] if place < touched else ranked[place - touched]
            _rank(labels, chances, row, label, max(weights * rates.resting[0, label] + extra[label], 0.0))
            extra[label] = 0.0 if place >= touched else math.inf
        for place in range(cyclic, len(ranked)):
            if extra[ranked[place]] == 0:
                chance = weights * rates.resting[0, ranked[place]]
                if chance <= chances[row, -1]:
                    break
                _rank(labels, chances, row, ranked[place], chance)
        for place in range(touched):
            extra[woken[place]] = 0.0


@kernel
def simulate(
    layout: Layout,
    rates: Rates,
    history: History,
    awake: Awake,
    state: Ints,
    until: Ints,
    allowed: Ints,
    row: int,
    levels: Floats,
    picks: Floats,
    drawn: Batch,
) -> tuple[int, int]:
    """Draw from `row` on, until the random numbers run out. Gives the row to resume at, and the events drawn."""
    size, unknown = 0, len(layout.roots) - 1
    for draw in range(len(levels)):
        if row == len(state):
            break
        load(history, state, row)
        _, time, total, phase = _wait(layout, rates, history, awake, levels[draw])
        if time > until[row] or time == FOREVER or allowed[row] <= 0:
            row += 1
            continue
        label, pick = 0, picks[draw] * (total - rates.resting[phase, unknown])
        while label < unknown - 1:
            pick -= rate_of(rates, awake, phase, label)
            if pick < 0:
                break
            label += 1
        remember(history, layout.needs, label, time)
        store(history, state, row)
        drawn.rows[size], drawn.labels[size], drawn.times[size] = row, label, time
        size += 1
        allowed[row] -= 1
    return row, size
