"""The fields that every record starts with."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foreshock.compiled import Hashes, Ints
from foreshock.durations import SECOND
from foreshock.records import SCHEMA_VERSION
from foreshock.streams.hashing import record_ids

_RFC_3339 = "%Y-%m-%dT%H:%M:%S%.fZ"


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
        table = pl.DataFrame(
            {"id": self.ids(subjects, keys, times), "key": pl.Series(names, dtype=pl.String), "ns": times}
        )
        instant = pl.col("ns").cast(pl.Datetime("ns")).dt.to_string(_RFC_3339)
        return table.select(
            pl.lit(SCHEMA_VERSION, pl.Int64).alias("schema"),
            "id",
            "key",
            t=pl.Series(whole + fraction / SECOND),
            time=instant if self.dated else pl.lit(None, pl.String),
            model=pl.lit(self.model),
        )
