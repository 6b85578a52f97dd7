"""A processor joined to the store: its models, snapshots and overview. Both runners drive shards."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.mutes import Mute
from foreshock.records import Records
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.engine.inputs import Activation, EventBatch, Input, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.store.archive import Archive
from foreshock.streams.store.overview import Identity, Overview
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule


class Shard:
    """Its records and snapshots are a function of its inputs."""

    def __init__(self, settings: ProcessorSettings, schedule: Schedule, store: Store, index: int, shards: int) -> None:
        self.processor = Processor(settings, shards)
        self.archive = Archive(self.processor, Snapshots(store), schedule, index, shards)
        identity = Identity(settings.name, index, shards, schedule.warmup)
        self.overview = Overview(self.processor, self.archive, store, identity)
        self._registry = Registry(store)
        self.serial = 0
        """Of the registry's change that is in force here."""
        self.versions: list[str] = []
        """Those that have served, in order."""
        self.held = False
        """Whether time is waiting at the end of the warm-up for a first model."""

    def apply(self, *inputs: Input) -> Iterator[Records]:
        """As `Processor.apply`."""
        for item in inputs:
            match item:
                case EventBatch(events, dated):
                    self.archive.dated = dated
                    self.archive.add(events)
                    self.overview.see_events(events)
                case Activation(fitted, serial):
                    if serial < self.serial:
                        continue
                    self.serial = serial
                    if self.versions[-1:] != [fitted.version]:
                        self.versions.append(fitted.version)
            for records, alerting, accepted in self.processor.apply(item):
                self.archive.add_alerting(alerting, accepted)
                if isinstance(item, Watermark):
                    self.archive.follow()
                self.overview.see_records(records)
                yield records
            if isinstance(item, Watermark):
                # The first training needs every event up to where time is held.
                if item.time >= item.hold and not self.held:
                    self.archive.cut()
                self.held = item.time >= item.hold

    def save(self) -> dict[str, Any]:
        """A tree for `Checkpoints`, once all its records are safe. It may share memory with the shard."""
        return {
            "serial": self.serial,
            "versions": self.versions,
            "held": self.held,
            "mutes": [asdict(mute) for mute in self.processor.mutes],
            "processor": self.processor.save(),
            "archive": self.archive.save(),
            "overview": self.overview.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """On a new shard."""
        self.serial, self.versions, self.held = saved["serial"], saved["versions"], saved["held"]
        self.processor.incidents.mutes = tuple(Mute(**mute) for mute in saved["mutes"])
        self.processor.restore(saved["processor"], self._registry.load(self.versions[-1]) if self.versions else None)
        self.archive.restore(saved["archive"])
        self.overview.restore(saved["overview"])
