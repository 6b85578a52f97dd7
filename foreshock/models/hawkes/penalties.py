"""What ties the labels of a Hawkes model together: a low-rank penalty, and stability.

Both act on the branching matrix, whose entry [effect, cause] is the number of events that one
event brings about directly.
"""

from dataclasses import replace

import numpy as np
import scipy

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.errors import ForeshockError
from foreshock.models.hawkes.parents import BACKGROUND, Regression
from foreshock.models.hawkes.solver import maximise

MOST_GROWTH = 0.995
"""The largest spectral radius allowed. From 1 on, cascades never die out."""
_LOW_RANK_ROUNDS = 20
_STABILITY_ROUNDS = 80
_POWER_STEPS = 200


def _branching(fits: list[Regression]) -> Floats:
    return np.array([np.bincount(fit.causes + 1, fit.best.weights, len(fits) + 1)[1:] for fit in fits])


def lower_rank(fits: list[Regression], shares: Floats, strength: float) -> list[Regression]:
    """Charge `strength` nats for each unit of the branching matrix's nuclear norm.

    That norm lies below a quadratic that touches it at the current matrix and separates by
    effect, so each round is one small fit for each label and never makes things worse.
    """
    for _ in range(_LOW_RANK_ROUNDS):
        matrix = _branching(fits)
        _, singular, directions = np.linalg.svd(matrix)
        metric = np.zeros((len(fits) + 1, len(fits) + 1))
        metric[1:, 1:] = strength * (directions.T / (singular + 1e-4)) @ directions
        fits = [
            _refit(fit, fit.costs, share * metric[np.ix_(fit.causes + 1, fit.causes + 1)])
            for fit, share in zip(fits, shares, strict=True)
        ]
        if np.abs(_branching(fits) - matrix).max() < 1e-4:
            break
    return fits


def stabilise(fits: list[Regression], shares: Floats) -> list[Regression]:
    """Raise the price of the weights that make cascades grow, until they die out.

    Shrinking all weights alike would also do, but this takes first from those that the data hold
    least firmly, and lets the others make up for them.
    """
    fits, events = list(fits), np.array([len(fit.best.rates) for fit in fits]) / shares
    if _growth(_branching(fits), np.zeros(len(fits), np.int64))[0].max() <= MOST_GROWTH:
        return fits
    for attempt in range(_STABILITY_ROUNDS):
        loop = _loops(matrix := _branching(fits))
        radii, outgoing, incoming = _growth(matrix, loop)
        if radii.max() <= MOST_GROWTH:
            return fits
        stake = np.bincount(loop, events * outgoing * incoming) / np.bincount(loop, (outgoing * incoming) ** 2)
        for x in np.flatnonzero(radii[loop] > MOST_GROWTH):
            fit, price = fits[x], 0.002 * 1.4**attempt * stake[loop[x]] * shares[x] * outgoing[x]
            within = (fit.causes != BACKGROUND) & (loop[fit.causes] == loop[x])
            fits[x] = _refit(fit, fit.costs + price * incoming[fit.causes] * within)
    raise ForeshockError("the Hawkes fit is explosive, and could not be made stable")


def _loops(matrix: Floats) -> Ints:
    """Each label's feedback loop. Most fits are stable as a whole, and are spared the slow import that this needs."""
    loop = scipy.sparse.csgraph.connected_components(scipy.sparse.csr_array(matrix), connection="strong")[1]
    return loop.astype(np.int64)


def _growth(matrix: Floats, loop: Ints) -> tuple[Floats, Floats, Floats]:
    """A tight upper bound on each loop's spectral radius, and its leading eigenvectors."""
    effects, causes = np.nonzero(matrix)
    looped = loop[effects] == loop[causes]
    effects, causes = effects[looped], causes[looped]
    weights = matrix[effects, causes]
    left, right = np.ones(len(matrix)), np.ones(len(matrix))
    for _ in range(_POWER_STEPS):
        # Adding the vector itself stops a cycle from making it oscillate.
        left += np.bincount(causes, weights * left[effects], len(matrix))
        right += np.bincount(effects, weights * right[causes], len(matrix))
        left, right = (vector / np.bincount(loop, vector)[loop] + 1e-50 for vector in (left, right))
    radii = np.zeros(loop.max() + 1)
    np.maximum.at(radii, loop, np.bincount(effects, weights * right[causes], len(matrix)) / right)
    return radii, left, right


def _refit(fit: Regression, costs: Floats, curvature: Floats | None = None) -> Regression:
    best = maximise(fit.values, costs, fit.best.weights, np.ones(len(costs), np.bool_), curvature)
    return replace(fit, costs=costs, best=best)
