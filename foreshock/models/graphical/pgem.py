"""The proximal graphical event model (Bhattacharjya, Subramanian and Gao, 2018)."""

import math
from collections.abc import Mapping
from typing import Self

from foreshock.models.contract import FitOptions
from foreshock.models.graphical.engine import RuleModel
from foreshock.models.graphical.rates import log_likelihoods, rate_ratio
from foreshock.models.graphical.search import Search, Structure, Target
from foreshock.models.graphical.timeline import Timeline
from foreshock.models.graphical.trees import COUNT, Condition, Link, Split, Tree, within
from foreshock.models.log import EventLog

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


def learn_windows(target: Target) -> Structure:
    """Add causes while the score rises; refit each window given the others, dropping what no longer pays; repeat."""
    most, cost = target.most_parents(_DEFAULT_PARENTS, MOST_PARENTS), target.search.parent_cost
    parents: dict[int, Link] = {}
    for cause in target.required:
        parents[cause] = _link(target, _trace(target, parents), cause)
    settled = False
    for rounds_left in range(_ROUNDS, -1, -1):
        while True:
            timeline = _trace(target, parents)
            others = target.rejected(timeline, parents)
            if len(parents) >= most or not rounds_left or _beyond_improving(target, timeline):
                break
            hopeful = [_link(target, timeline, link.cause) for link in others[:_REFINED] if link.evidence > cost / 3]
            best = max(hopeful, key=lambda link: link.evidence, default=None)
            if best is None or best.evidence <= cost:
                break
            parents[best.cause], settled = best, False
        if settled or len(parents) < 2 or not rounds_left:
            break
        for cause in list(parents):
            del parents[cause]
            link = _link(target, _trace(target, parents), cause)
            if link.evidence > cost or cause in target.required:
                parents[cause] = link
        settled = True
    return Structure(_table_of(parents), 2 ** len(parents), (*parents.values(), *others))


def _table_of(parents: Mapping[int, Link]) -> Tree:
    return table({cause: link.window for cause, link in parents.items()})


def _trace(target: Target, parents: Mapping[int, Link]) -> Timeline:
    return target.trace(_table_of(parents), 2 ** len(parents))


def _link(target: Target, timeline: Timeline, cause: int) -> Link:
    cut = target.cut(timeline, Condition(COUNT, cause))
    evidence = cut.gain - target.search.cell_cost * max(cut.new_cells, 1)
    return Link(cause, evidence, True, cut.window, rate_ratio(cut.inside, cut.outside))


def _beyond_improving(target: Target, timeline: Timeline) -> bool:
    """Whether no larger set of causes can pay for itself, since no cell counts as shorter than a step of the clock."""
    search, events = target.search, timeline.tallies[0].sum()
    ceiling = events * (math.log(max(events, 1) / search.log.resolution) - 1)
    return bool(ceiling - log_likelihoods(*timeline.tallies).sum() <= search.parent_cost + search.cell_cost)
