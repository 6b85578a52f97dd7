"""Scores risks against what followed them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, compiled
from foreshock.durations import NEVER, SECOND

_THRESHOLDS = [0.01, 0.02, 0.05, *(np.arange(1, 10) / 10).tolist(), 0.95]
_BANDS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_CURVE_POINTS = 100
_LEAD_BINS = 12


@dataclass(frozen=True)
class Outcomes:
    """One entry for each risk given, ordered by key and then time."""

    keys: Ints
    times: Ints
    waits: Ints
    """Until the key's next target."""
    horizon: int

    @property
    def followed(self) -> Flags:
        return self.waits <= self.horizon

    def accuracy(self, chances: Floats) -> dict[str, float | None]:
        """Average precision is undefined where no target came."""
        brier = float(np.mean((chances - self.followed) ** 2))
        return {"average_precision": average_precision(self.followed, chances), "brier": brier}

    def curve(self, chances: Floats) -> list[list[float]]:
        """Some [recall, precision] points, evenly spread."""
        if not self.followed.any():
            return []
        precision, recall = _precision_and_recall(self.followed, chances)
        some = np.unique(np.searchsorted(recall, np.linspace(0, 1, _CURVE_POINTS + 1)[1:]))
        points: list[list[float]] = np.c_[recall[some], precision[some]].round(4).tolist()
        return points

    def calibration(self, chances: Floats) -> list[dict[str, float]]:
        bands = np.searchsorted(_BANDS, chances, "right")
        sizes, said, came = (np.bincount(bands, weights) for weights in (None, chances, self.followed))
        return [
            {"risks": int(size), "p": float(p / size), "observed": float(hits / size)}
            for size, p, hits in zip(sizes, said, came, strict=True)
            if size
        ]

    def callouts(self, wanted: Flags) -> dict[str, Any]:
        """What comes of a visit whenever one is wanted, unless the key's last is still standing.

        A call-out stands until its target comes, which it has then caught, or else for one horizon.
        """
        waits = self.waits[_callouts(self.keys, self.times, np.minimum(self.waits, self.horizon), wanted)]
        leads = waits[waits <= self.horizon] / SECOND
        return {
            "caught": len(leads),
            "false_callouts": len(waits) - len(leads),
            "median_lead": float(np.median(leads)) if len(leads) else None,
            "leads": np.histogram(leads, _LEAD_BINS, (0, self.horizon / SECOND))[0].tolist(),
        }

    def trade_offs(self, chances: Floats, threshold: float) -> list[dict[str, Any]]:
        return [{"threshold": at, **self.callouts(chances >= at)} for at in sorted({*_THRESHOLDS, threshold})]


def average_precision(followed: Flags, chances: Floats) -> float | None:
    if not followed.any():
        return None
    precision, recall = _precision_and_recall(followed, chances)
    return float(precision @ np.diff(recall, prepend=0))


def _precision_and_recall(followed: Flags, chances: Floats) -> tuple[Floats, Floats]:
    """At each distinct chance, from the highest down."""
    _, levels, sizes = np.unique(-chances, return_inverse=True, return_counts=True)
    hits = np.cumsum(np.bincount(levels, followed), dtype=np.float64)
    return hits / np.cumsum(sizes), hits / hits[-1]


@compiled
def _callouts(keys: Ints, times: Ints, lengths: Ints, wanted: Flags) -> Flags:
    made = np.zeros(len(keys), np.bool_)
    key, stands_until = -1, NEVER
    for index in range(len(keys)):
        if wanted[index] and (keys[index] != key or times[index] >= stands_until):
            made[index], key, stands_until = True, keys[index], times[index] + lengths[index]
    return made
