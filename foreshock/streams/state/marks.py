"""Two marks for each event, each 0 on average. Summed over a stretch, they show what counts cannot."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, step
from foreshock.basics.declared import Part, Saved
from foreshock.streams.state.columns import Columns, Table, blank

_LARGEST_LOSS, _LARGEST_MARK = 6.0, 3.0
"""No single event may outweigh a stretch of others."""
_SHORTEST_GAP = 0.1
"""Of the key's usual one. An event that comes sooner is no turn of its own, so a flood changes nothing."""
_MEMORY, _KEY_MEMORY, _FEWEST = 10_000, 500, 3
"""In events."""
_ROW = np.dtype([("latest", "i8"), ("gap", "f4"), ("events", "f4")])
_VARIANCE, _GAP, _FIRST_LABEL = range(3)
_MEAN, _EVENTS = range(2)


class Marker(NamedTuple):
    keys: Table
    means: Floats
    learning: bool


class Marks(Part):
    turns: Saved[int]
    means: Saved[Floats]
    """Of the squared excess loss, of the gap, and of each label's loss: each with its number of events."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self.turns, self.means, self.learning = columns, 0, np.zeros((_FIRST_LABEL, 2)), True
        columns.add("turns", blank(_ROW))

    def serve(self, labels: int, learned: Floats | None) -> None:
        """For a new model. The gaps are this shard's own, and go on."""
        gap = self.means[_GAP]
        self.means = np.zeros((_FIRST_LABEL + labels, 2)) if learned is None else learned.copy()
        self.means[_GAP] = gap

    def marker(self) -> Marker:
        return Marker(self._columns["turns"], self.means, self.learning)


@step
def _excess(marker: Marker, place: int, value: float) -> float:
    means = marker.means
    if marker.learning:
        means[place, _EVENTS] = min(means[place, _EVENTS] + 1, _MEMORY)
        means[place, _MEAN] += (value - means[place, _MEAN]) / means[place, _EVENTS]
    return float(value - means[place, _MEAN]) if means[place, _EVENTS] else 0.0


@step
def take_turn(marker: Marker, row: int, turns: int) -> tuple[float, int]:
    """An event's haste, and the shard's turns after it.

    That is by how much the key's turn came sooner than usual, counted in those: it is positive while others are dark.
    """
    key, haste = marker.keys[row], 0.0
    gap = turns - key["latest"]
    if key["events"] and gap <= 1 + _SHORTEST_GAP * key["gap"]:
        return haste, turns
    if marker.learning and key["events"] > _FEWEST:
        haste = -_excess(marker, _GAP, min(gap / key["gap"], _LARGEST_MARK))
    if key["events"]:
        key["gap"] += (gap - key["gap"]) / key["events"]
    key["events"], key["latest"] = min(key["events"] + 1, _KEY_MEMORY), turns
    return haste, turns + 1


@step
def surprise_of(marker: Marker, code: int, chance: float) -> float:
    """The log-loss beyond that label's usual one, in deviations."""
    loss = _excess(marker, _FIRST_LABEL + code, min(-math.log(chance), _LARGEST_LOSS))
    _excess(marker, _VARIANCE, loss**2)
    return min(max(loss / math.sqrt(marker.means[_VARIANCE, _MEAN] + 0.05), -_LARGEST_MARK), _LARGEST_MARK)
