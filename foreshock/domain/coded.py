"""Events as columns of integers: the form in which all that follows a reader takes them.

Each distinct key and label is held once, with its hash. So whatever looks at text, such as a glob or a merge, does it
once for each distinct value, and the events take the answer by their numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Hashes, Ints
from foreshock.basics.hashing import hash_texts, number_hashes
from foreshock.basics.text import matches
from foreshock.domain.events import EVENTS, no_events

OWN, CONTEXT, ELSEWHERE = range(3)
"""An event's kind: its key had it; a linked key had it; or it is a target that a key of another shard had."""
_OPTIONAL = "kind", "level"
"""Columns that a table may leave out where they are all 0."""

Small = NDArray[np.int8]


class Names(NamedTuple):
    """Keys, or labels. After a join or a merge, one may be there twice."""

    texts: pl.Series
    hashes: Hashes

    @classmethod
    def numbering(cls, texts: pl.Series) -> tuple[Self, Ints]:
        """The distinct ones, and the place of each text among them."""
        numbers, firsts = number_hashes(hashes := hash_texts(texts))
        return cls(texts.gather(firsts), hashes[firsts]), numbers

    @classmethod
    def join(cls, parts: Sequence["Names"]) -> Self:
        return cls(pl.concat(part.texts for part in parts), np.concatenate([part.hashes for part in parts]))

    def used(self, numbers: Ints) -> tuple["Names", Ints]:
        """Only those that these numbers name, each once, and the numbers among them."""
        renumbered, firsts = number_hashes(self.hashes[numbers])
        return Names(self.texts.gather(numbers[firsts]), self.hashes[numbers[firsts]]), renumbered


@dataclass(frozen=True, eq=False)
class CodedEvents:
    keys: Ints
    labels: Ints
    """These two are places in `key_names` and `label_names`."""
    times: Ints
    kinds: Small
    levels: Small
    """As in `levels`, or 0 for none."""
    lines: Ints
    """Each event's row in `details`."""
    key_names: Names
    label_names: Names
    details: pl.DataFrame | None
    """The reader's other columns, such as where a line came from and what it said. They are carried, never read."""

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        (key_names, keys), (label_names, labels) = Names.numbering(table["key"]), Names.numbering(table["label"])
        none, details = np.zeros(table.height, np.int8), table.drop(*EVENTS, *_OPTIONAL, strict=False)
        kinds, levels = (table[name].fill_null(0).to_numpy() if name in table else none for name in _OPTIONAL)
        columns = keys, labels, table["time"].to_numpy(), kinds, levels, np.arange(table.height)
        return cls(*columns, key_names, label_names, details if details.width else None)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts := [part for part in parts if len(part)] or parts[:1]) <= 1:
            return parts[0] if parts else cls.of(no_events())
        details = [part.details for part in parts if part.details is not None]
        if details and len(details) < len(parts):
            return cls.of(pl.concat([part.table() for part in parts], how="diagonal"))
        return cls(
            _offset([part.keys for part in parts], [len(part.key_names.hashes) for part in parts]),
            _offset([part.labels for part in parts], [len(part.label_names.hashes) for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            np.concatenate([part.levels for part in parts]),
            _offset([part.lines for part in parts], [each.height for each in details] or [0] * len(parts)),
            Names.join([part.key_names for part in parts]),
            Names.join([part.label_names for part in parts]),
            pl.concat(details, how="diagonal") if details else None,
        )

    def __len__(self) -> int:
        return len(self.times)

    @property
    def key_hashes(self) -> Hashes:
        return self.key_names.hashes[self.keys]

    @property
    def own(self) -> Self:
        return self.take(self.kinds == OWN) if self.kinds.any() else self

    def matching(self, *globs: str) -> Flags:
        """Which events have a label that any of these matches."""
        if not globs:
            return np.zeros(len(self), np.bool_)
        return np.array([matches(label, *globs) for label in self.label_names.texts], np.bool_)[self.labels]

    def take(self, chosen: Flags | Ints | slice) -> Self:
        what = self.keys[chosen], self.labels[chosen], self.times[chosen]
        how = self.kinds[chosen], self.levels[chosen], self.lines[chosen]
        return type(self)(*what, *how, self.key_names, self.label_names, self.details)

    def compact(self) -> Self:
        """Without the names and details of events that it no longer has, for when it is kept."""
        (key_names, keys), (label_names, labels) = self.key_names.used(self.keys), self.label_names.used(self.labels)
        details = None if self.details is None else self.details[self.lines]
        columns = keys, labels, self.times.copy(), self.kinds.copy(), self.levels.copy(), np.arange(len(self))
        return type(self)(*columns, key_names, label_names, details)

    def relabelled(self, rename: Callable[[pl.Series], pl.Series]) -> Self:
        texts = rename(self.label_names.texts)
        return self if texts is self.label_names.texts else replace(self, label_names=Names(texts, hash_texts(texts)))

    def table(self) -> pl.DataFrame:
        """What `of` takes."""
        texts = {"key": self.key_names.texts.gather(self.keys), "label": self.label_names.texts.gather(self.labels)}
        optional = {name: each for name, each in zip(_OPTIONAL, (self.kinds, self.levels), strict=True) if each.any()}
        table = pl.DataFrame(texts | {"time": self.times} | optional)
        if self.details is None:
            return table
        is_whole = np.array_equal(self.lines, np.arange(self.details.height))
        return table.hstack(self.details if is_whole else self.details[self.lines])


def _offset(columns: list[Ints], sizes: list[int]) -> Ints:
    """Places in several tables, as places in those tables laid end to end."""
    return np.concatenate([column + start for column, start in zip(columns, np.cumsum([0, *sizes]), strict=False)])
