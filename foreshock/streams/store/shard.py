"""A processor joined to the store: its models, snapshots and overview. Both runners drive shards."""

import logging
from collections import Counter
from collections.abc import Iterator

from foreshock.basics.declared import Derived, Part, Saved
from foreshock.connectors.fleets import Fleets
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.records import Records
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.counts.scores import Sums
from foreshock.streams.engine.fleet_stage import FleetStage, Report, Setup
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Input, Mutes, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.store.archive import Archive
from foreshock.streams.store.overview import Identity, Overview
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule


class Shard(Part):
    """Its records and snapshots are a function of its inputs."""

    processor: Saved[Processor]
    stage: Saved[FleetStage | None]
    archive: Saved[Archive]
    overview: Saved[Overview]
    serial: Saved[int]
    fleet_serial: Saved[int]
    versions: Saved[list[str]]
    held: Saved[bool]
    _warned: Derived[bool]

    def __init__(self, settings: ProcessorSettings, schedule: Schedule, store: Store, index: int, shards: int) -> None:
        self.processor = Processor(settings, index, shards, schedule.keep_lines)
        self.archive = Archive(self.processor, Snapshots(store), schedule, index, shards)
        identity = Identity(settings.name, index, shards, schedule.warmup, settings.link)
        self._registry, self._fleets = Registry(store), Fleets(store)
        versions = self._registry.load, self._fleets.load
        self.stage = FleetStage(settings, shards, *versions, schedule.keep_lines) if index == 0 else None
        self.overview = Overview(self.processor, self.stage, self.archive, store, identity)
        self.serial = self.fleet_serial = 0
        """Of the registry's change, and the fleet's, that are in force here."""
        self.versions = []
        """Those that have served, in order."""
        self.held = False
        """Whether time is waiting at the end of the warm-up for a first model."""
        self._warned = False

    @property
    def setup(self) -> Saved[Setup]:
        return self.processor.setup

    @setup.setter
    def setup(self, setup: Setup) -> None:
        activation = [Activation(self._registry.load(setup.model), quiet=setup.quiet)] if setup.model else []
        list(self.processor.apply(Mutes(setup.mutes), FleetChange(self._fleets.load(setup.fleet)), *activation))

    @property
    def fired(self) -> Counter[str]:
        """Incidents by kind, those of the fleet stage included."""
        return self.processor.fired + self.stage.fired if self.stage else self.processor.fired

    @property
    def count_sums(self) -> list[Sums]:
        return self.processor.count_sums + (self.stage.count_sums if self.stage else [])

    def apply(self, *inputs: Input) -> Iterator[tuple[Records, Report]]:
        """As `Processor.apply`."""
        for item in inputs:
            match item:
                case EventBatch(events, dated):
                    self.archive.dated = dated
                    self.archive.add(own := events.own)
                    self.overview.see_events(own)
                case FleetChange(_, serial):
                    if serial < self.fleet_serial:
                        continue
                    self.fleet_serial = serial
                case Activation(fitted, serial, quiet):
                    if serial < self.serial:
                        continue
                    if not quiet and (serial > self.serial or self.setup.quiet):
                        self.overview.see_activation(serial)
                    self.serial = serial
                    if self.versions[-1:] != [fitted.version]:
                        self.versions.append(fitted.version)
            for records, alerting, accepted, report in self.processor.apply(item):
                self.archive.add_alerting(alerting, accepted)
                if isinstance(item, Watermark):
                    self.archive.follow()
                self.overview.see_records(records)
                yield records, report
            self._warn_when_full()
            if isinstance(item, Watermark):
                # The first training needs every event up to where time is held.
                if item.time >= item.hold and not self.held:
                    self.archive.cut()
                self.held = item.time >= item.hold

    def _warn_when_full(self) -> None:
        keys = self.processor.states.keys
        if keys.count("evicted") and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning(
                "A shard is full at %s keys, so the quietest are dropped to make room. If keys end, say when with "
                "--key-ttl or --end-label. Otherwise give the process more memory, or set --max-keys.",
                f"{keys.count('live'):,}",
            )

    def gather(self, *reports: Report) -> Records:
        """For the first shard, which also holds the fleet stage: take in reports of any shards."""
        assert self.stage
        records = self.stage.apply(*reports)
        self.overview.see_records(records)
        return records
