"""Every label's tree, as the tables that the kernels read.

A tree's tests of events lead to a situation, and the clock then picks the cell. The week is cut into
phases, within which no clock test changes its answer. A label is at rest when none of the key's
recent events bears on it, and the resting rates of each phase are summed once. So an event costs
only the trees that are active. Running sums over the week give the time in each cell at once, so
a wait of months costs no more than one of days.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, plain
from foreshock.models.clocks.calendar import Zone
from foreshock.models.search.phases import cells_by_phase, cut_week, running_sums
from foreshock.models.search.trees import CLOCK, HIGH, KIND, LABEL, LEAF, NO, RECENT, YES, memory_needs


class Forest(NamedTuple):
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
    follows_clock: Flags
    """Whether the clock matters in that situation."""
    cells: Ints
    """[situations, phases + 1]. In the extra phase, which is the mean over a week, they count from the end."""
    visits: Ints
    """Where each situation's run of `visited` begins. The run is empty where the clock does not matter."""
    visited: Ints
    """The cells that a situation passes through in a week."""
    stays: Floats
    """For each of those, the running sums of the slots in which the situation is in it."""
    shares: Floats
    """The part of the week that each phase takes."""
    slots: Ints
    """For each slot of the week: its phase, and where in the week that phase next ends."""
    changes: Ints
    offsets: Ints


class Rates(NamedTuple):
    cells: Floats
    """And after them, each situation's mean over a week."""
    resting: Floats
    """[phases + 1, trees]."""
    totals: Floats
    """Of `resting`, over the trees."""
    running: Floats
    """The running sums of the total in each slot."""
    steady: Ints
    cyclic: Ints
    """The known labels by falling resting rate: those that ignore the clock; and for each phase, the others."""


def lay_out(nodes: Ints, roots: Ints, zone: Zone) -> Forest:
    trees = len(roots)
    slots, clock_of_phase = cut_week(nodes)
    about_events = ~np.isin(nodes[:, KIND], (LEAF, CLOCK))
    tops = np.sort(np.concatenate([roots, nodes[about_events, YES], nodes[about_events, NO]]))
    tops = tops[~about_events[tops]]
    situations = np.searchsorted(tops, np.arange(len(nodes)))
    # A tree is at rest while every test on its path of NOs fails, so no other test needs to activate it.
    resting, reaches = roots.copy(), defaultdict[tuple[int, int], int](int)
    for tree in np.flatnonzero(about_events[roots]).tolist():
        while about_events[resting[tree]]:
            test = nodes[resting[tree]]
            pair = trees if test[KIND] == RECENT else test[LABEL], tree
            reaches[pair], resting[tree] = max(reaches[pair], test[HIGH]), test[NO]
    watchers = np.array([(*pair, reach) for pair, reach in sorted(reaches.items())], np.int64).reshape(-1, 3)
    cells = cells_by_phase(nodes, tops, clock_of_phase)
    clocked = np.flatnonzero((cells != cells[0]).any(axis=0))
    owners, visited = np.divmod(np.unique(clocked * (size := cells.max() + 1) + cells[:, clocked]), size)
    return Forest(
        nodes=nodes,
        roots=roots,
        needs=memory_needs(nodes, trees - 1),
        watched=np.searchsorted(watchers[:, 0], np.arange(trees + 2)),
        watchers=watchers[:, 1:].copy(),
        situations=situations,
        rest=situations[resting],
        follows_clock=np.isin(situations[resting], clocked),
        cells=plain(np.column_stack([cells.T, np.arange(-len(tops), 0)])),
        visits=np.searchsorted(owners, np.arange(len(tops) + 1)),
        visited=visited,
        stays=running_sums((cells[:, owners] == visited)[slots[:, 0]].T),
        shares=np.bincount(slots[:, 0]) / len(slots),
        slots=slots,
        changes=zone.changes,
        offsets=zone.offsets,
    )


def rates_of(forest: Forest, cells: Floats) -> Rates:
    means, clocked = cells[forest.cells[:, 0]], np.flatnonzero(np.diff(forest.visits))
    parts = cells[forest.visited] * forest.stays[:, -1] / len(forest.slots)
    means[clocked] = np.add.reduceat(parts, forest.visits[clocked])
    cells = np.concatenate([cells, means])
    resting = cells.take(forest.cells[forest.rest].T)
    totals = resting.sum(axis=1)
    steady, cyclic = np.flatnonzero(~forest.follows_clock[:-1]), np.flatnonzero(forest.follows_clock)
    steady = steady[np.argsort(-resting[0, steady], kind="stable")]
    cyclic = plain(cyclic[np.argsort(-resting[:, cyclic], kind="stable")])
    return Rates(cells, resting, totals, running_sums(totals[forest.slots[:, 0]]), steady, cyclic)
