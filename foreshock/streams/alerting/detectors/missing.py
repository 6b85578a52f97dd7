"""One label that stops on a key that carries on: a lost heartbeat, a job that did not run, a step that is skipped.

It needs no model. The statistic is how many deviations the label's gap is longer than this key's usual one for it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import prefetch_row, step
from foreshock.basics.durations import FOREVER, SECOND, describe_duration
from foreshock.streams.alerting.detectors.base import EachEvent
from foreshock.streams.alerting.evidence import LASTING, LEAST, NO_LABEL, OVER, RUNG, Scored
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.state.columns import Table, blank
from foreshock.streams.state.key_states import KeyStates

_LABELS = 8
"""Followed for each key, and the gaps that make a record. The label with the shortest record gives way."""
_JITTER = 0.02
"""Of its mean gap: the least that a label is taken to vary by, and the weight of its newest gap."""
_ON_TIME, _OVERDUE, _REPORTED = range(3)

_GAPS = [(name, "f4", _LABELS) for name in ("count", "mean", "variance", "longest")]
_TIMES = [("times", "i8", _LABELS), ("dues", "i8", _LABELS)]
_ROW = np.dtype([*_TIMES, ("labels", "i4", _LABELS), *_GAPS, ("states", "i1", _LABELS)], align=True)


class Missing(EachEvent[Scored]):
    name, kind, by_label, fewer, together = "missing", "drop", True, True, "had far fewer {labels} than usual"

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        states.columns.add("missing", blank(_ROW, dues=FOREVER, labels=NO_LABEL))

    def reader(self) -> "_Gaps":
        limits = self.baseline.scales.memory / SECOND, self.baseline.basis.resolution / SECOND
        return _Gaps(self.states.columns["missing"], *limits)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        usual = f"usually every {describe_duration(span / expected)}"
        return f"has had no {label} for {describe_duration(span)} ({usual}), though its other events go on"


@step
def _slot_of(row: Any, label: int, time: int) -> int:
    """A label that is new to the row takes a slot. Negative if every one is overdue."""
    for slot in range(_LABELS):
        if row["labels"][slot] == label:
            return slot
    weakest, least = -1, np.inf
    for slot in range(_LABELS):
        worth = (row["count"][slot] + (row["labels"][slot] != NO_LABEL)) * (1 if row["dues"][slot] == FOREVER else 1e3)
        if worth < least and row["states"][slot] == _ON_TIME:
            weakest, least = slot, worth
    if weakest >= 0:
        _forget(row, weakest)
        row["labels"][weakest], row["times"][weakest] = label, time
    return weakest


@step
def _forget(row: Any, slot: int) -> None:
    row["labels"][slot], row["dues"][slot], row["states"][slot] = NO_LABEL, FOREVER, _ON_TIME
    row["count"][slot] = row["mean"][slot] = row["variance"][slot] = row["longest"][slot] = 0


@step
def _learn_gap(row: Any, slot: int, gap: float) -> None:
    row["count"][slot] += 1
    weight, deviation = max(1 / row["count"][slot], _JITTER), gap - row["mean"][slot]
    row["mean"][slot] += weight * deviation
    row["variance"][slot] = (1 - weight) * (row["variance"][slot] + weight * deviation**2)
    row["longest"][slot] = max(row["longest"][slot] * (1 - _JITTER / 10), gap)


@step
def _spread(row: Any, slot: int) -> float:
    seen = math.sqrt(row["variance"][slot]) * (1 + _LABELS / row["count"][slot])
    return float(max(seen, _JITTER * row["mean"][slot]))


@step
def _restart(row: Any, slot: int, time: int, memory: float, tick: float) -> None:
    """A label that came often for only a moment, as in a burst, is not missed."""
    count, mean = row["count"][slot], np.float64(row["mean"][slot])
    row["times"][slot], row["dues"][slot], row["states"][slot] = time, FOREVER, _ON_TIME
    if count >= _LABELS and count * mean >= memory / _LABELS:
        wait = max(mean + LEAST * _spread(row, slot), RUNG * row["longest"][slot]) + tick
        row["dues"][slot] = time + int(min(wait * SECOND, (FOREVER - time) / 2))


class _Gaps(NamedTuple):
    table: Table
    memory: float
    tick: float

    @step
    def read(self, seen: Observation) -> Reading:
        table, memory, tick = self
        prefetch_row(table, seen.ahead, table.itemsize)
        row, time, ended = table[seen.row], seen.time, NO_LABEL
        own = _slot_of(row, seen.label, time)
        if own >= 0 and time > row["times"][own]:
            gap = (time - row["times"][own]) / SECOND
            if row["states"][own] == _REPORTED:
                # One outage must not make the next seem usual.
                ended, gap = seen.label, min(gap, RUNG * row["longest"][own])
            if time <= row["dues"][own] or seen.gap < time - row["times"][own]:
                _learn_gap(row, own, gap)
            _restart(row, own, time, memory, tick)
        for slot in range(_LABELS):
            if time <= row["dues"][slot] or ended != NO_LABEL:
                continue
            span, mean, state = time - row["times"][slot], row["mean"][slot], row["states"][slot]
            age, label = span / SECOND, int(np.int64(row["labels"][slot]))
            if state == _REPORTED and age > max(memory, _LABELS * row["longest"][slot]):
                ended = label
                _forget(row, slot)
            elif state != _REPORTED and seen.gap / SECOND > LEAST * mean:
                # The whole key was away.
                _restart(row, slot, time, memory, tick)
            elif state == _ON_TIME:
                row["states"][slot] = _OVERDUE
            elif time - seen.gap > row["dues"][slot]:
                row["states"][slot] = _REPORTED
                row["dues"][slot] = time + int(min((RUNG - 1) * (age - mean) * SECOND, (FOREVER - time) / 2))
                return Reading((age - mean) / _spread(row, slot), 0.0, age / mean, label, span, LASTING)
        return Reading(0.0, 0.0, 0.0, ended, 0, LASTING if ended == NO_LABEL else OVER)
