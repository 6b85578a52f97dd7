"""How the totals that were given out have done, beside a smoothed rate."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from foreshock.basics.durations import seconds
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.windows import SCORE

SCOPES = "keys", "groups", "fleet"
SUMS = SCORE.names or ()
Sums = dict[str, Any]
"""`horizon`, `scope` and the `SUMS`. Those of several shards add up."""


def sums_of(feed: Feed, root: str | None, others: str) -> list[Sums]:
    """Given the scope of its root, if that is served, and of its other subjects."""
    return [
        {"horizon": seconds(track.horizon), "scope": scope, **dict(zip(SUMS, sums.tolist(), strict=True))}
        for track in feed.tracks.values()
        for scope, sums in zip((root, others), track.scores, strict=True)
        if scope
    ]


def count_scores(parts: Iterable[Sums]) -> list[dict[str, Any]]:
    totals: dict[tuple[float, int], Counter[str]] = {}
    for part in parts:
        total = totals.setdefault((part["horizon"], SCOPES.index(part["scope"])), Counter())
        total.update({name: part[name] for name in SUMS})
    return [
        {
            "horizon": horizon,
            "scope": SCOPES[scope],
            "forecasts": int(sums["forecasts"]),
            "loss": _ratio(sums["loss"], sums["forecasts"]),
            "baseline_loss": _ratio(sums["baseline_loss"], sums["forecasts"]),
            "coverage": _ratio(sums["covered"], sums["forecasts"]),
            "bias": _ratio(sums["expected"], sums["observed"]),
        }
        for (horizon, scope), sums in sorted(totals.items())
        if sums["forecasts"]
    ]


def _ratio(above: float, below: float) -> float | None:
    return float(f"{above / below:.4g}") if below else None
