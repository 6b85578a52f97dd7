"""Reads a stretch of a deployment's past back from its snapshots."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Self

import numpy as np
import polars as pl

from foreshock.basics.durations import NEVER, SECOND
from foreshock.connectors.reading.times.strays import believed_span
from foreshock.connectors.snapshots import Manifest, Snapshots
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.domain.mutes import Mute
from foreshock.models.contract import Basis
from foreshock.models.log import EventLog
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.training.cutting import without
from foreshock.streams.training.logs import build_log, sample_keys
from foreshock.templates import Merges

_WIDESPREAD = 1 / 3


def complete_until(manifests: list[Manifest]) -> int:
    """The time before which every shard's events are archived."""
    reached = {manifest.shard: manifest.watermark for manifest in manifests}
    return min(reached.values()) if manifests and len(reached) == max(each.shards for each in manifests) else NEVER


@dataclass(frozen=True)
class Window:
    events: CodedEvents
    coverage: float
    until: int
    dated: bool
    alerting: list[tuple[str, int, int]]
    mutes: set[Mute]
    fleet: Fleet = NO_FLEET
    merging: type[Merges] = Merges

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
        sample = sample_keys(with_context(part, fleet) for part in parts)
        # A mute that has been removed keeps nothing out any more.
        latest = {manifest.shard: manifest for manifest in manifests}.values()
        mutes = {mute for manifest in latest for mute in manifest.mutes}
        dismissed = [mute for manifest in latest for mute in manifest.mutes if mute.below is not None]
        dated = all(manifest.dated for manifest in manifests)
        return cls(*sample, until, dated, _still_abnormal(manifests, dismissed), mutes, fleet)

    def as_seen_by(self, fitted: Fitted, settings: TrainingSettings) -> Self:
        """What it has merged stays merged, so that labels keep their names."""
        merges = fitted.merging(fitted.model.basis.names, settings.spared_labels)
        return replace(self, events=self.events.relabelled(merges.apply), merging=fitted.merging)

    def since(self, time: int) -> CodedEvents:
        """The events after this time, without context."""
        return self.events.take(self.events.times > time).own

    def believed(self, settings: TrainingSettings) -> Self:
        """Without strays. A live source lets through those that it begins with, having nothing to compare them to."""
        span = believed_span([self.events.times], len(self.events), self.dated, settings)
        return replace(self, events=self.events.take(self.events.times >= span.first)) if span else self

    def accepting(self, change: int) -> Self:
        """If much of the fleet has kept alerting since a change, that is the change itself, and no incident."""
        keys = len(np.unique(self.since(change).key_hashes))
        quarters = pairwise(change + (self.until - change) * quarter // 4 for quarter in range(5))
        troubled = [{key for key, start, end in self.alerting if start <= b and a < end} for a, b in quarters]
        if len(set().union(*troubled)) < _WIDESPREAD * keys or min(map(len, troubled)) < _WIDESPREAD / 4 * keys:
            return self
        return replace(self, alerting=[interval for interval in self.alerting if interval[2] <= change])

    def before(self, time: int) -> Self:
        return replace(self, events=self.events.take(self.events.times < time), until=time)

    def log(self, settings: TrainingSettings, basis: Basis | None = None, *, incidents: bool) -> EventLog:
        """Without what was muted and, unless `incidents`, without the times when a key was alerting."""
        log = build_log(self.events, settings, self.dated, basis, self.until - 1, self.merging)
        log = replace(log, coverage=self.coverage)
        return without(log, settings.target, self.mutes, () if incidents else self.alerting, self.fleet)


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
