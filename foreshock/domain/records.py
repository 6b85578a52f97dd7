"""The records that a stream emits. Fields may be added, never changed or removed."""

from dataclasses import dataclass, field, fields
from typing import Any

import polars as pl

SCHEMA_VERSION = 1

_COMMON: dict[str, Any] = {
    "schema": pl.Int64,
    "id": pl.String,
    "key": pl.String,
    "t": pl.Float64,
    "time": pl.String,
    "model": pl.String,
}
BECAUSE = pl.List(pl.Struct({"label": pl.String, "t": pl.Float64, "ratio": pl.Float64}))
ROOTS = pl.List(pl.Struct({"label": pl.String, "t": pl.Float64, "share": pl.Float64}))
QUOTED: dict[str, Any] = {
    "lines": pl.List(pl.Struct({"t": pl.Float64, "text": pl.String, "source": pl.String, "position": pl.Int64})),
    "stands_out": pl.String,
}
"""The fields that hold a log's own text."""

ALERTS = pl.Schema(
    {
        **_COMMON,
        "incident": pl.String,
        "status": pl.String,
        "kind": pl.String,
        "label": pl.String,
        "score": pl.Float64,
        "observed": pl.Float64,
        "expected": pl.Float64,
        "because": BECAUSE,
        "roots": ROOTS,
        "message": pl.String,
        "severity": pl.String,
        "group": pl.String,
        "condition": pl.String,
        "rule": pl.String,
        "runbook": pl.String,
        **QUOTED,
    }
)
ORIGIN = pl.List(pl.Struct({"key": pl.String, "t": pl.Float64, "share": pl.Float64}))
SITUATIONS = pl.Schema(
    {
        **{name: _COMMON[name] for name in ("schema", "id", "t", "time")},
        "situation": pl.String,
        "status": pl.String,
        "severity": pl.String,
        "kinds": pl.List(pl.String),
        "size": pl.Int64,
        "keys": pl.List(pl.String),
        "group": pl.String,
        "incidents": pl.List(pl.String),
        "origin": ORIGIN,
        "acknowledged": pl.Boolean,
        "message": pl.String,
        "labels": pl.List(pl.String),
        "runbook": pl.String,
        "joined": pl.String,
        "dismissed": pl.Boolean,
        **QUOTED,
    }
)
FORECASTS = pl.Schema(
    {
        **_COMMON,
        "next": pl.List(pl.Struct({"label": pl.String, "p": pl.Float64})),
        "wait": pl.Struct({"p10": pl.Float64, "p50": pl.Float64, "p90": pl.Float64}),
        "p_end": pl.Float64,
    }
)
_FIGURES: dict[str, Any] = {"mean": pl.Float64, "p10": pl.Int64, "p50": pl.Int64, "p90": pl.Int64}
_COUNT = pl.Struct({"label": pl.String, **_FIGURES})
COUNTS = pl.Schema({"horizon": pl.Float64(), "counts": pl.List(_COUNT)})
"""Further fields of forecasts, with `--count-over`."""
COUNT_RECORDS = pl.Schema({**_COMMON, "group": pl.String, "label": pl.String, "horizon": pl.Float64, **_FIGURES})
RISKS = pl.Schema({**_COMMON, "target": pl.String, "horizon": pl.Float64, "p": pl.Float64, "because": BECAUSE})

_EMPTY = {"alerts": ALERTS.to_frame(), "forecasts": FORECASTS.to_frame(), "risks": RISKS.to_frame()}
_EMPTY |= {"situations": SITUATIONS.to_frame(), "counts": COUNT_RECORDS.to_frame()}


@dataclass(frozen=True)
class Records:
    """What a stretch of events gave. Each table has the fields of its JSON records as columns."""

    alerts: pl.DataFrame = field(default_factory=lambda: _EMPTY["alerts"])
    forecasts: pl.DataFrame = field(default_factory=lambda: _EMPTY["forecasts"])
    risks: pl.DataFrame = field(default_factory=lambda: _EMPTY["risks"])
    situations: pl.DataFrame = field(default_factory=lambda: _EMPTY["situations"])
    counts: pl.DataFrame = field(default_factory=lambda: _EMPTY["counts"])


def tables(records: Records) -> dict[str, pl.DataFrame]:
    """The tables that have rows, by name."""
    return {kind.name: table for kind in fields(records) if (table := getattr(records, kind.name)).height}


def merge(parts: list[Records]) -> Records:
    """One `Records`, in an order that does not depend on how the stream was cut."""
    gathered: dict[str, list[pl.DataFrame]] = {}
    for part in parts:
        for name, table in tables(part).items():
            gathered.setdefault(name, []).append(table)
    return Records(**{name: _in_order(name, pl.concat(pieces)) for name, pieces in gathered.items()})


def _in_order(name: str, table: pl.DataFrame) -> pl.DataFrame:
    # Each shard's forecasts and counts are already in order, and there are too many to sort without need.
    if name in ("forecasts", "situations", "counts"):
        return table if table["t"].is_sorted() else table.sort("t", maintain_order=True)
    return table.sort("t", "key", maintain_order=True)
