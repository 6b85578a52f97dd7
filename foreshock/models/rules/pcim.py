"""The piecewise-constant conditional intensity model (Gunawardana, Meek and Xu, 2011)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.models.contract import FitOptions, PointProcess
from foreshock.models.log import EventLog
from foreshock.models.rules.model import RuleModel
from foreshock.models.search.cutting import BIN, GAIN, SAMPLE, Cut, Tally
from foreshock.models.search.regions import Ages
from foreshock.models.search.search import LabelSearch, Search
from foreshock.models.search.trees import (
    COUNT,
    EVER,
    LAST_BEFORE,
    LATEST,
    RECENT,
    Condition,
    Link,
    Path,
    Rule,
    Split,
    Tree,
)

_MOST_LEAVES, _MOST_DEPTH, _MOST_SEARCHED = 64, 12, 1_000_000
_NEXT_COUNT = {1: 2, 2: 3, 3: 5, 5: 8, 8: 13}
_PRIOR_EVENTS = 0.05
"""The shape of the Gamma prior, whose mean is the rate of the leaf being split."""
_FULL_SCREENS = (0, 1, 3, 6)
"""The depths at which every age is tried. In between, only the `_KEPT_AGES` that did best in the leaf above are."""
_KEPT_AGES = 12
_FINALISTS, _CLOSE = 2, 0.6
"""Of the ages that were ranked on a sample, this many are tried on the whole leaf, if they near the best one's gain."""
_MOST_LABELS_FOR_RECENT = 100
"""A test of any event activates its tree at every event, which costs too much in a large vocabulary."""
_SKETCH_LEAVES = 4
"""Of the first, rough tree, which only tells the label's own cycle from that of its causes."""
_MOST_LEAVES_FOR_PROXIES = 12
"""A larger tree hardly ever does as well without a cause, and is dear to try."""
_MANY_EPISODES = 5
"""With fewer, a split must pay as if each episode were one event."""
_STILL_BEST = 0.75
"""An earlier tree is followed if its first split gains this share of what the best now does."""
_FEWEST_EVENTS = 3


class Pcim(RuleModel):
    """A decision tree for each label, over ages, counts, delays, orders, the latest label and the clock.

    It grows greedily, so it misses causes that act only together and show nothing alone.
    """

    name = "pcim"

    @classmethod
    def fit(cls, log: EventLog, options: FitOptions) -> PointProcess:
        return cls.of(log, options, grow_rules(log, options))

    def refit(self, log: EventLog, options: FitOptions) -> PointProcess:
        return self.of(log, options, grow_rules(log, options, self))


def grow_rules(log: EventLog, options: FitOptions, start: RuleModel | None = None) -> list[Rule]:
    """A split of the `start` that still pays is kept unsearched. Of a long log, the rest only sets the rates."""
    sample, starts = log.sample(_MOST_SEARCHED), start.trees_for(log.names) if start else [0] * len(log.names)
    if sample is log:
        return Search(log, options).each_label(lambda x: x.rule(*_grown(x, starts[x.label])), "Growing trees")
    found = Search(sample, options).each_label(lambda x: _grown(x, starts[x.label])[::2], "Growing trees")

    def counted(target: LabelSearch) -> Rule:
        tree, links = found[target.label]
        return target.rule(tree, target.cutter.leaves(tree, target.cutter.whole), links)

    return Search(log, options).each_label(counted, "Counting events")


def leaf_score(count: float, exposure: float, alpha: float, beta: float, log_kappa: float) -> float:
    """The log marginal likelihood of a leaf under a Gamma(alpha, beta) prior, where each leaf has prior odds kappa."""
    prior = alpha * math.log(beta) - math.lgamma(alpha)
    return log_kappa + prior + math.lgamma(alpha + count) - (alpha + count) * math.log(beta + exposure)


