"""Far more events on a key than the model allows: of one label, or of all together.

A window opens at an event and stays open while a fourfold rate explains it better than the model's (a CUSUM). Its
statistic is the negative binomial tail of its count, which allows for doubt about the key's own rate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import prefetch_row, step
from foreshock.basics.durations import NEVER, SECOND
from foreshock.streams.alerting.detectors.base import EachEvent, against_usual
from foreshock.streams.alerting.evidence import ENOUGH, LEAST, NO_LABEL, PASSING, Scored
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.state.columns import Table, blank
from foreshock.streams.state.key_states import KeyStates

_LABELS = _ALL = 12
"""Labels followed for each key, which bounds its state. The one seen longest ago gives way."""
_SURGE = 4.0
"""The rate that a window looks for, and the events that it needs."""
_HABIT_MEMORY = 200.0
"""In events: a label's habit on a key is the observed over expected of its closed windows."""

_BY_LABEL = [("times", "i8", _LABELS), ("labels", "i4", _LABELS), ("scores", "f4", _LABELS)]
_ROW = np.dtype([*_BY_LABEL, ("windows", "f4", (_LABELS + 1, 5)), ("falls", "f4", _LABELS + 1)], align=True)
_COUNT, _EXPECTED, _SECONDS, _USUAL_COUNT, _USUAL_EXPECTED = range(5)
_Ages = tuple[float, float]
"""In seconds: after which a trickle of events is a key's habit, and after which even a flood is."""


class Burst(EachEvent[Scored]):
    name, abnormal, together = "burst", True, "had far more {labels} than usual"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        states.columns.add("burst", blank(_ROW, times=NEVER, labels=NO_LABEL))

    def reader(self) -> "_Windows":
        baseline = self.baseline
        longest = baseline.scales.memory / 10 / SECOND, baseline.scales.new_normal_after / SECOND
        return _Windows(self.states.columns["burst"], longest, baseline.basis.resolution / SECOND, baseline.label_shape)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return against_usual(label, observed, expected, span)


@step
def _empty(row: Any, slot: int) -> None:
    row["falls"][slot] = 0
    for field in (_COUNT, _EXPECTED, _SECONDS):
        row["windows"][slot, field] = 0


@step
def _extend(row: Any, slot: int, expected: float, seconds: float, habit: float, ages: _Ages, learn: bool) -> None:
    """Add an event to a window. It closes once it is no longer in excess, has fallen well off its peak, or is old."""
    # It starts afresh when the pace leaps, or a burst would date from stray events. A fuller one takes more.
    if 0 < seconds * ENOUGH * row["windows"][slot, _COUNT] ** 3 < row["windows"][slot, _SECONDS]:
        _empty(row, slot)
    fall = max(row["falls"][slot] + (_SURGE - 1) * expected * habit - math.log(_SURGE), 0)
    count = row["windows"][slot, _COUNT] + 1
    expected += row["windows"][slot, _EXPECTED]
    seconds += row["windows"][slot, _SECONDS]
    is_old = seconds >= ages[int(count > ENOUGH)]
    if count * math.log(_SURGE) > (_SURGE - 1) * expected * habit and fall < 3 * LEAST and not is_old:
        row["windows"][slot, _COUNT], row["windows"][slot, _EXPECTED] = count, expected
        row["windows"][slot, _SECONDS], row["falls"][slot] = seconds, fall
        return
    _empty(row, slot)
    # A burst that has ended is no habit.
    if learn and (count < _SURGE * expected * habit / 2 or is_old):
        fading = _HABIT_MEMORY / (_HABIT_MEMORY + count)
        row["windows"][slot, _USUAL_COUNT] = row["windows"][slot, _USUAL_COUNT] * fading + count
        row["windows"][slot, _USUAL_EXPECTED] = row["windows"][slot, _USUAL_EXPECTED] * fading + expected


