"""The names behind labels' hashes."""

import numpy as np
import polars as pl

from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.hashing import hash_texts, places_in
from foreshock.streams.counts.series import TOTAL


class LabelNames(Part):
    def __init__(self) -> None:
        self.hashes, self._texts = np.array([TOTAL]), pl.Series("label", [None], pl.String)

    @property
    def names(self) -> Saved[list[str]]:
        return self._texts[1:].to_list()

    @names.setter
    def names(self, names: list[str]) -> None:
        self.add(pl.Series(names, dtype=pl.String))

    def add(self, names: pl.Series) -> Hashes:
        """Gives their hashes."""
        hashes = hash_texts(names)
        if len(new := np.flatnonzero(places_in(self.hashes, hashes) < 0)):
            self.hashes, firsts = np.unique(np.r_[self.hashes, hashes[new]], return_index=True)
            self._texts = pl.concat([self._texts, names.gather(new)]).gather(firsts)
        return hashes

    def places(self, labels: Hashes) -> Ints:
        return self.hashes.searchsorted(labels)

    def texts(self, labels: Hashes) -> pl.Series:
        """Null for the total."""
        return self._texts.gather(self.places(labels))
