"""Finds which planted incidents a run caught."""

from pathlib import Path
from typing import Any

import polars as pl

from foreshock.demo.fleet import Planted
from foreshock.durations import SECOND
from foreshock.records import ALERTS


def mark(planted: list[Planted], alerts: Path) -> list[dict[str, Any]]:
    """`caught_after` is the seconds until an alert of the planted kind fired on that key, or None."""
    firing = pl.read_ndjson(alerts, schema=ALERTS).filter(status="firing")
    marked = []
    for plant in planted:
        start = plant.time / SECOND
        # Times in records are floats, so a millisecond is allowed either side.
        during = pl.col("t").is_between(start - 0.001, start + plant.length / SECOND + 0.001)
        times = firing.filter(during, key=plant.key, kind=plant.kind)["t"]
        described = {"key": plant.key, "kind": plant.kind, "label": plant.label, "t": start, "what": plant.what}
        marked.append(described | {"caught_after": max(times[0] - start, 0.0) if len(times) else None})
    return marked
