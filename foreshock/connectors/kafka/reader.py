"""Reads users' topics in bulk, as one member of the group that shares their partitions."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple, Self

import numpy as np
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import UNITS
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.kafka.internals import BARE
from foreshock.connectors.kafka.security import client_options
from foreshock.connectors.kafka.topics import own_topic
from foreshock.connectors.kafka.writer import is_passing
from foreshock.settings.kafka import Kafka

Partition = tuple[str, int]

_CLAIM_AGAIN = (
    errors.CommitFailedError,
    errors.IllegalStateError,
    errors.NoOffsetForPartitionError,
    errors.OffsetOutOfRangeError,
)
_FETCH_SECONDS = 30
_AT_ONCE = 8_192
"""Records. More would fall out of the processor's cache, and live long enough for the collector to walk them."""


class Messages(NamedTuple):
    offsets: Ints
    values: list[bytes | None]
    stamp: int = -1
    """Kafka's timestamp of the last, in milliseconds."""

    @classmethod
    def of(cls, records: Sequence[Any] = ()) -> Self:
        if not records:
            return cls(np.zeros(0, np.int64), [])
        first, last, values = records[0], records[-1], [record.value for record in records]
        if last.offset - first.offset == len(records) - 1:
            return cls(np.arange(first.offset, last.offset + 1), values, _stamp(last))
        return cls(np.array([record.offset for record in records]), values, _stamp(last))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        values: list[bytes | None] = reduce(iadd, (part.values for part in parts), [])
        return cls(np.concatenate([part.offsets for part in parts]), values, parts[-1].stamp)

    @property
    def last(self) -> int:
        return int(self.offsets[-1])


class Commit(NamedTuple):
    offset: int
    note: str
    """Kept by the broker with the offset, for the other members to read."""


class Standing(NamedTuple):
    position: int
    """Past the last message given, and any markers of transactions after it."""
    lag: int
    as_of: float
    """Seconds since the epoch at which the broker last said where the partition ends."""


class Interrupted(Exception):
    """The group is rebalancing, a broker is away or an offset is gone. Claim again, and go on from the commits."""


class Reader(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: AIOKafkaConsumer, admin: AIOKafkaAdminClient, group: str) -> None:
        self._consumer, self._admin, self._group = consumer, admin, group
        self._claimed = False

    def on_partitions_revoked(self, revoked: object) -> None:
        self._claimed = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self._claimed = False

    async def partitions(self, topics: list[str]) -> dict[str, int]:
        """As a broker says now. The consumer's own knowledge is some seconds old."""
        with self._while_claimed():
            return {each["topic"]: len(each["partitions"]) for each in await self._admin.describe_topics(topics)}

    async def claim(self) -> dict[Partition, range]:
        """This member's partitions, each with the offsets that it holds. `seek` each of them before reading."""
        self._claimed = True
        with self._while_claimed():
            if not (assigned := self._consumer.assignment()):
                return {}
            self._consumer.resume(*assigned)
            starts, ends = await self._consumer.beginning_offsets(assigned), await self._consumer.end_offsets(assigned)
            return {key: range(starts[key], ends[key]) for key in assigned}

    async def stamp_at(self, partition: Partition, offset: int) -> int | None:
        """The timestamp of the message there, or None if compaction has removed it. `seek` afterwards."""
        key, deadline = TopicPartition(*partition), time.monotonic() + _FETCH_SECONDS
        self.seek(partition, offset)
        while time.monotonic() < deadline:
            with self._while_claimed():
                for record in (await self._consumer.getmany(key, timeout_ms=200, max_records=1)).get(key, ()):
                    return _stamp(record) if record.offset == offset else None
                if await self._consumer.position(key) > offset:
                    return None
        raise Interrupted

    async def first_after(self, partition: Partition, stamp: int) -> int | None:
        """The offset of the first message with a later timestamp."""
        with self._while_claimed():
            (found,) = (await self._consumer.offsets_for_times({TopicPartition(*partition): stamp + 1})).values()
        return int(found.offset) if found else None

    def seek(self, partition: Partition, offset: int) -> None:
        with self._while_claimed():
            self._consumer.seek(TopicPartition(*partition), offset)

    def pause(self, partitions: Iterable[Partition]) -> None:
        """These, and no others."""
        wanted = {TopicPartition(*partition) for partition in partitions}
        with self._while_claimed():
            self._consumer.resume(*self._consumer.paused() - wanted)
            self._consumer.pause(*wanted)

    async def read(self, seconds: float, most: int) -> dict[Partition, Messages]:
        with self._while_claimed():
            fetched = await self._consumer.getmany(timeout_ms=seconds * 1000, max_records=min(most, _AT_ONCE))
        return {partition: Messages.of(records) for partition, records in fetched.items()}

    def end(self, partition: Partition) -> int:
        """As of the latest fetch, or 0. Any thread may ask."""
        with suppress(AssertionError, AttributeError):  # How aiokafka says that a partition has just been revoked.
            return int(self._consumer.highwater(TopicPartition(*partition)) or 0)
        return 0

    async def standing(self, partition: Partition) -> Standing | None:
        """None until the broker has answered for it."""
        with self._while_claimed():
            key = TopicPartition(*partition)
            position, end = await self._consumer.position(key), self._consumer.highwater(key)
            return (
                None
                if end is None
                else Standing(position, end - position, self._consumer.last_poll_timestamp(key) / 1000)
            )

    async def commit(self, commits: Mapping[Partition, Commit]) -> None:
        with self._while_claimed():
            await self._consumer.commit({TopicPartition(*key): tuple(commit) for key, commit in commits.items()})

    async def commits(self, partitions: list[Partition]) -> dict[Partition, Commit]:
        """Whichever member made them."""
        with self._while_claimed():
            found = await self._admin.list_consumer_group_offsets(self._group, partitions=partitions)
        # The client drops an error that is about the whole group, and gives no partitions.
        if not found.keys() >= set(partitions):
            raise Interrupted
        return {key: Commit(offset, note or "") for key, (offset, note) in found.items() if offset >= 0}

    @contextmanager
    def _while_claimed(self) -> Iterator[None]:
        if not self._claimed:
            raise Interrupted
        try:
            yield
        except errors.KafkaError as error:
            if not (isinstance(error, _CLAIM_AGAIN) or is_passing(error)):
                raise ForeshockError(f"cannot read the source topics as the group {self._group}: {error}") from None
            raise Interrupted from error
        except (TimeoutError, ConnectionError) as error:
            raise Interrupted from error
        if not self._claimed:
            raise Interrupted


def _stamp(record: Any) -> int:
    return -1 if record.timestamp is None else int(record.timestamp)


@asynccontextmanager
async def reading(settings: Kafka, topics: list[str]) -> AsyncIterator[Reader]:
    group, options = own_topic(settings, "ingest"), client_options(settings)
    session = settings.session_timeout // UNITS["ms"]
    tuning: dict[str, Any] = {
        "key_deserializer": BARE,
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
        "session_timeout_ms": session,
        "heartbeat_interval_ms": min(session // 4, 1000),
        # Idleness is judged from fetches that come back empty, so they must come back often.
        "fetch_max_wait_ms": 200,
        "metadata_max_age_ms": 2_000,
    }
    async with AsyncExitStack() as stack:
        consumer = await stack.enter_async_context(AIOKafkaConsumer(**options, **tuning, group_id=group))
        admin = AIOKafkaAdminClient(**options)
        stack.push_async_callback(admin.close)
        await admin.start()
        reader = Reader(consumer, admin, group)
        consumer.subscribe(topics, listener=reader)
        yield reader
