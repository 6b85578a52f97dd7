"""One shard as a worker holds it: its state, and its position in the journal. It knows no Kafka client."""

import logging
import time
from collections.abc import Iterator

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.reading.strays import live_gap
from foreshock.connectors.sinks import open_sinks
from foreshock.durations import FOREVER
from foreshock.records import Records, tables
from foreshock.streams.engine.inputs import Activation, EventBatch, Input, Mutes, Resume, Stall, Watermark
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, Control
from foreshock.streams.runners.kafka.source_offsets import SourceOffsets
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard

logger = logging.getLogger(__name__)


class Replica:
    """Making one resumes from the shard's latest checkpoint, whichever worker wrote it."""

    def __init__(self, deployment: Deployment, index: int, metrics: StreamMetrics) -> None:
        settings, store, owner = deployment.settings, deployment.store, f"shard-{index}"
        self._deployment, self._index, self._metrics = deployment, index, metrics
        self.shard = Shard(settings, deployment.schedule, store, index, deployment.shards)
        self._checkpoints = Checkpoints(store, owner)
        saved = self._checkpoints.load() or {}
        if saved:
            self.shard.restore(saved["shard"])
        self.position: int = saved.get("position", 0)
        """The offset of the next record in the journal."""
        self._offsets = SourceOffsets(saved.get("sources", {}), live_gap(settings))
        self.shard.overview.rejected = self._offsets.overall().rejected if index == 0 else 0
        self._awaits_model: bool = saved.get("awaits_model", True)
        self._stalled: bool = saved.get("stalled", False)
        self.unsaved_since: float | None = None
        self.sinks = open_sinks(settings, store, owner)

    def apply(self, record: Block | Control) -> Iterator[Records]:
        """Its records, in pieces of bounded size. The replica is fit to checkpoint only after the last."""
        inputs = list(self._control_inputs(record) if isinstance(record, Control) else self._block_inputs(record))
        overall = self._offsets.overall()
        hold = self._deployment.schedule.end_of_warmup(overall.first) if self._awaits_model else FOREVER
        for records in filter(tables, self.shard.apply(*inputs, Watermark(overall.watermark, hold))):
            for name, table in tables(records).items():
                for sink in self.sinks:
                    sink.add(name, table)
            yield records
        self.position += 1
        self.unsaved_since = self.unsaved_since or time.monotonic()

    def checkpoint(self) -> None:
        """The records that `apply` gave must have been delivered."""
        if self.unsaved_since is None:
            return
        for sink in self.sinks:
            sink.flush()
        own = {"awaits_model": self._awaits_model, "stalled": self._stalled}
        place = {"position": self.position, "sources": self._offsets.save()}
        self._checkpoints.save(self.position, own | place | {"shard": self.shard.save()})
        self.unsaved_since = None

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def _control_inputs(self, control: Control) -> Iterator[Input]:
        self._awaits_model &= control.awaits_model
        yield Mutes(control.mutes)
        if control.version and control.serial > self.shard.serial:
            yield Activation(Registry(self._deployment.store).load(control.version), control.serial)

    def _block_inputs(self, block: Block) -> Iterator[Input]:
        missed, new_events = self._offsets.missed(block), self._offsets.take(block)
        # Every shard sees the same spans, so one of them speaks for all.
        if self._index == 0:
            for source, offsets in missed.items():
                self._metrics.missed.inc(len(offsets))
                logger.error("Offsets %d to %d of %s were gone before they were read.", offsets[0], offsets[-1], source)
            overall, after = self._offsets.overall(), self._deployment.settings.stalled_after
            if overall.stalled != self._stalled:
                yield Stall(after) if overall.stalled and after != "never" else Resume()
            self._stalled, self.shard.overview.rejected = overall.stalled, overall.rejected
        yield EventBatch(new_events, self.shard.archive.dated if block.dated is None else block.dated)
