"""Every label's tree, as the tables that the kernels read.

A tree's tests of events lead to a situation, and the clock then picks the cell. The week is cut into
phases, within which no clock test changes its answer. A label is at rest when none of the key's
recent events bears on it, and the resting rates of each phase are summed once. So an event costs
only the trees that are awake.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Ints
from foreshock.models.clocks.calendar import WEEK, Zone
from foreshock.models.rules.trees import (
    CLOCK,
    HIGH,
    KIND,
    LABEL,
    LEAF,
    LOW,
    NO,
    OTHER,
    RECENT,
    SLOT,
    YES,
    memory_needs,
)


class Layout(NamedTuple):
    """What does not change with the rates. The last tree is the unknown label's."""

    nodes: Ints
    roots: Ints
    needs: Ints
    watched: Ints
    """Where each label's run of `watchers` begins. The run after the unknown label's is for any event."""
    watchers: Ints
    """(tree, for how long the event bears on it)."""
    situations: Ints
    """For each node: the situation that it is, if it is the first leaf or clock test on its path."""
    rest: Ints
    """Each tree's situation at rest."""
    cells: Ints
    """[phases, situations]."""
    shares: Floats
    """The part of the week that each phase takes."""
    slots: Ints
    """For each slot of the week: its phase, and where in the week that phase next ends."""
    changes: Ints
    offsets: Ints


class Rates(NamedTuple):
    situations: Floats
    """[phases + 1, situations]. The extra phase is the mean over a week."""
    resting: Floats
    """[phases + 1, trees]."""
    totals: Floats
    """Of `resting`, over the trees."""
    ranked: Ints
    """[phases, labels]: the known labels by falling resting rate."""


def lay_out(nodes: Ints, roots: Ints, zone: Zone) -> Layout:
    trees = len(roots)
    slots, clock_of_phase = cut_week(nodes)
    about_events = ~np.isin(nodes[:, KIND], (LEAF, CLOCK))
    tops = np.sort(np.concatenate([roots, nodes[about_events, YES], nodes[about_events, NO]]))
    tops = tops[~about_events[tops]]
    situations = np.searchsorted(tops, np.arange(len(nodes)))
    # A tree is at rest while every test on its path of NOs fails, so no other test needs to wake it.
    resting, reaches = roots.copy(), defaultdict[tuple[int, int], int](int)
    for tree in np.flatnonzero(about_events[roots]).tolist():
        while about_events[resting[tree]]:
            test = nodes[resting[tree]]
            pair = trees if test[KIND] == RECENT else test[LABEL], tree
            reaches[pair], resting[tree] = max(reaches[pair], test[HIGH]), test[NO]
    watchers = np.array([(*pair, reach) for pair, reach in sorted(reaches.items())], np.int64).reshape(-1, 3)
    return Layout(
        nodes,
        roots,
        memory_needs(nodes, trees - 1),
        np.searchsorted(watchers[:, 0], np.arange(trees + 2)),
        watchers[:, 1:].copy(),
        situations,
        situations[resting],
        cells_by_phase(nodes, tops, clock_of_phase),
        np.bincount(slots[:, 0]) / len(slots),
        slots,
        *zone,
    )


def rates_of(layout: Layout, cells: Floats) -> Rates:
    situations = cells[layout.cells]
    situations = np.vstack([situations, (layout.shares[:, None] * situations).sum(axis=0)])
    resting = np.ascontiguousarray(situations[:, layout.rest])
    return Rates(situations, resting, resting.sum(axis=1), np.argsort(-resting[:-1, :-1], kind="stable"))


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
