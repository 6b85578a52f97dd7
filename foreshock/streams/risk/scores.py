"""How the risks that were given out have done, beside the usual rate and "who failed last"."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER, seconds
from foreshock.streams.risk.accuracy import BINS, binned_precision, bins_of, log_odds
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.surroundings import WINDOWS, FleetTargets

SUMS = "scored", "expected", "observed", "loss", "baseline_loss"
Sums = dict[str, Any]
"""`target`, `horizon`, the `SUMS` and `ranks`. Those of several shards add up."""


class Scorecard(Part):
    """It scores one round in each horizon, so that it holds one risk for each key, and no target counts twice."""

    _due: Saved[int]
    _keys: Saved[Hashes]
    _chances: Saved[Floats]
    _recency: Saved[Ints]
    _usual: Saved[float]
    """These five are of the round whose horizon has not passed."""
    _sums: Saved[Floats]
    _ranks: Saved[Ints]
    """[by risk or by recency, those followed or all, bins]."""

    def __init__(self, question: Question) -> None:
        self._question, self._longest = question, min(int(WINDOWS[-1]) * question.horizon, FOREVER // 2)
        self._sums, self._ranks = np.zeros(len(SUMS)), np.zeros((2, 2, BINS), np.int64)
        self._due, self._usual = NEVER, 0.0
        self._keys, self._chances, self._recency = np.zeros(0, np.uint64), np.zeros(0), np.zeros(0, np.int64)

    @property
    def sums(self) -> Sums:
        about = {"target": self._question.target, "horizon": seconds(self._question.horizon), "ranks": self._ranks}
        return about | dict(zip(SUMS, self._sums.tolist(), strict=True))

    def add_round(self, time: int, keys: Hashes, chances: Floats, usual: float, targets: FleetTargets) -> None:
        if time < self._due:
            return
        # After a long time without rounds, the targets that followed the last one are forgotten.
        if time - self._longest <= self._due - self._question.horizon:
            self._score(targets)
        _, latest = targets.own.counts(keys, np.full(len(keys), time), np.array([self._longest]))
        ages = np.where(latest == NEVER, np.inf, np.maximum(time - latest, 1)) / self._question.horizon
        self._keys, self._chances, self._recency, self._usual = keys, chances, bins_of(-np.log(ages)), usual
        self._due = min(time + self._question.horizon, FOREVER)

    def _score(self, targets: FleetTargets) -> None:
        keys, chances = self._keys, self._chances
        counts, _ = targets.own.counts(keys, np.full(len(keys), self._due), np.array([self._question.horizon]))
        followed = counts[:, 0] > 0
        losses = (((guess - followed) ** 2).sum() for guess in (chances, self._usual))
        self._sums = self._sums + np.array([len(keys), chances.sum(), followed.sum(), *losses])
        rankings = bins_of(log_odds(chances)), self._recency
        ranks = [[np.bincount(some, minlength=BINS) for some in (bins[followed], bins)] for bins in rankings]
        self._ranks = self._ranks + np.array(ranks)


def risk_scores(parts: Iterable[Sums]) -> list[dict[str, Any]]:
    """A row for each target and horizon of which a risk has been scored."""
    asked = defaultdict(list)
    for part in parts:
        if part["scored"]:
            asked[part["target"], part["horizon"]].append(part)
    rows = []
    for (target, horizon), its in sorted(asked.items()):
        risks, expected, observed, loss, baseline = (sum(part[name] for part in its) for name in SUMS)
        ranks = np.sum([part["ranks"] for part in its], axis=0)
        ours, recency = (_figure(binned_precision(*ranking)) if observed else None for ranking in ranks)
        rows.append(
            {
                "target": target,
                "horizon": horizon,
                "risks": int(risks),
                "followed": int(observed),
                "average_precision": ours,
                "baseline_average_precision": recency,
                "loss": _figure(loss / risks),
                "baseline_loss": _figure(baseline / risks),
                "bias": _figure(expected / observed) if observed else None,
            }
        )
    return rows


def _figure(value: float) -> float:
    return float(f"{value:.4g}")
