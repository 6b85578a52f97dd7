"""One shard as a worker holds it: its state, and its position in the journal. It knows no Kafka client."""

import logging
import time

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.sinks import open_sinks
from foreshock.durations import FOREVER
from foreshock.events import no_events
from foreshock.records import Records, tables
from foreshock.streams.frontier import end_of_warmup
from foreshock.streams.kafka.deployment import Deployment
from foreshock.streams.kafka.journal import Block, Order
from foreshock.streams.kafka.ledger import Ledger
from foreshock.streams.shard import Shard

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
        self._waiting: bool = saved.get("waiting", False)
        self._stalled: bool = saved.get("stalled", False)
        self.unsaved_since: float | None = None
        self.sinks = open_sinks(settings, store, owner)

    def apply(self, record: Block | Order) -> Records:
        if isinstance(record, Order):
            self._obey(record)
        else:
            self._take(record)
        records = self.shard.drain()
        for name, table in tables(records).items():
            for sink in self.sinks:
                sink.add(name, table)
        self.position += 1
        self.unsaved_since = self.unsaved_since or time.monotonic()
        return records

    def checkpoint(self) -> None:
        """The records that `apply` gave must have been delivered."""
        if self.unsaved_since is None:
            return
        for sink in self.sinks:
            sink.flush()
        own = {"awaits_model": self._awaits_model, "waiting": self._waiting, "stalled": self._stalled}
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
        if self._waiting and not self._awaits_model:
            self._waiting = False
            self.shard.take(no_events(), self._ledger.overall().watermark, self.shard.archive.dated)

    def _take(self, block: Block) -> None:
        shard, ledger = self.shard, self._ledger
        # Every shard sees the same spans, so one of them speaks for all.
        for source, offsets in ledger.missed(block).items() if self._index == 0 else ():
            self._metrics.missed.inc(len(offsets))
            logger.error("Offsets %d to %d of %s were gone before they were read.", offsets[0], offsets[-1], source)
        events, overall = ledger.take(block), ledger.overall()
        hold = end_of_warmup(self._deployment.schedule, overall.first) if self._awaits_model else FOREVER
        if self._index == 0:
            self._follow_stall(overall.stalled)
            shard.overview.rejected = overall.rejected
        shard.take(events, min(overall.watermark, hold), shard.archive.dated if block.dated is None else block.dated)
        if overall.watermark >= hold and not self._waiting:
            self._waiting = True
            shard.archive.cut()

    def _follow_stall(self, stalled: bool) -> None:
        after = self._deployment.settings.stalled_after
        if stalled and not self._stalled and after != "never":
            self.shard.stall(after)
        elif self._stalled and not stalled:
            self.shard.resume()
        self._stalled = stalled
