"""What every search for causes shares: the log's ages, the penalties, the user's constraints and the cycles."""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from foreshock.basics.compiled import Floats, Ints, plain
from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.machine import usable_cores
from foreshock.models.clocks.calendar import WEEK
from foreshock.models.contract import FitOptions
from foreshock.models.log import EventLog
from foreshock.models.search import regions as region
from foreshock.models.search import timeline as loops
from foreshock.models.search.ages import any_event_age, last_event_ages
from foreshock.models.search.axis import Axis
from foreshock.models.search.cutting import BIN, GAIN, Cutter
from foreshock.models.search.cycles import DEPTH, Cycles, unexplained
from foreshock.models.search.history import new_history
from foreshock.models.search.overdue import Stays, bounds
from foreshock.models.search.phases import cells_by_phase, cut_week
from foreshock.models.search.priors import prior_rates
from foreshock.models.search.rates import rate_ratio, smoothed
from foreshock.models.search.timeline import (
    BINS,
    CELL,
    END,
    HITS,
    OLDEST,
    YOUNGEST,
    CycleWeights,
    FlatTree,
    LogArrays,
    Screened,
    Spans,
    Timeline,
    bin_windows,
)
from foreshock.models.search.trees import (
    COUNT,
    EVER,
    KIND,
    LATEST,
    RECENT,
    Condition,
    Link,
    Rule,
    Tree,
    flatten,
    graft,
    memory_needs,
    within,
)
from foreshock.models.search.windows import WindowSplit, best_window

SHORTLIST = 40
"""Only this many of a label's candidate causes, the best on their own, are tried together."""
_EFFECTIVE_WINDOWS = 30
"""Taking the best of all windows wins by chance about as often as the best of this many independent ones."""
_MOST_THREADS = 8
_WORTH_A_THREAD = 3_000
"""Events. The search for a rarer label is mostly Python, so threads would only wait for each other."""
_Result = TypeVar("_Result")


class Structure(NamedTuple):
    tree: Tree
    cells: int
    links: tuple[Link, ...]


Learner = Callable[["LabelSearch"], Structure]


