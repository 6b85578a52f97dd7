"""What a run prints when it ends."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foreshock.basics.durations import SECOND, describe_duration
from foreshock.basics.text import counted
from foreshock.cli.console import print_lines, print_table

_REMARKS = {
    "rejected": "Rows rejected (see rejected.jsonl)",
    "late": "Events that came late (see late.jsonl and --lateness)",
    "resent": "Lines that were sent again, and count once",
    "missed_files": "Files that went before they were read to the end",
    "missed_bytes": "Bytes known to be missed",
    "dropped_datagrams": "Syslog messages dropped over UDP",
    "muted": "Incidents muted",
    "keys_evicted": "Keys dropped to make room (see --key-ttl and --max-keys)",
    "events_past_label_limit": "Events with a label past the limit (see --max-labels)",
    "keys_not_in_table": "Keys that the key table lacks",
    "keys_without_events": "Keys in service with no event",
}


def print_summary(summary: dict[str, Any], out: Path) -> None:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary["alerts_by_kind"].items())
    written = [counted(summary["alerts"], "alert") + (f" ({kinds})" if kinds else "")]
    written += [
        counted(count, noun)
        for noun in ("situation", "forecast", "risk", "count")
        if (count := summary.get(f"{noun}s"))
    ]
    events, keys, labels = (counted(summary[f"{noun}s"], noun) for noun in ("event", "key", "label"))
    lines = [
        f"Read {events}: {keys}, {labels}.",
        f"Wrote {', '.join(written)}.",
        *_against_budget(summary["budget"]),
        *map(_risk_score, summary.get("risk_scores", ())),
        *map(_count_score, summary.get("count_scores", ())),
        *(f"{remark}: {summary[name]:,}." for name, remark in _REMARKS.items() if summary.get(name)),
        f"Report: {out / 'report.html'}",
    ]
    print_lines(lines)


def _against_budget(budget: dict[str, float]) -> list[str]:
    """There is no budget until a model serves."""
    if not budget["allowed_a_day"]:
        return []
    a_day, allowed, spent = _figure(budget["allowed_a_day"]), _figure(budget["allowed"]), budget["budgeted"]
    line = f"Budget: {a_day} {'page' if a_day == '1' else 'pages'} a day, so {allowed} in this run. Spent {spent:,}"
    free = int(budget["pages"] - spent)
    return [f"{line}, beside {counted(free, 'page')} that it does not limit." if free else f"{line}."]


def _risk_score(score: dict[str, Any]) -> str:
    asked = f"Risk of {score['target']} within {describe_duration(score['horizon'] * SECOND)}"
    came = f"{asked}: {score['followed']:,} of {score['risks']:,} came true"
    if not score["followed"]:
        return f"{came}."
    ours, theirs = score["average_precision"], score["baseline_average_precision"]
    ranking = f"Average precision {ours:.3f}, against {theirs:.3f} by who failed last"
    return f"{came}, {score['bias']:.2f} expected for each. {ranking}."


def _count_score(score: dict[str, Any]) -> str:
    subjects = "the fleet" if score["scope"] == "fleet" else score["scope"]
    parts = [
        score["baseline_loss"] and f"{score['loss'] / score['baseline_loss']:.2f} times a smoothed rate's loss",
        f"{score['coverage']:.0%} within p10 to p90",
        score["bias"] and f"{score['bias']:.2f} expected for each that came",
    ]
    return (
        f"Counts over {describe_duration(score['horizon'] * SECOND)} for {subjects}: {', '.join(filter(None, parts))}."
    )


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{round(number, 4):.2g}"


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
