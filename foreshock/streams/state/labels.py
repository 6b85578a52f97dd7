"""Numbers the labels that a shard has seen. The numbers outlive any one model."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foreshock.compiled import Flags, Hashes, Ints
from foreshock.streams.state.fleet_index import is_context
from foreshock.streams.state.hashing import hash_texts, places_in
from foreshock.streams.state.ordering import Arrivals
from foreshock.templates import Merges
from foreshock.text import matches

OTHER = 0
"""The number of every label past the limit."""


class Labels:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.names = ["(other labels)"]
        self._hashes = np.zeros(0, np.uint64)
        self._numbers = np.array([OTHER])
        """For each of the hashes, and last for any other."""
        self._matches: dict[tuple[str, ...], Flags] = {}
        self.serve(())

    @property
    def seen(self) -> list[str]:
        return self.names[1:]

    def serve(self, model_names: Sequence[str]) -> None:
        """Make `codes` translate numbers to this model's label codes. Context labels get no number."""
        self._code_of = {name: code for code, name in enumerate(model_names)}
        self.merges = Merges(model_names)
        names = pl.Series(model_names, dtype=pl.String)
        codes = np.flatnonzero(is_context(names))
        hashes = hash_texts(names.gather(codes))
        self._context = np.sort(hashes), np.r_[codes[np.argsort(hashes)], -1]
        self.codes = np.r_[len(model_names), self._codes(self.seen)]

    def context_codes(self, labels: Hashes) -> Ints:
        """The model's codes for these context labels; negative where it has none."""
        codes: Ints = self._context[1][places_in(self._context[0], labels)]
        return codes

    def number(self, arrivals: Arrivals) -> tuple[Ints, Ints]:
        """Each event's label number, and the events that brought a label for the first time."""
        numbers = self._look_up(arrivals)
        unknown = np.flatnonzero((numbers == OTHER) & ~arrivals.linked)
        room = self._limit - len(self._hashes)
        if len(unknown) == 0 or room <= 0:
            return numbers, unknown[:0]
        firsts = np.sort(unknown[np.unique(arrivals.labels[unknown], return_index=True)[1]])[:room]
        self.add(arrivals.texts("label", firsts))
        return self._look_up(arrivals), firsts

    def matching(self, globs: tuple[str, ...]) -> Flags:
        """For each label number, whether any of the globs matches."""
        known = self._matches.get(globs, np.array(["*" in globs]))
        if len(known) < len(self.names):
            added = [matches(name, *globs) for name in self.names[len(known) :]]
            known = self._matches[globs] = np.r_[known, added]
        return known

    def _look_up(self, arrivals: Arrivals) -> Ints:
        return self._numbers[places_in(self._hashes, arrivals.labels)]

    def add(self, names: list[str]) -> None:
        hashes = np.r_[self._hashes, hash_texts(pl.Series(names, dtype=pl.String))]
        order = np.argsort(hashes, kind="stable")
        self._numbers = np.r_[np.r_[self._numbers[:-1], len(self.names) + np.arange(len(names))][order], OTHER]
        self._hashes = hashes[order]
        self.names += names
        self.codes = np.r_[self.codes, self._codes(names)]

    def _codes(self, names: list[str]) -> Ints:
        return np.array(
            [self._code_of.get(self.merges.label_for(name), len(self._code_of)) for name in names], np.int64
        )
