"""The multivariate Hawkes process: every event adds to the rates of the labels that it excites."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, plain
from foreshock.basics.durations import NEVER, SECOND, describe_duration
from foreshock.models.causes import Cause, Edge, Explanation
from foreshock.models.clocks.calendar import Zone
from foreshock.models.clocks.weekly import HOURS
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
from foreshock.models.hawkes import forecasting, sampling, scoring
from foreshock.models.hawkes.baselines import BaselineRates
from foreshock.models.hawkes.design import StageShares
from foreshock.models.hawkes.fit import TUNABLE, Parameters, learn
from foreshock.models.hawkes.summaries import Kernel, describe_cycle, summarise
from foreshock.models.log import Batch, EventLog
from foreshock.models.tallying import NO_FLAGS, NO_TALLYING, Tallying

_PRIOR_EVENTS = 0.5
_LEAST_RATIO = 1.1
_MOST_CAUSES = 3
_TRIAL_EVENTS = 2_000
"""Of one label."""


class Hawkes(AdaptiveModel):
    """Each edge is a sum of exponential decays, over time scales that the log suggests.

    Cost: a float of state, and a few multiplications an event, for each (cause, scale) in use.
    Weakness: effects only add up, so it cannot say "only when both" or "less often after".
    """

    name = "hawkes"
    tunable = TUNABLE
    stages: ClassVar[tuple[int, ...]] = (0,)

    def __init__(self, basis: Basis, learned: Parameters, timezone: str) -> None:
        self.basis, self._learned, self._timezone = basis, learned, timezone
        counts, exposures = learned.tallies
        parameters = (counts + _PRIOR_EVENTS) / (exposures + _PRIOR_EVENTS / learned.fitted)
        rates, weights = np.split(parameters, [basis.unknown])
        rates[basis.own :] = NO_RATE
        shapes = np.ones((basis.unknown + 1, HOURS))
        shapes[learned.cyclic] = learned.shapes
        zone = Zone(learned.zone_changes, learned.zone_offsets)
        self._baselines = BaselineRates.of(np.r_[rates, basis.floor_rate], shapes, zone)
        self._traces, self._terms = scoring.lay_out(learned.terms, weights, learned.scales, basis.unknown)
        self._depth = int(self._traces.stage.max(initial=0)) + 1

    @classmethod
    def fit(cls, log: EventLog, options: FitOptions) -> Self:
        return cls(Basis.of(log), learn(log, options, cls.stages), options.timezone)

    @classmethod
    def trial(cls, early: EventLog, late: EventLog, options: FitOptions) -> Self:
        return cls(Basis.of(early), learn(early, options, cls.stages, _TRIAL_EVENTS), options.timezone)

    def to_parts(self) -> Parts:
        return Parts({"timezone": self._timezone}, self._learned._asdict())

    @classmethod
    def from_parts(cls, basis: Basis, parts: Parts) -> Self:
        learned = Parameters(**{name: plain(array) for name, array in parts.arrays.items()})
        return cls(basis, learned, parts.fields["timezone"])

    @property
    def width(self) -> int:
        return int(self._traces.last_seen.max()) + 1

    def advance(
        self, state: State, batch: Batch, keep: Flags | None = None, tallying: Tallying = NO_TALLYING
    ) -> Scores:
        keep = NO_FLAGS if keep is None else keep
        scores, kept = np.zeros((3, len(batch.rows))), np.empty((np.count_nonzero(keep), self.width), np.int64)
        mass = state.view(np.float64)
        scoring.advance(self._process(), state, mass, batch.plain(), plain(keep), tallying, scores=scores, kept=kept)
        return Scores(scores[0], scores[1], scores[2], kept)

    def intensities(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, times, by_label=True)[1]

    def integral(self, state: State, times: Ints) -> Floats:
        return self._look_ahead(state, times, by_label=False)[0]

    def _look_ahead(self, state: State, times: Ints, by_label: bool) -> tuple[Floats, Floats, Floats]:
        (mass, latest), rows = _view(state), len(state)
        rates, flows = (np.empty((rows, size * by_label)) for size in (self.basis.unknown + 1, len(self._traces.scale)))
        found = np.empty(rows), rates, flows
        scoring.look_ahead(self._process(), mass, np.where(latest == NEVER, times, latest), plain(times), found)
        return found

    def _process(self) -> scoring.Process:
        """New for each call, so that threads can share a model."""
        shares = StageShares.of(self._learned.scales, self._depth)
        return scoring.Process(self._traces, self._terms, self._baselines, shares)

    @cached_property
    def _grid(self) -> forecasting.Grid:
        return forecasting.Grid.over(self._learned.scales, self._depth)

    def waits(self, state: State, levels: Floats) -> Floats:
        seconds, pooled = np.full(levels.shape, np.inf), np.zeros((len(self._learned.scales), self._depth))
        forecasting.waits(self._process(), self._grid, pooled, _view(state), plain(levels), seconds)
        return seconds

    def forecast(self, state: State, factors: Floats, top: int) -> Forecast:
        chances = np.zeros((len(state), self.basis.unknown))
        forecasting.chances(self._process(), self._grid, _view(state), plain(factors), self._learned.cyclic, chances)
        return Forecast.of(chances, self.waits(state, QUANTILE_LEVELS / factors[:, None]), top)

    def simulate(self, state: State, until: Ints, rng: np.random.Generator, limit: int) -> Batch:
        offspring = sampling.Offspring.of(self._traces, self._terms, self._baselines)
        events = sampling.simulate(self._process(), offspring, _view(state), plain(until), rng, int(limit))
        drawn = Batch._make(events.T.copy())
        self.advance(state, drawn)
        return drawn

    @property
    def tallies(self) -> Floats:
        """An event counts towards each term by that term's share of its intensity: EM, one event at a time."""
        return self._learned.tallies.copy()

    def tally_waits(self, state: State, times: Ints, tallying: Tallying) -> None:
        probes = Batch(np.arange(len(state)), np.full(len(state), self.basis.unknown), np.maximum(state[:, 0], times))
        self.advance(state.copy(), probes, tallying=tallying)

    def with_tallies(self, tallies: Floats) -> Self:
        return type(self)(self.basis, self._learned._replace(tallies=tallies.copy()), self._timezone)

    def explain(self, state: State, times: Ints, labels: Ints) -> list[Explanation]:
        """A cause stands for all recent events of its label, and carries the time of the latest."""
        terms, (_, totals, flows) = self._terms, self._look_ahead(state, times, by_label=True)
        explanations = []
        for row, label in enumerate(labels):
            own, rate = slice(*terms.of_effect[label : label + 2]), totals[row, label]
            added = np.bincount(self._learned.terms[own, 1], terms.weight[own] * flows[row, terms.trace[own]])
            ratios = rate / np.maximum(rate - added, rate * 1e-12)
            causes = tuple(
                Cause(int(cause), int(state[row, self._traces.last_seen[cause]]), float(ratios[cause]))
                for cause in np.argsort(-ratios, kind="stable")[:_MOST_CAUSES]
                if ratios[cause] >= _LEAST_RATIO
            )
            ages = (f"{describe_duration(times[row] - c.time)} after {self.basis.names[c.label]}" for c in causes)
            explanations.append(Explanation(causes, " and ".join(ages)))
        return explanations

    def _kernel(self, cause: int, effect: int) -> Kernel | None:
        own = slice(*self._terms.of_effect[effect : effect + 2])
        _, causes, scales, stages = self._learned.terms[own].T
        passed = self._grid.passed[:, scales, stages] @ (self._terms.weight[own] * (causes == cause))
        cause_rate, effect_rate = self.basis.counts[[self.basis.source_of(cause), effect]] / self.basis.exposure
        return summarise(self._grid.waits, passed, cause_rate, effect_rate, self._baselines.rates[effect])

    def edges(self) -> list[Edge]:
        names, edges = self.basis.names, []
        for (effect, cause, selected), nats in zip(
            self._learned.candidates.tolist(), self._learned.evidence.tolist(), strict=True
        ):
            edge = Edge(names[cause], names[effect], nats, bool(selected))
            kernel = self._kernel(cause, effect) if selected else None
            edges.append(edge._replace(sign=1, lag=kernel.lag, ratio=kernel.ratio) if kernel else edge)
        return edges

    def rules(self) -> dict[str, list[str]]:
        names, baselines = self.basis.names, self._baselines
        rules = {
            name: [f"Once every {describe_duration(SECOND / baselines.rates[x])} on its own."]
            for x, name in enumerate(names[: self.basis.own])
        }
        for label in self._learned.cyclic:
            rules[names[label]].append(describe_cycle(baselines.hourly[label], self._timezone))
        for effect, cause in np.unique(self._learned.terms[:, :2], axis=0).tolist():
            if kernel := self._kernel(cause, effect):
                rules[names[effect]].append(kernel.describe(names[cause]))
        return rules


class HawkesKernels(Hawkes):
    """Each edge is a mixture of gamma densities, so it can rise late, peak twice or stop abruptly.

    Cost: up to twelve floats of state for each (cause, scale) in use, and a fit several times slower.
    Weakness: as `Hawkes`, and no peak is narrower than about a third of its delay.
    """

    name = "hawkes-kernels"
    stages = (0, 1, 3, 5, 7, 9, 11)


def _view(state: State) -> scoring.StateView:
    return plain(state).view(np.float64), state[:, 0].copy()