def _grown(target: LabelSearch, start: Tree) -> tuple[Tree, list[Ints], list[Link]]:
    """The tests of events, found with the label's cycle held fixed; the region of each leaf; and the causes."""
    if target.search.log.counts[target.label] < _FEWEST_EVENTS and not target.required:
        return 0, [target.cutter.whole], []
    if target.follow_cycle([target.cutter.whole]):
        # The cycle may have come from a cause, and then it should not weigh on the search.
        sketch = start if isinstance(start, Split) else _Growth(target, 0, _SKETCH_LEAVES).root.tree(count())
        target.follow_cycle(target.cutter.leaves(_top(sketch), target.cutter.whole))
    growth = _Growth(target, start, _MOST_LEAVES)
    growth.drop_proxies()
    return growth.root.tree(count()), [leaf.region for leaf in growth.root.leaves()], growth.links()


class _Offer(NamedTuple):
    """The best split of a leaf."""

    cut: Cut
    yes: Tally
    no: Tally
    gain: float
    ahead: float = 0
    """What a second split, just below the window, will add."""


@dataclass(eq=False)
class _Node:
    region: Ints
    tally: Tally
    path: Path = ()
    start: Tree = 0
    """What an earlier tree did from here on."""
    promising: list[Condition] = field(default_factory=list)
    screened: Sequence[tuple[Condition, list[float]]] = ()
    """The ages that did best here, and how."""
    offer: _Offer | None = None
    sides: tuple["_Node", ...] = ()

    def nodes(self) -> Iterator["_Node"]:
        yield self
        for side in self.sides:
            yield from side.nodes()

    def leaves(self) -> list["_Node"]:
        return [node for node in self.nodes() if not node.sides]

    def tree(self, cells: Iterator[int]) -> Tree:
        if self.offer is None or not self.sides:
            return next(cells)
        return Split(self.offer.cut.test, self.sides[0].tree(cells), self.sides[1].tree(cells))


