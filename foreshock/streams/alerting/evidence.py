"""What a detector is shown, and what it gives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.domain.coded import CodedEvents
from foreshock.models.contract import PointProcess, State
from foreshock.streams.state.scored_batch import ScoredBatch

LEAST = 3.0
"""A statistic is in nats: about minus the logarithm of a chance. One below this is no evidence, and may be left out."""
RUNG = 1.3
"""Evidence that keeps growing is news again when it has grown by this factor."""
ENOUGH = 30
"""Of anything, to tell what is usual. Fewer may be a few real incidents."""
NO_LABEL = NO_ROW = NO_EVENT = -1
PASSING, LASTING, FADING, OVER = range(4)
"""Evidence lapses unless more comes; or holds until it is over; or is only enough to keep an incident open."""


@dataclass(frozen=True)
class Arrived:
    """A key's own events in time order, before any model has seen them. Late ones come with the present time."""

    events: CodedEvents
    """Their labels are as written, before merges."""
    rows: Ints
    labels: Ints
    times: Ints
    firsts: Ints
    """The events that brought their label to this shard."""
    late: bool


@dataclass(frozen=True)
class Scored:
    read: dict[str, "Evidence"]
    """What each detector's reader found."""
    own: ScoredBatch
    whole: ScoredBatch
    """With context."""
    usual_until: Ints | None
    """For each of `whole`: until when counting found the wait before it usual. `FOREVER` where it knows no limit."""
    late: bool = False
    """Whether the present has passed them. They still follow their own keys' earlier events."""


@dataclass(frozen=True)
class Clock:
    """No event comes before this time any more."""

    time: int
    model: PointProcess


class Evidence(NamedTuple):
    """Each subject's entries are in time order."""

    rows: Ints
    times: Ints
    statistics: Floats
    observed: Floats
    expected: Floats
    labels: Ints
    spans: Ints
    """How far back the evidence reaches."""
    phases: Ints
    events: Ints
    """The place in `Scored.own` of the event that gave it."""
    states: State | None = None
    notes: list[dict[str, Any]] | None = None
    """Fields of each incident that the columns cannot give."""

    @classmethod
    def of(cls, rows: Ints, times: Any, statistics: Any, notes: Any = None, **more: Any) -> "Evidence":
        """One value may stand for a whole column."""
        usual = {"observed": 1, "expected": 0, "labels": NO_LABEL, "spans": 0, "phases": PASSING, "events": NO_EVENT}
        given = {"times": times, "statistics": statistics} | usual | more
        types = dict.fromkeys(["statistics", "observed", "expected"], float)
        columns = {name: np.full(len(rows), each, types.get(name, np.int64)) for name, each in given.items()}
        return cls(rows, **columns, states=None, notes=notes)

    @classmethod
    def joining(cls, parts: list["Evidence"], width: int = 0) -> "Evidence":
        """In time order. Parts without states get blank ones of this width."""
        if len(parts) == 1:
            return parts[0]
        states = [np.zeros((len(each.rows), width), np.int64) if each.states is None else each.states for each in parts]
        columns = [np.concatenate(column) for column in zip(*(part[:-2] for part in parts), strict=True)]
        return cls._make([*columns, np.concatenate(states), None]).take(np.argsort(columns[1], kind="stable"))

    def take(self, chosen: Ints) -> "Evidence":
        notes = self.notes and [self.notes[index] for index in chosen.tolist()]
        return Evidence._make([*(None if column is None else column[chosen] for column in self[:-1]), notes])
