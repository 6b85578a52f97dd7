"""The proximal graphical event model (Bhattacharjya, Subramanian and Gao, 2018)."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np

from foreshock.models.contract import FitOptions
from foreshock.models.log import EventLog
from foreshock.models.rules.model import RuleModel
from foreshock.models.search.rates import log_likelihoods, rate_ratio
from foreshock.models.search.search import LabelSearch, Search, Structure
from foreshock.models.search.timeline import Timeline
from foreshock.models.search.trees import COUNT, Condition, Link, Split, Tree, within

_DEFAULT_PARENTS, MOST_PARENTS = 6, 10
_REFINED = 2
"""How many of the best candidates on the grid of windows get the exact search."""
_ROUNDS = 3


class Pgem(RuleModel):
    """A label's rate depends on which of its causes occurred lately, each within a window of its own.

    It cannot tell their order or number, nor wait out a delay.
    """

    name = "pgem"

    @classmethod
    def fit(cls, log: EventLog, options: FitOptions) -> Self:
        rules = Search(log, options).each_label(lambda target: target.learn(learn_windows), "Learning windows")
        return cls.of(log, options, rules)


def table(windows: Mapping[int, int]) -> Tree:
    """A cell for each set of causes that can be active: the first cause is its highest bit."""

    def below(tests: list[Condition], cell: int) -> Tree:
        return Split(tests[0], below(tests[1:], 2 * cell + 1), below(tests[1:], 2 * cell)) if tests else cell

    return below([within(cause, window) for cause, window in windows.items()], 0)


def learn_windows(target: LabelSearch) -> Structure:
    """Add causes while the score rises; refit each window given the others, dropping what no longer pays; repeat."""
    parents: dict[int, Link] = {}
    for cause in target.required:
        parents[cause] = _link(target, _trace(target, parents), cause)
    parents, others = _grown(target, parents)
    for _ in range(_ROUNDS if len(parents) > 1 else 0):
        settled = _without_proxy(target, _refitted(target, parents))
        parents, others = _grown(target, settled)
        if len(parents) == len(settled):
            break
    return Structure(_table_of(parents), 2 ** len(parents), (*parents.values(), *others))


def _grown(target: LabelSearch, parents: dict[int, Link]) -> tuple[dict[int, Link], list[Link]]:
    """The forward search. Also gives the candidates left over."""
    most, cost = target.most_parents(_DEFAULT_PARENTS, MOST_PARENTS), target.search.parent_cost
    while True:
        timeline = _trace(target, parents)
        others = target.rejected(timeline, parents)
        if len(parents) >= most or _cannot_improve(target, timeline):
            return parents, others
        hopeful = [_link(target, timeline, link.cause) for link in others[:_REFINED] if link.evidence > cost / 3]
        best = max(hopeful, key=lambda link: link.evidence, default=None)
        if best is None or best.evidence <= cost:
            return parents, others
        parents = parents | {best.cause: best}


def _refitted(target: LabelSearch, parents: dict[int, Link]) -> dict[int, Link]:
    """The backward search."""
    for cause in list(parents):
        parents = _without(parents, cause)
        link = _link(target, _trace(target, parents), cause)
        if link.evidence > target.search.parent_cost or cause in target.required:
            parents[cause] = link
    return parents


def _without_proxy(target: LabelSearch, parents: dict[int, Link]) -> dict[int, Link]:
    """A much weaker cause may only fill the gaps that the others' windows left for it, so try refitting them alone."""
    strongest = max((link.evidence for link in parents.values()), default=0)
    weak = [z for z, link in parents.items() if link.evidence < strongest / 4 and z not in target.required]
    if not weak:
        return parents
    fewer = _refitted(target, _without(parents, min(weak, key=lambda cause: parents[cause].evidence)))
    return max(fewer, parents, key=lambda causes: _score(target, causes))


def _score(target: LabelSearch, parents: Mapping[int, Link]) -> float:
    search, tallies = target.search, target.trace(_table_of(parents), 2 ** len(parents), kept=False).tallies
    cost = search.cell_cost * np.count_nonzero(tallies[1]) + search.parent_cost * len(parents)
    return float(log_likelihoods(*tallies).sum() - cost)


def _without(parents: Mapping[int, Link], cause: int) -> dict[int, Link]:
    return {other: link for other, link in parents.items() if other != cause}


def _table_of(parents: Mapping[int, Link]) -> Tree:
    return table({cause: link.window for cause, link in parents.items()})


def _trace(target: LabelSearch, parents: Mapping[int, Link]) -> Timeline:
    return target.trace(_table_of(parents), 2 ** len(parents))


def _link(target: LabelSearch, timeline: Timeline, cause: int) -> Link:
    cut = target.cut(timeline, Condition(COUNT, cause))
    evidence = cut.gain - target.search.cell_cost * max(cut.new_cells, 1)
    return Link(cause, evidence, True, cut.window, rate_ratio(cut.inside, cut.outside))


def _cannot_improve(target: LabelSearch, timeline: Timeline) -> bool:
    """Whether no larger set of causes can pay for itself, since no cell counts as shorter than a step of the clock."""
    search, events = target.search, timeline.tallies[0].sum()
    ceiling = events * (math.log(max(events, 1) / search.log.resolution) - 1)
    return bool(ceiling - log_likelihoods(*timeline.tallies).sum() <= search.parent_cost + search.cell_cost)
