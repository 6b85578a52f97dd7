"""Events from polars and pandas frames."""

from typing import Any
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from foreshock.basics.errors import InputError
from foreshock.basics.progress import SILENT, Feedback
from foreshock.connectors.reading.columns import choose_columns, find_column, named_columns
from foreshock.connectors.reading.doubts import warn_of_reading
from foreshock.connectors.reading.formats.frames import FrameTable
from foreshock.connectors.reading.rows import nothing
from foreshock.connectors.reading.tables import TableReader, Tally
from foreshock.connectors.reading.times.clock import Clock
from foreshock.connectors.reading.times.strays import Screen, believed_span
from foreshock.domain.events import Decoded, joined, one_by_one
from foreshock.settings.reading import Layout, Reading


def read_frame(frame: Any, reading: Reading, feedback: Feedback = SILENT) -> tuple[Decoded, Clock]:
    """The events of a polars or pandas frame, in its order."""
    source = "frame"
    layout = reading.layouts(source)[0]
    if not (names := column_names(frame)):
        # This is what a query with no results often gives.
        frame = pl.DataFrame(schema=dict.fromkeys(named_columns(layout, names).used, pl.String))
    elif _is_pandas(frame):
        frame = _with_index(frame, layout)
        frame = _from_pandas(frame, choose_columns(column_names(frame), layout).used)

    def read(screen: Screen | None) -> tuple[Decoded, TableReader, Tally]:
        reader, tally = TableReader(source, FrameTable(frame.lazy(), "a frame"), layout), Tally(reading.max_rejected)
        parts = [*(tally.add(source, part) for part in reader.decode(screen)), nothing()]
        tally.check()
        events, rejected = joined(one_by_one(p.events) for p in parts), pl.concat(p.rejected for p in parts)
        return Decoded(events, rejected), reader, tally

    decoded, reader, tally = read(None)
    times = decoded.events["time"].sort().to_numpy()
    if span := believed_span([times], len(times), reader.clock.dated, reading):
        decoded, reader, tally = read(span.screen)
    warn_of_reading([reader] if len(times) else [], tally, decoded.rejected.height, feedback)
    return decoded, reader.clock


def is_frame(given: object) -> bool:
    return isinstance(given, pl.DataFrame | pl.LazyFrame) or _is_pandas(given)


def column_names(frame: Any) -> list[str]:
    if not is_frame(frame):
        raise InputError(f"events must come as a polars or pandas DataFrame, not as {type(frame).__name__}")
    return [str(name) for name in frame.columns] if _is_pandas(frame) else frame.collect_schema().names()


def zone_of(frame: Any, layout: Layout) -> str | None:
    """The time zone that a frame's times are in, if they name one."""
    frame = _with_index(frame.head(0), layout) if _is_pandas(frame) else frame
    if not (column := find_column(_time_column(layout), names := column_names(frame))):
        return None
    if _is_pandas(frame):
        zone = getattr(getattr(frame.iloc[:, names.index(column)], "dt", None), "tz", None)
    else:
        zone = getattr(frame.collect_schema()[column], "time_zone", None)
    return str(zone) if zone and str(zone) in available_timezones() else None


def as_polars(frame: Any) -> pl.DataFrame:
    """All of a small frame."""
    if not _is_pandas(frame):
        return pl.DataFrame(frame.lazy().collect())
    return _from_pandas(frame := _with_index(frame), column_names(frame))


def _from_pandas(frame: Any, wanted: list[str]) -> pl.DataFrame:
    """Without pyarrow, which the user may not have."""
    names = column_names(frame)
    return pl.DataFrame({name: _pandas_column(frame.iloc[:, names.index(name)]) for name in wanted})


def _is_pandas(given: object) -> bool:
    return hasattr(given, "iloc") and hasattr(given, "columns")


def _time_column(layout: Layout) -> str:
    return layout.time[0] if layout.time else "time"


def _with_index(frame: Any, layout: Layout | None = None) -> Any:
    """A named index counts as columns. One of datetimes needs no name, where no column holds the times."""
    if layout and frame.index.names == [None] and frame.index.dtype.kind == "M":
        frame = frame if find_column(time := _time_column(layout), column_names(frame)) else frame.rename_axis(time)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        return frame.reset_index(allow_duplicates=True)
    return frame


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
