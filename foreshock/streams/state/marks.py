"""Two marks for each event, each 0 on average. Summed over a stretch, they show what counts cannot."""

import math

import numpy as np

from foreshock.basics.compiled import Floats, Ints, compiled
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


class Marks(Part):
    _turns: Saved[int]
    means: Saved[Floats]
    """Of the squared excess loss, of the gap, and of each label's loss: each with its number of events."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._turns, self.means, self.learning = columns, 0, np.zeros((_FIRST_LABEL, 2)), True
        columns.add("turns", blank(_ROW))

    def serve(self, labels: int, learned: Floats | None) -> None:
        """For a new model. The gaps are this shard's own, and go on."""
        gap = self.means[_GAP]
        self.means = np.zeros((_FIRST_LABEL + labels, 2)) if learned is None else learned.copy()
        self.means[_GAP] = gap

    def of(self, rows: Ints, codes: Ints, chances: Floats) -> tuple[Floats, Floats]:
        """Each event's surprise and its haste. `chances` are the model's for its label, or NaN where it has none.

        The surprise is the log-loss beyond that label's usual one, in deviations. The haste is by how much the key's
        turn came sooner than usual, counted in the shard's turns: it is positive while other keys are dark.
        """
        table = self._columns["turns"]
        self._turns, surprises, haste = _mark(table, self.means, self._turns, rows, codes, chances, self.learning)
        return surprises, haste


@compiled
def _mark(
    keys: Table, means: Floats, turns: int, rows: Ints, codes: Ints, chances: Floats, learning: bool
) -> tuple[int, Floats, Floats]:
    surprises, haste = np.zeros(len(rows)), np.zeros(len(rows))

    def excess(place: int, value: float) -> float:
        if learning:
            means[place, _EVENTS] = min(means[place, _EVENTS] + 1, _MEMORY)
            means[place, _MEAN] += (value - means[place, _MEAN]) / means[place, _EVENTS]
        return float(value - means[place, _MEAN]) if means[place, _EVENTS] else 0.0

    for event in range(len(rows)):
        key = keys[rows[event]]
        gap = turns - key["latest"]
        if gap > 1 + _SHORTEST_GAP * key["gap"] or not key["events"]:
            if learning and key["events"] > _FEWEST:
                haste[event] = -excess(_GAP, min(gap / key["gap"], _LARGEST_MARK))
            if key["events"]:
                key["gap"] += (gap - key["gap"]) / key["events"]
            key["events"], key["latest"], turns = min(key["events"] + 1, _KEY_MEMORY), turns, turns + 1
        if chances[event] > 0:
            loss = excess(_FIRST_LABEL + codes[event], min(-math.log(chances[event]), _LARGEST_LOSS))
            excess(_VARIANCE, loss**2)
            surprise = loss / math.sqrt(means[_VARIANCE, _MEAN] + 0.05)
            surprises[event] = min(max(surprise, -_LARGEST_MARK), _LARGEST_MARK)
    return turns, surprises, haste
