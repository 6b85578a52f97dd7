"""What every model offers. Detectors, forecasts, risk, evaluation and simulation use nothing else.

A model gives each label's intensity: its rate per second, given the key's strict past. Events of
a key at one instant do not see each other. Label codes index `basis.names`; the code
`basis.unknown` stands for any other label and always has a small positive rate.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Floats, Ints
from foreshock.basics.durations import FOREVER, NEVER, SECOND
from foreshock.basics.progress import SILENT, Feedback
from foreshock.models.causes import Edge, Explanation
from foreshock.models.clocks.calendar import Zone, zone_table
from foreshock.models.log import LINKED, Batch, EventLog
from foreshock.models.tallying import NO_TALLYING, Tallying

State = Ints
"""A row of fixed width for each key, so that rows can be copied, stored and reused freely.

Column 0 is the time of the key's latest instant, or `NEVER`. The rest is the model's own, and may
be viewed as floats.
"""

QUANTILES = np.array([0.1, 0.5, 0.9])
QUANTILE_LEVELS = -np.log1p(-QUANTILES)
"""The integral at which a wait reaches each quantile."""
NO_RATE = 1e-100
"""The intensity of a context label."""
_BISECTIONS, _QUADRATURE_NODES = 30, 32


def after(times: Ints, waits: Floats) -> Ints:
    """Times plus waits in seconds: at least a nanosecond later, and `FOREVER` at most."""
    steps = np.clip(np.ceil(waits * SECOND), 1, 2.0**62).astype(np.int64)
    later: Ints = np.minimum(times + steps, FOREVER)
    return later


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    seed: int = 0
    device: str = "auto"
    timezone: str = "UTC"
    time_budget: float | None = None
    """Seconds that an iterative fit may take; it then keeps its best so far."""
    max_parents: int | None = None
    forbidden: frozenset[tuple[str, str]] = frozenset()
    """Edges, as (cause, effect) label names."""
    required: frozenset[tuple[str, str]] = frozenset()
    tuning: Mapping[str, str] = field(default_factory=dict)
    """Settings of one model; its `tunable` lists their names."""
    feedback: Feedback = SILENT
    holidays: tuple[date, ...] = ()

    def zone(self, log: EventLog) -> Zone:
        """The clock that the log's cycles follow."""
        return zone_table(self.timezone, self.holidays) if log.dated else zone_table("UTC")

    def within(self, share: float, started: float | None = None) -> Self:
        """For a stage that must end by this share of the time budget, which runs from now or from when it `started`."""
        spent = 0 if started is None else time.monotonic() - started
        return self if self.time_budget is None else replace(self, time_budget=share * self.time_budget - spent)


@dataclass(frozen=True, eq=False)
class Basis:
    """What every model remembers of the log that it learned from."""

    names: tuple[str, ...]
    counts: Ints
    """Scored events of each label."""
    openers: Ints
    """Sequences that began with each label."""
    exposure: float
    resolution: int
    dated: bool
    context: int = 0
    """As in `EventLog`. These labels have next to no intensity, so every rate and integral is of a key's own."""

    @classmethod
    def of(cls, log: EventLog) -> Self:
        openers = np.bincount(log.labels[log.offsets[:-1]], minlength=len(log.names))
        openers[log.own :] = 0
        exposure = max(log.exposure, log.resolution / SECOND)
        return cls(log.names, log.counts, openers, exposure, log.resolution, log.dated, log.context)

    @property
    def own(self) -> int:
        return len(self.names) - self.context

    def source_of(self, label: int) -> int:
        """The label that a context label is a copy of; any other is its own."""
        return label if label < self.own else self.names.index(self.names[label].removesuffix(LINKED))

    @property
    def unknown(self) -> int:
        return len(self.names)

    @property
    def floor_rate(self) -> float:
        """The rate of a label never seen: half an event in all the time observed."""
        return 0.5 / self.exposure

    @property
    def mean_gap(self) -> float:
        """Seconds between a key's events, on average."""
        return self.exposure / max(int(self.counts.sum()), 1)