class Search:
    """One log, prepared for learning any of its labels."""

    def __init__(self, log: EventLog, options: FitOptions) -> None:
        self.log, self.options = log, options
        self._arrays = LogArrays._make(plain(getattr(log, name)) for name in LogArrays._fields)
        self.zone = options.zone(log)
        self.flat = CycleWeights(np.tile([0, WEEK], (1, 1)), np.ones(1), self.zone)
        self.cycles = Cycles(log, self.zone)
        self.grid = log.resolution, bin_windows(log.resolution)
        self.cell_cost = 0.5 * math.log(log.counts.sum() + 1)
        self.parent_cost = math.log(_EFFECTIVE_WINDOWS * len(log.names) ** 2)
        self.forbidden, self.required = self._by_effect(options.forbidden), self._by_effect(options.required)
        for cause, effect in sorted(options.forbidden & options.required)[:1]:
            raise InputError(f"the edge {cause} -> {effect} is both forbidden and required")

    @cached_property
    def occurrences(self) -> Ints:
        """Each label's events, context and history included."""
        return np.bincount(self.log.labels, minlength=len(self.log.names) + 1)[:-1]

    @cached_property
    def axis(self) -> Axis:
        return Axis(self.log, self.zone)

    @cached_property
    def last_events(self) -> region.Ages:
        return self.axis.ages([Condition(COUNT, label) for label in range(len(self.log.names))])

    @cached_property
    def last_ages(self) -> Spans:
        return last_event_ages(self.log)

    @cached_property
    def any_age(self) -> Spans:
        return any_event_age(self.log)

    @cached_property
    def fingerprints(self) -> Floats:
        """A number for each label, equal for those that occur at just the same instants."""
        ends = self.log.batch.instant_ends()
        marks = np.random.default_rng(0).random(len(ends))[np.cumsum(ends) - ends]
        return np.bincount(self.log.labels, marks, len(self.log.names)).astype(np.float64)

    def each_label(self, work: Callable[["LabelSearch"], _Result], stage: str) -> list[_Result]:
        """Labels are learned apart, so the number of threads changes nothing."""
        is_common, results = self.occurrences >= _WORTH_A_THREAD, dict[int, _Result]()
        pool = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
        try:
            for each, labels in (pool.map, np.flatnonzero(is_common)), (map, np.flatnonzero(~is_common)):
                for label, result in each(lambda z: (z, work(LabelSearch(self, z))), labels.tolist()):
                    results[label] = result
                    self.options.feedback.progress(stage, len(results) / len(is_common))
        finally:
            pool.shutdown(cancel_futures=True)
        return [results[label] for label in range(len(results))]

    def trace(
        self, label: int, tree: Tree, cells: int, profile: CycleWeights | None = None, kept: bool = True
    ) -> Timeline:
        """Follow a tree through the log. Unless the segments are `kept`, only the tallies are of use."""
        log, nodes = self.log, flatten([tree], [0])[0]
        target = label if label < log.own else len(log.names) + 1  # Context events are never hits.
        if profile is None:
            slots, phases = cut_week(nodes)
            profile = CycleWeights(slots, np.ones(len(phases)), self.zone)
        needs, sees_all = memory_needs(nodes, len(log.names)), bool({LATEST, RECENT} & set(nodes[:, KIND].tolist()))
        history = new_history(int(needs[:, 1].sum()), len(log.names))
        watched = len(log.times) if sees_all else int(self.occurrences @ (needs[:-1, 1] > 0))
        room = 3 * watched + int(log.counts[label]) + log.sequences + self._boundaries(profile) if kept else 0
        while True:
            segments, offsets = np.empty((room + 1, 4), np.int64), np.zeros(log.sequences + 1, np.int64)
            timeline = Timeline(segments, offsets, profile.weights, np.zeros((2, cells)))
            size = loops.trace(self._arrays, target, FlatTree(nodes, needs, sees_all), profile, history, timeline)
            if size <= room or not kept:
                return timeline._replace(segments=segments[:size])
            room = size

    def profile(self, timeline: Timeline) -> CycleWeights:
        """The cycle that the cells' rates leave unexplained, as finely as the log's size can afford."""
        residual = unexplained(self.cycles.by_local_time(timeline))
        for depth in range(DEPTH, 0, -1):
            cells: list[Floats] = []
            nodes, roots = flatten([self.cycles.grow(residual, cells, depth)], [0])
            if len(cells) == 1:
                break
            slots, clocks = cut_week(nodes)
            observed, expected = np.transpose(cells)
            profile = CycleWeights(
                slots, smoothed(observed, expected, 1)[cells_by_phase(nodes, roots, clocks)[:, 0]], self.zone
            )
            if self._boundaries(profile) <= max(50_000, len(self.log.times) // 4):
                return profile
        return self.flat

    def _boundaries(self, profile: CycleWeights) -> int:
        """About how often the log's sequences pass from one phase to another."""
        weekly = np.count_nonzero(np.diff(profile.slots[:, 0]))
        return int(weekly * self.log.exposure * SECOND / WEEK)

    def _by_effect(self, edges: Iterable[tuple[str, str]]) -> list[list[int]]:
        codes = {name: code for code, name in enumerate(self.log.names)}
        causes: list[list[int]] = [[] for _ in codes]
        for cause, effect in sorted(edges):
            if cause in codes and codes.get(effect, len(codes)) < self.log.own:
                causes[codes[effect]].append(codes[cause])
        return causes


class LabelSearch:
    """The search for one label's rule."""

    def __init__(self, search: Search, label: int) -> None:
        self.search, self.label = search, label
        self.required, self.forbidden = search.required[label], search.forbidden[label]
        self._profile = search.flat
        # A label that always shares this one's instant would pass for a cause wherever this one repeats itself.
        allowed = search.fingerprints != search.fingerprints[label]
        allowed[label], allowed[self.forbidden] = True, False
        self._allowed = np.flatnonzero(allowed & (label < search.log.own))

    def learn(self, learner: Learner) -> Rule:
        """Find the causes with the label's cycle held fixed, then let each cell follow the clock where it does."""
        search, cycles = self.search, self.search.cycles
        self._profile = self.own_cycle
        tree, cells, links = learner(self)
        timeline = search.trace(self.label, tree, cells, search.flat)
        if cells > 1 and self._profile is not search.flat:
            # The cycle may have come from a cause, and then it should not weigh on the search.
            self._profile = search.profile(timeline)
            tree, cells, links = learner(self)
            timeline = search.trace(self.label, tree, cells, search.flat)
        segments = timeline.segments

        def instants(cell: int) -> int:
            return len(np.unique(segments[(segments[:, CELL] == cell) & (segments[:, HITS] > 0), END]))

        def ages(cell: int, subject: Condition) -> Ints:
            return self._pieces(timeline, subject, range(cell, cell + 1))[:, YOUNGEST : OLDEST + 1]

        fortnights = cycles.by_local_time(timeline).swapaxes(0, 1) if cycles.possible else None
        return self._finished(tree, Stays(timeline.tallies, instants, ages), fortnights, links)

    def rule(self, tree: Tree, regions: Sequence[Ints], links: Iterable[Link]) -> Rule:
        """Of a tree whose cells hold these regions."""
        cutter, tick = self.cutter, self.cutter.axis.tick

        def instants(cell: int) -> int:
            hit = regions[cell][regions[cell][:, region.HITS] > 0]
            return len(np.unique(hit[:, region.TO] + hit[:, region.SHIFT]))

        def ages(cell: int, subject: Condition) -> Ints:
            return cutter.pieces(regions[cell], subject)[:, YOUNGEST : OLDEST + 1] * tick

        tallies = np.transpose([cutter.tally(each, weighted=False) for each in regions]) * [[1], [tick]]
        fortnights = map(cutter.by_local_time, regions) if self.search.cycles.possible else None
        rule = self._finished(tree, Stays(tallies, instants, ages), fortnights, links)
        return rule._replace(priors=prior_rates(rule.tree, rule.tallies))

    def _finished(self, tree: Tree, stays: Stays, fortnights: Iterable[Floats] | None, links: Iterable[Link]) -> Rule:
        """Each cell follows the clock where it does, and holds only near the ages at which it was seen."""
        tallies: list[Floats] = []
        if fortnights is None:
            leaves: list[Tree] = list(range(stays.tallies.shape[1]))
            tallies = list(stays.tallies.T)
        else:
            leaves = [self.search.cycles.grow(fortnight, tallies) for fortnight in fortnights]
        for cell, limits in bounds(tree, stays).items():
            leaves[cell] = limits.around(leaves[cell], len(tallies)) if limits else len(tallies)
            tallies.append(np.zeros(2))
        return Rule(graft(tree, leaves), np.transpose(tallies) / [[1], [SECOND]], tuple(map(self._with_delay, links)))

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.search.axis, self.label)

    def follow_cycle(self, regions: Sequence[Ints]) -> bool:
        """Have the cutter weigh time by the cycle that a rate for each region leaves unexplained, if there is one."""
        weights = None
        if self.search.cycles.possible:
            weights = self.search.cycles.weights(np.stack([self.cutter.by_local_time(each) for each in regions], 1))
        self.cutter.follow(weights)
        return weights is not None

    def allows(self, cause: int) -> bool:
        return cause in self._allowed

    def most_parents(self, default: int, limit: int) -> int:
        """The cap on causes, for a learner that takes `default` unless asked, and never more than `limit`."""
        asked, needed = self.search.options.max_parents, len(self.required)
        most = min(max(default, needed) if asked is None else asked, limit)
        if needed > most:
            name = self.search.log.names[self.label]
            raise InputError(f"{needed} causes of {name} are required, but it can have at most {most}")
        return most

    def trace(self, tree: Tree, cells: int, kept: bool = True) -> Timeline:
        return self.search.trace(self.label, tree, cells, self._profile, kept)

    @cached_property
    def candidates(self) -> list[int]:
        """The causes worth trying."""
        causes = self._allowed
        if len(causes) > SHORTLIST:
            cutter, ages = self.cutter, self.search.last_events
            self.follow_cycle([cutter.whole])
            found = cutter.rank(cutter.whole, ages._replace(rows=ages.rows[causes]))
            causes = causes[np.argsort(-found[:, GAIN], kind="stable")[:SHORTLIST]]
        return sorted({*causes.tolist(), *self.required})

    def screen(self, timeline: Timeline, ages: Spans, chosen: Sequence[int] | Ints) -> Screened:
        """Try each chosen age on a grid of windows."""
        search, cells, chosen = self.search, timeline.tallies.shape[1], np.asarray(chosen, np.int64)
        longest = int((ages.offsets[chosen + 1] - ages.offsets[chosen]).max(initial=0))
        pieces, sums = np.empty((len(timeline.segments) + longest + 1, 4), np.int64), np.zeros((BINS + 1, cells, 3))
        found = Screened(*np.empty((3, len(chosen))))
        loops.screen(timeline, ages, chosen, search.grid, search.cell_cost, (pieces, sums), found=found)
        return found

    def cut(self, timeline: Timeline, subject: Condition) -> WindowSplit:
        """The exact best window for a test of a label's last event, in all cells."""
        cells, resolution = range(timeline.tallies.shape[1]), self.search.log.resolution
        pieces = self._pieces(timeline, subject, cells)
        return best_window(timeline, pieces, cells, resolution, resolution, self.search.cell_cost)

    def _pieces(self, timeline: Timeline, subject: Condition, cells: range) -> Ints:
        search = self.search
        (spans, offsets), index = (search.any_age, 0) if subject.kind == RECENT else (search.last_ages, subject.label)
        return loops.pieces_of(timeline, spans[offsets[index] : offsets[index + 1]], cells)

    def rejected(self, timeline: Timeline, parents: Container[int]) -> list[Link]:
        """The other candidates, the best first, by what each would add to a timeline's cells."""
        others = [cause for cause in self.candidates if cause not in parents]
        found = self.screen(timeline, self.search.last_ages, others)
        rows = zip(others, found.evidence.tolist(), found.windows.tolist(), found.ratios.tolist(), strict=True)
        links = [Link(cause, evidence, False, int(window), ratio) for cause, evidence, window, ratio in rows]
        return sorted(links, key=lambda link: -link.evidence)

    def _with_delay(self, link: Link) -> Link:
        """The lull before a delayed effect looks like inhibition. Then the edge is the rise that follows."""
        if not link.selected or link.ratio >= 1 or link.cause == self.label or link.window == EVER:
            return link
        cutter, subject = self.cutter, Condition(COUNT, link.cause)
        totals, beyond = cutter.tally(cutter.whole), link.window // cutter.axis.tick + cutter.axis.resolution
        if totals[0] <= self.search.occurrences[link.cause] / 2:
            return link
        found, pieces = cutter.screen(cutter.whole, totals, subject, beyond)
        longer = cutter.best_window(pieces, found[BIN], totals, beyond, self.search.cell_cost)
        cut = cutter.cut(cutter.whole, within(link.cause, link.window), pieces.table)
        lull = np.transpose([cutter.tally(cut.yes), cutter.tally(cut.no)])
        inside = np.array(longer.inside)[:, None]
        ratio, delayed = rate_ratio(inside, np.array(totals)[:, None] - inside), inside[0, 0] - lull[0, 0]
        mostly_follows = delayed > self.search.occurrences[link.cause] / 2 and longer.gain > self.search.parent_cost
        if mostly_follows and longer.window < EVER and ratio > 2 * max(rate_ratio(lull[:, :1], lull[:, 1:]), 1):
            return link._replace(window=longer.window, ratio=ratio)
        return link

    @cached_property
    def own_cycle(self) -> CycleWeights:
        """The label's cycle before any cause explains it."""
        return self.cycle_given(0, 1) if self.search.cycles.possible else self.search.flat

    def cycle_given(self, tree: Tree, cells: int) -> CycleWeights:
        """The label's cycle that a tree leaves unexplained."""
        return self.search.profile(self.search.trace(self.label, tree, cells, self.search.flat))
