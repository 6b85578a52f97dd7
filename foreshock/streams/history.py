"""What a key remembers whatever model serves: its last few events, and when it last had each label."""

import numpy as np

from foreshock.compiled import Ints, compiled
from foreshock.durations import NEVER
from foreshock.models.log import Batch
from foreshock.streams.columns import Columns, Table, blank

RECENT = 16
LABELS = 48
"""Older events are kept one for each label; with more labels than this, the oldest goes."""

_SLOTS = RECENT + LABELS
_ROW = np.dtype([("count", "i8"), ("labels", "i4", _SLOTS), ("times", "i8", _SLOTS)])


class History:
    """Labels here are whatever numbers the caller uses."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        columns.add("history", blank(_ROW, times=NEVER))

    def record(self, batch: Batch) -> None:
        _record(self._columns["history"], *batch)

    def recall(self, rows: Ints) -> Batch:
        """The remembered events, grouped by row and in time order. The batch's rows index `rows`."""
        return Batch(*_recall(self._columns["history"], rows))

    def recent(self, rows: Ints) -> tuple[Ints, Ints]:
        """Labels and times, [rows, RECENT], oldest first; `NEVER` where a key has had fewer events."""
        table = self._columns["history"]
        places = rows[:, None], (table["count"][rows, None] + np.arange(RECENT)) % RECENT
        return table["labels"][places].astype(np.int64), table["times"][places]


@compiled
def _record(table: Table, rows: Ints, labels: Ints, times: Ints) -> None:
    for event in range(len(rows)):
        row = table[rows[event]]
        place = row["count"] % RECENT
        label, time = row["labels"][place], row["times"][place]
        row["labels"][place], row["times"][place] = labels[event], times[event]
        row["count"] += 1
        if time == NEVER:
            continue
        # The event that left the ring takes its label's slot, a free one, or else the oldest.
        slot = chosen = RECENT + label % LABELS
        for _ in range(LABELS):
            if row["labels"][slot] == label or row["times"][slot] == NEVER:
                chosen = slot
                break
            if row["times"][slot] < row["times"][chosen]:
                chosen = slot
            slot = slot + 1 if slot + 1 < _SLOTS else RECENT
        row["labels"][chosen], row["times"][chosen] = label, time


@compiled
def _recall(table: Table, rows: Ints) -> tuple[Ints, Ints, Ints]:
    owners = np.empty(len(rows) * _SLOTS, np.int64)
    labels, times = np.empty_like(owners), np.empty_like(owners)
    count = 0
    for owner in range(len(rows)):
        row, first = table[rows[owner]], count
        for rank in range(_SLOTS):
            slot = RECENT + rank if rank < LABELS else (row["count"] + rank - LABELS) % RECENT
            if row["times"][slot] == NEVER:
                continue
            place = count
            while place > first and times[place - 1] > row["times"][slot]:
                labels[place], times[place] = labels[place - 1], times[place - 1]
                place -= 1
            owners[count], labels[place], times[place] = owner, row["labels"][slot], row["times"][slot]
            count += 1
    return owners[:count], labels[:count], times[:count]
