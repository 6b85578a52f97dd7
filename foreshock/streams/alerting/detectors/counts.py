"""What only sums over keys show. `Series` has held each against what is usual; these say which are of which kind."""

from abc import abstractmethod

import numpy as np

from foreshock.basics.compiled import Flags
from foreshock.basics.durations import describe_duration
from foreshock.basics.text import percent
from foreshock.streams.alerting.detectors.base import Detector, against_usual
from foreshock.streams.alerting.evidence import Evidence
from foreshock.streams.volumes.profile import ALL, HEARD, MISFIT
from foreshock.streams.volumes.series import Deviations
from foreshock.streams.volumes.volumes import Volumes


class _OfCounts(Detector[Volumes, Deviations]):
    subjects, watches, by_label = Volumes, Deviations, True

    @abstractmethod
    def wants(self, sight: Deviations) -> Flags: ...

    def inspect(self, sight: Deviations) -> Evidence | None:
        if len(some := np.flatnonzero(self.wants(sight))) == 0:
            return None
        # A label goes before the total that it is part of, since it says more.
        some = some[np.lexsort((-sight.columns[some], sight.times[some]))]
        found = Deviations._make(each[some] for each in sight)
        about = {"observed": found.observed, "expected": found.expected, "spans": found.spans}
        return Evidence.of(found.subjects, found.times, found.statistics, labels=found.columns, **about)

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return against_usual(label, observed, expected, span)


class Surge(_OfCounts):
    name, together = "surge", "had far more {labels} than usual"

    def wants(self, sight: Deviations) -> Flags:
        return sight.rising & (sight.columns >= ALL)


class Drop(_OfCounts):
    name, fewer = "drop", True

    def wants(self, sight: Deviations) -> Flags:
        return ~sight.rising & (sight.columns >= ALL)


class Unheard(_OfCounts):
    """Keys that go dark together, each too quiet to be missed, under any load."""

    name, kind, fewer = "unheard", "drop", True

    def wants(self, sight: Deviations) -> Flags:
        return sight.rising & (sight.columns == HEARD)  # type: ignore[no-any-return]

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        lost = percent(min(observed / expected - 1, 0.99))
        return f"has not heard for {describe_duration(span)} from keys that usually give about {lost} of its events"


class GroupMisfit(_OfCounts):
    name, kind = "group misfit", "misfit"

    def wants(self, sight: Deviations) -> Flags:
        return sight.rising & (sight.columns == MISFIT)  # type: ignore[no-any-return]

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {expected:,.0f} events in {describe_duration(span)} on unusual keys or in an unusual order"