class _Growth:
    """A tree in which the leaf with most to gain is split first."""

    def __init__(self, target: LabelSearch, start: Tree, most_leaves: int) -> None:
        self._target, self._cutter, self._search = target, target.cutter, target.search
        self._most, self._causes = target.most_parents(_MOST_LEAVES, _MOST_LEAVES), set[int]()
        self._subjects = [Condition(COUNT, cause) for cause in target.candidates]
        # These two see every label, so they would carry an edge that the user has ruled out.
        self._sees_all = not target.forbidden and target.search.options.max_parents is None
        if self._sees_all:
            self._subjects += [Condition(LATEST, cause) for cause in target.candidates]
            self._subjects += [Condition(RECENT)] * (len(target.search.log.names) <= _MOST_LABELS_FOR_RECENT)
        self._ages = self._cutter.axis.ages(self._subjects)
        self._rows = {subject: row for row, subject in enumerate(self._subjects)}
        self._familiar = [
            test for test in dict.fromkeys(t._replace(high=0) for t in _tests(start)) if test in self._rows
        ]
        self.root = _Node(self._cutter.whole, self._cutter.tally(self._cutter.whole), start=start)
        for cause in target.required:
            self._force(cause)
        waiting = fresh = self.root.leaves()
        size = len(waiting)
        while size < most_leaves:
            for leaf in fresh:
                leaf.offer = self._best_offer(leaf)
            if not (waiting := [leaf for leaf in waiting if leaf.offer]):
                break
            best = max(waiting, key=lambda leaf: _gain(leaf.offer))
            fresh = [best]
            if best.offer and self._allows(best.offer.cut.test):
                fresh, size = self._split(best, best.offer), size + 1
                waiting = [leaf for leaf in waiting if leaf is not best] + fresh

    def links(self, rejected: bool = True) -> list[Link]:
        """The first split by a cause is its broadest effect, and gives the edge its sign and lag."""
        links: dict[int, Link] = {}
        for node in sorted(self.root.nodes(), key=lambda node: len(node.path)):
            if node.offer and node.sides and node.offer.cut.test.kind != RECENT:
                cut, yes, no, gain, _ = node.offer
                link = links.get(cut.test.label, Link(cut.test.label, 0, True, cut.test.high, _ratio(yes, no)))
                links[link.cause] = link._replace(evidence=link.evidence + gain - self._search.cell_cost)
        tried = [(leaf, *each) for leaf in self.root.leaves() for each in leaf.screened] if rejected else []
        for leaf, subject, found in sorted(tried, key=lambda each: -each[2][GAIN]):
            if subject.kind != RECENT and subject.label not in links:
                links[subject.label] = self._rejected(leaf, subject.label, found)
        return list(links.values())

    def drop_proxies(self) -> None:
        """Drop each cause that the tree does as well without: an early split often stands in for a later one."""
        if not 2 < len(self.root.leaves()) <= _MOST_LEAVES_FOR_PROXIES:
            return
        for link in sorted(self.links(rejected=False), key=lambda link: link.evidence):
            variants = [self._without(self.root, link.cause, side) for side in (0, 1)]
            best = max(variants, key=self._score)
            tested = {test.label for leaf in best.leaves() for test, _ in leaf.path}
            if self._score(best) >= self._score(self.root) and tested.issuperset(self._target.required):
                self.root = best

    def _without(self, node: _Node, cause: int, side: int, like: _Node | None = None) -> _Node:
        """The tree in which every test of a cause gets the same answer. The node grows `like` another, or itself."""
        like = like or node
        if like.offer is None or not like.sides:
            return _Node(node.region, node.tally, node.path, screened=like.screened)
        test = like.offer.cut.test
        if test.label == cause or (test.kind == LAST_BEFORE and not _can_order(test, node.path)):
            return self._without(node, cause, side, like.sides[side])
        offer = like.offer if like is node else self._offer(self._cutter.cut(node.region, test))
        sides = node.sides if like is node else _sides(node, offer)
        new = (self._without(ours, cause, side, theirs) for ours, theirs in zip(sides, like.sides, strict=True))
        return _Node(node.region, node.tally, node.path, offer=offer, sides=tuple(new))

    def _score(self, root: _Node) -> float:
        return sum(self._fit(leaf.tally) - self._search.cell_cost - self._search.parent_cost for leaf in root.leaves())

    def _fit(self, tally: Tally) -> float:
        return tally[0] * math.log(tally[0] / max(tally[1], self._cutter.axis.resolution)) if tally[0] else 0.0

    def _force(self, cause: int) -> None:
        """Split by a cause in the leaf where it gains most, however little that is."""
        offers = [(leaf, self._exact(leaf, [Condition(COUNT, cause)], forced=True)) for leaf in self.root.leaves()]
        leaf, offer = max(((leaf, offer) for leaf, offer in offers if offer), key=lambda pair: pair[1].gain)
        self._split(leaf, offer)

    def _best_offer(self, leaf: _Node) -> _Offer | None:
        if len(leaf.path) >= _MOST_DEPTH or leaf.tally[0] < _FEWEST_EVENTS:
            return None
        known = None
        if isinstance(leaf.start, Split) and self._fits_here(subject := leaf.start.condition._replace(high=0), leaf):
            if leaf.path and self._pays(known := self._offer(self._cutter.cut(leaf.region, leaf.start.condition))):
                return known
            known = self._exact(leaf, [subject])
        offers = [self._exact(leaf, self._finalists(leaf))]
        offers += [self._exact(leaf, [test]) for test in _order_tests(leaf.path)]
        best = max(filter(self._pays, offers), key=_gain, default=None)
        if self._pays(known) and _gain(known) >= _STILL_BEST * _gain(best):
            return known
        leaf.start = 0
        if not leaf.path:
            self._familiar = []
        return best

    def _finalists(self, leaf: _Node) -> list[Condition]:
        """Rank the ages on a sample, and note for the leaf how each did."""
        subjects = self._subjects if len(leaf.path) in _FULL_SCREENS or not leaf.promising else leaf.promising
        if self._familiar and leaf.path and leaf.promising:
            subjects = list(dict.fromkeys(leaf.promising + self._familiar[:_KEPT_AGES]))
        if len(self._causes) >= self._most:
            subjects = list(filter(self._allows, subjects))
        times, limits, rows = self._ages
        found = self._cutter.rank(leaf.region, Ages(times, limits, rows[[self._rows[s] for s in subjects]]))
        ranked = np.argsort(-found[:, GAIN], kind="stable")[:_KEPT_AGES].tolist()
        leaf.promising = [subjects[row] for row in ranked]
        leaf.screened = list(zip(leaf.promising, found[ranked].tolist(), strict=True))
        hopeful = leaf.screened[: _FINALISTS if len(leaf.region) > SAMPLE else 1]
        least = max(self._search.parent_cost / 2, _CLOSE * found[:, GAIN].max(initial=0))
        return [subject for subject, each in reversed(hopeful) if each[GAIN] > least]

    def _rejected(self, leaf: _Node, cause: int, found: list[float]) -> Link:
        gain, place, events, exposure = found
        ratio = _ratio((events, exposure), (max(leaf.tally[0] - events, 0), max(leaf.tally[1] - exposure, 0)))
        evidence = min(gain, self._search.parent_cost) - self._search.cell_cost
        return Link(cause, evidence, False, self._cutter.window(place), ratio)

    def _exact(self, leaf: _Node, subjects: Sequence[Condition], forced: bool = False) -> _Offer | None:
        """The best split of the whole leaf by one of these, if it may pay or is forced. The likeliest comes last."""
        cutter, best, least = self._cutter, None, -1 if forced else self._search.parent_cost / 2
        for subject in subjects:
            found, pieces = cutter.screen(leaf.region, leaf.tally, subject)
            if found[GAIN] > least:
                least, best = found[GAIN], subject
        if best is None:
            return None
        if best is not subjects[-1]:
            found, pieces = cutter.screen(leaf.region, leaf.tally, best)
        if best.kind == LAST_BEFORE:
            return self._offer(cutter.cut(leaf.region, best._replace(high=EVER), pieces.table))
        narrowest, search = best.low // cutter.axis.tick + cutter.axis.resolution, self._search
        window, gain, inside, peak, peak_gain = cutter.best_window(
            pieces, found[BIN], leaf.tally, narrowest, search.cell_cost
        )
        if peak_gain - 2 * search.parent_cost > max(gain, search.parent_cost) and len(leaf.path) + 1 < _MOST_DEPTH:
            offer = self._offer(cutter.cut(leaf.region, best._replace(high=peak), pieces.table))
            return offer._replace(ahead=peak_gain - offer.gain)
        test, outside = best._replace(high=window), (leaf.tally[0] - inside[0], max(leaf.tally[1] - inside[1], 0))
        if forced or self._likely(test, inside, outside, gain):
            return self._offer(cutter.cut(leaf.region, test, pieces.table))
        return None

    def _offer(self, cut: Cut) -> _Offer:
        yes, no = self._cutter.tally(cut.yes), self._cutter.tally(cut.no)
        return _Offer(cut, yes, no, self._fit(yes) + self._fit(no) - self._fit((yes[0] + no[0], yes[1] + no[1])))

    def _allows(self, subject: Condition) -> bool:
        return subject.kind == RECENT or subject.label in self._causes or len(self._causes) < self._most

    def _fits_here(self, subject: Condition, leaf: _Node) -> bool:
        """Whether a test of an earlier tree is one that this search could choose."""
        if subject.kind == LAST_BEFORE:
            return _can_order(subject, leaf.path)
        if subject.kind == RECENT:
            return subject in self._rows
        return (
            (subject.kind == COUNT or self._sees_all) and self._target.allows(subject.label) and self._allows(subject)
        )

    def _pays(self, offer: _Offer | None) -> bool:
        if offer is None:
            return False
        return self._likely(offer.cut.test, offer.yes, offer.no, _gain(offer), offer.ahead > 0) and self._recurs(offer)

    def _likely(self, test: Condition, yes: Tally, no: Tally, gain: float, more_ahead: bool = False) -> bool:
        whole = yes[0] + no[0], yes[1] + no[1]
        alpha, beta, log_kappa = _PRIOR_EVENTS, _PRIOR_EVENTS * whole[1] / whole[0], -self._search.parent_cost
        if test.label not in self._causes and gain <= self._search.cell_cost - log_kappa:
            return False  # An edge needs as much evidence here as in every other model.
        inside, outside, unsplit = (leaf_score(*tally, alpha, beta, log_kappa) for tally in (yes, no, whole))
        return more_ahead or inside + outside > unsplit

    def _recurs(self, offer: _Offer) -> bool:
        """One incident across a fleet is one observation, which any long window can fence off by its date."""
        if not self._search.log.open_ended:  # Each key may run on a clock of its own.
            return True
        busier = offer.yes[0] * offer.no[1] > offer.no[0] * offer.yes[1]
        region, (events, _) = (offer.cut.yes, offer.yes) if busier else (offer.cut.no, offer.no)
        episodes = self._cutter.episodes(region, offer.cut.test.high, _MANY_EPISODES)
        return episodes >= _MANY_EPISODES or _gain(offer) * episodes > self._search.parent_cost * events

    def _split(self, leaf: _Node, offer: _Offer) -> list[_Node]:
        test, leaf.offer, leaf.sides = offer.cut.test, offer, _sides(leaf, offer)
        self._causes |= {test.label} - {-1}
        following = list(_next_tests(test._replace(high=0), test.high))
        if new := [subject for subject in following if subject not in self._rows]:
            self._rows |= {subject: len(self._subjects) + place for place, subject in enumerate(new)}
            self._subjects += new
            self._ages = self._ages._replace(rows=np.vstack([self._ages.rows, self._cutter.axis.ages(new).rows]))
        starts = leaf.start[1:] if isinstance(leaf.start, Split) else (0, 0)
        if offer.ahead and not isinstance(starts[0], Split):
            starts = Split(test, 0, 0), starts[1]
        for side, start in zip(leaf.sides, starts, strict=True):
            side.start = start
            side.promising = list(dict.fromkeys(leaf.promising + following)) if leaf.promising else []
        return list(leaf.sides)


