"""The fleet stage's subjects: it gathers the shards' counts of each, and has them judged as buckets end."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Part, Saved, fields_of
from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import hash_texts
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.streams.state.columns import Table
from foreshock.streams.state.fleet_index import FleetIndex
from foreshock.streams.volumes.counting import BUCKET, CELL, COUNT, NO_COUNTS
from foreshock.streams.volumes.cycles import CYCLE, MEMORY
from foreshock.streams.volumes.profile import EVENTS, FIRST_LABEL, VolumeProfile
from foreshock.streams.volumes.series import SERIES, Deviations, judge_buckets

_TRACED_CELLS, _TRACED_BUCKETS = 500_000, (48, 2_000)
"""What the page can show: of all subjects together, and the least and most of each."""
_Name = tuple[str, int]
"""A subject, with its number of keys, which is 0 for the fleet."""


class Stretch(NamedTuple):
    """Some buckets that have been judged."""

    end: int
    events: int
    deviations: Deviations
    lulls: list[int]
    """The buckets in which the fleet had no event, and none was to be expected."""
    ends_epoch: bool


class Volumes(Part):
    _series: Saved[Table]
    _cycles: Saved[Table]
    _trace: Saved[Table]
    _traced: Saved[Ints]
    """A ring of the latest buckets, for the page: each subject's observed and expected events, and the bucket."""
    _counts: Saved[list[Ints]]
    _next: Saved[int]
    """The first bucket that is not judged yet."""
    _latest: Saved[int]
    """The last that had an event."""
    _judged: Saved[int]

    def __init__(self) -> None:
        self.profile: VolumeProfile | None = None
        self.hashes, self._subjects = np.zeros(0, np.uint64), list[_Name]()
        self._series, self._cycles = np.zeros((0, 0), SERIES), np.zeros(0, CYCLE)
        self._trace, self._traced = np.zeros((0, 0, 2), np.float32), np.zeros(0, np.int64)
        self._counts, self._next, self._latest, self._judged = [NO_COUNTS], NEVER, NEVER, 0

    @property
    def learned(self) -> VolumeProfile:
        """The profile, with all that the series have learned."""
        assert self.profile
        tables = {"series": self._series, "cycles": self._cycles}
        learned = {
            f"{name}.{field}": view for name, table in tables.items() for field, view in fields_of(table).items()
        }
        groups = [name for name, _ in self._subjects[1 + len(self.profile.busy) :]]
        return replace(self.profile, groups=groups, learned=learned)

    def about(self, row: int, label: int) -> dict[str, Any]:
        assert self.profile
        (name, size), place = self._subjects[row], label - FIRST_LABEL
        about = {"key": name, "key_hash": int(self.hashes[row]), "group": None if size == 1 else name}
        if place == len(self.profile.labels):
            return about | {"label": "(other labels)"}
        return about | (
            {"label": self.profile.labels[place], "level": self.profile.levels[place]} if place >= 0 else {}
        )

    def serve(self, profile: VolumeProfile, index: FleetIndex, follows_on: bool) -> None:
        """A series goes on where it still counts the same thing. Any other takes what the warm-up learned of it.

        Unless the stream `follows_on` from that warm-up, the fleet may have another size, so levels start afresh.
        """
        former, subjects = self.profile, [(WHOLE_FLEET, 0), *((key, 1) for key in profile.busy)]
        subjects += zip(index.groups, index.sizes, strict=True)
        series = np.zeros((len(subjects), profile.columns), SERIES)
        cycles = np.zeros(profile.columns + len(profile.busy), CYCLE)
        names = [name for name, _ in subjects]
        rows = _matches([WHOLE_FLEET, *profile.busy, *profile.groups], names)
        for name, saved in profile.learned.items():
            table, _, field = name.partition(".")
            if table == "cycles":
                cycles[field] = saved
            elif follows_on or field == "squares":
                series[field][rows[1]] = saved[rows[0]]
        kept = int(np.clip(_TRACED_CELLS // len(subjects), *_TRACED_BUCKETS))
        trace, traced = np.full((len(subjects), kept, 2), np.nan, np.float32), np.full(kept, NEVER)
        if former and former.width == profile.width:
            rows = _matches(self._subjects, subjects)
            columns = _matches(
                *([*range(FIRST_LABEL), *each.labels, len(each.labels) + FIRST_LABEL] for each in (former, profile))
            )
            series[np.ix_(rows[1], columns[1])] = self._series[np.ix_(rows[0], columns[0])]
            keys = _matches(former.busy, profile.busy)
            cycles[np.r_[columns[1], profile.columns + keys[1]]] = self._cycles[
                np.r_[columns[0], former.columns + keys[0]]
            ]
            if len(self._traced) == kept:
                trace[rows[1]], traced = self._trace[rows[0]], self._traced
        else:
            self._next = self._latest = NEVER
        self.profile, self._subjects, self.hashes = profile, subjects, hash_texts(pl.Series(names))
        self._series, self._cycles, self._trace, self._traced = series, cycles, trace, traced

    def add(self, counts: Ints) -> None:
        self._counts += [counts] if len(counts) else []

    def skip_until(self, time: int) -> None:
        """Shards may have counted the buckets that began before this time in different ways, or only in part."""
        if self.profile and time != NEVER:
            self._next = max(self._next, -(-time // self.profile.width))
            self._latest = max(self._latest, self._next)

    def advance(self, time: int, epoch: int) -> Iterator[Stretch]:
        """Judge the buckets that ended before this time. A stretch ends with an epoch, which is so many buckets."""
        if not self.profile or (end := (time - 1) // self.profile.width) <= self._next:
            return
        counts = np.concatenate(self._counts)
        counts = counts[np.argsort(counts[:, BUCKET], kind="stable")]
        while True:
            counts = counts[counts[:, BUCKET].searchsorted(self._next) :]
            if self._next == NEVER or self._next > self._latest + MEMORY:
                # The first bucket may be only a part; and after so long a gap, the rest of it is skipped.
                if len(counts) == 0 or counts[0, BUCKET] >= end:
                    break
                self._next = self._latest = int(counts[0, BUCKET]) + (self._next == NEVER)
                continue
            stop = min(end, self._next + epoch - self._judged % epoch, self._latest + MEMORY + 1)
            if stop <= self._next:
                break
            yield self._judge(self.profile, counts[: counts[:, BUCKET].searchsorted(stop)], stop, epoch)
        self._counts = [counts]

    def lately(self) -> dict[str, Any] | None:
        """Of the fleet and each group, in the latest buckets that were judged."""
        if not self.profile:
            return None
        buckets, chosen = self._traced, [row for row, (_, size) in enumerate(self._subjects) if size != 1]
        order = np.argsort(buckets)[np.count_nonzero(buckets <= buckets.max() - len(buckets)) :]
        order = order[buckets[order] != NEVER]
        found = {"width": self.profile.width, "buckets": buckets[order], "counts": self._trace[chosen][:, order]}
        return found | {"subjects": [self._subjects[row] for row in chosen]}

    def _judge(self, profile: VolumeProfile, counts: Ints, stop: int, epoch: int) -> Stretch:
        first, width = self._next, profile.width
        buckets, rows, lulls = np.arange(first, stop), np.zeros((0, 7)), np.zeros(stop - first, np.bool_)
        if profile.keys:
            self._traced[buckets % len(self._traced)] = buckets
            tables = self._series, self._cycles, self._trace
            rows, lulls = judge_buckets(*tables, counts, first, profile.slots(buckets), profile.keys == 1)
        self._next, self._judged = stop, self._judged + len(buckets)
        self._latest = int(counts[:, BUCKET].max(initial=self._latest))
        turns, subjects, columns, lengths = (rows[:, place].astype(np.int64) for place in (0, 1, 2, 6))
        ends, figures = (first + turns + 1) * width, (np.abs(rows[:, 3]), rows[:, 4], rows[:, 5], lengths * width)
        deviations = Deviations(ends, subjects, columns, rows[:, 3] > 0, *figures)
        events = int(counts[counts[:, CELL] == EVENTS, COUNT].sum())
        return Stretch(stop * width, events, deviations, buckets[lulls].tolist(), self._judged % epoch == 0)


def _matches(old: list[Any], new: list[Any]) -> tuple[Ints, Ints]:
    """The places in each of what both have."""
    places = {item: place for place, item in enumerate(new)}
    pairs = np.array([(place, places[item]) for place, item in enumerate(old) if item in places], np.int64).reshape(
        -1, 2
    )
    return pairs[:, 0], pairs[:, 1]
