"""Internal. Turns files, frames and messages into events."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from foreshock.connectors.reading.writing import write_events
from foreshock.durations import UNITS
from foreshock.errors import InputError
from foreshock.events import REJECTED, Decoded
from foreshock.feedback import SILENT, Feedback
from foreshock.settings.reading import Reading

__all__ = ["Clock", "MessageDecoder", "SortedLog", "open_log", "read_frame", "write_events"]


@dataclass(frozen=True)
class Clock:
    dated: bool
    description: str
    unit: str = "s"

    def parse(self, text: str, option: str) -> int:
        time = _times(pl.Series([text]), self.unit)[0]
        if time is None:
            raise InputError(f"{option}: {text!r} is not a time")
        return int(time)


def _times(text: pl.Series, unit: str) -> pl.Series:
    numbers = (
        text.cast(pl.Decimal(38, 9), strict=False).to_physical() * pl.Series([UNITS[unit]], dtype=pl.Int128) // 10**9
    )
    if not numbers.null_count():
        return numbers.cast(pl.Int64, strict=False)
    dates = (
        text.str.strip_suffix("Z")
        .str.replace(" ", "T")
        .str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="ns", strict=False)
    )
    return numbers.cast(pl.Int64, strict=False).fill_null(dates.to_physical())


def read_frame(frame: Any, reading: Reading, source: str = "frame") -> tuple[Decoded, Clock]:
    time, unit = frame[reading.time or "time"], reading.time_unit or "s"
    if time.dtype.is_temporal():
        dated, time = time.dtype == pl.Datetime, time.dt.cast_time_unit("ns").to_physical()
    else:
        size = time.head(100).cast(pl.Float64, strict=False).median()
        dated = size is None or size > 3e8
        unit = reading.time_unit or ("ms" if size and size > 3e11 else "s")
        time = _times(time.cast(pl.String), unit)
    key = pl.col(reading.key or "key").cast(pl.String)
    rows = frame.select(key=key, label=pl.col(reading.label or "label").cast(pl.String), time=time)
    bad = rows.with_row_index().filter(pl.any_horizontal(pl.all().is_null()))
    rejected = pl.DataFrame([(source, i + 1, "a field is missing", "") for i in bad["index"]], REJECTED, orient="row")
    return Decoded(rows.drop_nulls(), rejected), Clock(dated, "dates" if dated else "seconds", unit)


class SortedLog:
    def __init__(self, decoded: Decoded, clock: Clock) -> None:
        self._events, self._rejected = decoded.events.sort("time", maintain_order=True), decoded.rejected
        self.clock, self.count, self.rejected_count = clock, len(self._events), len(self._rejected)
        self.fingerprint = hashlib.sha256(self._events["time"].to_numpy().tobytes()).hexdigest()

    def slice(self, start: int, length: int) -> pl.DataFrame:
        return self._events.slice(start, length)

    def position(self, time: int) -> int:
        return int(self._events["time"].search_sorted(time, "left"))

    def rejected(self) -> Iterator[pl.DataFrame]:
        yield self._rejected

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def open_log(sources: Sequence[str], reading: Reading, feedback: Feedback = SILENT) -> SortedLog:
    def read(path: str) -> pl.DataFrame:
        if ".parquet" in path:
            return pl.read_parquet(path)
        return pl.read_ndjson(path) if ".jsonl" in path else pl.read_csv(path, infer_schema=False)

    frame = pl.concat(read(path) for source in sources for path in sorted(glob.glob(source)))
    return SortedLog(*read_frame(frame, reading, sources[0]))


class MessageDecoder:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self.dated: bool | None = None

    def decode(self, values: Sequence[bytes | None], source: str, positions: Sequence[int]) -> Decoded:
        lines = pl.Series([(value or b"").decode(errors="replace") for value in values], dtype=pl.String)
        names = self._reading.key or "key", self._reading.label or "label", self._reading.time or "time"
        frame = pl.DataFrame({name: lines.str.json_path_match(f"$.{name}") for name in names})
        decoded, clock = read_frame(frame, self._reading, source)
        self.dated = clock.dated
        places = [positions[row - 1] for row in decoded.rejected["position"]]
        return Decoded(decoded.events, decoded.rejected.with_columns(position=pl.Series(places, dtype=pl.Int64)))
