"""Reads a stretch of a deployment's past back from its snapshots."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np
import polars as pl

from foreshock.connectors.reading.times.strays import believed_span
from foreshock.connectors.snapshots import Manifest, Snapshots
from foreshock.durations import NEVER, SECOND
from foreshock.fleet import NO_FLEET, Fleet
from foreshock.models.contract import Basis
from foreshock.models.log import EventLog
from foreshock.mutes import Mute
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.state.fleet_index import index_of, is_context
from foreshock.streams.training.logs import build_log, sample_keys
from foreshock.text import matches

_HISTORY = 256
"""Events carried over a gap as the history of the piece after it."""
_WIDESPREAD = 1 / 3

_Spans = dict[int, list[tuple[int, int]]]


def complete_until(manifests: list[Manifest]) -> int:
    """The time before which every shard's events are archived."""
    reached = {manifest.shard: manifest.watermark for manifest in manifests}
    return min(reached.values()) if manifests and len(reached) == max(each.shards for each in manifests) else NEVER


@dataclass(frozen=True)
class Window:
    events: pl.DataFrame
    coverage: float
    until: int
    dated: bool
    alerting: list[tuple[str, int, int]]
    mutes: set[Mute]

    @classmethod
    def read(cls, snapshots: Snapshots, since: int, until: int, fleet: Fleet = NO_FLEET) -> Self:
        """The events in `[since, until)`, or as large a sample of them as a fit takes."""
        manifests, reached = [], set()
        for manifest in snapshots.manifests():
            # Later parts are left out even where they exist, so that a resumed run reads what it read before.
            if manifest.shard not in reached and manifest.watermark >= since:
                manifests.append(manifest)
            if manifest.watermark >= until:
                reached.add(manifest.shard)
        parts = (snapshots.events(each) for each in manifests if each.last is not None and each.last >= since)
        parts = (part.filter(pl.col("time").is_between(since, until, "left")) for part in parts)
        sample = sample_keys(map(index_of(fleet).with_context, parts))
        # A mute that has been removed keeps nothing out any more.
        latest = {manifest.shard: manifest for manifest in manifests}.values()
        mutes = {mute for manifest in latest for mute in manifest.mutes if mute.stops_learning}
        dismissed = [mute for manifest in latest for mute in manifest.mutes if mute.below is not None]
        return cls(
            *sample, until, all(manifest.dated for manifest in manifests), _still_abnormal(manifests, dismissed), mutes
        )

    @property
    def own(self) -> pl.DataFrame:
        """The events, without context."""
        return self.events.filter(~is_context(self.events["label"]))

    def believed(self, settings: TrainingSettings) -> Self:
        """Without strays. A live source lets through those that it begins with, having nothing to compare them to."""
        span = believed_span([self.events["time"].to_numpy()], self.events.height, self.dated, settings)
        return replace(self, events=self.events.filter(pl.col("time") >= span.first)) if span else self

    def accepting(self, change: int) -> Self:
        """If much of the fleet has kept alerting since a change, that is the change itself, and no incident."""
        keys = self.own.filter(pl.col("time") > change)["key"].n_unique()
        quarters = pairwise(change + (self.until - change) * quarter // 4 for quarter in range(5))
        troubled = [{key for key, start, end in self.alerting if start <= b and a < end} for a, b in quarters]
        if len(set().union(*troubled)) < _WIDESPREAD * keys or min(map(len, troubled)) < _WIDESPREAD / 4 * keys:
            return self
        return replace(self, alerting=[interval for interval in self.alerting if interval[2] <= change])

    def before(self, time: int) -> Self:
        return replace(self, events=self.events.filter(pl.col("time") < time), until=time)

    def log(self, settings: TrainingSettings, basis: Basis | None = None, *, incidents: bool) -> EventLog:
        """Without what was muted and, unless `incidents`, without the times when a key was alerting.

        A stretch that holds a target event always stays: it is what risk must learn from.
        """
        log = replace(build_log(self.events, settings, self.dated, basis, end=self.until - 1), coverage=self.coverage)
        sequences = {key: index for index, key in enumerate(() if log.keys is None else log.keys)}
        spans: _Spans = defaultdict(list)
        for key, start, end in [] if incidents else self.alerting:
            if key in sequences:
                spans[sequences[key]].append((start, end))
        for mute in self.mutes:
            windows = list(mute.windows(int(log.times.min()), self.until))
            for key in filter(mute.matches_key, sequences if windows else ()):
                spans[sequences[key]] += windows
        targets = [code for code, name in enumerate(log.names[: log.own]) if matches(name, *settings.target)]
        return _without(log, spans, targets) if spans else log


def _still_abnormal(manifests: list[Manifest], dismissed: list[Mute]) -> list[tuple[str, int, int]]:
    """The times when keys were alerting, but for those that ended as a new normal or were dismissed."""
    accepted = defaultdict(list)
    for key, start, end in chain.from_iterable(manifest.accepted for manifest in manifests):
        accepted[key].append((start, end))
    return [
        (key, start, end)
        for key, start, end in chain.from_iterable(manifest.alerting for manifest in manifests)
        if not any(start <= until and since <= end for since, until in accepted.get(key, ()))
        and not any(start - SECOND <= mute.start <= end + SECOND and mute.matches_key(key) for mute in dismissed)
    ]


def _without(log: EventLog, spans: _Spans, targets: list[int]) -> EventLog:
    """Each sequence becomes the pieces between its spans, which include both their ends."""
    is_target = np.isin(log.labels, targets)
    untouched = np.setdiff1d(np.arange(log.sequences), list(spans))
    pieces = list(
        zip(*(c[untouched].tolist() for c in (log.offsets, log.offsets[1:], log.starts, log.ends)), strict=True)
    )
    for sequence, cuts in spans.items():
        first, last = log.offsets[sequence : sequence + 2]
        times, start, end = log.times[first:last], int(log.starts[sequence]), int(log.ends[sequence])
        targeted = times[is_target[first:last]]
        cuts = sorted((a, b) for a, b in cuts if not ((targeted >= a) & (targeted <= b)).any())
        for cut_start, cut_end in [*cuts, (end + 1, end)]:
            if (stop := min(cut_start - 1, end)) > start:
                known, taken = first + times.searchsorted([start, stop], "right")
                pieces.append((max(known - _HISTORY, first), taken, start, stop))
            start = max(start, cut_end)
    if not pieces:
        return log.select(np.zeros(log.sequences, np.bool_))
    firsts, lasts, starts, ends = (np.array(column, np.int64) for column in zip(*sorted(pieces), strict=True))
    offsets = np.r_[0, np.cumsum(lasts - firsts)]
    events = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], lasts - firsts)
    kept = replace(log, labels=log.labels[events], times=log.times[events], offsets=offsets, starts=starts, ends=ends)
    return replace(kept, keys=None if log.keys is None else log.keys[log.rows[firsts]])
