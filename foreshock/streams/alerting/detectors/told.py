"""What another part of the engine has found: a risk that is high, or sources that have stopped."""

from dataclasses import dataclass

import numpy as np

from foreshock.basics.durations import describe_duration
from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.evidence import LASTING, NO_ROW, OVER, Evidence
from foreshock.streams.state.key_states import KeyStates

NO_KEY = 0
"""The hash of the subject of an alert about the whole stream."""


@dataclass(frozen=True)
class Told:
    kind: str
    evidence: Evidence


class _Passing(Detector[KeyStates, Told]):
    watches, calibrated = Told, False

    def inspect(self, sight: Told) -> Evidence | None:
        return sight.evidence if sight.kind == self.kind else None


class Risk(_Passing):
    name, together = "risk", "are at risk of {labels}"


class SourceStalled(_Passing):
    name, needs_model, ended = "source_stalled", False, "events have resumed"

    @classmethod
    def told(cls, time: int, quiet_for: int | None) -> Told:
        """With None, that some source has events again."""
        clause = f"No source has had an event {f'for {describe_duration(quiet_for)}' if quiet_for else 'lately'}"
        notes, phase = ([{}], OVER) if quiet_for is None else ([{"clause": clause}], LASTING)
        return Told(cls.kind, Evidence.of(np.array([NO_ROW]), time, 0, notes, observed=0, phases=phase))
