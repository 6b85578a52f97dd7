"""The second stage: what no shard can see alone. Shards' reports in; surges, drops, situations and counts out.

Like a shard it does no I/O, and its state and output are a function of its input. It waits for the slowest shard and
takes all in time order, so how the shards' reports are cut or interleaved changes nothing.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

import polars as pl

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import DAY, FOREVER, NEVER
from foreshock.domain.fleet import WHOLE_FLEET, Fleet
from foreshock.domain.mutes import Mute
from foreshock.domain.record_fields import RecordHeader
from foreshock.domain.records import Records, merge
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.alert_records import CHANGES, Change, News, alert_records, news_of
from foreshock.streams.alerting.detectors.silence import Silence
from foreshock.streams.alerting.detectors.told import SourceStalled
from foreshock.streams.alerting.importance import Importance
from foreshock.streams.alerting.incidents import FIRING, RESOLVED, Transition
from foreshock.streams.alerting.severity import Severities
from foreshock.streams.alerting.situations.gathering import Situations, Timing
from foreshock.streams.alerting.watch import Watch
from foreshock.streams.counts.scores import Sums, sums_of
from foreshock.streams.counts.subjects import NO_SHARES, GroupCounts
from foreshock.streams.engine.count_rounds import new_feed
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.risk_pages import RiskPages
from foreshock.streams.lines.finding import Counting
from foreshock.streams.lines.samples import Samples
from foreshock.streams.lines.tables import NO_LINES
from foreshock.streams.state.fleet_index import index_of
from foreshock.streams.volumes.volumes import Volumes

NO_CHANGES = CHANGES.to_frame()


class Setup(NamedTuple):
    """What a shard goes by."""

    model: str = ""
    fleet: str = ""
    """These two are versions."""
    quiet: bool = True
    mutes: tuple[Mute, ...] = ()

    def to_json(self) -> list[Any]:
        return [*self[:-1], [asdict(mute) for mute in self.mutes]]

    @classmethod
    def from_json(cls, values: list[Any]) -> "Setup":
        return cls(*values)._replace(mutes=tuple(Mute(**mute) for mute in values[-1]))


class Report(NamedTuple):
    """What a shard tells the fleet stage. Later reports hold nothing from before its watermark."""

    shard: int
    watermark: int
    setup: Setup
    changes: pl.DataFrame
    counts: Ints
    lines: pl.DataFrame = NO_LINES
    shares: pl.DataFrame = NO_SHARES


class FleetStage(Part):
    _now: Saved[int]
    _watermarks: Saved[list[int]]
    _reported: Saved[list[Setup]]
    _reached: Saved[list[Setup]]
    """Each shard's setup in its latest report, and at this stage's time."""
    _switches: Saved[list[tuple[int, int, Setup]]]
    _changes: Saved[list[Change]]
    """That situations have yet to hear of, by when they are due."""
    _lulls: Saved[list[int]]
    fired: Saved[Counter[str]]
    volumes: Saved[Volumes]
    watch: Saved[Watch]
    situations: Saved[Situations]
    _risk_pages: Saved[RiskPages]
    _samples: Saved[Samples]
    counts: Saved[GroupCounts | None]
    _fitted: Fitted | None

    def __init__(
        self,
        settings: ProcessorSettings,
        shards: int,
        models: Callable[[str], Fitted],
        fleets: Callable[[str], Fleet],
        keep_lines: int = FOREVER,
    ) -> None:
        """`models` and `fleets` look up versions."""
        self._settings, self._models, self._fleets = settings, models, fleets
        self._severities, self._header = Severities(settings, settings.target), RecordHeader(settings.name, "", True)
        self.volumes, self.situations, self.fired = Volumes(), Situations(), Counter()
        self.watch, self._fitted = Watch(self.volumes), None
        self._now, self._watermarks = NEVER, [NEVER] * shards
        self._reported, self._reached, self._setup = [Setup()] * shards, [Setup()] * shards, Setup()
        self._switches, self._changes, self._lulls = [], [], []
        self._samples, self._risk_pages = Samples(keep_lines), RiskPages(settings)
        self.counts = GroupCounts(new_feed(settings)) if settings.count_over else None

    @property
    def setup(self) -> Saved[Setup]:
        return self._setup

    @setup.setter
    def setup(self, setup: Setup) -> None:
        self._serve(setup)

    @property
    def watermark(self) -> int:
        return min(self._watermarks)

    @property
    def paging(self) -> dict[str, float]:
        """Pages against the budget, since the warm-up ended."""
        threshold = self.situations.threshold
        allowed, a_day = threshold.allowed_by(self._now), threshold.rate * DAY
        return {"pages": self.situations.fired, "budgeted": threshold.spent, "allowed": allowed, "allowed_a_day": a_day}

    @property
    def count_sums(self) -> list[Sums]:
        return sums_of(self.counts.feed, "fleet", "groups") if self.counts else []

    def apply(self, *reports: Report) -> Records:
        records = []
        for report in reports:
            self._watermarks[report.shard] = max(self._watermarks[report.shard], report.watermark)
            if report.setup != self._reported[report.shard]:
                self._reported[report.shard] = report.setup
                self._switches.append((report.watermark, report.shard, report.setup))
            if report.changes.height:
                self._changes = sorted([*self._changes, *map(Change._make, report.changes.iter_rows())], key=_due)
            self.volumes.add(report.counts)
            self._samples.add(report.lines)
            if self.counts:
                self.counts.add(report.shares)
        time = self.watermark
        self._switches.sort(key=lambda switch: switch[:2])
        while self._switches and self._switches[0][0] <= time:
            records.append(self._advance(self._switches[0][0]))
            self._switch(*self._switches.pop(0))
        return merge([*records, self._advance(time)])

    def _switch(self, time: int, shard: int, setup: Setup) -> None:
        """The first shard speaks for all. While the others count in another way, no volume is judged."""
        recounted, self._reached[shard] = setup[:2] != self._reached[shard][:2], setup
        if shard == 0:
            self._serve(setup)
            self.situations.heed(time)
        if recounted:
            self.volumes.skip_until(time)

    def _serve(self, setup: Setup) -> None:
        former, self._setup = self._setup, setup
        if setup.model and setup[:3] != former[:3]:
            fitted = self._fitted = self._models(setup.model)
            index, scales, baseline = (
                index_of(self._fleets(setup.fleet)),
                fitted.scales,
                fitted.baseline_for(self._settings),
            )
            # A quiet stretch is the warm-up again, or older. Any other may be of a fleet of another size.
            follows_on = setup.quiet or abs(self._now - fitted.origin.until) < scales.memory
            self.volumes.serve(fitted.volumes, index, follows_on)
            self.watch.serve(baseline, fitted.lessons.get("fleet"), baseline.block, setup.quiet)
            self._header = RecordHeader(self._settings.name, fitted.version, fitted.model.basis.dated)
            self.situations.timing = Timing(fitted.close, max(scales.new_normal_after // 4, 12 * fitted.close))
            self.situations.index = index
            self._aim(self._now)
        self.watch.incidents.fleet = self.situations.index.fleet
        self.watch.incidents.set_mutes(setup.mutes, self._now)
        if self.counts and setup[:2] != former[:2]:
            self.counts.index = index_of(self._fleets(setup.fleet))
            self.counts.feed.zone = self._models(setup.model).volumes.zone if setup.model else self.counts.feed.zone
        learned = self._fitted.importance if self._fitted else {}
        self.situations.importance = Importance(learned, setup.mutes)

    def _aim(self, time: int) -> None:
        if (baseline := self.watch.baseline) and not self._setup.quiet:
            pace = self.watch.calibration.pace
            self.situations.threshold.aim(pace if pace.events else baseline.pace, baseline.budget, time)

    def _advance(self, time: int) -> Records:
        news, counts, self._now = News(), Records().counts, max(self._now, time)
        if self.counts:
            counts = self.counts.advance(time, None if self._setup.quiet else self._header)
        if fitted := self._fitted:
            if any(setup[:2] != self._setup[:2] for setup in self._reached):
                self.volumes.skip_until(time)
            if self._setup.quiet and fitted.lessons:
                self.volumes.skip_until(min(time, fitted.origin.until))
            epoch = max(fitted.scales.epoch // fitted.volumes.width, 1)
            for stretch in self.volumes.advance(time, epoch):
                self._lulls = [*self._lulls[-1:], *stretch.lulls]
                self.watch.calibration.count(stretch.events)
                self.watch.look(stretch.deviations)
                if stretch.ends_epoch:
                    news += self._gather(stretch.end + 1)
                    self.watch.turn(stretch.end, epoch * fitted.volumes.width)
                    self._aim(stretch.end)
        alerts = alert_records(news + self._gather(time), self._header)
        self._quoted([], time)  # So that lines are thinned, even where no alert quotes any.
        return Records(alerts=alerts, counts=counts, situations=self.situations.drain(self._header))

    def _gather(self, time: int) -> News:
        """Take all that happened before this time into situations, and give this stage's own news."""
        news = News()
        self.watch.incidents.settle(time)
        if transitions := self.watch.incidents.drain()[0]:
            self.fired.update(each.incident.kind for each in transitions if each.status == FIRING)
            news = news_of(self._quoted(transitions, time), self._header, self._severities)
        for _, change in news:
            insort(self._changes, change, key=_due)
        if cut := bisect_left(self._changes, max(time, NEVER + 1), key=_due):
            due, self._changes = self._changes[:cut], self._changes[cut:]
            self._risk_pages.pass_on(sorted(map(self._excusing_lulls, due), key=_precedence), self.situations)
        self.situations.settle(time)
        return news

    def _quoted(self, transitions: list[Transition], time: int) -> list[Transition]:
        counting = Counting(self.situations.index, self._fitted.volumes.labels if self._fitted else ())
        return self._samples.quote(transitions, min(time, self._now), counting)

    def _excusing_lulls(self, change: Change) -> Change:
        """A key that is quiet when the whole fleet is, as it usually is at that time, wakes nobody."""
        if change.kind == Silence.kind and self._fitted:
            in_lull = change.time // self._fitted.volumes.width - 1 in self._lulls
            return change._replace(score=0.0) if in_lull else change
        return change


def _due(change: Change) -> int:
    """A stalled source moves no watermark, so its alert cannot wait for one."""
    return NEVER if change.kind == SourceStalled.kind else change.time


def _precedence(change: Change) -> tuple[Any, ...]:
    """Within an instant, the first may lead a page: what was asked for, and then the fleet, groups and keys."""
    leading = not change.asked, change.group is None, change.group != WHOLE_FLEET
    return change.time, change.status == RESOLVED, *leading, change.onset, change.incident
