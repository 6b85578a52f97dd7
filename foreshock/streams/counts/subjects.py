"""A shard's feed for its keys, and the fleet stage's for the groups and the fleet.

Quantiles do not add, so a group is forecast from its own counts. The sum of its keys' means is its outside expert.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import polars as pl

from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.hashing import hash_texts
from foreshock.domain.fleet import NO_FLEET
from foreshock.domain.record_fields import RecordHeader
from foreshock.models.contract import PointProcess
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.outlook import outlook
from foreshock.streams.counts.records import Round, count_records, group_names
from foreshock.streams.counts.series import GUESS, ROOT, TALLY, TOTAL, joined, of_subject, summed, table_of
from foreshock.streams.counts.track import Counts
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import Table
from foreshock.streams.state.fleet_index import NO_GROUP, FleetIndex, index_of

NO_SHARES = pl.Schema(
    {"subject": pl.UInt64, "label": pl.String, "time": pl.Int64, "horizon": pl.Int64, "count": pl.Int64}
).to_frame()
"""A shard's part of each group: tallies, whose horizon is 0, and the sums of its keys' means at each round."""
_SHARE = np.dtype([*TALLY.descr, ("horizon", "i8")])
_UNIT = 1024
"""Means are summed as whole numbers of this part of 1, so that their order does not matter."""


@lru_cache(maxsize=4)
def groups_of(index: FleetIndex) -> tuple[Hashes, Hashes, Table]:
    """The groups' hashes as the index numbers them. Then all subjects in order, the root first, and their names."""
    hashes = hash_texts(pl.Series(index.groups, dtype=pl.String))
    order = np.argsort(hashes)
    return hashes, np.r_[ROOT, hashes[order]], group_names([index.groups[group] for group in order])


def shares_of(tallies: Table, index: FleetIndex) -> list[Table]:
    """Keys' tallies as the root's, and as their groups' by each `--group` column."""
    shares = [of_subject(tallies, ROOT)]
    for groups in index.groups_of(tallies["subject"]).T if index.groups else ():
        shares.append(of_subject(tallies, groups_of(index)[0][groups]).compress(groups != NO_GROUP))
    return [summed(each) for each in shares]


def _recast(table: Table, dtype: np.dtype[Any]) -> Table:
    return table_of(dtype, table["subject"], table["label"], time=table["time"], count=table["count"])


class KeyCounts(Part):
    """Its root is the shard, which lends its cycles to the keys and is not given out."""

    feed: Saved[Feed]

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._rounds: list[Round] = []
        self._shares: list[Table] = []

    def see(self, keys: Hashes, labels: Hashes, times: Ints, index: FleetIndex) -> None:
        shares = shares_of(own := self.feed.tallies(keys, labels, times), index)
        self._shares += [_recast(each, _SHARE) for each in shares]
        self.feed.add(joined([shares[0], own]))

    def hold_round(self, model: PointProcess | None, start: PathStart, names: Table | None, index: FleetIndex) -> None:
        """For the keys that are live, in order. Without their `names`, nothing is given out."""
        time, outside = self.feed.next_round, partial(outlook, model, start)
        found = self.feed.hold_round(np.concatenate([[ROOT], start.keys]), outside, served=names is not None)
        for horizon, counts in found.items() if len(start.keys) else ():
            counts = counts.take(slice(int(counts.subjects.searchsorted(ROOT, "right")), None))
            self._rounds += [] if names is None else [Round(time, horizon, names, counts)]
            self._share_means(counts, start.keys, index, time, horizon)

    def drain(self, header: RecordHeader) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records, and the shares for the fleet stage."""
        rounds, shares, self._rounds, self._shares = self._rounds, self._shares, [], []
        records = count_records(rounds, self.feed.labels, header, of_groups=False)
        if not shares:
            return records, NO_SHARES
        table = joined(shares)
        columns = {name: table[name] for name in NO_SHARES.columns} | {"label": self.feed.labels.texts(table["label"])}
        return records, pl.DataFrame(columns)

    def _share_means(self, counts: Counts, keys: Hashes, index: FleetIndex, time: int, horizon: int) -> None:
        known, owners = self.feed.labels.hashes, np.cumsum(counts.labels == TOTAL) - 1
        labels, means = self.feed.labels.places(counts.labels), np.round(counts.figures[:, 0] * _UNIT)
        shares = [(np.full(len(known), ROOT), known, np.bincount(labels, means, len(known)))]
        for groups in index.groups_of(keys).T.astype(np.int64):
            member = groups[owners] != NO_GROUP
            cells, places = np.unique((groups[owners] * len(known) + labels)[member], return_inverse=True)
            sums = np.bincount(places, means[member])
            shares.append((groups_of(index)[0][cells // len(known)], known[cells % len(known)], sums))
        for subjects, hashes, sums in shares:
            self._shares.append(table_of(_SHARE, subjects, hashes, time=time, horizon=horizon, count=sums)[sums > 0])


class GroupCounts(Part):
    feed: Saved[Feed]
    _means: Saved[Table]
    """The shares of rounds that are yet to be held."""

    def __init__(self, feed: Feed) -> None:
        self.feed, self.index, self._means = feed, index_of(NO_FLEET), np.zeros(0, _SHARE)

    def add(self, shares: pl.DataFrame) -> None:
        if shares.is_empty():
            return
        labels = np.where(shares["label"].is_null(), TOTAL, hash_texts(shares["label"].fill_null("")))
        self.feed.labels.add(shares["label"].drop_nulls())
        fields = {name: shares[name].to_numpy() for name in ("time", "count", "horizon")}
        table, is_tally = table_of(_SHARE, shares["subject"].to_numpy(), labels, **fields), fields["horizon"] == 0
        self.feed.add(_recast(table.compress(is_tally), TALLY))
        self._means = joined([self._means, table.compress(~is_tally)])

    def advance(self, time: int, header: RecordHeader | None) -> pl.DataFrame:
        """Hold the rounds before this time. Without a header, nothing is given out."""
        (_, subjects, names), rounds = groups_of(self.index), list[Round]()
        if self.feed.next_round < time:
            self._means = self._means.take(np.argsort(self._means["time"], kind="stable"))
            times = self._means["time"].copy()
            while (due := self.feed.next_round) < time:
                means = self._means[times.searchsorted(due) : times.searchsorted(due, "right")]
                found = self.feed.hold_round(subjects, partial(_guesses, means), served=header is not None)
                rounds += [Round(due, horizon, names, counts) for horizon, counts in found.items() if header]
            self._means = self._means[times.searchsorted(time) :].copy()
        return count_records(rounds, self.feed.labels, header or RecordHeader("", "", False), of_groups=True)


def _guesses(means: Table, horizon: int) -> Table:
    sums = summed(_recast(means.compress(means["horizon"] == horizon), TALLY))
    return table_of(GUESS, sums["subject"], sums["label"], mean=sums["count"] / _UNIT, usual=sums["count"] / _UNIT)
