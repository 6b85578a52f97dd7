"""What a model counts while it scores, for online learning.

The sums are kept in fixed point. So the order of events cannot change them, and what was added can be taken back.
"""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, at, step

COUNTS, EXPOSURES = range(2)
_PARTS = 10**9


class Tallying(NamedTuple):
    counted: Flags
    """The events to count, each with the wait before it. Empty where nothing is to be counted."""
    since: int
    """Waiting before this time was counted already."""
    sums: Ints
    """[counts and exposures, parameters, wholes and billionths]."""


NO_FLAGS = np.zeros(0, np.bool_)
NO_TALLYING = Tallying(NO_FLAGS, 0, np.zeros((2, 0, 2), np.int64))


def new_sums(tallies: Floats) -> Ints:
    return np.zeros((*tallies.shape, 2), np.int64)


def as_tallies(sums: Ints) -> Floats:
    return sums[..., 0] + sums[..., 1] / _PARTS


@step
def add(sums: Ints, kind: int, parameter: int, amount: float, sign: int) -> None:
    """`amount` is not negative."""
    whole = math.trunc(amount)
    sums[kind, at(parameter), 0] += sign * whole
    sums[kind, at(parameter), 1] += sign * math.trunc((amount - whole) * _PARTS + 0.5)
