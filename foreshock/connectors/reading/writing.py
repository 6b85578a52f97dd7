"""Writes events in a form that reads back exactly."""

from pathlib import Path

import polars as pl

from foreshock.durations import SECOND
from foreshock.errors import InputError
from foreshock.events import rfc_3339, with_clock


def write_events(path: Path, events: pl.DataFrame, dated: bool) -> None:
    """Write CSV, JSON Lines or Parquet, as the suffix says."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".jsonl", ".ndjson", ".parquet"):
        raise InputError(f"cannot tell the format of {path}; end its name in .csv, .jsonl or .parquet")
    try:
        if suffix == ".parquet":
            with_clock(events, dated).write_parquet(path)
        elif suffix == ".csv":
            events.with_columns(time=time_text(events["time"], dated)).write_csv(path)
        else:
            events.with_columns(time=time_text(events["time"], dated)).write_ndjson(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error}") from None


def time_text(times: pl.Series | list[int], dated: bool) -> pl.Series:
    """RFC 3339, or seconds on the log's own clock, with no digit lost."""
    if dated:
        return rfc_3339(pl.Series(times))
    seconds = pl.Series(times).cast(pl.Decimal(38, 9)) / SECOND
    return seconds.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
