"""Cuts the week into phases, within which no clock test of a tree changes its answer."""

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, step
from foreshock.models.clocks.calendar import WEEK
from foreshock.models.search.trees import CLOCK, HIGH, KIND, LABEL, LEAF, LOW, NO, OTHER, SLOT, YES

WEEK_SLOTS = WEEK // SLOT


def clock_holds(tests: Ints, clock: Ints) -> Flags:
    position, low, high = clock % np.maximum(tests[..., OTHER], 1), tests[..., LOW], tests[..., HIGH]
    holds: Flags = ((position >= low) == (position < high)) == (low < high)
    return holds


def cut_week(nodes: Ints) -> tuple[Ints, Ints]:
    """The table of slots, and a time of the week in each phase."""
    clocks, tests = np.arange(0, WEEK, SLOT), nodes[nodes[:, KIND] == CLOCK, :YES]
    if len(tests) == 0:
        return np.tile([0, WEEK], (len(clocks), 1)), clocks[:1]
    tests = np.unique(tests, axis=0)
    answers = clock_holds(tests, clocks[:, None])
    _, firsts, phases = np.unique(answers, axis=0, return_index=True, return_inverse=True)
    ends = np.r_[clocks[1:][np.diff(phases.ravel()) != 0], WEEK]
    return np.column_stack([phases.ravel(), ends[np.searchsorted(ends, clocks, side="right")]]), clocks[firsts]


def cells_by_phase(nodes: Ints, tops: Ints, clock_of_phase: Ints) -> Ints:
    """[phases, tops]: where the clock tests from each of these nodes lead."""
    reached = np.tile(tops, (len(clock_of_phase), 1))
    while len((inner := np.nonzero(nodes[reached, KIND] != LEAF))[0]):
        tests = nodes[reached[inner]]
        reached[inner] = np.where(clock_holds(tests, clock_of_phase[inner[0]]), tests[:, YES], tests[:, NO])
    return np.ascontiguousarray(nodes[reached, LABEL])


def running_sums(values: Floats | Flags) -> Floats:
    """Of a value for each slot of the week, along the last axis: those before each slot, and last of all."""
    sums = np.zeros((*values.shape[:-1], WEEK_SLOTS + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


@step
def mean_over(sums: Floats, clock: int, span: int) -> float:
    """Of a value that follows the slots, from its running sums: over `span` nanoseconds from a time of the week."""
    first = clock // SLOT
    value: float = sums[first + 1] - sums[first]
    if clock + span <= (first + 1) * SLOT:
        return value
    end = (clock + span) % WEEK
    last = end // SLOT
    total = ((clock + span) // WEEK * sums[WEEK_SLOTS] + sums[last] - sums[first]) * SLOT
    mean: float = (total + (sums[last + 1] - sums[last]) * (end % SLOT) - value * (clock % SLOT)) / span
    return mean
