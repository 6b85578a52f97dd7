"""A learned answer to one question: the chance for each key, and the events that raise it."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints
from foreshock.models.contract import Parts
from foreshock.streams.risk.accuracy import SUREST, log_odds
from foreshock.streams.risk.causes import LEAST_RATIO, Because, strongest, suspects
from foreshock.streams.risk.experts import Weights, opinions
from foreshock.streams.risk.features import Features, Memory
from foreshock.streams.risk.pooled import Pooled
from foreshock.streams.risk.surroundings import FleetTargets, Matrix, Surroundings
from foreshock.streams.risk.thresholds import untested_threshold
from foreshock.streams.risk.trees import Trees

POOLED = "pooled"


class Member(NamedTuple):
    """Its hazard is a sum over its parts, and over equal pieces of the horizon."""

    form: str
    pieces: int
    parts: list[Trees | Pooled]
    share: float = 1
    """Its weight in the average."""

    def chances(self, matrices: list[Matrix]) -> Floats:
        """`matrices` holds the features at the start of each piece."""
        hazards = [part.hazards(matrix) for part in self.parts for matrix in matrices[: self.pieces]]
        return -np.expm1(-sum(hazards, np.zeros(len(matrices[0]))))


def piece_starts(horizon: int, pieces: int) -> Ints:
    return np.arange(pieces) * (horizon // pieces)


def hazard(chances: Floats | float) -> Floats:
    hazards: Floats = -np.log1p(-np.clip(chances, SUREST, 1 - SUREST))
    return hazards


def needing_causes(chances: Floats, base_rate: float, threshold: float) -> Ints:
    """The rows that are well above the usual, or that raise an alert."""
    return np.flatnonzero((hazard(chances) >= LEAST_RATIO * hazard(base_rate)) | (chances >= threshold))


@dataclass(frozen=True, eq=False)
class Estimator:
    horizon: int
    features: Features
    members: list[Member]
    """Their chances are averaged. Those with more than one piece have the same number."""
    weights: Weights
    """Of that average, and of the simple rules beside it."""
    typical: Matrix
    """Each feature's median."""
    base_rate: float
    calibrated: tuple[int, int] | None = None
    """The time in which its risks came true on average."""
    shifts: tuple[float, float] = 0, 0
    """Added to the log-odds of keys that have not failed, and of those that have."""
    balanced_at: float | None = None
    """The best threshold for its risks in that time. None in formats 1 and 2."""

    @property
    def threshold(self) -> float:
        """Where the default threshold starts."""
        return self.balanced_at or untested_threshold(self.base_rate)

    def opinions(self, memory: Memory, times: Ints) -> Floats:
        return self._opinions(self._matrices(memory, times))

    def chances(self, memory: Memory, times: Ints) -> Floats:
        return self._chances(self._matrices(memory, times))

    def assess(
        self, memory: Memory, targets: FleetTargets, keys: Hashes, time: int, threshold: float
    ) -> tuple[Floats, dict[int, Because]]:
        """Every key's chance, and causes for those that need them."""
        times = np.full(len(keys), time)
        memory = self.features.surrounded(memory, targets, keys, times)
        chances = self._chances(matrices := self._matrices(memory, times))
        raised = needing_causes(chances, self.base_rate, threshold)

        def ratio_of(some: Ints, about: Flags) -> Floats:
            """The rate of targets, over what it would be if these features were typical."""
            rows = raised[some]
            otherwise = [np.where(about, self.typical, matrix[rows]) for matrix in matrices]
            return hazard(chances[rows]) / hazard(self._chances(otherwise))

        if len(raised) == 0:
            return chances, {}
        tried = list(suspects(self.features, self._gains, memory.take(raised), targets, keys[raised], time))
        return chances, dict(zip(raised.tolist(), strongest(tried, ratio_of, len(raised)), strict=True))

    def to_parts(self) -> Parts:
        fields = {
            "horizon": self.horizon,
            "features": asdict(self.features),
            "members": [[form, pieces, len(parts), share] for form, pieces, parts, share in self.members],
            "weights": list(self.weights),
            "base_rate": self.base_rate,
            "calibrated": self.calibrated and list(self.calibrated),
            "shifts": list(self.shifts),
            "threshold": self.balanced_at,
        }
        arrays = {"typical": self.typical}
        for member in self.members:
            for index, part in enumerate(member.parts):
                arrays |= part.arrays(f"{member.form}/{index}/")
        return Parts(fields, arrays)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        fields, arrays = parts

        def part(form: str, index: int) -> Trees | Pooled:
            kind = Pooled if form == POOLED else Trees
            return kind(*(arrays[f"{form}/{index}/{name}"] for name in kind._fields))

        members = [
            Member(form, pieces, [part(form, index) for index in range(count)], share)
            for form, pieces, count, share in fields["members"]
        ]
        around = fields["features"]["surroundings"]
        features = Features(**fields["features"] | {"surroundings": around and Surroundings(**around)})
        weights, calibrated = Weights(*fields["weights"]), tuple(fields["calibrated"] or ()) or None
        estimator = cls(fields["horizon"], features, members, weights, arrays["typical"], fields["base_rate"])
        shifts = tuple(fields["shifts"])
        return replace(estimator, calibrated=calibrated, shifts=shifts, balanced_at=fields["threshold"])

    @cached_property
    def _gains(self) -> Floats:
        """How much each feature tells, as a share for each part."""
        gains = np.zeros(len(self.typical))
        for part in (part for member in self.members for part in member.parts):
            its = part.gains_of(len(gains))
            gains += its / max(its.sum(), SUREST)
        return gains

    def _matrices(self, memory: Memory, times: Ints) -> list[Matrix]:
        starts = piece_starts(self.horizon, max(member.pieces for member in self.members))
        return [self.features.matrix(memory, times, np.full_like(times, lead)) for lead in starts]

    def _opinions(self, matrices: list[Matrix]) -> Floats:
        total = sum((member.share * member.chances(matrices) for member in self.members), np.zeros(1))
        average = total / sum(member.share for member in self.members)
        since, counts = self.features.own_targets(matrices[0])
        return opinions(log_odds(average), since / self.horizon, counts)

    def _chances(self, matrices: list[Matrix]) -> Floats:
        has_failed = self.features.own_targets(matrices[0])[1] > 0
        odds: Floats = self.weights.pool(self._opinions(matrices)) + np.take(self.shifts, has_failed)
        return scipy.special.expit(odds)