class Scores(NamedTuple):
    """For each event of a batch. At a key's first instant the rates are positive but mean nothing."""

    own: Floats
    """The intensity of the event's label, just before it."""
    total: Floats
    """The sum over labels, the unknown one included."""
    integral: Floats
    """Of the total, since the key's previous event: 0 at its first, and for all but the first of an instant."""
    kept: State
    """For each event marked in `keep`, a copy of its key's state after that whole instant."""


class Forecast(NamedTuple):
    labels: Ints
    """[rows, top], likeliest first; never the unknown label."""
    chances: Floats
    """[rows, top]: that the label is the key's next event."""
    waits: Floats
    """[rows, 3]: seconds, at `QUANTILES`; infinite where never reached."""

    @classmethod
    def of(cls, chances: Floats, waits: Floats, top: int) -> Self:
        """From the [rows, labels] chances of all known labels."""
        labels = np.argsort(-chances, axis=1, kind="stable")[:, :top]
        return cls(labels, np.take_along_axis(chances, labels, 1), waits)


class Parts(NamedTuple):
    """A model as plain data: what goes into JSON, and what goes into safetensors."""

    fields: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class PointProcess(ABC):
    """A fitted model. It never changes; what changes is the `State` passed to it.

    The look-ahead methods answer for every row of the state given, assume that nothing arrives
    meanwhile, and leave it as it is. A row's results never depend on the other rows. `waits`, `forecast`
    and `simulate` have general versions here, which need only the intensities and their integral.
    """

    name: ClassVar[str]
    """Its line in the registry."""
    tunable: ClassVar[tuple[str, ...]] = ()
    """The names that `FitOptions.tuning` may hold."""
    max_labels: ClassVar[int] = 2_000
    takes_context: ClassVar[bool] = True
    """Whether the log that it learns from may hold events of linked keys."""
    basis: Basis

    @classmethod
    @abstractmethod
    def fit(cls, log: EventLog, options: FitOptions) -> "PointProcess":
        """Learn from a log with at least one scored event. Some labels may have none."""

    @classmethod
    def trial(cls, early: EventLog, late: EventLog, options: FitOptions) -> "PointProcess":
        """A fit of the early part that will only be judged on the late part and refitted, so it may be rough."""
        return cls.fit(early, options)

    def refit(self, log: EventLog, options: FitOptions) -> "PointProcess":
        """Learn from a longer or later log, perhaps with other labels, starting from here if that helps."""
        return self.fit(log, options)

    @abstractmethod
    def to_parts(self) -> Parts:
        """Everything but the basis."""

    @classmethod
    @abstractmethod
    def from_parts(cls, basis: Basis, parts: Parts) -> Self: ...

    @property
    @abstractmethod
    def width(self) -> int:
        """Columns of state, column 0 included."""

    def new_state(self, rows: int) -> State:
        state = np.zeros((rows, self.width), np.int64)
        state[:, 0] = NEVER
        return state

    def inherit(self, state: State, earlier: "PointProcess", theirs: State) -> None:  # noqa: B027 - most have nothing to take
        """Add to a state that was rebuilt from a short history what an earlier model's rows know of a longer one."""

    @abstractmethod
    def advance(self, state: State, batch: Batch, keep: Flags | None = None) -> Scores:
        """Score the events, then move their rows of the state past them.

        No event precedes its row's latest instant. One may share it, when it comes late: it must
        still enter the state, and its scores are not used.
        """

    def recall(self, state: State, batch: Batch, keep: Flags | None = None) -> State:
        """`advance` for events whose scores are not wanted. Gives the states kept; `keep` marks ends of instants."""
        return self.advance(state, batch, keep).kept

    @abstractmethod
    def intensities(self, state: State, times: Ints) -> Floats:
        """[rows, labels + 1], each row at its own time, which is after its latest instant."""

    @abstractmethod
    def integral(self, state: State, times: Ints) -> Floats:
        """Of the total intensity, from each row's latest instant to its time; as `advance` would give."""

    def waits(self, state: State, levels: Floats) -> Floats:
        """[rows, k]: seconds until the integral reaches each of a row's ascending levels, or infinity."""
        repeated, wanted = np.repeat(state, levels.shape[1], axis=0), levels.ravel()
        latest = repeated[:, 0]
        longest = np.minimum(FOREVER - latest, FOREVER) / SECOND
        low, high = np.full(len(wanted), 1 / SECOND), longest
        for _ in range(_BISECTIONS):
            middle = np.sqrt(low * high)
            reached = self.integral(repeated, after(latest, middle)) >= wanted
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.where(high < longest, high, np.inf).reshape(levels.shape)

    def forecast(self, state: State, factors: Floats, top: int) -> Forecast:
        """The next event, with each row's intensities multiplied by its factor. `top` is at most the labels."""
        # Average each label's share of the intensity over equally likely waits.
        levels = -np.log1p(-(np.arange(_QUADRATURE_NODES) + 0.5) / _QUADRATURE_NODES)
        chances = np.zeros((len(state), self.basis.unknown))
        for waits in self.waits(state, levels / factors[:, None]).T:
            rates = self.intensities(state, after(state[:, 0], waits))
            shares = rates[:, :-1] / rates.sum(axis=1, keepdims=True)
            chances += np.where(np.isfinite(waits)[:, None], shares / _QUADRATURE_NODES, 0)
        return Forecast.of(chances, self.waits(state, QUANTILE_LEVELS / factors[:, None]), top)

    def simulate(self, state: State, until: Ints, rng: np.random.Generator, limit: int) -> Batch:
        """Draw each row's events up to its time in `until`, at most `limit` a row, and advance the state.

        Every row has seen an event. The unknown label is never drawn.
        """
        rows = np.arange(len(state))
        drawn = [Batch(rows[:0], rows[:0], rows[:0])]
        for _ in range(limit):
            times = after(state[rows, 0], self.waits(state[rows], rng.exponential(size=(len(rows), 1)))[:, 0])
            inside = times <= until[rows]
            rows, times = rows[inside], times[inside]
            if len(rows) == 0:
                break
            cumulative = np.cumsum(self.intensities(state[rows], times)[:, :-1], axis=1)
            labels = (cumulative < rng.random((len(rows), 1)) * cumulative[:, -1:]).sum(axis=1)
            drawn.append(Batch(rows, labels, times))
            self.advance(state, drawn[-1])
        return Batch(*(np.concatenate(column) for column in zip(*drawn, strict=True)))

    def explain(self, state: State, times: Ints, labels: Ints) -> list[Explanation]:
        """Why each row's label has the intensity that it has at its time."""
        return [Explanation()] * len(state)

    def edges(self) -> list[Edge] | None:
        """Selected edges and rejected candidates; `None` from a model that has no graph."""
        return None

    def rules(self) -> dict[str, list[str]]:
        """What was learned, as sentences for each label."""
        return {}


class AdaptiveModel(PointProcess):
    """A model whose rates are counts over exposures, and so can follow a stream."""

    @property
    @abstractmethod
    def tallies(self) -> Floats:
        """[2, parameters]: the counts and exposures behind the rates, without smoothing."""

    @abstractmethod
    def advance(
        self, state: State, batch: Batch, keep: Flags | None = None, tallying: Tallying = NO_TALLYING
    ) -> Scores:
        """It also adds to the sums what the counted events show. An unknown label adds its wait alone.

        Events at a key's first instant are never marked as counted.
        """

    @abstractmethod
    def tally_waits(self, state: State, times: Ints, tallying: Tallying) -> None:
        """Add the waits of the counted rows, each up to its time, which is after its latest instant."""

    @abstractmethod
    def with_tallies(self, tallies: Floats) -> Self:
        """The same structure and state layout, with rates from these tallies."""
