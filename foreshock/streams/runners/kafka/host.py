"""Holds the shards that are assigned to this worker, and keeps the order: deliver, then checkpoint."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.kafka.agent import Agent
from foreshock.connectors.kafka.partition_reader import PartitionReader
from foreshock.connectors.kafka.writer import Message, Writer
from foreshock.connectors.metrics import StreamMetrics
from foreshock.domain.records import Records, tables
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, decode
from foreshock.streams.runners.kafka.memory import free_memory
from foreshock.streams.runners.kafka.replica import Replica
from foreshock.streams.runners.metrics import ShardMetrics

_REPORT_WAIT = 0.25
_STUCK_AFTER = 5.0
"""Seconds that a shard may lag without moving, before the record that it needs is sought again."""

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class Host:
    """Shards work in a thread, so that the clients' heartbeats go on. The lock lets one thing at a time touch them."""

    def __init__(
        self, deployment: Deployment, agent: Agent, writer: Writer, metrics: StreamMetrics, shard_metrics: ShardMetrics
    ) -> None:
        self._deployment, self._agent, self._writer = deployment, agent, writer
        self._metrics, self._shard_metrics = metrics, shard_metrics
        self._journal = deployment.topics["journal"].name
        self._replicas: dict[int, Replica] = {}
        self._moved: dict[int, float] = {}
        self._lock, self._thread = asyncio.Lock(), ThreadPoolExecutor(1)
        # A scrape calls these from its own thread and without the lock, which a stuck write may hold.
        metrics.journal_lag.set_function(lambda: self.lag)
        metrics.checkpoint_age.set_function(lambda: max((each.unsaved_for for each in self._held), default=0))
        metrics.undelivered.set_function(lambda: sum(sink.waiting for each in self._held for sink in each.sinks))

    @property
    def lag(self) -> int:
        return sum(max(self._lag(index), 0) for index in list(self._replicas))

    @property
    def owes_first_model(self) -> bool:
        return 0 in self._replicas and self._replicas[0].shard.processor.fitted is None

    @property
    def _held(self) -> list[Replica]:
        return list(self._replicas.values())

    async def take(self, partition: int, offset: int, value: bytes) -> None:
        async with self._lock:
            await self._load()
            replica = self._replicas.get(partition)
            if replica is None or offset != replica.position:
                return
            # Until its records are delivered the replica is ahead of its output, and must not be checkpointed.
            try:
                record = decode(value, f"offset {offset} of partition {partition} of {self._journal}")
                pieces = replica.apply(record)
                reports: list[Message] = []
                while piece := await self._in_thread(next, pieces, None):
                    await self._publish(piece[0])
                    reports += [(None, message) for message in piece[1]]
                await self._writer.write("reports", {0: reports})
            except BaseException:
                del self._replicas[partition]
                raise
            self._moved[partition] = time.monotonic()
            if isinstance(record, Block) and len(record.events):
                self._metrics.latency.observe(max(time.time() - record.read_at, 0))

    async def gather(self, reader: PartitionReader) -> bool:
        """Give the fleet stage, if it is held here, the reports that have come. Say whether there were any."""
        if (replica := self._replicas.get(0)) is None:
            await asyncio.sleep(_REPORT_WAIT)
            return False
        offset = replica.report_offset
        messages = await reader.read(offset, _REPORT_WAIT)
        async with self._lock:
            if messages.values and self._replicas.get(0) is replica and replica.report_offset == offset:
                try:
                    await self._publish(await self._in_thread(replica.gather, messages, reader.topic))
                except BaseException:
                    del self._replicas[0]
                    raise
        return bool(messages.values)

    async def maintain(self) -> None:
        """Call it a few times a second."""
        async with self._lock:
            self._agent.check()
            await self._load()
            await self._in_thread(self._publish_and_checkpoint)
        await self._seek_stuck_shards()
        if self._agent.joined:
            self._metrics.health.beat("shards")

    async def catch_up(self) -> None:
        """Return once all that is in the journal now has been scored."""
        extents = await self._agent.extents(list(self._replicas)) if self._replicas else {}
        while any(
            index in self._replicas and self._replicas[index].position < end.stop for index, end in extents.items()
        ):
            await asyncio.sleep(0.05)

    async def say_stopped(self) -> None:
        async with self._lock:
            for replica in self._replicas.values():
                replica.shard.overview.stopped = True
                await self._in_thread(replica.shard.overview.publish, True)

    async def release(self) -> None:
        async with self._lock:
            await self._checkpoint_and_close()
            # Only now does nothing refer to the replicas.
            await self._in_thread(free_memory)

    async def _publish(self, records: Records) -> None:
        for kind, table in tables(records).items():
            await self._writer.publish(kind, table)

    async def _checkpoint_and_close(self) -> None:
        replicas, self._replicas = self._replicas.values(), {}
        await self._in_thread(self._shard_metrics.see, [replica.shard for replica in replicas])
        self._shard_metrics.see(())
        for replica in replicas:
            await self._in_thread(replica.checkpoint)
        await asyncio.gather(*(asyncio.to_thread(replica.close) for replica in replicas))

    async def _in_thread(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """Always the same one, since work goes on in it even if its caller is cancelled."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def _load(self) -> None:
        if missing := sorted(self._agent.assigned - self._replicas.keys()):
            for index in missing:
                self._replicas[index] = await self._in_thread(Replica, self._deployment, index, self._metrics)
            self._shard_metrics.see([replica.shard for replica in self._held])
            await self._seek(missing)
            logger.info("Holding shards %s of %d.", ", ".join(map(str, self._replicas)), self._deployment.shards)

    def _publish_and_checkpoint(self) -> None:
        self._shard_metrics.see([replica.shard for replica in self._held])
        for replica in self._held:
            replica.shard.overview.publish()
            if replica.unsaved_for >= self._deployment.settings.checkpoint_every / SECOND:
                replica.checkpoint()

    async def _seek_stuck_shards(self) -> None:
        stuck = [i for i in self._replicas if self._lag(i) and time.monotonic() > self._moved.get(i, 0) + _STUCK_AFTER]
        if not stuck:
            return
        positions = {index: self._replicas[index].position for index in stuck}
        for index, extent in (await self._agent.extents(stuck)).items():
            if not extent.start <= positions[index] <= extent.stop:
                raise ForeshockError(
                    f"shard {index} must go on from offset {positions[index]} of {self._journal}, which now holds "
                    f"{extent.start} to {extent.stop}; the events in between are lost to it. Restore a checkpoint "
                    "that the journal reaches, or start a new deployment with --name and --store"
                )
        await self._seek([i for i in stuck if i in self._replicas and self._replicas[i].position == positions[i]])

    async def _seek(self, indices: list[int]) -> None:
        await self._agent.seek({index: self._replicas[index].position for index in indices})
        self._moved |= dict.fromkeys(indices, time.monotonic())

    def _lag(self, index: int) -> int:
        end, replica = self._agent.end(index), self._replicas.get(index)
        return 0 if end is None or replica is None else end - replica.position
