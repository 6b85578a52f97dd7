"""Makes events of rows, whatever format they came in."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, cast

import polars as pl

from foreshock.connectors.reading import limits, strays
from foreshock.connectors.reading.clock import Clock
from foreshock.connectors.reading.columns import ChosenColumns
from foreshock.connectors.reading.zones import ClockChanges
from foreshock.durations import describe_duration
from foreshock.errors import InputError
from foreshock.events import REJECTED, Decoded, no_events

ONLY_KEY = "all"
"""The key of a log that has no key column."""
JOINER = ":"


@dataclass(frozen=True)
class Rows:
    """A stretch of a table, with the columns that were asked for."""

    fields: dict[str, pl.Series]
    positions: Sequence[int]
    """Each row's line or row number."""
    raw: Callable[[list[int]], list[str | None]]
    """The rows at these indices as they were written. None for a blank row, which is no error."""
    faults: dict[int, str] = field(default_factory=dict)
    """Why the rows at these indices could not be taken apart."""


class Table(Protocol):
    description: str
    columns: list[str]

    def rows(self, wanted: list[str]) -> Iterator[Rows]:
        """All rows, from the first, in stretches of bounded size."""


def nothing() -> Decoded:
    return Decoded(no_events(), pl.DataFrame(schema=REJECTED))


def time_column(rows: Rows, columns: ChosenColumns) -> pl.Series:
    *days, last = (rows.fields[name] for name in columns.time)
    if not days:
        return last if last.dtype in (pl.Date, pl.Datetime, pl.Duration) else as_text(last)
    # A workbook's date cell comes with a midnight, which the time of day replaces.
    parts = [as_text(day).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "") for day in days]
    return pl.select(pl.concat_str(*parts, as_text(last).str.strip_chars(), separator=" ")).to_series()


@dataclass(frozen=True)
class RowDecoder:
    columns: ChosenColumns
    label_prefix: str
    clock: Clock
    zone: ClockChanges
    max_ahead: int | None = None
    """For a live source: how far ahead of the wall clock a time may be."""

    def decode(self, rows: Rows, source: str, screen: strays.Screen | None = None) -> Decoded:
        if not len(rows.positions):
            return nothing()
        written = time_column(rows, self.columns)
        times = self.clock.read(written, self.zone)
        if self.max_ahead and (ahead := times > time.time_ns() + self.max_ahead).any():
            fault = f"the time is more than {describe_duration(self.max_ahead)} in the future; see --max-ahead"
            rows = replace(rows, faults=dict.fromkeys(ahead.arg_true(), fault) | rows.faults)
        if screen and (far := screen(times.clone().scatter(sorted(rows.faults), None))).any():
            rows = replace(rows, faults=dict.fromkeys(far.arg_true(), strays.REASON) | rows.faults)
        keys, key_sizes = names_in(rows, self.columns.key, ONLY_KEY)
        labels, label_sizes = names_in(rows, self.columns.label, self.label_prefix)
        prefixed = self.label_prefix + labels if self.label_prefix and self.columns.label else labels
        events = pl.DataFrame({"key": keys, "label": prefixed, "time": times})
        if not (rows.faults or times.has_nulls()) and _all_fit(key_sizes) and _all_fit(label_sizes):
            return Decoded(events, pl.DataFrame(schema=REJECTED))

        good = (_fits(key_sizes) & _fits(label_sizes) & times.is_not_null()).scatter(sorted(rows.faults), False)
        bad = (~good).arg_true().to_list()
        complaints = self.clock.complaints(written.gather(bad))
        rejected = []
        details = zip(bad, rows.raw(bad), key_sizes.gather(bad), label_sizes.gather(bad), complaints, strict=True)
        for index, raw, key_size, label_size, complaint in details:
            if raw is not None:
                reason = rows.faults.get(index) or _misfit("label", label_size) or _misfit("key", key_size) or complaint
                rejected.append((source, rows.positions[index], reason, raw[: limits.RAW_LENGTH]))
        return Decoded(events.filter(good), pl.DataFrame(rejected, REJECTED, orient="row"))


def names_in(rows: Rows, columns: tuple[str, ...], otherwise: str) -> tuple[pl.Series, pl.Series]:
    """Keys or labels, and their sizes."""
    parts = [_trimmed(as_text(rows.fields[name])) for name in columns]
    if len(parts) > 1:
        joined = pl.select(pl.concat_str([part.fill_null("") for part in parts], separator=JOINER)).to_series()
        names = joined.set(joined == JOINER * (len(parts) - 1), None)
    else:
        names = parts[0] if parts else pl.repeat(otherwise, len(rows.positions), eager=True)
    sizes = names.str.len_bytes()
    # Accents get one spelling, so that names that look the same are the same. That is slow, and rarely needed.
    if sizes.sum() != names.str.len_chars().sum() and not (seen := names.unique()).str.normalize("NFC").equals(seen):
        names = names.str.normalize("NFC")
        sizes = names.str.len_bytes()
    return names, sizes


def _trimmed(text: pl.Series) -> pl.Series:
    """Without the spaces around it, or the NULs that pad a field of fixed width."""
    return (text.str.strip_chars_end("\0") if text.str.ends_with("\0").any() else text).str.strip_chars()


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    try:
        text = column.cast(pl.String) if not column.dtype.is_nested() else None
    except pl.exceptions.PolarsError:
        text = None
    if text is None:
        raise InputError(f"the column {column.name!r} holds {column.dtype}, which is neither text nor a number")
    # pandas makes floats of a column of whole numbers that has gaps.
    return text.set(column.is_nan(), None).str.strip_suffix(".0") if column.dtype.is_float() else text


def _all_fit(sizes: pl.Series) -> bool:
    return not sizes.has_nulls() and sizes.min() != 0 and cast(int, sizes.max() or 0) <= limits.NAME_LENGTH


def _fits(sizes: pl.Series) -> pl.Series:
    return sizes.is_between(1, limits.NAME_LENGTH).fill_null(False)


def _misfit(part: str, size: int | None) -> str | None:
    if not size:
        return f"the {part} is missing"
    return f"the {part} is longer than the limit of {limits.NAME_LENGTH:,} bytes" if size > limits.NAME_LENGTH else None
