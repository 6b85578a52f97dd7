"""Answers for now, on demand. `Monitor.forecast` and the JSON API differ only in where they find the state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foreshock.basics.durations import parse_duration
from foreshock.basics.errors import InputError
from foreshock.domain.coded import CodedEvents
from foreshock.domain.record_fields import RecordHeader
from foreshock.models.clocks.calendar import Zone
from foreshock.models.contract import PointProcess
from foreshock.streams.counts.asking import from_now
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.outlook import outlook
from foreshock.streams.counts.records import Round, count_records
from foreshock.streams.counts.rehearsing import Walk, last_rounds, rehearse_groups, rehearse_keys
from foreshock.streams.counts.series import ROOT
from foreshock.streams.counts.subjects import groups_of
from foreshock.streams.counts.supposing import supposing
from foreshock.streams.counts.track import Counts
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import Table
from foreshock.streams.state.fleet_index import FleetIndex

_LONGEST = parse_duration("3650d")
_ROUNDS = 48
"""Of a feed that is made for one question."""
_MOST_GIVEN = 100


@dataclass(frozen=True)
class Question:
    now: int
    over: int
    header: RecordHeader

    def __post_init__(self) -> None:
        if not 0 < self.over <= _LONGEST:
            raise InputError("over: it must be longer than zero, and at most ten years")

    def of_keys(
        self, feed: Feed, names: Table, start: PathStart, model: PointProcess | None, given: Sequence[str] = ()
    ) -> pl.DataFrame:
        """The keys are in order. With labels that are `given`, there is one."""
        counts = from_now(feed, start.keys, self.now, self.over, outlook(model, start, self.over))
        counts = counts.take(counts.subjects != ROOT)
        if given:
            if model is None:
                raise InputError("given: that takes the model, and none can be loaded here")
            counts = supposing(counts, model, start, np.array(_codes(given, model)), self.over)
        return self._records(feed, names, counts, of_groups=False)

    def of_groups(self, feed: Feed, index: FleetIndex, name: str | None = None) -> pl.DataFrame:
        """Of one group or the fleet, or of all."""
        _, subjects, names = groups_of(index)
        chosen = slice(None) if name is None else names == name
        counts = from_now(feed, subjects[chosen], self.now, self.over)
        return self._records(feed, names[chosen], counts.take(np.isin(counts.subjects, subjects[chosen])), True)

    def feed_of_keys(self, walk: Walk, zone: Zone) -> Feed:
        """For when the stream follows no horizon near this one."""
        feed = Feed((self.over,), self.over, zone)
        for _ in rehearse_keys(feed, walk, last_rounds(walk.events, self.over, self.now, _ROUNDS)):
            pass
        return feed

    def feed_of_groups(self, events: CodedEvents, index: FleetIndex, zone: Zone) -> Feed:
        feed = Feed((self.over,), self.over, zone)
        rehearse_groups(feed, events, last_rounds(events, self.over, self.now, _ROUNDS), index)
        return feed

    def _records(self, feed: Feed, names: Table, counts: Counts, of_groups: bool) -> pl.DataFrame:
        records = count_records([Round(self.now, self.over, names, counts)], feed.labels, self.header, of_groups)
        return records.sort("key", pl.col("label").is_not_null(), -pl.col("mean"), "label")


def _codes(given: Sequence[str], model: PointProcess) -> list[int]:
    known = model.basis.names
    if len(given) > _MOST_GIVEN:
        raise InputError(f"given: at most {_MOST_GIVEN} events can be supposed")
    if unknown := [label for label in given if label not in known]:
        raise InputError(f"given: the model has not learned the label {unknown[0]!r}, so it cannot say what that does")
    return [known.index(label) for label in given]
