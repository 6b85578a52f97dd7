"""The fields that every record starts with."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foreshock.compiled import Hashes, Ints
from foreshock.durations import SECOND
from foreshock.events import rfc_3339
from foreshock.records import SCHEMA_VERSION
from foreshock.streams.state.hashing import record_ids


def seconds(time: int) -> float:
    return time // SECOND + time % SECOND / SECOND


@dataclass(frozen=True)
class Stamp:
    deployment: str
    model: str
    dated: bool

    def ids(self, subjects: list[str], keys: Hashes, times: Ints) -> pl.Series:
        """A subject says what a record is about, beyond its key and time. Give one for each record, or for all."""
        return record_ids(pl.Series([f"{self.deployment}\0{subject}" for subject in subjects]), keys, times)

    def columns(self, subjects: list[str], names: list[str], keys: Hashes, times: Ints) -> pl.DataFrame:
        whole, fraction = np.divmod(times, SECOND)
        columns = {
            "schema": pl.Series([SCHEMA_VERSION]).new_from_index(0, len(times)),
            "id": self.ids(subjects, keys, times),
            "key": pl.Series(names, dtype=pl.String),
            "t": whole + fraction / SECOND,
            "time": rfc_3339(pl.Series(times)) if self.dated else pl.Series(dtype=pl.String).clear(len(times)),
            "model": pl.Series([self.model]).new_from_index(0, len(times)),
        }
        return pl.DataFrame(columns)