def _gain(offer: _Offer | None) -> float:
    return offer.gain + offer.ahead if offer else 0


def _top(tree: Tree, depth: int = _SKETCH_LEAVES - 1) -> Tree:
    """Down to a depth, and without tests of order."""
    if isinstance(tree, Split) and depth and tree.condition.kind in (COUNT, LATEST, RECENT):
        return Split(tree.condition, _top(tree.yes, depth - 1), _top(tree.no, depth - 1))
    return 0


def _tests(tree: Tree) -> list[Condition]:
    return [tree.condition, *_tests(tree.yes), *_tests(tree.no)] if isinstance(tree, Split) else []


def _sides(node: _Node, offer: _Offer) -> tuple[_Node, _Node]:
    test, yes, no = offer.cut
    return _Node(yes, offer.yes, (*node.path, (test, True))), _Node(no, offer.no, (*node.path, (test, False)))


def _ratio(inside: Tally, outside: Tally) -> float:
    """Of the two rates. Half an event, shared out by exposure, keeps it finite."""
    share = inside[1] / max(inside[1] + outside[1], 1e-300)
    prior = 0.5 * share * (1 - share) + 1e-300
    return (inside[0] * (1 - share) + prior) / (outside[0] * share + prior)


def _present(path: Path) -> list[int]:
    """The labels that a path has found within a window, the last test's last; none once it has tested an order."""
    if any(test.kind == LAST_BEFORE for test, _ in path):
        return []
    return list(dict.fromkeys(test.label for test, holds in path if holds and test.kind == COUNT and not test.low))


def _can_order(test: Condition, path: Path) -> bool:
    return {test.label, test.other} <= set(_present(path))


def _order_tests(path: Path) -> list[Condition]:
    """An order is tried just after the second of its labels is found."""
    *earlier, last = _present(path) or [-1]
    return [Condition(LAST_BEFORE, *sorted((z, last))) for z in earlier[-2:] if last not in _present(path[:-1])]


def _next_tests(subject: Condition, window: int) -> Iterator[Condition]:
    """Tests that become worth trying once this one has paid: of a higher count, and of events beyond its window."""
    if subject.kind == LATEST:
        yield Condition(COUNT, subject.label, _NEXT_COUNT[1])
    elif subject.kind == COUNT and not subject.low:
        if subject.other in _NEXT_COUNT:
            yield subject._replace(other=_NEXT_COUNT[subject.other])
        if subject.other == 1 and window < EVER:
            yield subject._replace(low=window)
    elif subject.kind == COUNT and subject.other < 3:
        yield subject._replace(other=subject.other + 1)
