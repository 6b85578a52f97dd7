"""Three experts give a risk: what was learned, how lately a key failed, and how often. Their record sets their weights.

Few targets can teach a model to rank worse than "who failed last". So the two rules start with most of the weight, and
the learned model has to earn more on targets that it has not seen.
"""

from typing import NamedTuple

import numpy as np
import scipy

from foreshock.basics.compiled import Flags, Floats, Ints

JUST_NOW, _LONG_AGO = 1 / 16, 256
"""In horizons."""
_DOUBT = 10.0
"""How hard a weight is held to its start, in nats for the square of the distance."""
_PROOF, _CLOSE = 5.0, 0.05
"""A lead of less than the first in nats, or than the second in nats for each target, may be luck."""
_HEAVIEST = 3


def opinions(learned: Floats, ages: Floats, counts: Floats) -> Floats:
    """[keys, the fields of `Weights`]: each expert's log-odds, up to a constant.

    `learned` is in log-odds. `ages` are in horizons since the latest target, and `counts` are of past targets.
    """
    recency = -np.log(np.minimum(ages, _LONG_AGO) + JUST_NOW)
    return np.column_stack([learned * (counts == 0), learned * (counts > 0), recency, np.log(counts + 0.5)])


class Weights(NamedTuple):
    """A model that foresees first failures may know nothing of repeats, so it has a weight for each."""

    learned_first: float
    learned_repeat: float
    recency: float
    frequency: float

    def pool(self, opinions: Floats) -> Floats:
        # Not a product of matrices, whose rounding depends on how many rows there are.
        odds: Floats = (opinions * np.array(self)).sum(axis=1)
        return odds


UNPROVEN, _PROVEN = Weights(0.5, 0.3, 0.5, 0.25), Weights(1, 1, 0, 0)


class Trial(NamedTuple):
    """Moments that nothing has learned from. A target weighs about 1."""

    followed: Flags
    weights: Floats
    has_failed: Ints

    def weigh(self, opinions: Floats) -> tuple[float, Weights]:
        """The least log loss, and its weights. The rules are dropped where enough targets show that they add little."""
        total, found = 0.0, list[float]()
        for kind, experts in enumerate([slice(1), slice(1, None)]):
            its = self.has_failed == kind
            moments = opinions[its, experts], self.followed[its], self.weights[its]
            pooled, alone = (_fit_near(np.array(start)[experts], *moments) for start in (UNPROVEN, _PROVEN))
            targets = self.weights[its & self.followed].sum()
            loss, weights = alone if alone[0] + _PROOF < pooled[0] + _CLOSE * targets else pooled
            total, found = total + loss, found + weights.round(4).tolist()
        return total, Weights(*found)

    def shares(self, opinions: list[Floats]) -> Floats:
        """For several forms of the model. An average is safer than the winner of a close contest."""
        losses = np.array([self.weigh(each)[0] for each in opinions])
        shares: Floats = scipy.special.softmax(-losses / (_PROOF + _CLOSE * self.weights[self.followed].sum()))
        return shares


def _fit_near(start: Floats, opinions: Floats, followed: Flags, weights: Floats) -> tuple[float, Floats]:
    """A logistic regression that only evidence moves from `start`. No weight is negative, and one of 0 stays so."""
    if followed.all() or not followed.any():
        return 0, start
    terms = np.c_[opinions - np.average(opinions, 0, weights), np.ones(len(opinions))]
    first, doubt = np.r_[start, np.log(np.average(followed, weights=weights))], np.r_[np.full(len(start), _DOUBT), 0]

    def loss(found: Floats) -> tuple[float, Floats]:
        odds, offset = terms @ found, found - first
        slopes = (weights * (scipy.special.expit(odds) - followed)) @ terms + 2 * doubt * offset
        return float(weights @ (np.logaddexp(0, odds) - followed * odds) + doubt @ offset**2), slopes

    bounds = [*((0, _HEAVIEST * (weight > 0)) for weight in start), (-np.inf, np.inf)]
    best = scipy.optimize.minimize(loss, first, jac=True, bounds=bounds, tol=1e-6)
    return float(best.fun), best.x[:-1]
