"""Picks the lines that a shard sends to the fleet stage, for surges and drops to quote."""

import numpy as np
import polars as pl

from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import hash_texts, number_hashes
from foreshock.domain.events import with_text_copied
from foreshock.streams.lines.tables import NO_LINES, count_off, paired
from foreshock.streams.state.fleet_index import FleetIndex
from foreshock.streams.volumes.profile import VolumeProfile


class LineSampler(Part):
    """Of a label's lines in a bucket it takes the 1st, 2nd, 4th, 8th and so on, for each group and each busy key."""

    _bucket: Saved[int]
    _cells: Saved[Hashes]
    _counts: Saved[Ints]
    """The lines so far in that bucket, which is the latest."""
    _picked: Derived[list[pl.DataFrame]]

    def __init__(self) -> None:
        self._bucket, self._cells, self._counts = NEVER, np.zeros(0, np.uint64), np.zeros(0, np.int64)
        self._picked = []

    def see(self, lines: pl.DataFrame, profile: VolumeProfile, index: FleetIndex) -> None:
        """In time order."""
        if not (lines.height and profile.keys):
            return
        keys, buckets = lines["key"].to_numpy(), lines["time"].to_numpy() // profile.width
        subjects = keys * np.isin(keys, hash_texts(pl.Series(profile.busy, dtype=pl.String)))
        for column in (buckets, *index.groups_of(keys).T):
            subjects = paired(subjects, column.astype(np.uint64))
        cells = np.r_[self._cells, paired(subjects, lines["label"].to_numpy())]
        numbers, firsts = number_hashes(cells)
        counts = np.pad(self._counts, (0, len(firsts) - len(self._counts)))
        before = count_off(numbers[len(self._cells) :], counts)
        self._picked.append(lines[np.flatnonzero(before & (before + 1) == 0)])
        latest = np.r_[np.full(len(self._cells), self._bucket), buckets][firsts] == buckets[-1]
        self._bucket, self._cells, self._counts = int(buckets[-1]), cells[firsts[latest]], counts[latest]

    def drain(self) -> pl.DataFrame:
        picked, self._picked = self._picked, []
        return with_text_copied(pl.concat(picked)) if picked else NO_LINES
