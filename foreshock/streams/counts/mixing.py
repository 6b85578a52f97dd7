"""Weighs the experts by how they have done of late, and takes the spread from past errors.

Errors are taken between square roots, where a Poisson count's is the same at any rate. Each series learns for itself,
and also from the pool of all like it, which decides while it has little past of its own.
"""

import math
from typing import Any

import numpy as np

from foreshock.basics.compiled import Floats, step
from foreshock.streams.counts.experts import ASLEEP
from foreshock.streams.counts.quantiles import LEVELS, quantiles
from foreshock.streams.counts.series import DAILY, EXPERTS, SHARE, SPEEDS, TYPICAL

POOL = np.dtype(
    [
        ("regrets", "f8", (2, EXPERTS)),  # fading sums, and their weights
        ("slopes", "f8", EXPERTS),  # how the loss would have grown with a little more of each expert
        ("shifts", "f8", 3),  # of the quantiles, in usual errors
        ("shortfall", "f8", 2),  # of the means, and what the slow rates gave
        ("weight", "f8", 2),  # of the rounds, and their number
    ]
)

_OWN_PULL, _POOL_PULL = 0.55, 15.0
"""An expert's weight falls exponentially: with a series' own sum of regrets, and with its pool's mean regret."""
_OWN_KEPT, _POOL_KEPT, _LONG_KEPT = 0.985, 0.98, 0.99
"""At each window: of those two, and of a pool's slopes and shifts."""
_HASTE, _FIRST_WINDOWS = 40.0, 3.0
"""In windows: for how long a series learns faster, and how much a pool's first regrets are doubted."""
_UNTRIED = 4.0
"""The regret with which a cycle first speaks. Yesterday may have been nothing like today."""
_ERRORS_KEPT, _ERRORS_SHARE, _ERRORS_START = (0.7, 0.98), (0.6, 0.4), (0.3, 1.0)
"""Of late and for long."""
_POISSON_ERROR, _FIRST_ERROR, _LEAST_GUESS, _SMALL_DEVIANCE = 0.4, 0.5, 0.02, 0.3
_INEXPERIENCE, _DISAGREEMENT, _GROWTH = 2.0, 0.3, 0.3
"""The spread widens while errors are few, where the experts differ, and where more is expected than usual."""
_SHIFT_STEP, _STEEPEST = 0.03, 2.0
_FIRST_EVENTS, _LARGEST_FLOOD = 20.0, 10.0


@step
def pull_of(pool: Any, by_slopes: bool, pulls: Floats) -> None:
    """Mean regrets are steady, but leave every expert some weight. Slopes add up, until the blend is the best one."""
    for expert in range(EXPERTS):
        pulls[expert] = _POOL_PULL * pool["regrets"][0, expert] / (pool["regrets"][1, expert] + _FIRST_WINDOWS)
        pulls[expert] += pool["slopes"][expert] * by_slopes


@step
def mix(one: Any, pulls: Floats, shifts: Floats, guesses: Floats, said: Floats) -> tuple[float, float]:
    """Fills in the mean, quantiles and dispersion. Gives the mean of the guesses' roots, and its usual error."""
    windows = one["errors"][1, 1]
    least, own_pull = np.inf, _OWN_PULL * (1 + _HASTE / (windows + _FIRST_WINDOWS))
    for expert in range(EXPERTS):
        if guesses[expert] != ASLEEP:
            least = min(least, own_pull * one["regrets"][expert] + pulls[expert])
    weights = count = centre = fair_weights = mean = 0.0
    for expert in range(EXPERTS):
        if guesses[expert] != ASLEEP:
            weight = math.exp(max(least - own_pull * one["regrets"][expert] - pulls[expert], -50))
            weights, count = weights + weight, count + weight * guesses[expert]
            centre += weight * _root(guesses[expert])
            # A typical count leaves floods out, which a mean must not.
            if not TYPICAL <= expert < DAILY:
                fair_weights, mean = fair_weights + weight, mean + weight * guesses[expert]
    count, centre = count / weights, centre / weights
    error, disagreement = _usual_error(one, centre), max(_root(count) ** 2 - centre**2, 0)
    variance = error**2 * (1 + _INEXPERIENCE / (windows + 1)) + _DISAGREEMENT * disagreement
    said[0], said[4] = mean / fair_weights, max(variance / _POISSON_ERROR**2, 0.1)
    quantiles(count, said[4], said[1:4])
    for level in range(3):
        shifted = max(math.sqrt(said[1 + level]) + shifts[level] * error * _liveliness(count), 0) ** 2
        said[1 + level] = max(shifted, said[level] if level else 0)
    return centre, error


