"""One shard as a worker holds it: its state, and its position in the journal. It knows no Kafka client."""

import logging
import time
from collections.abc import Iterator

import polars as pl

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.sinks import open_sinks
from foreshock.durations import FOREVER
from foreshock.events import no_events
from foreshock.records import Records, tables
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, Order
from foreshock.streams.runners.kafka.source_offsets import Ledger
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
        self._ledger = Ledger(saved.get("sources", {}))
        self.shard.overview.rejected = self._ledger.overall().rejected if index == 0 else 0
        self._awaits_model: bool = saved.get("awaits_model", True)
        self._stalled: bool = saved.get("stalled", False)
        self.unsaved_since: float | None = None
        self.sinks = open_sinks(settings, store, owner)

    def apply(self, record: Block | Order) -> Iterator[Records]:
        """Its records, in pieces of bounded size. The replica is fit to checkpoint only after the last."""
        events, dated = no_events(), self.shard.archive.dated
        if isinstance(record, Order):
            self._obey(record)
        else:
            events, dated = self._accept(record), dated if record.dated is None else record.dated
        overall = self._ledger.overall()
        hold = self._deployment.schedule.end_of_warmup(overall.first) if self._awaits_model else FOREVER
        for records in self.shard.take(events, overall.watermark, dated, hold):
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
        place = {"position": self.position, "sources": self._ledger.save()}
        self._checkpoints.save(self.position, own | place | {"shard": self.shard.save()})
        self.unsaved_since = None

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def _obey(self, order: Order) -> None:
        self.shard.mute(order.mutes)
        if order.version:
            self.shard.activate(order.serial, order.version)
        self._awaits_model &= order.awaits_model

    def _accept(self, block: Block) -> pl.DataFrame:
        """The block's events that are new."""
        missed, events = self._ledger.missed(block), self._ledger.take(block)
        # Every shard sees the same spans, so one of them speaks for all.
        if self._index == 0:
            for source, offsets in missed.items():
                self._metrics.missed.inc(len(offsets))
                logger.error("Offsets %d to %d of %s were gone before they were read.", offsets[0], offsets[-1], source)
            overall = self._ledger.overall()
            self._follow_stall(overall.stalled)
            self.shard.overview.rejected = overall.rejected
        return events

    def _follow_stall(self, stalled: bool) -> None:
        after = self._deployment.settings.stalled_after
        if stalled and not self._stalled and after != "never":
            self.shard.stall(after)
        elif self._stalled and not stalled:
            self.shard.resume()
        self._stalled = stalled
