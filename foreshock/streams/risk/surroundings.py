"""What a risk sees beyond a key's own memory: its attributes and age, and targets near it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Hashes, Ints, compiled
from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import places_in
from foreshock.models.log import LINKED
from foreshock.streams.risk.experts import JUST_NOW
from foreshock.streams.risk.hindsight import MOST_VALUES, Watch, is_categorical, is_numeric, written_afterwards
from foreshock.streams.state.fleet_index import NO_GROUP, FleetIndex

Matrix = NDArray[np.float32]

UNSEEN = 1e30
"""The age of what has never happened: as good as very long ago."""
WINDOWS = np.array([0.25, 1, 4, 16, 64])
"""In horizons."""
AGE, COUNT, LOG_RATIO, OTHER = range(4)
"""The kinds of feature."""
IN_THE_TABLE = " in the key table"
"""Ends the name of a cause that is no event."""
_PRIOR_TARGETS = 10


class _BySubject:
    """Times, sorted for each subject."""

    def __init__(self, subjects: Hashes, times: Ints) -> None:
        order = np.lexsort((times, subjects))
        self._subjects, starts = np.unique(subjects[order], return_index=True)
        self._offsets, self._times = np.r_[0, starts, len(order)], times[order]

    def counts(self, subjects: Hashes, times: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """[subjects, lengths]: how many lie in each window that ends at the time. And the last window's latest."""
        return _count(self._times, self._offsets, places_in(self._subjects, subjects) + 1, times, lengths)


@dataclass(frozen=True, eq=False)
class FleetTargets:
    """Who had a target when, in the whole fleet. Each key and time is there once."""

    keys: Hashes
    times: Ints
    index: FleetIndex
    coverage: float = 1.0
    """The share of the fleet that they are from."""

    @cached_property
    def own(self) -> _BySubject:
        return _BySubject(self.keys, self.times)

    @cached_property
    def linked(self) -> _BySubject:
        sources, hearers = self.index.hearers(self.keys)
        return _BySubject(hearers, self.times[sources])

    @cached_property
    def grouped(self) -> _BySubject:
        groups = self.index.groups_of(self.keys)
        return _BySubject(groups[groups != NO_GROUP].astype(np.uint64), self.times[np.nonzero(groups != NO_GROUP)[0]])


