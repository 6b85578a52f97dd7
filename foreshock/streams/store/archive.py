"""Cuts a shard's events into snapshots. Where it cuts depends on the journal alone."""

from typing import Any

import polars as pl

from foreshock.connectors.snapshots import Manifest, Snapshots
from foreshock.durations import NEVER
from foreshock.events import no_events
from foreshock.streams.engine.processor import AlertingTime, Processor
from foreshock.streams.store.schedule import Schedule

_MOST_EVENTS = 500_000
"""In a part. Until they are written they ride in each checkpoint."""


class Archive:
    def __init__(self, processor: Processor, snapshots: Snapshots, schedule: Schedule, index: int, shards: int) -> None:
        self._processor, self._snapshots, self._schedule = processor, snapshots, schedule
        self._index, self._shards = index, shards
        self._events = [no_events()]
        self._alerting: list[AlertingTime] = []
        self._accepted: list[AlertingTime] = []
        self._held, self._sequence, self._next_cut = 0, 0, NEVER
        self._stored: list[tuple[int, int]] = []
        """The sequence and watermark of each part that retention has not yet removed."""
        self.dated = True

    def add(self, events: pl.DataFrame) -> None:
        if self._schedule.snapshot_every and events.height:
            self._events.append(events)
            self._held += events.height
            if self._next_cut == NEVER:
                # From the events, since the first watermark may already be at the end of a backlog.
                self._plan_cut(int(events["time"].to_numpy().min()))

    def add_alerting(self, ended: list[AlertingTime], accepted: list[AlertingTime]) -> None:
        if self._schedule.snapshot_every:
            self._alerting += ended
            self._accepted += accepted

    def follow(self) -> None:
        """Catch up with the processor, and cut a part if one is due."""
        if self._schedule.snapshot_every is None or (watermark := self._processor.watermark) == NEVER:
            return
        if self._held >= _MOST_EVENTS or NEVER < self._next_cut <= watermark:
            self.cut()
        self._plan_cut(watermark)

    def _plan_cut(self, after: int) -> None:
        self._next_cut = self._schedule.next_snapshot(after, warming=self._processor.fitted is None)

    def cut(self) -> None:
        if self._schedule.snapshot_every is None:
            return
        events, watermark = pl.concat(self._events), self._processor.watermark
        first, last = events.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0)
        manifest = Manifest(
            shard=self._index,
            shards=self._shards,
            sequence=self._sequence,
            events=events.height,
            first=first,
            last=last,
            watermark=watermark,
            dated=self.dated,
            alerting=sorted(self._alerting + self._processor.still_alerting()),
            mutes=list(self._processor.mutes),
            accepted=sorted(self._accepted),
        )
        self._snapshots.write(manifest, events)
        self._stored.append((self._sequence, watermark))
        self._events, self._held, self._sequence = [no_events()], 0, self._sequence + 1
        self._alerting, self._accepted = [], []
        while watermark - self._stored[0][1] > self._schedule.retention:
            self._snapshots.remove(self._index, self._stored.pop(0)[0])

    def uncut(self) -> tuple[int, pl.DataFrame]:
        """The sequence that the next part will have, and its events so far."""
        self._events = [pl.concat(self._events, rechunk=True)]
        return self._sequence, self._events[0]

    def save(self) -> dict[str, Any]:
        place = {"sequence": self._sequence, "next_cut": self._next_cut, "stored": self._stored, "dated": self.dated}
        return {"events": self.uncut()[1], "alerting": self._alerting, "accepted": self._accepted, **place}

    def restore(self, saved: dict[str, Any]) -> None:
        self._events, self._held = [saved["events"]], saved["events"].height
        self._alerting = [(key, start, end) for key, start, end in saved["alerting"]]
        self._accepted = [(key, start, end) for key, start, end in saved.get("accepted", ())]
        self._sequence, self._next_cut = saved["sequence"], saved["next_cut"]
        self._stored, self.dated = saved["stored"], saved["dated"]
