"""Reads a topic of one partition from a given offset, in no group: the caller keeps its own position."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from foreshock.basics.errors import ForeshockError
from foreshock.connectors.kafka.reader import Messages
from foreshock.connectors.kafka.security import client_options
from foreshock.connectors.kafka.writer import is_passing
from foreshock.settings.kafka import Connection

_MOST_AT_ONCE = 500

logger = logging.getLogger(__name__)


class PartitionReader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str) -> None:
        self._consumer, self.topic, self._partition = consumer, topic, TopicPartition(topic, 0)
        self._next: int | None = -1

    async def read(self, offset: int | None, seconds: float) -> Messages:
        """Without an offset, from the oldest. Nothing, while the broker is away."""
        try:
            if offset != self._next:
                self._consumer.assign([self._partition])
                oldest = (await self._consumer.beginning_offsets([self._partition]))[self._partition]
                self._consumer.seek(self._partition, oldest if offset is None else offset)
                self._next = offset
            fetched = await self._consumer.getmany(timeout_ms=int(1000 * seconds), max_records=_MOST_AT_ONCE)
        except OffsetOutOfRangeError:
            raise ForeshockError(
                f"{self.topic} no longer holds offset {offset}, from which the fleet stage must go on. Restore a "
                "checkpoint that the topic reaches, or start a new deployment with --name and --store"
            ) from None
        except KafkaError as error:
            if not is_passing(error):
                raise
            logger.debug("A read of %s failed and will be repeated: %s", self.topic, error)
            await asyncio.sleep(seconds)
            return Messages.of()
        records = fetched.get(self._partition, [])
        self._next = records[-1].offset + 1 if records else self._next
        return Messages.of(records)


@asynccontextmanager
async def reading_partition(settings: Connection, topic: str) -> AsyncIterator[PartitionReader]:
    async with AIOKafkaConsumer(
        **client_options(settings), enable_auto_commit=False, auto_offset_reset="none"
    ) as client:
        yield PartitionReader(client, topic)
