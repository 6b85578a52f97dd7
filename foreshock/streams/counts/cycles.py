"""What a series has had at each hour of the day and of the week, on the local clock."""

import math
from typing import Any

import numpy as np

from foreshock.basics.compiled import Floats, Ints, step
from foreshock.basics.durations import DAY, HOUR
from foreshock.models.clocks.calendar import WEEK, time_of_week
from foreshock.streams.counts.series import HOURS, MEMORIES
from foreshock.streams.state.columns import Table

_KEPT_A_DAY, _KEPT_A_WEEK = (0.4, 0.93), (0.4, 0.88)
"""Of an hour's sum, each time that hour passes: of late, and for long."""
_BELIEF = 0.05
"""In visits to an hour: the weight of the coarser rate."""
_STRETCH = np.dtype(
    [
        ("start", "i8"),
        ("end", "i8"),
        ("size", "i8"),
        ("slots", "i8", HOURS),  # the hours of the week that it touches
        ("hours", "f8", HOURS),  # by slot: how much of it
        ("faded", "f8", (HOURS, 3)),  # the same, as seen from its end
        ("kept", "f8", (HOURS, 2, 2)),  # by slot: what stays of the day's sums and the week's
    ]
)


def room() -> Table:
    """For a stretch. A kernel that made it itself would free it at once, since a record does not hold its array."""
    return np.zeros(1, _STRETCH)


@step
def lay_out(stretch: Any, start: int, end: int, horizon: int, changes: Ints, offsets: Ints) -> None:
    """Spread a stretch of time over the hours of the week. Most subjects in a row ask for the same one."""
    if (stretch["start"], stretch["end"]) == (start, end):
        return
    for slot in stretch["slots"][: stretch["size"]]:
        stretch["hours"][slot] = stretch["faded"][slot, 0] = stretch["faded"][slot, 1] = stretch["faded"][slot, 2] = 0
    stretch["start"], stretch["end"], stretch["size"] = start, end, 0
    while start < end:
        clock, change = time_of_week(changes, offsets, start)
        slot, stop = clock // HOUR, min(start + HOUR - clock % HOUR, change, end)
        if stretch["hours"][slot] == 0:
            stretch["slots"][stretch["size"]] = slot
            stretch["size"] += 1
        stretch["hours"][slot] += (stop - start) / HOUR
        for speed in range(3):
            memory = MEMORIES[speed + 1] * horizon
            share = math.exp((stop - end) / memory) - math.exp((start - end) / memory)
            stretch["faded"][slot, speed] += share * memory / HOUR
        start = stop
    for slot in stretch["slots"][: stretch["size"]]:
        for speed in range(2):
            stretch["kept"][slot, 0, speed] = _KEPT_A_DAY[speed] ** stretch["hours"][slot]
            stretch["kept"][slot, 1, speed] = _KEPT_A_WEEK[speed] ** stretch["hours"][slot]


@step
def fade(head: Any, stretch: Any) -> None:
    for slot in stretch["slots"][: stretch["size"]]:
        for speed in range(2):
            head["days"][speed, slot % 24] *= stretch["kept"][slot, 0, speed]
            head["weeks"][speed, slot] *= stretch["kept"][slot, 1, speed]


@step
def add(head: Any, slot: int, count: int, age: int) -> None:
    """Events so long ago. Their hour may have passed again since."""
    for speed in range(2):
        head["days"][speed, slot % 24] += count * _KEPT_A_DAY[speed] ** (age // DAY)
        head["weeks"][speed, slot] += count * _KEPT_A_WEEK[speed] ** (age // WEEK)


@step
def _visits(age: int, period: int, kept: float) -> float:
    return float((1 - kept ** max(age // period, 0)) / (1 - kept))


@step
def expect(head: Any, stretch: Any, flat: float, found: Floats) -> None:
    """The events in the stretch by the day's two cycles and the week's two, and then faded by the week's long one.

    `flat` is the rate an hour.
    """
    age = (stretch["start"] + stretch["end"]) // 2 - head["born"]
    age = min(age, head["now"] - head["born"] + DAY // 2)
    days = _visits(age, DAY, _KEPT_A_DAY[0]), _visits(age, DAY, _KEPT_A_DAY[1])
    weeks = _visits(age, WEEK, _KEPT_A_WEEK[0]), _visits(age, WEEK, _KEPT_A_WEEK[1])
    for place in range(7):
        found[place] = 0
    for slot in stretch["slots"][: stretch["size"]]:
        day = _rate(head["days"][1, slot % 24], days[1], flat)
        week, hours = _rate(head["weeks"][1, slot], weeks[1], day), stretch["hours"][slot]
        found[0] += hours * _rate(head["days"][0, slot % 24], days[0], day)
        found[1] += hours * day
        found[2] += hours * _rate(head["weeks"][0, slot], weeks[0], week)
        found[3] += hours * week
        for speed in range(3):
            found[4 + speed] += stretch["faded"][slot, speed] * week


@step
def _rate(events: float, visits: float, coarser: float) -> float:
    return (events + _BELIEF * coarser) / (visits + _BELIEF) if visits else coarser
