"""Tables that come in columns: Parquet files and frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import polars as pl

from foreshock.connectors.reading.rows import Rows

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


def _flattened(fields: dict[str, Any], outer: pl.Expr | None = None, path: str = "") -> Iterator[tuple[str, pl.Expr]]:
    for index, (name, kind) in enumerate(fields.items()):
        value = pl.nth(index) if outer is None else outer.struct[index]
        if isinstance(kind, pl.Struct):
            yield from _flattened(dict(kind.to_schema()), value, f"{path}{name}.")
        else:
            yield path + name, value
