"""Every label's tree, as the tables that the kernels read.

A label is at rest when none of the key's recent events bears on it; its cell then depends on the
clock alone. The week is cut into phases, within which no clock test changes its answer, and the
resting rates of each phase are summed once. So an event costs only the trees that are awake.
"""

from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Ints
from foreshock.models.graphical.calendar import WEEK, Zone
from foreshock.models.graphical.trees import (
    CLOCK,
    COUNT,
    HIGH,
    KIND,
    LABEL,
    LATEST,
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
    clocked: Flags
    """Which trees look at the clock."""
    slots: Ints
    """For each slot of the week: its phase, and where in the week that phase next ends."""
    rest: Ints
    """[phases, trees]: the cell at rest."""
    changes: Ints
    offsets: Ints


class Rates(NamedTuple):
    cells: Floats
    resting: Floats
    """[phases + 1, trees]. The extra phase is the mean over a week."""
    totals: Floats
    """Of `resting`, over the trees."""


def lay_out(nodes: Ints, roots: Ints, zone: Zone) -> Layout:
    trees = len(roots)
    owners = np.repeat(np.arange(trees), np.diff(roots, append=len(nodes)))
    reaches: dict[tuple[int, int], int] = {}
    for node in np.flatnonzero(np.isin(nodes[:, KIND], (COUNT, LATEST, RECENT))):
        pair = trees if nodes[node, KIND] == RECENT else nodes[node, LABEL], owners[node]
        reaches[pair] = max(reaches.get(pair, 0), nodes[node, HIGH])
    watchers = np.array([(*pair, reach) for pair, reach in sorted(reaches.items())], np.int64).reshape(-1, 3)
    slots, clock_of_phase = cut_week(nodes)
    return Layout(
        nodes,
        roots,
        memory_needs(nodes, trees - 1),
        np.searchsorted(watchers[:, 0], np.arange(trees + 2)),
        watchers[:, 1:].copy(),
        np.bincount(owners[nodes[:, KIND] == CLOCK], minlength=trees) > 0,
        slots,
        resting_cells(nodes, roots, clock_of_phase),
        *zone,
    )


def phase_shares(layout: Layout) -> Floats:
    """The part of the week that each phase takes."""
    return np.bincount(layout.slots[:, 0]) / len(layout.slots)


def rates_of(layout: Layout, cells: Floats) -> Rates:
    resting = cells[layout.rest]
    resting = np.vstack([resting, (phase_shares(layout)[:, None] * resting).sum(axis=0)])
    return Rates(cells, resting, resting.sum(axis=1))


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


def resting_cells(nodes: Ints, roots: Ints, clock_of_phase: Ints) -> Ints:
    reached = np.tile(roots, (len(clock_of_phase), 1))
    while (inner := nodes[reached, KIND] != LEAF).any():
        tests = nodes[reached]
        holds = (tests[..., KIND] == CLOCK) & clock_holds(tests, clock_of_phase[:, None])
        reached = np.where(inner, np.where(holds, tests[..., YES], tests[..., NO]), reached)
    return np.ascontiguousarray(nodes[reached, LABEL])
