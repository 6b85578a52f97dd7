"""Records as frames, for Python and Parquet. A kind has the same columns whatever the options, with rows or none."""

from dataclasses import fields

import polars as pl

from foreshock.domain.records import COUNTS, FORECASTS, Records, tables

DATETIME = pl.Datetime("ns", "UTC")

_OPTIONAL = {"forecasts": dict(COUNTS), "risks": {"wait": FORECASTS["wait"]}}
SCHEMAS = {
    kind.name: pl.Schema({**getattr(Records(), kind.name).schema, **_OPTIONAL.get(kind.name, {})})
    for kind in fields(Records)
}
"""By kind, with the fields that only some options give."""


def as_frame(kind: str, table: pl.LazyFrame) -> pl.LazyFrame:
    """With nulls for the fields that it lacks, and with `time` again as a `datetime`."""
    whole = pl.concat([pl.LazyFrame(schema=SCHEMAS[kind]), table], how="diagonal")
    return whole.with_columns(datetime=pl.col("time").str.strptime(DATETIME, "%Y-%m-%dT%H:%M:%S%.fZ"))


def as_frames(records: Records) -> Records:
    empty = {kind: pl.DataFrame(schema={**schema, "datetime": DATETIME}) for kind, schema in SCHEMAS.items()}
    return Records(**empty | {kind: as_frame(kind, table.lazy()).collect() for kind, table in tables(records).items()})
