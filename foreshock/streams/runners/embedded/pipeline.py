"""All the shards of an embedded run, their output and their one checkpoint."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from foreshock.basics.declared import Part, Saved, restore, state_of
from foreshock.basics.durations import SECOND
from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.fleets import Fleets
from foreshock.connectors.mutes import read_mutes
from foreshock.connectors.rules import rules_in_force
from foreshock.connectors.sinks import open_sinks
from foreshock.connectors.sinks.files import FileSink
from foreshock.connectors.store import Store
from foreshock.domain.fleet import Fleet
from foreshock.domain.records import Records, merge, tables
from foreshock.settings import Settings
from foreshock.streams.counts.scores import count_scores
from foreshock.streams.engine.fleet_stage import Report
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Input, Mutes, Resume, Rules, Stall
from foreshock.streams.risk.scores import risk_scores
from foreshock.streams.state.fleet_index import index_of, route
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.rejected_rows import RejectedRows
from foreshock.streams.store.schedule import Schedule
from foreshock.streams.store.shard import Shard

OWNER = "run"
_REST = 10


class Pipeline(Part):
    """Making one resumes from the latest checkpoint, if there is one."""

    shards: Saved[list[Shard]]
    place: Saved[dict[str, Any]]
    """The runner's own note of how far it has read."""
    _number: Saved[int]
    _written: Saved[Counter[str]]
    _sizes: Saved[dict[str, int]]
    """Of the files of records, at the latest checkpoint."""

    def __init__(self, out: Path, settings: Settings, schedule: Schedule) -> None:
        self.store = Store(settings.store or out)
        self.registry, self.fleets = Registry(self.store), Fleets(self.store)
        count, self._targets = settings.shards or 1, settings.target
        self.shards = [Shard(settings, schedule, self.store, index, count) for index in range(count)]
        self._checkpoints = Checkpoints(self.store, OWNER)
        self.place, self._number, self._written, self._sizes = {}, 0, Counter(), {}
        restore(self, self._checkpoints.load() or {})
        self._files = FileSink(out, self._sizes)
        self._sinks = [self._files, *open_sinks(settings, self.store, OWNER)]
        self._threads, self._rejected = ThreadPoolExecutor(), RejectedRows(self.store)
        self._checkpoint_every = settings.checkpoint_every / SECOND
        self._next_checkpoint = time.monotonic() + self._checkpoint_every

    @property
    def watermark(self) -> int:
        return self.shards[0].processor.watermark

    @property
    def undelivered(self) -> int:
        return sum(sink.waiting for sink in self._sinks)

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() >= self._next_checkpoint

    def apply(self, *inputs: Input) -> None:
        """Give each shard its share of the inputs, and write the records."""
        fleet = self.shards[0].processor.fleet
        shares = zip(*(_for_each_shard(item, len(self.shards), fleet, self._targets) for item in inputs), strict=True)
        works = [shard.apply(*share) for shard, share in zip(self.shards, shares, strict=True)]
        each = map if len(self.shards) == 1 else self._threads.map
        while pieces := [piece for piece in each(_next_piece, works) if piece]:
            records, reports = zip(*pieces, strict=True)
            for name, table in tables(merge([*records, self.shards[0].gather(*reports)])).items():
                self.write(name, table)
        for sink in self._sinks:
            sink.reach(self.watermark)

    def write(self, name: str, table: pl.DataFrame) -> None:
        self._written[name] += table.height
        if name == "rejected":
            self._rejected.add("", table)
        for sink in self._sinks if table.height else ():
            sink.add(name, table)

    def follow_store(self, quiet: bool = False) -> None:
        """Take up the model that the registry serves, and the mutes, rules and fleet that are in the store."""
        serving, mutes = self.registry.serving(), read_mutes(self.store)
        activation = [Activation(self.registry.load(serving.version), serving.serial, quiet)] if serving else []
        serial, fleet = self.fleets.current()
        rules = Rules(rules_in_force(self.store))
        self.apply(Mutes(mutes), rules, FleetChange(self.fleets.load(fleet), serial), *activation)

    def flush(self) -> None:
        for sink in self._sinks:
            sink.flush()

    def checkpoint(self, only_if_due: bool = False) -> None:
        """Records first, then state: a crash between the two repeats records, and never loses one."""
        if only_if_due and not self.checkpoint_is_due:
            return
        started = time.monotonic()
        self.flush()
        self._number, self._sizes = self._number + 1, self._files.sizes
        self._checkpoints.save(self._number, state_of(self))
        # With millions of keys a checkpoint takes seconds, and must not crowd out the work.
        ended = time.monotonic()
        self._next_checkpoint = ended + max(self._checkpoint_every, _REST * (ended - started))

    def publish(self, force: bool = False, stopped: bool = False) -> None:
        self._rejected.publish(force)
        self.shards[0].overview.rejected = self._written["rejected"]
        for shard in self.shards:
            shard.overview.stopped = stopped
            shard.overview.publish(force)

    def summary(self) -> dict[str, Any]:
        counts = sum((shard.processor.counts for shard in self.shards), Counter[str]())
        kinds = dict(sorted(sum((shard.fired for shard in self.shards), Counter[str]()).items()))
        stage, mismatches = self.shards[0].stage, Counter[str]()
        assert stage
        for shard in self.shards:
            mismatches.update(shard.processor.in_service.mismatches(self.watermark))
        return {
            "events": counts["events"],
            "rejected": self._written["rejected"],
            "late": counts["late"],
            "keys": counts["admitted"],
            "labels": len({label for shard in self.shards for label in shard.processor.states.labels.seen}),
            "alerts": sum(kinds.values()),
            "models": self.shards[0].versions,
            "alerts_by_kind": kinds,
            "situations": stage.situations.fired,
            "muted": counts["muted"] + stage.watch.incidents.muted,
            "budget": {name: round(figure, 3) for name, figure in stage.paging.items()},
            "forecasts": self._written["forecasts"],
            "risks": self._written["risks"],
            "risk_scores": risk_scores(sums for shard in self.shards for sums in shard.processor.risk_sums),
            "counts": self._written["counts"],
            "count_scores": count_scores(sums for shard in self.shards for sums in shard.count_sums),
            "keys_evicted": counts["evicted"],
            "events_past_label_limit": counts["unnamed"],
            "keys_not_in_table": mismatches["unlisted"],
            "keys_without_events": mismatches["unheard"],
        }

    def close(self) -> None:
        self._threads.shutdown()
        for sink in self._sinks:
            sink.close()


def _for_each_shard(item: Input, shards: int, fleet: Fleet, targets: tuple[str, ...]) -> list[Input]:
    if isinstance(item, EventBatch):
        routed = route(item.events, index_of(fleet), shards, targets)
        return [item._replace(events=events) for events in routed]
    return [item, *[Resume() if isinstance(item, Stall) else item] * (shards - 1)]


def _next_piece(work: Iterator[tuple[Records, Report]]) -> tuple[Records, Report] | None:
    return next(work, None)
