"""The contract of a detector."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.basics.declared import Part
from foreshock.basics.durations import describe_duration
from foreshock.basics.text import amount
from foreshock.models.clocks.calendar import Zone
from foreshock.models.contract import Basis
from foreshock.settings.fitting import Budget
from foreshock.streams.alerting.budget import Pace
from foreshock.streams.alerting.evidence import NO_LABEL, Evidence, Scored
from foreshock.streams.alerting.explanations import explain_events
from foreshock.streams.alerting.incidents import Incident
from foreshock.streams.alerting.label_counts import LabelCounts
from foreshock.streams.alerting.readings import Reader
from foreshock.streams.state.deadlines import Deadlines
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.time_scales import TimeScales


class Baseline(NamedTuple):
    """What the warm-up showed of the stream, and what the user asked for."""

    basis: Basis
    scales: TimeScales
    pace: Pace
    block: int
    """What happens within this time counts as happening at once."""
    zone: Zone
    label_shape: float
    """Of the Gamma prior on how much more a key has of a label than the model says. Small where keys differ."""
    busy: Hashes
    """Sorted: the keys whose volume is watched."""
    counts: LabelCounts | None
    budget: Budget | None = None
    open_ended: bool = True
    """Whether keys are still watched after their last event."""

    def times_seen(self, codes: Ints) -> Ints:
        """How often the model has seen these labels. It has never seen an unknown one."""
        return np.append(self.basis.counts, 0)[codes]

    def rarity(self, codes: Ints) -> Floats:
        """-log of these labels' shares of the events."""
        return np.log((int(self.basis.counts.sum()) + 1) / (self.times_seen(codes) + 1))


class Subjects(Protocol):
    """What a detector's rows stand for: a shard's keys, or the fleet and its groups."""

    @property
    def hashes(self) -> Hashes: ...

    def about(self, row: int, label: int) -> dict[str, Any]:
        """The fields of an incident that name its subject and its label."""


_Subjects = TypeVar("_Subjects", bound=Subjects)
_Sight = TypeVar("_Sight")


class Detector(Part, ABC, Generic[_Subjects, _Sight]):
    """Calibration, incidents, pages, mutes and checkpoints come with it. A row's state goes in `states.columns`."""

    name: ClassVar[str]
    kind: ClassVar[str]
    """Of its alerts. By default its name."""
    subjects: ClassVar[type] = KeyStates
    watches: ClassVar[type | tuple[type, ...]] = Scored
    calibrated: ClassVar[bool] = True
    """Not where somebody asked for the alert."""
    always: ClassVar[bool] = False
    """Whether all its evidence is an alert, however weak. Only strong evidence pages."""
    by_label: ClassVar[bool] = False
    """Whether a subject has an incident for each label."""
    fewer: ClassVar[bool] = False
    abnormal: ClassVar[bool] = False
    """These two are as in `Incident`."""
    needs_model: ClassVar[bool] = True
    """If not, it alerts during the warm-up too."""
    together: ClassVar[str] = "had {labels}"
    """What follows `12 keys` in a situation's sentence."""
    ended: ClassVar[str] = ""
    """Why an incident resolved, when its evidence said that it was over."""
    baseline: Baseline
    floor: float
    """No smaller statistic would be an alert, so none need be looked for between events."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.kind = vars(cls).get("kind") or getattr(cls, "name", "")

    def __init__(self, states: _Subjects) -> None:
        self.states = states

    @abstractmethod
    def inspect(self, sight: _Sight) -> Evidence | None:
        """The result must not depend on how the stream is cut into calls."""

    def about(self, row: int, label: int) -> dict[str, Any]:
        return self.states.about(row, label)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        """The evidence as a clause that can follow the subject's name."""
        return f"had {label}"

    def explain(self, sight: _Sight, evidence: Evidence, alerts: list[Incident]) -> None:
        """Add causes to the alerts that this evidence fired."""
        if isinstance(sight, Scored) and isinstance(self.states, KeyStates) and not self.by_label:
            explain_events(alerts, sight.own, evidence.events, self.states)


class EachEvent(Detector[KeyStates, _Sight]):
    """It joins the one compiled pass over every scored event."""

    @abstractmethod
    def reader(self) -> Reader: ...

    def inspect(self, sight: _Sight) -> Evidence | None:
        return sight.read[self.name] if isinstance(sight, Scored) else None


class Timed(Detector[KeyStates, _Sight]):
    """It keeps a deadline for each key, and a flag for those that have passed it. Its labels are the model's codes."""

    fewer = True

    def __init__(self, states: KeyStates, deadline: str, flag: str) -> None:
        super().__init__(states)
        self._deadlines = Deadlines(states.columns, deadline)
        states.columns.add(flag, np.array(False))

    def resume(self) -> None:
        self._deadlines.reindex()

    def about(self, row: int, label: int) -> dict[str, Any]:
        name = None if label == NO_LABEL else self.baseline.basis.names[label]
        return self.states.about(row, NO_LABEL) | {"label": name}


def against_usual(label: str | None, observed: float, expected: float, span: int) -> str:
    """`had 7 jam events in 2 min, where 1 in 3 h is usual`. The label is as `in_sentence` gives it."""
    events = "event" if round(observed) == 1 else "events"
    what = events if label is None else f"{label} {events}" if label[:1].isalpha() else f"{events} of {label}"
    is_seldom = span and 0 < expected < 1
    usual = f"1 in {describe_duration(span / expected)} is" if is_seldom else f"{amount(expected)} would be"
    return f"had {observed:,.0f} {what} {f'in {describe_duration(span)}' if span else 'at once'}, where {usual} usual"
