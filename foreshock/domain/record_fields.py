"""The fields that records of different types share."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.durations import seconds
from foreshock.basics.hashing import record_ids
from foreshock.domain.events import rfc_3339
from foreshock.domain.records import SCHEMA_VERSION


@dataclass(frozen=True)
class RecordHeader:
    deployment: str
    model: str
    dated: bool

    def ids(self, subjects: list[str], keys: Hashes, times: Ints) -> pl.Series:
        """A subject says what a record is about, beyond its key and time. Give one for each record, or for all."""
        return record_ids(pl.Series([f"{self.deployment}\0{subject}" for subject in subjects]), keys, times)

    def columns(self, subjects: list[str], names: list[str], keys: Hashes, times: Ints) -> pl.DataFrame:
        schema, t, time = self.stamps(times)
        ids, model = self.ids(subjects, keys, times), pl.Series("model", [self.model]).new_from_index(0, len(times))
        return pl.DataFrame([schema, ids, pl.Series("key", names, pl.String), t, time, model])

    def stamps(self, times: Ints) -> list[pl.Series]:
        """`schema`, `t` and `time`."""
        written = rfc_3339(pl.Series(times)) if self.dated else pl.Series(dtype=pl.String).clear(len(times))
        schema = pl.Series("schema", [SCHEMA_VERSION]).new_from_index(0, len(times))
        return [schema, pl.Series("t", seconds(times)), written.alias("time")]


def event_lists(lists: list[tuple[tuple[str, int, float], ...]], weight: str) -> pl.Series:
    """Lists of (label, time, weight) as a column. Built flat, since polars is slow to take nested Python."""
    flat = [(label, seconds(time), figure(value)) for events in lists for label, time, value in events]
    items = pl.DataFrame(flat, {"label": pl.String, "t": pl.Float64, weight: pl.Float64}, orient="row").to_struct()
    sizes = np.array([len(events) for events in lists], np.int64)
    bounds = pl.DataFrame({"start": np.cumsum(sizes) - sizes, "stop": np.cumsum(sizes)})
    ranges = pl.int_ranges("start", "stop")
    return bounds.select(pl.lit(items).implode().list.gather(ranges)).to_series()


def figure(value: float) -> float:
    return float(f"{value:.4g}")
