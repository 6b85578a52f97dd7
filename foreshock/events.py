"""Events as tables: what every reader gives and the processor takes."""

from dataclasses import dataclass

import polars as pl

EVENTS = pl.Schema({"key": pl.String, "label": pl.String, "time": pl.Int64})
"""No nulls. `time` is in nanoseconds, strictly between `NEVER` and `FOREVER`."""

REJECTED = pl.Schema({"source": pl.String, "position": pl.Int64, "reason": pl.String, "raw": pl.String})


@dataclass(frozen=True)
class Decoded:
    """A stretch of input: the events in their original order, and the rows set aside."""

    events: pl.DataFrame
    rejected: pl.DataFrame


def no_events() -> pl.DataFrame:
    return pl.DataFrame(schema=EVENTS)


def rfc_3339(times: pl.Series) -> pl.Series:
    return times.cast(pl.Datetime("ns")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")


def with_clock(events: pl.DataFrame, dated: bool) -> pl.DataFrame:
    """With `time` in a type that says what it counts from, as other tools expect."""
    return events.cast({"time": pl.Datetime("ns", "UTC") if dated else pl.Duration("ns")})
