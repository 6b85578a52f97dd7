"""A processor joined to the store: its models, snapshots and overview. Both runners drive shards."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.durations import FOREVER
from foreshock.mutes import Mute
from foreshock.records import Records
from foreshock.settings import Settings
from foreshock.streams.engine.processor import Processor
from foreshock.streams.store.archive import Archive
from foreshock.streams.store.overview import Overview
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule


class Shard:
    """Its records and snapshots are a function of the calls to `take`, `activate`, `mute`, `stall` and `resume`."""

    def __init__(self, settings: Settings, schedule: Schedule, store: Store, index: int, shards: int) -> None:
        self.processor = Processor(settings, shards)
        self.archive = Archive(self.processor, Snapshots(store), schedule, index, shards)
        self.overview = Overview(self.processor, self.archive, store, settings, index, shards)
        self._registry = Registry(store)
        self.serial = 0
        """Of the registry's change that is in force here."""
        self.versions: list[str] = []
        """Those that have served, in order."""
        self.held = False
        """Whether time is waiting at the end of the warm-up for a first model."""

    @property
    def mutes(self) -> tuple[Mute, ...]:
        return self.processor.fleet.incidents.mutes

    def take(self, events: pl.DataFrame, watermark: int, dated: bool, hold: int = FOREVER) -> Iterator[Records]:
        """Add any events, and move the watermark. It works as its records are asked for, a piece at a time.

        Time stops at `hold`, or a backlog would pass unscored while the first model trains. That training needs all
        events up to there, so they are archived at once.
        """
        processor, goal = self.processor, min(watermark, hold)
        processor.add(events)
        self.archive.dated = dated
        self.archive.add(events)
        self.overview.see_events(events)
        while True:
            processor.advance(min(goal, processor.stride))
            self.archive.follow()
            records = processor.drain()
            self.overview.see_records(records)
            yield records
            if processor.watermark >= goal:
                break
        if watermark >= hold and not self.held:
            self.archive.cut()
        self.held = watermark >= hold

    def activate(self, serial: int, version: str, quiet: bool = False) -> None:
        """An older change than the one in force is ignored, so it does no harm to repeat one."""
        if serial < self.serial:
            return
        serving = self.processor.fitted
        self.processor.activate(
            serving if serving and serving.version == version else self._registry.load(version), quiet
        )
        self.serial = serial
        if self.versions[-1:] != [version]:
            self.versions.append(version)

    def mute(self, mutes: tuple[Mute, ...]) -> None:
        self.processor.mute(mutes)

    def stall(self, quiet_for: int) -> None:
        """Tell one shard only, so that a deployment raises one alert."""
        self.processor.stall(quiet_for)

    def resume(self) -> None:
        self.processor.resume()

    def save(self) -> dict[str, Any]:
        """A tree for `Checkpoints`, once all its records are safe. It may share memory with the shard."""
        return {
            "serial": self.serial,
            "versions": self.versions,
            "held": self.held,
            "mutes": [asdict(mute) for mute in self.mutes],
            "processor": self.processor.save(),
            "archive": self.archive.save(),
            "overview": self.overview.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """On a new shard."""
        self.serial, self.versions, self.held = saved["serial"], saved["versions"], saved["held"]
        self.mute(tuple(Mute(**mute) for mute in saved["mutes"]))
        self.processor.restore(saved["processor"], self._registry.load(self.versions[-1]) if self.versions else None)
        self.archive.restore(saved["archive"])
        self.overview.restore(saved["overview"])
