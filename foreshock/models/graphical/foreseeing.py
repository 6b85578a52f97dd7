"""Exact waits, forecasts and simulation for rates that are constant over stretches."""

import math

from foreshock.compiled import Floats, Ints
from foreshock.durations import FOREVER, SECOND
from foreshock.models.graphical.calendar import WEEK
from foreshock.models.graphical.forest import Layout, Rates
from foreshock.models.graphical.history import INSTANT, History, kernel, load, remember, step, store
from foreshock.models.graphical.walking import SECONDS, TREE, Awake, excess, situation_of, stretch, wake
from foreshock.models.log import Batch

_NEGLIGIBLE = 1e-6
"""A forecast stops once the chance that nothing has come is below this."""


@step
def _wait(layout: Layout, rates: Rates, history: History, awake: Awake, level: float) -> tuple[float, int, float, int]:
    """Seconds until the integral reaches a level; that time in whole nanoseconds; the total rate and phase then."""
    start = now = history.head[INSTANT]
    unseen = FOREVER
    wake(layout, history, awake, now)
    while now < FOREVER:
        until, total, phase = stretch(layout, rates, history, awake, now, unseen)
        amount = total * (until - now) * SECONDS
        if amount >= level and phase == len(layout.shares):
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

    `ranked` holds the `cyclic` labels, whose resting rate follows the clock, then the others by falling resting
    rate. `extra` gathers what a label's chance has beyond its resting rate in phase 0.
    """
    for row in range(len(state)):
        load(history, state, row)
        start = now = history.head[INSTANT]
        wake(layout, history, awake, now)
        touched = 0
        for place in range(awake.size[0]):
            tree = awake.trees[place, TREE]
            if rates.steady[tree]:
                woken[touched], touched = tree, touched + 1
        factor, survival, integral, weights, reached = factors[row], 1.0, 0.0, 0.0, 0
        week_end, resume, resumed_integral = FOREVER, 0, 0.0
        while now < FOREVER and survival > _NEGLIGIBLE:
            unseen = FOREVER if week_end == FOREVER and now - start >= WEEK else now
            until, total, phase = stretch(layout, rates, history, awake, now, unseen)
            until = min(until, week_end)
            amount = factor * total * (until - now) * SECONDS
            if phase == len(layout.shares):
                # These weeks are all alike, so walk through the first and sum the geometric series.
                survival *= math.expm1(-amount) / math.expm1(-factor * total * WEEK * SECONDS)
                week_end, resume, resumed_integral = now + WEEK, until, integral + amount
                continue
            while reached < len(levels) and integral + amount >= levels[reached]:
                if integral <= levels[reached]:
                    seconds[row, reached] = (now - start) * SECONDS + (levels[reached] - integral) / (factor * total)
                reached += 1
            arrival = survival if amount > 40 else -survival * math.expm1(-amount)
            weight = arrival / total
            for place in range(awake.size[0]):
                extra[awake.trees[place, TREE]] += weight * excess(rates, awake, phase, place)
            for place in range(cyclic):
                extra[ranked[place]] += weight * (rates.resting[phase, ranked[place]] - rates.resting[0, ranked[place]])
            now, survival, integral, weights = until, survival - arrival, integral + amount, weights + weight
            if now == week_end and now < FOREVER:
                now, survival, integral, week_end = resume, math.exp(-resumed_integral), resumed_integral, FOREVER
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
            pick -= rates.situations[phase, situation_of(layout, awake, label)]
            if pick < 0:
                break
            label += 1
        remember(history, layout.needs, label, time)
        store(history, state, row)
        drawn.rows[size], drawn.labels[size], drawn.times[size] = row, label, time
        size += 1
        allowed[row] -= 1
    return row, size
