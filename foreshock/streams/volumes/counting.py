"""Counts a shard's events by bucket, subject and column. Counts add up, however the stream is cut or sharded."""

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints, compiled, prefetch, step
from foreshock.basics.declared import Derived
from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import hash_texts
from foreshock.models.log import Batch
from foreshock.streams.state.columns import Columns, Table, blank
from foreshock.streams.state.fleet_index import NO_GROUP, FleetIndex
from foreshock.streams.volumes.profile import ALL, EVENTS, FIRST_LABEL, HEARD, MISFIT, UNIT, VolumeProfile

BUCKET, CELL, COUNT = range(3)
"""The columns of a table of counts. A cell is `2 * (subject * columns + column)`, or the next one for events that
are part of a key's incident."""
NO_COUNTS = np.zeros((0, 3), np.int64)
_ROW = np.dtype([("bucket", "i8"), ("events", "i8")])
_NONE = -1


class VolumeCounter:
    _label_columns: Derived[Ints]

    def __init__(self, columns: Columns) -> None:
        self._columns, self._counts = columns, [NO_COUNTS]
        self._profile: VolumeProfile | None = None
        columns.add("volume", blank(_ROW, bucket=NEVER))

    def serve(self, profile: VolumeProfile | None, index: FleetIndex, rows: Ints, keys: Hashes) -> None:
        """Count by this profile and these groups from now on. `rows` are all that are live."""
        self._profile, self._index = profile, index
        if profile:
            self._busy, self._label_columns = (
                hash_texts(pl.Series(profile.busy, dtype=pl.String)),
                np.zeros(0, np.int64),
            )
            self._sums = np.zeros((1 + len(profile.busy) + len(index.groups)) * profile.columns * 2, np.int64)
            places = 1 + index.groups_of(keys[:0]).shape[1]
            self._columns.add("subjects", np.full(places, _NONE, np.int32), stored=False)
            self.admit(rows, keys)

    def admit(self, rows: Ints, keys: Hashes) -> None:
        """Note the subjects of new keys: each one's own, if it is busy, and its groups."""
        if self._profile and len(rows):
            subjects, groups = self._columns["subjects"], self._index.groups_of(keys)
            subjects[rows, 1:] = np.where(groups == NO_GROUP, _NONE, groups + 1 + len(self._busy))
            for place in np.flatnonzero(np.isin(keys, self._busy)):
                subjects[rows[place], 0] = 1 + np.argmax(self._busy == keys[place])

    def count(self, batch: Batch, names: list[str], marks: Floats, troubled: Flags) -> None:
        """Events in time order, whose labels index `names`, with their marks and whether they are in an incident."""
        if (profile := self._profile) is None:
            return
        if added := names[len(self._label_columns) :]:
            known = {name: column for column, name in enumerate(profile.labels, FIRST_LABEL)}
            self._label_columns = np.r_[self._label_columns, [known.get(name, profile.columns - 1) for name in added]]
        tables = self._columns["volume"], self._columns["subjects"], self._label_columns, self._sums
        layout = profile.width, profile.cap, profile.columns
        self._counts.append(_count(*tables, *batch.plain(), marks, troubled, *layout))

    def drain(self) -> Ints:
        counts, self._counts = np.concatenate(self._counts), [NO_COUNTS]
        return counts


@step
def _add(sums: Ints, counts: Ints, size: int, bucket: int, cell: int, amount: int) -> int:
    if sums[cell] == 0:
        counts[size, BUCKET], counts[size, CELL] = bucket, cell
        size += 1
    sums[cell] += amount
    return size


@compiled
def _count(
    table: Table,
    subjects: Table,
    label_columns: Ints,
    sums: Ints,
    rows: Ints,
    labels: Ints,
    times: Ints,
    marks: Floats,
    troubled: Flags,
    width: int,
    cap: int,
    columns: int,
) -> Ints:
    counts, size, closed = np.empty((len(rows) * (3 * subjects.shape[1] + 5), 3), np.int64), 0, 0
    bucket, end, (surprises, haste) = 0, NEVER, marks
    for event in range(len(rows) + 1):
        if event == len(rows) or times[event] >= end:
            for place in range(closed, size):
                counts[place, COUNT], sums[counts[place, CELL]] = sums[counts[place, CELL]], 0
            if event == len(rows):
                break
            bucket, closed = times[event] // width, size
            end = (bucket + 1) * width
        prefetch(table, rows, event, table.itemsize)
        row, column = table[rows[event]], label_columns[labels[event]]
        row["events"] = row["events"] + 1 if row["bucket"] == bucket else 1
        row["bucket"], size = bucket, _add(sums, counts, size, bucket, EVENTS, 1)
        for place in range(-1, subjects.shape[1]):
            subject = 0 if place < 0 else int(np.int64(subjects[rows[event], place]))
            first = 2 * subject * columns + troubled[event]
            if subject != _NONE and (place == 0 or troubled[event] or row["events"] <= cap):
                size = _add(sums, counts, size, bucket, first + 2 * ALL, 1)
                size = _add(sums, counts, size, bucket, first + 2 * column, 1)
                size = _add(sums, counts, size, bucket, first + 2 * MISFIT, round(surprises[event] * UNIT))
                if subject == 0:
                    size = _add(sums, counts, size, bucket, first + 2 * HEARD, round(haste[event] * UNIT))
    return counts[:size].copy()
