"""What a key remembers whatever model serves: its last few events, and when and how often it had each label."""

from typing import NamedTuple, Self

import numpy as np

from foreshock.basics.compiled import Floats, Ints, compiled, prefetch, step
from foreshock.basics.durations import NEVER
from foreshock.models.log import Batch
from foreshock.streams.state.columns import Columns, Table, blank

RECENT = 16
LABELS = 44
"""Older events are kept one for each label; with more labels than this, the oldest goes."""

_NEWEST_GAP = 0.3
"""Its weight in a label's running average."""

# A ring of recent events, then the older ones, newest first. No place depends on how labels are numbered.
_SLOTS = RECENT + LABELS
_ROW = np.dtype([("count", "i8"), ("labels", "i4", _SLOTS), ("times", "i8", _SLOTS), ("gaps", "f4", LABELS)])


class Sightings(NamedTuple):
    """One entry for each label that a key remembers."""

    owners: Ints
    """Which of the rows asked for."""
    labels: Ints
    times: Ints
    """The label's latest."""
    gaps: Floats
    """A running average of the logarithm of the nanoseconds between its events; infinite until there are two."""


class History:
    """Labels here are whatever numbers the caller uses."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        columns.add("history", blank(_ROW, times=NEVER))

    @classmethod
    def at(cls, batch: Batch, events: Ints, before: Self | None = None) -> Self:
        """Row `i` is what a key remembers just after `events[i]`. These ascend, and the batch is grouped by row."""
        history = cls(Columns(len(events)))
        if before:
            history._columns["history"][: len(events)] = before._columns["history"][batch.rows[events]]
        firsts = np.searchsorted(batch.rows, batch.rows[events])
        _replay(history._columns["history"], batch.labels, batch.times, firsts, events)
        return history

    def record(self, batch: Batch) -> None:
        _record(self._columns["history"], *batch)

    def recall(self, rows: Ints) -> Batch:
        """The remembered events, grouped by row and in time order. The batch's rows index `rows`."""
        labels, times = self.recent(rows, older=LABELS)
        held = times != NEVER
        return Batch(np.repeat(np.arange(len(rows)), held.sum(axis=1)), labels[held], times[held])

    def recent(self, rows: Ints, older: int = 0) -> tuple[Ints, Ints]:
        """Labels and times, [rows, older + RECENT], oldest first; `NEVER` where a key has had fewer events."""
        table = self._columns["history"]
        ring = (table["count"][rows, None] + np.arange(RECENT)) % RECENT
        places = rows[:, None], np.hstack([np.tile(RECENT + np.arange(older)[::-1], (len(rows), 1)), ring])
        return table["labels"][places].astype(np.int64), table["times"][places]

    def latest(self, rows: Ints) -> Ints:
        """Each key's last label."""
        table = self._columns["history"]
        labels: Ints = table["labels"][rows, (table["count"][rows] - 1) % RECENT].astype(np.int64)
        return labels

    def sightings(self, rows: Ints) -> Sightings:
        table = self._columns["history"][rows]
        # On this copy, blanks push the recent events through to their labels' places.
        blanks = np.repeat(np.arange(len(rows)), RECENT)
        _record(table, blanks, np.zeros_like(blanks), np.full_like(blanks, NEVER))
        labels, times = table["labels"][:, RECENT:], table["times"][:, RECENT:]
        held = times != NEVER
        owners = np.repeat(np.arange(len(rows)), held.sum(axis=1))
        return Sightings(owners, labels[held].astype(np.int64), times[held], table["gaps"][held].astype(np.float64))


@step
def latest_label(table: Table, row: int) -> int:
    return int(np.int64(table[row]["labels"][(table[row]["count"] - 1) % RECENT]))


@step
def _remember(table: Table, index: int, new_label: int, new_time: int) -> None:
    row = table[index]
    labels, times, gaps = row["labels"], row["times"], row["gaps"]
    place = row["count"] % RECENT
    label, time = labels[place], times[place]
    labels[place], times[place] = new_label, new_time
    row["count"] += 1
    if time == NEVER:
        return
    # The event that left the ring goes first. It displaces its label's entry, a free one, or else the oldest.
    slot, gap = RECENT, np.inf
    while slot < _SLOTS - 1 and times[slot] != NEVER and labels[slot] != label:
        slot += 1
    if times[slot] != NEVER and labels[slot] == label:
        gap = gaps[slot - RECENT]
        if time > times[slot]:
            newest = np.log(time - times[slot])
            gap = newest if gap == np.inf else gap + _NEWEST_GAP * (newest - gap)
    for to in range(slot, RECENT, -1):
        labels[to], times[to], gaps[to - RECENT] = labels[to - 1], times[to - 1], gaps[to - RECENT - 1]
    labels[RECENT], times[RECENT], gaps[0] = label, time, gap


@compiled
def _record(table: Table, rows: Ints, labels: Ints, times: Ints) -> None:
    for event in range(len(rows)):
        prefetch(table, rows, event, table.itemsize)
        _remember(table, rows[event], labels[event], times[event])


@compiled
def _replay(table: Table, labels: Ints, times: Ints, firsts: Ints, events: Ints) -> None:
    for index in range(len(events)):
        start = firsts[index]
        if index and firsts[index - 1] == start:
            table[index], start = table[index - 1], events[index - 1] + 1
        for event in range(start, events[index] + 1):
            _remember(table, index, labels[event], times[event])