@dataclass(frozen=True)
class Surroundings:
    horizon: int
    groups: list[str]
    """The key table's columns of groups."""
    has_links: bool
    has_table: bool
    rates: dict[str, dict[str, float]]
    """For each attribute with few values, the logarithm of each value's share of the targets over that of the time."""
    numbers: list[str]
    """The attributes that are numbers."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The other attributes, and why."""

    @classmethod
    def learn(cls, index: FleetIndex, horizon: int, watch: Watch, targets: Hashes, times: Ints) -> Self:
        """The keys that were watched had these targets, at these times."""
        fleet = index.fleet.without(written_afterwards(index, watch, targets, times, horizon))
        keys, exposures = watch.keys, np.maximum(watch.ends - watch.starts, 0).astype(np.float64)
        rates, numbers, left_out = {}, [], dict(fleet.left_out)
        for column in fleet.attributes.get_columns():
            values = column.drop_nulls().unique().sort()
            if is_numeric(column):
                numbers.append(column.name)
            elif not is_categorical(column):
                many = f"it is text with over {MOST_VALUES} values"
                left_out[column.name] = many if len(values) > 1 else "it has fewer than two values"
            if is_categorical(column):
                codes = np.r_[
                    column.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(len(values)), len(values)
                ]
                came = np.bincount(codes[index.rows_of(targets)], minlength=len(values) + 1)
                due = (
                    np.bincount(codes[index.rows_of(keys)], exposures, len(values) + 1) * len(targets) / exposures.sum()
                )
                ratios = np.log((came + _PRIOR_TARGETS) / (due + _PRIOR_TARGETS)).round(4)
                rates[column.name] = dict(zip(values, ratios[:-1].tolist(), strict=True))
        has_links, has_table = fleet.links.height > 0, fleet.keys.height > 0
        return cls(horizon, fleet.group_columns, has_links, has_table, rates, numbers, left_out)

    @property
    def columns(self) -> list[str]:
        """The attributes in use."""
        return sorted({*self.rates, *self.numbers})

    @property
    def kinds(self) -> list[int]:
        """Of each feature. For the key, then each group, then its links: counts, and how recent the latest is."""
        counts = [*[COUNT] * len(WINDOWS), LOG_RATIO] * (1 + len(self.groups) + self.has_links)
        return (
            counts + [LOG_RATIO] * len(self.rates) + [OTHER] * (len(self.numbers) + len(self.groups) + self.has_table)
        )

    @cached_property
    def subjects(self) -> Flags:
        """[subjects, features]: what tells of each group, of the links, of each of `columns`, and of the age."""
        scopes = len(self.groups) + self.has_links
        of = np.repeat(np.arange(-1, scopes), len(WINDOWS) + 1).tolist()
        of += [scopes + self.columns.index(name) for name in (*self.rates, *self.numbers)]
        of += [-1] * len(self.groups) + [scopes + len(self.columns)] * self.has_table
        return np.equal.outer(np.arange(max(of) + 1), of)

    def tell(
        self, subject: int, target: str, targets: FleetTargets, keys: Hashes, time: int
    ) -> tuple[list[str], Ints, Flags]:
        """One of `subjects` as a cause: for each key its name, its time or `NEVER`, and the features that tell it."""
        index, about = targets.index, np.tile(self.subjects[subject], (len(keys), 1))
        place = subject - len(self.groups) - self.has_links
        if place == len(self.columns):
            return ["entered service"] * len(keys), index.service_of(keys)[0], about
        if place >= 0:
            values = self._column(index, column := self.columns[place])[index.rows_of(keys)]
            names = [f"{column}={value}{IN_THE_TABLE}" for value in values]
            return names, np.where(values.is_null(), NEVER, time), about
        groups = self._groups_of(index, keys)
        (_, own), *near = self._scopes(targets, keys, groups, np.full(len(keys), time))
        (counts, latest), names = near[subject], [target + LINKED] * len(keys)
        if subject < len(self.groups):
            names = [f"{target} in {index.groups[group]}" if group != NO_GROUP else "" for group in groups[subject]]
            # Where the group's latest target was the key's own, that is told already.
            about[:, np.flatnonzero(about[0])[-1]] = latest != own
        return names, np.where(counts[:, -1] > 0, latest, NEVER), about

    def matrix(self, targets: FleetTargets, keys: Hashes, times: Ints) -> Matrix:
        """What a later key table lacks counts as unknown."""
        index, groups, blocks = targets.index, self._groups_of(targets.index, keys), list[NDArray[Any]]()
        for scope, (counts, latest) in enumerate(self._scopes(targets, keys, groups, times)):
            ages = np.where(latest == NEVER, np.inf, times - latest) / self.horizon
            blocks += counts / (targets.coverage if scope else 1), np.log1p(1 / (ages + JUST_NOW))
        blocks.append(self._attributes(index)[index.rows_of(keys)])
        blocks += [np.r_[index.sizes, 1][each] for each in groups]
        if self.has_table:
            since = index.service_of(keys)[0]
            blocks.append(np.where(since == NEVER, UNSEEN, (times - since) / self.horizon))
        return np.column_stack([np.asarray(block, np.float32) for block in blocks])

    def _groups_of(self, index: FleetIndex, keys: Hashes) -> list[Ints]:
        memberships, present = np.c_[index.groups_of(keys), np.full(len(keys), NO_GROUP)], index.fleet.group_columns
        return [memberships[:, present.index(name) if name in present else -1] for name in self.groups]

    def _scopes(self, targets: FleetTargets, keys: Hashes, groups: list[Ints], times: Ints) -> list[tuple[Ints, Ints]]:
        """The targets of the key, of each of its groups, and of its linked keys. A group's counts leave out its own."""
        lengths = np.minimum(WINDOWS * self.horizon, -NEVER // 2).astype(np.int64)
        own = targets.own.counts(keys, times, lengths)
        near = [targets.grouped.counts(each.astype(np.uint64), times, lengths) for each in groups]
        near = [(np.maximum(counts - own[0], 0), latest) for counts, latest in near]
        return [own, *near, *([targets.linked.counts(keys, times, lengths)] if self.has_links else [])]

    @staticmethod
    def _column(index: FleetIndex, name: str) -> pl.Series:
        blank = pl.repeat(None, index.fleet.keys.height, dtype=pl.String, eager=True)
        return index.fleet.attributes.get_column(name, default=blank).extend_constant(None, 1)

    def _attributes(self, index: FleetIndex) -> Matrix:
        """A row for each of the table's, and a last for any other key."""
        if (held := vars(self).get("_held")) and held[0] is index:
            return held[1]  # type: ignore[no-any-return]
        texts, rows = {name: self._column(index, name) for name in self.columns}, index.fleet.keys.height + 1
        columns = [texts[name].replace_strict(rates, default=0.0) for name, rates in self.rates.items()]
        columns += [
            texts[name].cast(pl.Float64, strict=False).fill_nan(None).fill_null(UNSEEN) for name in self.numbers
        ]
        matrix = np.column_stack([np.zeros((rows, 0)), *columns]).clip(-UNSEEN, UNSEEN).astype(np.float32)
        vars(self)["_held"] = index, matrix
        return matrix


@compiled
def _count(times: Ints, offsets: Ints, subjects: Ints, ends: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    counts, latest = np.zeros((len(subjects), len(lengths)), np.int64), np.full(len(subjects), NEVER)
    for row in range(len(subjects)):
        its = times[offsets[subjects[row]] : offsets[subjects[row] + 1]]
        upto = np.searchsorted(its, ends[row], "right")
        for window in range(len(lengths) if upto else 0):
            counts[row, window] = upto - np.searchsorted(its, ends[row] - lengths[window], "right")
        if counts[row, -1]:
            latest[row] = its[upto - 1]
    return counts, latest
