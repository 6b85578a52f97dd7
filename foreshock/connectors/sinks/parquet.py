"""Parquet copies of a run's records. A Parquet file cannot grow or be cut back, so they are made once the run stops."""

from pathlib import Path

import polars as pl

from foreshock.connectors.store import writing_to
from foreshock.domain.frames import SCHEMAS, as_frame


def write_parquet(folder: Path) -> None:
    """Each file appears whole, or not at all. Records are streamed, so they need not fit in memory."""
    for kind, schema in SCHEMAS.items():
        source, target, draft = folder / f"{kind}.jsonl", folder / f"{kind}.parquet", folder / f".{kind}.parquet"
        source.touch()  # A run of an earlier release has no file for a kind that came since.
        with writing_to(target), source.open("rb") as file:
            as_frame(kind, pl.scan_ndjson(file, schema=schema)).sink_parquet(draft)
            draft.replace(target)
