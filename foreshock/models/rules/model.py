"""The one model behind `poisson`, `pgem`, the ordinal models and `pcim`, which differ only in how they learn."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Floats, Ints, plain
from foreshock.basics.durations import NEVER, SECOND, describe_duration
from foreshock.models.causes import Cause, Edge, Explanation
from foreshock.models.clocks.calendar import WEEK, Zone, zone_table
from foreshock.models.contract import (
    NO_RATE,
    QUANTILE_LEVELS,
    AdaptiveModel,
    Basis,
    FitOptions,
    Forecast,
    Parts,
    Scores,
    State,
)
from foreshock.models.log import Batch, EventLog
from foreshock.models.rules import forecasting, scoring
from foreshock.models.rules.capacity import choose_capacity, recall
from foreshock.models.rules.explaining import MOST_CAUSES, find_causes
from foreshock.models.rules.forest import lay_out, rates_of
from foreshock.models.rules.phrases import describe, describe_any
from foreshock.models.search.history import new_history, row_width
from foreshock.models.search.phases import cut_week
from foreshock.models.search.rates import smoothed
from foreshock.models.search.trees import (
    CLOCK,
    KIND,
    LABEL,
    LEAF,
    Condition,
    Link,
    Rule,
    Split,
    Tree,
    flatten,
    path_to,
    recoded,
)
from foreshock.models.tallying import NO_FLAGS, NO_TALLYING, Tallying

_LARGEST_DRAW = 1 << 18


class RuleModel(AdaptiveModel):
    """A decision tree for each label, whose leaves hold constant rates. See docs/graphical-models.md."""

    def __init__(self, basis: Basis, parts: Parts) -> None:
        self.basis, self._parts = basis, parts
        arrays = parts.arrays
        self._capacity: int = parts.fields["capacity"]
        zone = Zone(plain(arrays["zone_changes"]), plain(arrays["zone_offsets"]))
        self._forest = lay_out(plain(arrays["nodes"]), plain(arrays["roots"]), zone)
        self._situations: dict[int, str] = {}
        self._set_rates()

    @classmethod
    def of(cls, log: EventLog, options: FitOptions, rules: Sequence[Rule], **fields: Any) -> Self:
        """Put together a rule for each of the log's labels."""
        basis = Basis.of(log)
        rules = [*rules, Rule(0, np.zeros((2, 1)))]
        sizes = [rule.tallies.shape[1] for rule in rules]
        nodes, roots = flatten([rule.tree for rule in rules], np.cumsum([0, *sizes[:-1]]).tolist())
        zone = options.zone(log) if (nodes[:, KIND] == CLOCK).any() else zone_table("UTC")
        links = [(effect, *link) for effect, rule in enumerate(rules) for link in rule.links]
        arrays: dict[str, NDArray[Any]] = {
            "nodes": nodes,
            "roots": roots,
            "owners": np.repeat(np.arange(len(rules)), sizes),
            "tallies": np.concatenate([rule.tallies for rule in rules], axis=1),
            "links": np.array(links, np.float64).reshape(-1, 6),
            "zone_changes": zone.changes,
            "zone_offsets": zone.offsets,
        }
        if any(rule.priors is not None for rule in rules):
            priors = (np.zeros(len(rule.tallies.T)) if rule.priors is None else rule.priors for rule in rules)
            arrays["priors"] = np.concatenate(list(priors))
        capacity = choose_capacity(nodes, len(log.names), log.batch.plain())
        return cls(basis, Parts({"capacity": capacity, **fields}, arrays))

    def trees_for(self, names: Sequence[str]) -> list[Tree]:
        """Each label's tests of events, in the codes of another vocabulary, as far as that has their labels."""
        nodes, codes = self._forest.nodes.tolist(), {name: code for code, name in enumerate(names)}
        theirs = [codes.get(name, -1) for name in self.basis.names]

        def tree(node: int) -> Tree:
            *test, yes, no = nodes[node]
            return 0 if test[KIND] in (LEAF, CLOCK) else Split(Condition(*test), tree(yes), tree(no))

        trees = dict(zip(self.basis.names, map(tree, self._forest.roots.tolist()), strict=False))
        return [recoded(trees.get(name, 0), theirs) for name in names]

    @property
    def clock_changes_in_a_wait(self) -> float:
        """How often some rate follows the clock between two events of a key, on average. A forecast stops at each."""
        slots = cut_week(self._parts.arrays["nodes"])[0]
        return np.count_nonzero(np.diff(slots[:, 0])) * self.basis.mean_gap * SECOND / WEEK

    def to_parts(self) -> Parts:
        return self._parts

    @classmethod
    def from_parts(cls, basis: Basis, parts: Parts) -> Self:
        return cls(basis, parts)

    @property
    def width(self) -> int:
        return row_width(self._capacity)

    def advance(
        self, state: State, batch: Batch, keep: Flags | None = None, tallying: Tallying = NO_TALLYING
    ) -> Scores:
        keep = NO_FLAGS if keep is None else plain(keep)
        scores, kept = np.empty((3, len(batch.rows))), np.zeros((np.count_nonzero(keep), self.width), np.int64)
        scoring.advance(self._walk(), state, batch.plain(), keep, tallying, scores=scores, kept=kept)
        return Scores(scores[0], scores[1], scores[2], kept)

    def recall(self, state: State, batch: Batch, keep: Flags | None = None) -> State:
        keep, history = NO_FLAGS if keep is None else plain(keep), new_history(self._capacity, self.basis.unknown)
        kept = np.zeros((np.count_nonzero(keep), self.width), np.int64)
        recall(history, self._forest.needs, state, batch.plain(), keep, kept)
        return kept

    def intensities(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, times - 1, times, labels=self.basis.unknown + 1)[1]

    def integral(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, np.where(state[:, 0] == NEVER, times, state[:, 0]), times)[0]

    def waits(self, state: State, levels: Floats) -> Floats:
        seconds = np.empty(levels.shape)
        forecasting.waits(self._walk(), plain(state), plain(levels), seconds)
        return seconds

    def forecast(self, state: State, factors: Floats, top: int) -> Forecast:
        labels, chances = np.zeros((len(state), top), np.int64), np.full((len(state), top), -1.0)
        waits = np.full((len(state), len(QUANTILE_LEVELS)), np.inf)
        found, sums = Forecast(labels, chances, waits), forecasting.new_chance_sums(self._rates)
        if top:
            forecasting.forecast(self._walk(), sums, plain(state), plain(factors), QUANTILE_LEVELS, found)
        if len(distant := np.flatnonzero(np.isinf(waits).any(axis=1))):
            waits[distant] = self.waits(state[distant], QUANTILE_LEVELS / factors[distant, None])
        return found

    def simulate(self, state: State, until: Ints, rng: np.random.Generator, limit: int) -> Batch:
        allowed, row, draws = np.full(len(state), limit), 0, 2 * len(state) + 16
        parts = [np.zeros((3, 0), np.int64)]
        while row < len(state):
            drawn, numbers = np.empty((3, draws), np.int64), (rng.standard_exponential(draws), rng.random(draws))
            row, size = forecasting.simulate(self._walk(), state, (plain(until), allowed), row, numbers, Batch(*drawn))
            parts.append(drawn[:, :size])
            draws = min(2 * draws, _LARGEST_DRAW)
        return Batch(*np.concatenate(parts, axis=1))

    @property
    def tallies(self) -> Floats:
        """The cells, then the time spent in each phase, which is tallied in place of every resting cell."""
        return np.hstack([self._parts.arrays["tallies"], np.zeros((2, len(self._forest.shares)))])

    def tally_waits(self, state: State, times: Ints, tallying: Tallying) -> None:
        self._look_ahead(state, np.maximum(state[:, 0], tallying.since), times, tallying)

    def with_tallies(self, tallies: Floats) -> Self:
        rest, cells = self._forest.cells[self._forest.rest, :-1].T, len(self._cell_rates)
        seconds = tallies[1, :cells] + np.bincount(rest.ravel(), np.repeat(tallies[1, cells:], rest.shape[1]), cells)
        changed = copy.copy(self)
        # Events may be counted whose wait ended before the tallying began. With no time they would give no finite rate.
        settled = np.array([tallies[0, :cells] * (seconds * SECOND > 0.5), np.maximum(seconds, 0)])
        changed._parts = Parts(self._parts.fields, self._parts.arrays | {"tallies": settled})
        changed._set_rates()
        return changed

    def explain(self, state: State, times: Ints, labels: Ints) -> list[Explanation]:
        leaves, ratios = np.zeros(len(state), np.int64), np.ones((len(state), MOST_CAUSES))
        events = np.zeros((len(state), MOST_CAUSES, 2), np.int64)
        find_causes(self._walk(), self._cell_rates, plain(state), plain(times), plain(labels), (leaves, events, ratios))
        order = np.argsort(-np.abs(np.log(ratios)), axis=1, kind="stable")
        events, ratios = np.take_along_axis(events, order[..., None], 1), np.take_along_axis(ratios, order, 1)
        return [
            Explanation(
                tuple(Cause(z, time, ratio) for (z, time), ratio in zip(found, sizes, strict=True) if ratio != 1),
                self._situation(leaf),
            )
            for leaf, found, sizes in zip(leaves.tolist(), events.tolist(), ratios.tolist(), strict=True)
        ]

    def edges(self) -> list[Edge]:
        names = self.basis.names
        return [
            Link(int(z), evidence, bool(selected), lag, ratio).edge(names, names[int(x)])
            for x, z, evidence, selected, lag, ratio in self._parts.arrays["links"].tolist()
        ]

    def rules(self) -> dict[str, list[str]]:
        nodes, rates, (counts, seconds) = self._forest.nodes, self._cell_rates, self._parts.arrays["tallies"]
        sentences = {}
        for name, (root, end) in zip(self.basis.names[: self.basis.own], pairwise(self._forest.roots), strict=False):
            situations = defaultdict(list)
            for leaf in np.flatnonzero(nodes[root:end, KIND] == LEAF) + root:
                if seconds[nodes[leaf, LABEL]] > 0:
                    situations[nodes[leaf, LABEL]].append(self._situation(leaf))
            sentences[name] = [
                f"Once every {describe_duration(SECOND / rates[cell])}{describe_any(situations[cell])}"
                f" ({counts[cell]:,.0f} seen in {describe_duration(seconds[cell] * SECOND)})."
                for cell in sorted(situations, key=lambda cell: -rates[cell])
            ]
        return sentences

    def _estimate_cells(self) -> Floats:
        """Each cell's rate, from the tallies."""
        (counts, seconds), owners = self._parts.arrays["tallies"], self._parts.arrays["owners"]
        learned = (np.append(self.basis.counts, 0) + 0.5) / self.basis.exposure
        counts = np.where(owners < self.basis.own, counts, 0)
        means = (np.bincount(owners, counts) + 0.5) / (np.bincount(owners, seconds) + 0.5 / learned)
        cells = smoothed(counts, seconds, np.maximum(means[owners], self._parts.arrays.get("priors", 0)))
        cells[owners >= self.basis.own] = NO_RATE
        cells[-1] = self.basis.floor_rate
        return cells

    def _set_rates(self) -> None:
        cells = self._estimate_cells()
        self._cell_rates, self._rates = cells, rates_of(self._forest, cells)

    def _walk(self) -> scoring.Walk:
        """The scratch space is new each time, so threads can share a model."""
        labels = self.basis.unknown
        history, active = new_history(self._capacity, labels), scoring.new_active(labels + 1)
        return scoring.Walk(self._forest, self._rates, history, active)

    def _look_ahead(
        self, state: State, starts: Ints, times: Ints, tallying: Tallying = NO_TALLYING, labels: int = 0
    ) -> tuple[Floats, Floats]:
        found = np.empty(len(state)), np.empty((len(state), labels))
        scoring.look_ahead(self._walk(), plain(state), plain(starts), plain(times), tallying, found)
        return found

    def _situation(self, leaf: int) -> str:
        if leaf not in self._situations:
            self._situations[leaf] = describe(path_to(self._forest.nodes, self._forest.roots, leaf), self.basis.names)
        return self._situations[leaf]
