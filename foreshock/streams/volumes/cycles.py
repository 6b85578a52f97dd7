"""What a count has been at this time of the day and of the week, learned as the stream runs.

A flat rate, the day's and the week's are weighed by how well each has foretold the count of late.
"""

import math
from typing import Any

import numpy as np

from foreshock.basics.compiled import step
from foreshock.basics.durations import DAY
from foreshock.models.clocks.calendar import WEEK
from foreshock.streams.volumes.profile import SLOT

MEMORY = 5_000
"""In buckets: of rates, losses and spreads. A few unusual days must be a small part of it."""
REACH = 2.5
"""In deviations. What lies further from the usual is learned as if it lay here, so incidents teach little."""
_VISITS = 10
"""Days, or weeks, over which a slot is averaged."""

_DAY_SLOTS = DAY // SLOT
_SLOTS = _DAY_SLOTS + WEEK // SLOT
CYCLE = np.dtype(
    [
        ("flat", "f4", 2),  # events and buckets
        ("rates", "f4", _SLOTS),  # of the day's slots, and then the week's
        ("visits", "i1", _SLOTS),
        ("losses", "f4", 3),  # of flat, day and week
        ("visit", "f4", 2),  # events and buckets, in the slot that is passing
        ("slot", "i4"),
    ]
)


@step
def apart(count: float, mean: float) -> float:
    """In deviations of a Poisson count."""
    return 2 * (math.sqrt(count + 0.375) - math.sqrt(mean + 0.375))


@step
def within(count: float, mean: float, reach: float) -> float:
    root, half = math.sqrt(mean + 0.375), max(reach / 2, 1.0)
    return min(max(count, max(root - half, 0.0) ** 2 - 0.375), (root + half) ** 2 - 0.375)


@step
def _rate(cycle: Any, place: int, coarser: float) -> float:
    """A slot is believed once two visits agree. Until then, and where events are few, the coarser rate stands in."""
    visits, rate = cycle["visits"][place], cycle["rates"][place]
    return float((rate * visits + 0.5) * coarser / (visits * coarser + 0.5) if visits > 1 else coarser)


@step
def _experts(cycle: Any, slot: int) -> tuple[float, float, float]:
    flat = (cycle["flat"][0] + 0.1) / (cycle["flat"][1] + 0.1)
    day = _rate(cycle, slot % _DAY_SLOTS, flat)
    return flat, day, _rate(cycle, _DAY_SLOTS + slot, day)


@step
def usual(cycle: Any, slot: int) -> tuple[float, float]:
    """The count to expect; and the one that this slot itself has had, which is never news."""
    rates, total, weights = _experts(cycle, slot), 0.0, 0.0
    least = min(cycle["losses"][0], cycle["losses"][1], cycle["losses"][2]) + 1e-3
    for expert in range(3):
        weight = (least / (cycle["losses"][expert] + 1e-3)) ** 20
        total, weights = total + weight * rates[expert], weights + weight
    place = _DAY_SLOTS + slot if cycle["visits"][_DAY_SLOTS + slot] else slot % _DAY_SLOTS
    return total / weights, cycle["rates"][place] if cycle["visits"][place] else total / weights


@step
def learn(cycle: Any, slot: int, count: float, clipped: float, level: float, deviation: float) -> None:
    """Take in a bucket. `level` is how the series has lately stood against its cycle."""
    if slot != cycle["slot"] and cycle["visit"][1]:
        rate = cycle["visit"][0] / cycle["visit"][1]
        for place in cycle["slot"] % _DAY_SLOTS, _DAY_SLOTS + cycle["slot"]:
            visits, former = np.int64(cycle["visits"][place]), np.float64(cycle["rates"][place])
            near = within(rate, former * level, REACH * deviation)
            if visits == 0 or (visits == 1 and near != rate):
                cycle["rates"][place], cycle["visits"][place] = rate, 1
            else:
                cycle["visits"][place] = min(visits + 1, _VISITS)
                cycle["rates"][place] += (near - former) / cycle["visits"][place]
        cycle["visit"][0] = cycle["visit"][1] = 0
    rates, weight = _experts(cycle, slot), 1 / (cycle["flat"][1] + _VISITS)
    for expert in range(3):
        loss = min(abs(apart(count, rates[expert] * level)), 2 * REACH * deviation)
        cycle["losses"][expert] += (loss - cycle["losses"][expert]) * weight
    cycle["slot"], cycle["visit"][0], cycle["visit"][1] = slot, cycle["visit"][0] + count, cycle["visit"][1] + 1
    cycle["flat"][0] = cycle["flat"][0] * (1 - 1 / MEMORY) + clipped
    cycle["flat"][1] = cycle["flat"][1] * (1 - 1 / MEMORY) + 1
