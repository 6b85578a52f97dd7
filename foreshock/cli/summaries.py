"""What a run prints when it ends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foreshock.cli.console import print_lines, print_table
from foreshock.durations import SECOND, describe_duration

_REMARKS = {
    "rejected": "rows were rejected: see rejected.jsonl",
    "late": "events came late and were not scored: see --lateness",
    "muted": "incidents were muted",
    "keys_evicted": "keys were dropped to make room: see --max-keys",
    "events_past_label_limit": "events had a label past the limit: see --max-labels",
}


def print_summary(summary: dict[str, Any], out: Path) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary["alerts_by_kind"].items())
    written = [f"{summary['alerts']:,} alerts" + (f" ({kinds})" if kinds else "")]
    written += [f"{summary[name]:,} {name}" for name in ("forecasts", "risks") if summary[name]]
    lines = [
        f"Read {summary['events']:,} events: {summary['keys']:,} keys, {summary['labels']:,} labels.",
        f"Wrote {', '.join(written)}.",
        *(f"{summary[name]:,} {remark}." for name, remark in _REMARKS.items() if summary[name]),
        f"Report: {out / 'report.html'}",
    ]
    print_lines(lines)


def print_planted(planted: Sequence[dict[str, Any]]) -> None:
    if not planted:
        return
    caught = sum(plant["caught_after"] is not None for plant in planted)
    print_lines([f"Caught {caught} of {len(planted)} planted incidents."])
    print_table(("Key", "Planted", "Alert"), [(plant["key"], plant["what"], _outcome(plant)) for plant in planted])
    print_lines([""])


def _outcome(plant: dict[str, Any]) -> str:
    if (delay := plant["caught_after"]) is None:
        return "missed"
    return f"{plant['kind']}, " + (f"after {describe_duration(delay * SECOND)}" if delay >= 1 else "at once")