@step
def top_up(pool: Any, slow: float) -> float:
    """The experts that do best in most windows miss the floods that nothing foretells. A mean must allow for those."""
    return float(slow * min(max(pool["shortfall"][0] / (pool["shortfall"][1] + _FIRST_EVENTS), 0), 1))


@step
def learn(one: Any, lesson: Any) -> None:
    """From a window that has closed. What its pool is to learn is added to `lesson`."""
    came, centre, usual = one["came"], one["centre"], one["usual_error"]
    expected, error = max(centre**2 - 0.25, 0), abs(_root(came) - centre)
    # One window can move a weight only so far. That must not make a sparse series' few events count for less.
    loss, unit = _loss(came, expected), max(usual + 2 * error, 2 / (1 + expected))
    slope = (1 - came / (expected + _LEAST_GUESS)) / (4 * loss * (usual + error))
    # Large series weigh more in a pool, as they do in the loss, but not so much more that one decides.
    weight = math.sqrt(centre * (usual * _liveliness(expected) + 0.1)) * (_liveliness(expected) + 0.3)
    lesson["weight"][0] += weight
    lesson["shortfall"][0] += min(came - one["mean"], _LARGEST_FLOOD * (one["slow"] + 1))
    lesson["shortfall"][1] += one["slow"]
    for expert in range(EXPERTS):
        one["regrets"][expert] *= _OWN_KEPT
        if one["guesses"][expert] != ASLEEP:
            regret, change = (_loss(came, one["guesses"][expert]) - loss) / unit, one["guesses"][expert] - expected
            one["regrets"][expert] += regret
            lesson["regrets"][0, expert] += weight * regret
            lesson["regrets"][1, expert] += weight
            lesson["slopes"][expert] += weight * min(max(slope * change, -_STEEPEST), _STEEPEST)
        elif 0 < expert < SPEEDS:
            one["regrets"][expert] = one["regrets"][expert - 1]  # the rate that it has been the same as
        elif DAILY <= expert < SHARE:
            one["regrets"][expert] = _UNTRIED
    for level in range(3):
        if came or one["bounds"][level]:
            lesson["shifts"][level] += weight * (LEVELS[level] - min(max(one["bounds"][level] - came, 0), 1))
    # Where next to nothing is expected, nothing coming says nothing of the spread.
    news = min(max(expected, came), 1.0)
    for speed in range(2):
        kept, errors = 1 - (1 - _ERRORS_KEPT[speed]) * news, one["errors"][speed]
        errors[0], errors[1] = errors[0] * kept + error, errors[1] * kept + news
    one["level"] = one["level"] * kept + news * centre


@step
def teach(pool: Any, lesson: Any) -> None:
    """A round counts by its weight against the usual one, whatever the number of series."""
    weight = pool["weight"]
    weight[0], weight[1] = weight[0] * _LONG_KEPT + lesson["weight"][0], weight[1] * _LONG_KEPT + 1
    usual = weight[0] / weight[1]
    for part in range(2):
        pool["shortfall"][part] = pool["shortfall"][part] * _LONG_KEPT + lesson["shortfall"][part]
    for expert in range(EXPERTS):
        pool["slopes"][expert] = pool["slopes"][expert] * _LONG_KEPT + lesson["slopes"][expert] / usual
        for part in range(2):
            pool["regrets"][part, expert] *= _POOL_KEPT
            pool["regrets"][part, expert] += lesson["regrets"][part, expert] / usual
    for level in range(3):
        pool["shifts"][level] *= _LONG_KEPT
        pool["shifts"][level] += _SHIFT_STEP * lesson["shifts"][level] / max(usual, lesson["weight"][0])


@step
def _root(count: float) -> float:
    return math.sqrt(count + 0.25)


@step
def _liveliness(count: float) -> float:
    """Near 0 for a series that has all but stopped, and near 1 for a busy one."""
    return math.sqrt(count / (count + 0.5))


@step
def _loss(came: float, guess: float) -> float:
    """Like an error, so that one flood does not decide; for small counts like a deviance, so that 0 does not win."""
    guess += _LEAST_GUESS
    deviance = guess - came + (came * math.log(came / guess) if came else 0)
    return math.sqrt(_SMALL_DEVIANCE + max(deviance, 0) / 2)


@step
def _usual_error(one: Any, centre: float) -> float:
    errors, usual = one["errors"], 0.0
    for speed in range(2):
        start = _ERRORS_START[speed]
        usual += _ERRORS_SHARE[speed] * (errors[speed, 0] + start * _FIRST_ERROR) / (errors[speed, 1] + start)
    level = (one["level"] + 0.5) / (errors[1, 1] + 1)
    return float(usual * ((centre + 0.5) / (level + 0.5)) ** _GROWTH)