@step
def _tail(count: float, mean: float, shape: float) -> float:
    """-log P(N >= count) for a negative binomial; 0 where it is plainly small."""
    if count < _SURGE - 1 or count < 2 * mean:
        return 0.0
    odds = mean / (shape + mean)
    log_mass = math.lgamma(count + shape) - math.lgamma(shape) - math.lgamma(count + 1)
    log_mass += shape * math.log1p(-odds) + count * math.log(odds)
    decay = odds * max((count + shape) / (count + 1), 1.0)
    return max(math.log1p(-decay) - log_mass, 0.0)


@step
def _slot_of(row: Any, label: int, prior: float) -> int:
    """A label that is new to the row finds its slot empty, and still under the former one's name."""
    slot = 0
    for other in range(_LABELS):
        if row["labels"][other] == label:
            return other
        if row["times"][other] < row["times"][slot]:
            slot = other
    _empty(row, slot)
    # Where few keys have any given label, to have it once shows a habit.
    row["windows"][slot, _USUAL_COUNT], row["windows"][slot, _USUAL_EXPECTED] = max(1 - prior, 0), 0
    return slot


class _Windows(NamedTuple):
    table: Table
    longest: _Ages
    resolution: float
    prior: float

    @step
    def read(self, seen: Observation) -> Reading:
        table, longest, resolution, prior = self
        prefetch_row(table, seen.ahead, table.itemsize)
        row, label, time, factor = table[seen.row], seen.label, seen.time, seen.shape / seen.rate
        waited = 0.0 if seen.tied else seen.gap / SECOND
        if seen.known:
            _extend(row, _ALL, seen.integral * factor, waited, 1.0, longest, False)
        elif row["windows"][_ALL, _COUNT]:
            # The model's total leaves out new labels, so they add only their wait.
            row["windows"][_ALL, _EXPECTED] += seen.integral * factor
            row["windows"][_ALL, _SECONDS] += waited

        slot = _slot_of(row, label, prior)
        usual = prior + row["windows"][slot, _USUAL_COUNT]
        habit = max(usual / (prior + row["windows"][slot, _USUAL_EXPECTED]), 1.0)
        if row["labels"][slot] == label:
            # A label's own integral is not on offer, so its present rate stands for the whole wait.
            seconds = (time - row["times"][slot]) / SECOND
            awaited = min(seen.own * factor * seconds, _SURGE / habit)
            _extend(row, slot, awaited, seconds, habit, longest, seen.learnable)
        row["labels"][slot], row["times"][slot] = label, time

        # A coarse clock hides up to one step of waiting, so a zero gap is no evidence by itself.
        label_mean = (row["windows"][slot, _EXPECTED] + seen.own * factor * resolution) * habit
        all_mean = row["windows"][_ALL, _EXPECTED] + seen.total * factor * resolution
        of_label = _tail(np.float64(row["windows"][slot, _COUNT]), label_mean, min(seen.shape, usual))
        of_all = _tail(np.float64(row["windows"][_ALL, _COUNT]), all_mean, seen.shape) if not row["falls"][_ALL] else 0
        row["scores"][slot], lasted = of_label, np.float64(row["windows"][slot, _SECONDS])
        of_label *= row["falls"][slot] == 0
        for other in range(_LABELS if of_label > LEAST else 0):
            # Several labels in excess at once add up, each less what some label has by chance.
            ago, its = (time - row["times"][other]) / SECOND, row["windows"][other, _SECONDS]
            if 0 < ago <= min(its, row["windows"][slot, _SECONDS]) and row["scores"][other] > 1.5 * LEAST:
                of_label, lasted = of_label + row["scores"][other] - 1.5 * LEAST, max(lasted, ago + its)
        by_label = of_label >= of_all or 3 * row["windows"][slot, _COUNT] > 2 * row["windows"][_ALL, _COUNT]
        chosen, mean, subject = (slot, label_mean, label) if by_label else (_ALL, all_mean, NO_LABEL)
        span = int(max(np.float64(row["windows"][chosen, _SECONDS]), lasted * by_label) * SECOND)
        return Reading(max(of_label, of_all), row["windows"][chosen, _COUNT] + 1.0, mean, subject, span, PASSING)
