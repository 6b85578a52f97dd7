"""Scores risks against what followed them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.basics.durations import NEVER, SECOND

BINS, _BINS_A_NAT = 560, 20
SUREST = 1e-9
_THRESHOLDS = [0.01, 0.02, 0.05, *(np.arange(1, 10) / 10).tolist(), 0.95]
_BANDS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_RISKIEST = np.array([0.3, 0.1, 0.03, 0.01, 0.003, 0.001])
_RESAMPLES, _MOST_RESAMPLED = 200, 100_000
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
    leads: Ints
    """Until its next failure, which is a target that begins an episode."""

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
        """What comes of a visit whenever one is wanted. Wanting more never catches fewer.

        A failure is caught if a visit was wanted in the horizon before it. Any other visit stands for one horizon.
        """
        warned = np.flatnonzero(wanted & (self.leads <= self.horizon))
        keys, failures = self.keys[warned], self.times[warned] + self.leads[warned]
        leads = self.leads[warned][(np.diff(keys, prepend=-1) != 0) | (np.diff(failures, prepend=NEVER) != 0)] / SECOND
        return {
            "caught": len(leads),
            "false_callouts": _count_visits(self.keys, self.times, self.horizon, wanted & ~self.followed),
            "median_lead": float(np.median(leads)) if len(leads) else None,
            "leads": np.histogram(leads, _LEAD_BINS, (0, self.horizon / SECOND))[0].tolist(),
        }

    def trade_offs(self, chances: Floats, threshold: float) -> list[dict[str, Any]]:
        """At round thresholds, and at those that only the very riskiest reach."""
        highest = (float(f"{at:.2g}") for at in np.quantile(chances, 1 - _RISKIEST))
        thresholds = sorted({*_THRESHOLDS, threshold, *(at for at in highest if at < _THRESHOLDS[3])})
        return [{"threshold": at, **self.callouts(chances >= at)} for at in thresholds]

    def among_top(self, scores: Floats, size: int) -> Flags:
        """Whether each is among the highest of its round. Ties go by lot."""
        lots = np.random.default_rng(0).random(len(scores))
        order = np.lexsort((lots, -scores, self.times))
        times, chosen = self.times[order], np.zeros(len(order), np.bool_)
        chosen[order] = np.arange(len(order)) - times.searchsorted(times) < size
        return chosen

    def resampled(self, rankings: list[Floats], seed: int) -> Floats:
        """[resamples, rankings]: average precisions, with the keys drawn anew each time."""
        rng, followed = np.random.default_rng(seed), self.followed
        share = min(_MOST_RESAMPLED / max(int((~followed).sum()), 1), 1)
        some = np.flatnonzero(followed | (rng.random(len(followed)) < share))
        followed, keys = followed[some], np.unique(self.keys[some], return_inverse=True)[1]
        levels = [np.unique(-ranking[some], return_inverse=True)[1] for ranking in rankings]
        found = np.zeros((_RESAMPLES, len(rankings)))
        for row in found:
            draws = np.bincount(rng.choice(keys.max() + 1, keys.max() + 1), minlength=keys.max() + 1)[keys]
            weights = draws / np.where(followed, 1, share)
            for place, level in enumerate(levels):
                row[place] = binned_precision(np.bincount(level, weights * followed), np.bincount(level, weights))
        return found


def log_odds(chances: Floats | float) -> Floats:
    odds: Floats = scipy.special.logit(np.clip(chances, SUREST, 1 - SUREST))
    return odds


def bins_of(odds: Floats) -> Ints:
    """Of `BINS`, the highest log-odds first."""
    return np.clip(BINS / 2 - _BINS_A_NAT * odds, 0, BINS - 1).astype(np.int64)


def binned_precision(hits: Floats | Ints, sizes: Floats | Ints) -> float:
    """Average precision, from how many in each bin came true, the riskiest bin first."""
    return float(hits @ (hits.cumsum() / np.maximum(sizes.cumsum(), 1e-9)) / max(hits.sum(), 1e-9))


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
def _count_visits(keys: Ints, times: Ints, length: int, wanted: Flags) -> int:
    visits, key, stands_until = 0, -1, NEVER
    for index in range(len(keys)):
        if wanted[index] and (keys[index] != key or times[index] >= stands_until):
            visits, key, stands_until = visits + 1, keys[index], times[index] + length
    return visits
