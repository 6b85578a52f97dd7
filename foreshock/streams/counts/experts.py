"""Cheap guesses at a window's count: smoothed rates, typical counts, cycles, and a share of a larger series."""

import math
from typing import Any

import numpy as np

from foreshock.basics.compiled import Floats, Ints, compiled, step
from foreshock.basics.durations import DAY, HOUR
from foreshock.models.clocks.calendar import WEEK, time_of_week
from foreshock.streams.counts import cycles
from foreshock.streams.counts.series import (
    DAILY,
    LEVELLED,
    MEMORIES,
    OUTSIDE,
    ROOT,
    SHARE,
    SPEEDS,
    TOTAL,
    TYPICAL,
    WEEKLY,
    is_before,
)
from foreshock.streams.state.columns import Table

ASLEEP = -1.0
"""The guess of an expert that has nothing of its own to say."""
_KEPT_A_WINDOW, _NEAR_ZERO = (0.5, 0.9), 0.1
"""Typical counts are smoothed as roots, so that one flood moves them little."""
_MOST_GROWTH = 3.0
"""The outside expert goes no further than this beyond all others."""
QUICK, SLOW = 2, 4
"""The smoothed rates that other experts build on."""


@compiled
def take_in(
    series: Table,
    heads: Table,
    tallies: Table,
    until: Ints,
    horizon: int,
    grain: int,
    closing: int,
    changes: Ints,
    offsets: Ints,
    room: Table,
) -> None:
    """Bring each head's subject to its time in `until`. Every tally has a series. The open window ends at `closing`."""
    stretch, found = room[0], np.zeros(7)
    kept, weights, elapsed, aged = np.ones(SPEEDS), np.ones(SPEEDS), 0, 0
    place, taken, total, total_place = -1, 0, 0, 0
    for row in range(len(series)):
        one = series[row]
        headed = one["label"] == TOTAL or one["subject"] == ROOT
        if headed:
            place += 1
            head = heads[place]
            if until[place] - head["now"] != elapsed:
                elapsed = until[place] - head["now"]
                for speed in range(SPEEDS):
                    kept[speed] = math.exp(-elapsed / (MEMORIES[speed] * horizon))
            cycles.lay_out(stretch, head["now"], until[place], horizon, changes, offsets)
            cycles.expect(head, stretch, rate(one, head, SLOW, horizon) * HOUR, found)
            for speed in range(3):
                head["usual"][speed] = head["usual"][speed] * kept[speed + 1] + found[4 + speed]
            cycles.fade(head, stretch)
            head["now"] = until[place]
        if one["label"] == TOTAL:
            total, total_place = row, place
        for speed in range(SPEEDS):
            one["sums"][speed] *= kept[speed]
        while taken < len(tallies) and not is_before(one, tallies[taken]):
            count, time = tallies[taken]["count"], tallies[taken]["time"]
            taken += 1
            age = max(until[place] - time + grain // 2, 0)
            if age != aged:
                aged = age
                for speed in range(SPEEDS):
                    weights[speed] = math.exp(-age / (MEMORIES[speed] * horizon))
            for each in series[total], one:
                each["came"] += count * (time <= closing)
                for speed in range(SPEEDS):
                    each["sums"][speed] += count * weights[speed]
            slot = time_of_week(changes, offsets, time - 1)[0] // HOUR
            cycles.add(heads[total_place], slot, count, age)
            if headed:
                cycles.add(heads[place], slot, count, age)


@step
def exposure(head: Any, speed: int, horizon: int) -> float:
    """A subject counts as a horizon old at least, or its first event would set a wild pace."""
    memory = MEMORIES[speed] * horizon
    return float(-memory * math.expm1(-max(head["now"] - head["born"], horizon) / memory))


@step
def rate(one: Any, head: Any, speed: int, horizon: int) -> float:
    return float(one["sums"][speed] / exposure(head, speed, horizon))


@step
def note_window(one: Any) -> None:
    for speed in range(2):
        typical = one["typical"][speed]
        typical[0] = typical[0] * _KEPT_A_WINDOW[speed] + math.sqrt(one["came"] + _NEAR_ZERO)
        typical[1] = typical[1] * _KEPT_A_WINDOW[speed] + 1


@step
def guess_smoothed(one: Any, scales: Floats, windows: float, guesses: Floats) -> None:
    """Of a stretch of so many windows. All other experts are put to sleep."""
    for expert in range(len(guesses)):
        guesses[expert] = one["sums"][expert] * scales[expert] if expert < SPEEDS else ASLEEP
    for speed in range(2):
        typical = one["typical"][speed]
        if typical[1] > 0:
            guesses[TYPICAL + speed] = max((typical[0] / typical[1]) ** 2 - _NEAR_ZERO, 0) * windows


@step
def guess_cycles(one: Any, head: Any, stretch: Any, horizon: int, found: Floats, guesses: Floats) -> None:
    """A cycle speaks once it has come round. It is also scaled by how the series has lately stood against it."""
    age = head["now"] - head["born"]
    if age < DAY:
        return
    cycles.expect(head, stretch, rate(one, head, SLOW, horizon) * HOUR, found)
    for speed in range(2):
        if horizon % DAY:
            guesses[DAILY + speed] = found[speed]
        if age >= (1 + speed) * WEEK and horizon % WEEK:
            guesses[WEEKLY + speed] = found[2 + speed]
    for speed in range(3):
        levelled = found[3] * (one["sums"][speed + 1] + 1) / (head["usual"][speed] + 1)
        guesses[LEVELLED + speed] = min(levelled, 2 * max(found[3], guesses[speed + 1]))


@step
def guess_shares(within: Floats, across: Floats, guesses: Floats) -> None:
    """A series keeps its share of its subject's total, or of the root's events of its label.

    Each of those is given as its mean over what its rates alone said, quick and slow.
    """
    if within[0] >= 0:
        guesses[SHARE] = guesses[QUICK] * within[0]
        guesses[SHARE + 1] = guesses[SLOW] * within[1]
    if across[0] >= 0:
        guesses[SHARE + 2] = guesses[SLOW] * across[1]


@step
def note_lift(mean: float, quick: float, slow: float, lift: Floats) -> None:
    lift[0] = lift[1] = ASLEEP
    if quick > 1e-6:
        lift[0], lift[1] = mean / quick, mean / slow


@step
def guess_outside(mean: float, usual: float, is_newborn: bool, guesses: Floats) -> None:
    """It is bounded, since a model that waits in vain for a regular event would run away.

    For a subject that has next to no past, it alone speaks.
    """
    most = usual * is_newborn
    for expert in range(OUTSIDE):
        most = max(most, guesses[expert])
        guesses[expert] = ASLEEP if is_newborn else guesses[expert]
    guesses[OUTSIDE] = min(mean, _MOST_GROWTH * (most + 1))


@step
def allow_for_age(age: int, horizon: int, guesses: Floats) -> None:
    """Rates that reach back further than the subject does are all one rate, and get one voice."""
    for speed in range(3, SPEEDS):
        if MEMORIES[speed - 1] * horizon > age / 2:
            guesses[speed] = ASLEEP
