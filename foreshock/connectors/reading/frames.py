"""Tables that come in columns: Parquet files, and polars and pandas frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from foreshock.connectors.reading.clock import Clock
from foreshock.connectors.reading.columns import choose_columns
from foreshock.connectors.reading.rows import Rows, nothing
from foreshock.connectors.reading.strays import Screen, believed_span
from foreshock.connectors.reading.tables import TableReader, Tally
from foreshock.errors import InputError
from foreshock.events import Decoded
from foreshock.settings.reading import Layout, Reading

STRETCH_ROWS = 2**17


class FrameTable:
    def __init__(self, frame: pl.LazyFrame, description: str) -> None:
        self._frame, self.description = frame, description
        self._fields = dict(_flattened(frame.collect_schema()))
        self.columns = list(self._fields)

    def rows(self, wanted: list[str]) -> Iterator[Rows]:
        chosen = self._frame.select(self._fields[name].alias(name) for name in wanted)
        first = 1
        for part in chosen.collect_batches(chunk_size=STRETCH_ROWS):
            yield frame_rows(part, first)
            first += len(part)


def parquet_table(file: Path | IO[bytes]) -> FrameTable:
    return FrameTable(pl.scan_parquet(file, glob=False, hive_partitioning=False), "Parquet")


def frame_rows(part: pl.DataFrame, first: int) -> Rows:
    def raw(indices: list[int]) -> list[str | None]:
        # A time out of range cannot always be printed as a date.
        rows = pl.DataFrame([c.to_physical() if c.dtype.is_temporal() else c for c in part[indices].get_columns()])
        return [", ".join(f"{name}={value}" for name, value in row.items()) for row in rows.iter_rows(named=True)]

    return Rows(part.to_dict(), range(first, first + len(part)), raw)


def read_frame(frame: Any, reading: Reading) -> tuple[Decoded, Clock]:
    """The events of a polars or pandas frame, in its order."""
    source = "frame"
    layout = reading.layouts(source)[0]
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = _from_pandas(frame, layout)

    def read(screen: Screen | None) -> tuple[Decoded, Clock]:
        reader, tally = TableReader(source, FrameTable(frame.lazy(), "a frame"), layout), Tally(reading.max_rejected)
        parts = [*(tally.add(source, part) for part in reader.decode(screen)), nothing()]
        tally.check()
        return Decoded(pl.concat(p.events for p in parts), pl.concat(p.rejected for p in parts)), reader.clock

    decoded, clock = read(None)
    span = believed_span([decoded.events["time"].sort().to_numpy()], decoded.events.height, clock.dated, reading)
    return read(span.screen) if span else (decoded, clock)


def _flattened(fields: dict[str, Any], outer: pl.Expr | None = None, path: str = "") -> Iterator[tuple[str, pl.Expr]]:
    for index, (name, kind) in enumerate(fields.items()):
        value = pl.nth(index) if outer is None else outer.struct[index]
        if isinstance(kind, pl.Struct):
            yield from _flattened(dict(kind.to_schema()), value, f"{path}{name}.")
        else:
            yield path + name, value


def _from_pandas(frame: Any, layout: Layout) -> pl.DataFrame:
    """Only the columns in use, and without pyarrow, which the user may not have."""
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise InputError(f"events must come as a polars or pandas DataFrame, not as {type(frame).__name__}")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name) for name in frame.columns]
    used = choose_columns(names, layout).used
    return pl.DataFrame({name: _pandas_column(frame.iloc[:, names.index(name)]) for name in used})


def _pandas_column(column: Any) -> pl.Series:
    zoned = getattr(column.dtype, "tz", None) is not None
    if zoned:
        column = column.dt.tz_convert(None)
    values = column.to_numpy()
    # Whole numbers with gaps come out as floats, which would round long ones.
    if values.dtype.kind not in "iufmM" or (values.dtype.kind == "f" and column.dtype.kind in "iu"):
        return pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "s":
        values = values.astype(f"{values.dtype.kind}8[ms]")
    series = pl.Series(values)
    return series.dt.replace_time_zone("UTC") if zoned else series
