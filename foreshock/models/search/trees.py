"""Decision trees over a key's recent events and the clock. A leaf names a cell, and each cell has one rate."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import FOREVER, MINUTE, SECOND
from foreshock.models.causes import Edge

# The kinds of test. Saved models hold these numbers.
LEAF = 0
COUNT = 1
"""At least `other` events of `label` have an age in `(low, high]`."""
LATEST = 2
"""The key's latest instant holds `label`, and its age is at most `high`."""
RECENT = 3
"""The key's latest instant, whatever it holds, has an age of at most `high`."""
LAST_BEFORE = 4
"""The last `label` precedes the last `other`. Tests above it have found both within `high`."""
FIRST_BEFORE = 5
"""The same for the first of each within `high`. At one instant, the lower code counts as earlier."""
CLOCK = 6
"""Local time, modulo the period `other`, is in `(low, high]`, which wraps round where `high < low`.

Only other clock tests come below it.
"""

SLOT = 30 * MINUTE
"""Clock tests begin and end at multiples of this."""
EVER = FOREVER
"""The window of a cause that never wears off."""
DEEPEST = 64
"""The most events of one label that a key remembers."""

# The columns of a node. A leaf keeps its cell in LABEL.
KIND, LABEL, OTHER, LOW, HIGH, YES, NO = range(7)


class Condition(NamedTuple):
    kind: int
    label: int = -1
    other: int = 1
    low: int = 0
    high: int = 0


class Split(NamedTuple):
    condition: Condition
    yes: "Tree"
    no: "Tree"


Tree: TypeAlias = Split | int
"""An integer is a leaf's cell. Leaves may share one."""


class Link(NamedTuple):
    """What a search found out about one candidate cause of a label."""

    cause: int
    evidence: float
    """Nats of likelihood that it adds to the other causes."""
    selected: bool
    window: int
    ratio: float

    def edge(self, names: Sequence[str], effect: str) -> Edge:
        sign, lag = 1 if self.ratio >= 1 else -1, self.window / SECOND if self.window < EVER else None
        return Edge(names[self.cause], effect, self.evidence, self.selected, sign=sign, lag=lag, ratio=self.ratio)


class Rule(NamedTuple):
    """What was learned about one label."""

    tree: Tree
    tallies: Floats
    """[2, cells]: events and seconds."""
    links: tuple[Link, ...] = ()
    priors: Floats | None = None
    """For each cell, a rate to draw it towards if that is above the label's mean."""


def within(label: int, window: int) -> Condition:
    return Condition(COUNT, label, high=window)


def not_overdue(silence: int) -> Condition:
    """A test of the key's silence that holds in everything seen so far, so a description leaves it out."""
    return Condition(RECENT, other=0, high=silence)


def graft(tree: Tree, leaves: Sequence[Tree], merge: bool = False) -> Tree:
    """Replace each cell by a tree. With `merge`, a split that no longer makes a difference is dropped."""
    if not isinstance(tree, Split):
        return leaves[tree]
    yes, no = graft(tree.yes, leaves, merge), graft(tree.no, leaves, merge)
    return yes if merge and yes == no else Split(tree.condition, yes, no)


def recoded(tree: Tree, codes: Sequence[int]) -> Tree:
    """In another vocabulary. A test of a label that has the code -1 there is taken to fail."""
    if not isinstance(tree, Split):
        return tree
    kind, label, other, low, high = tree.condition
    if kind not in (RECENT, CLOCK):
        label, other = codes[label], other if kind in (COUNT, LATEST) else codes[other]
        if min(label, other) < 0:
            return recoded(tree.no, codes)
    return Split(Condition(kind, label, other, low, high), recoded(tree.yes, codes), recoded(tree.no, codes))


def flatten(trees: Sequence[Tree], first_cells: Sequence[int]) -> tuple[Ints, Ints]:
    """The nodes, each tree's in one run (a node, its YES branch, its NO branch), and the root of each tree."""
    nodes: list[list[int]] = []

    def add(tree: Tree, first_cell: int) -> int:
        index = len(nodes)
        if isinstance(tree, Split):
            nodes.append(list(tree.condition))
            nodes[index] += [add(tree.yes, first_cell), add(tree.no, first_cell)]
        else:
            nodes.append([LEAF, first_cell + tree, 0, 0, 0, 0, 0])
        return index

    roots = [add(tree, first_cell) for tree, first_cell in zip(trees, first_cells, strict=True)]
    return np.array(nodes, np.int64), np.array(roots, np.int64)


Path: TypeAlias = tuple[tuple[Condition, bool], ...]


def path_to(nodes: Ints, roots: Ints, leaf: int) -> Path:
    """The answers that lead to a leaf."""
    node, path = roots[np.searchsorted(roots, leaf, side="right") - 1], []
    while node != leaf:
        *fields, yes, no = nodes[node].tolist()
        path.append((Condition(*fields), bool(leaf < no)))
        node = yes if leaf < no else no
    return tuple(path)


def memory_needs(nodes: Ints, labels: int) -> Ints:
    """[labels + 1, 2]: for how long, and how many of each label's latest events, a key must remember."""
    needs = np.zeros((labels + 1, 2), np.int64)
    for kind, label, other, low, high in nodes[nodes[:, KIND] != LEAF, :YES].tolist():
        if kind == COUNT:
            needs[label] = max(needs[label, 0], high), max(needs[label, 1], DEEPEST if low else other)
        elif kind == LATEST:
            needs[label, 1] = max(needs[label, 1], 1)
        elif kind == FIRST_BEFORE:
            needs[[label, other], 1] = DEEPEST
    return needs
