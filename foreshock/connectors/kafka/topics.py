"""A deployment's topics: their names, and creating and checking them."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import aiokafka.errors
from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import OffsetSpec

from foreshock.basics.durations import DAY, UNITS
from foreshock.basics.errors import ForeshockError, InputError
from foreshock.connectors.kafka.log_filter import quieten_clients
from foreshock.connectors.kafka.security import blocking_options
from foreshock.connectors.kafka.tokens import current_token
from foreshock.settings.kafka import Kafka

OUTPUTS = "alerts", "forecasts", "risks", "counts", "situations", "rejected"
DEFAULT_PARTITIONS = 4
LARGEST_WRITE = 512 * 1024
"""Bytes in a journal record, or in a batch of output. Brokers take twice that by default."""

_SPREAD_SECONDS = 30
_Answer = TypeVar("_Answer")
_A_WEEK = {"cleanup.policy": "delete", "retention.ms": str(7 * DAY // UNITS["ms"])}
_CONFIGS = {"journal": _A_WEEK, "reports": _A_WEEK}


@dataclass(frozen=True)
class Topic:
    name: str
    id: str
    """It differs once the topic is deleted and made again, when offsets start over."""
    partitions: int


def own_topic(settings: Kafka, kind: str) -> str:
    return f"{settings.name}.{kind}"


class Admin:
    def __init__(self, client: KafkaAdminClient, settings: Kafka) -> None:
        self._client, self._settings = client, settings

    def sources(self) -> list[Topic]:
        """The topics of events. Only the default one is ever created, so that a typing slip is an error."""
        ours = {own_topic(self._settings, kind) for kind in (*_CONFIGS, *OUTPUTS)}
        if looped := ours.intersection(self._settings.topic):
            raise InputError(f"--topic: {looped.pop()} is written by this deployment, so it cannot be its source")
        named = [self.require(name) for name in dict.fromkeys(self._settings.topic)]
        return named or [self.ensure("events", DEFAULT_PARTITIONS)]

    def require(self, name: str) -> Topic:
        if topic := _once_known(lambda: self._describe(name), _SPREAD_SECONDS / 10):
            return topic
        raise InputError(f"there is no topic {name!r} at {self._settings.brokers}")

    def ensure(self, kind: str, partitions: int) -> Topic:
        """One of the deployment's own topics. If it is missing it is made, with the broker's usual replication."""
        name = own_topic(self._settings, kind)
        if topic := self._describe(name):
            return topic
        try:
            self._client.create_topics({name: {"num_partitions": partitions, "configs": _CONFIGS.get(kind, {})}})
        except errors.TopicAlreadyExistsError:
            pass
        except (errors.AuthorizationError, errors.PolicyViolationError) as error:
            raise InputError(f"cannot create the topic {name}, so create it by hand: {error.message}") from None
        return _once_known(lambda: self._describe(name)) or self.require(name)

    def is_unwritten(self, topic: Topic) -> bool:
        return not any(self.ends(topic))

    def ends(self, topic: Topic) -> list[int]:
        wanted = {TopicPartition(topic.name, index): OffsetSpec.LATEST for index in range(topic.partitions)}
        found = _once_known(lambda: self._client.list_partition_offsets(wanted)) or {}
        return [found[partition].offset for partition in wanted]

    def check_unchanged(self, topics: list[Topic]) -> None:
        """A broker that is away proves nothing, and one that has just started may not know a topic yet."""
        for topic in topics:
            with suppress(errors.KafkaError):
                now = _once_known(partial(self._describe, topic.name), _SPREAD_SECONDS / 3)
                if now is None or now.id != topic.id:
                    raise ForeshockError(f"the topic {topic.name} was deleted{' and made again' * bool(now)}")

    def has_workers(self) -> bool:
        groups = [own_topic(self._settings, kind) for kind in ("ingest", "shards")]
        found = self._client.describe_groups(groups)
        # A group that cannot be described comes with no members, which must not pass for an empty one.
        for name, group in found.items():
            if group["error"] and errors.GroupIdNotFoundError.__name__ not in group["error"]:
                raise ForeshockError(f"cannot tell whether the group {name} has workers: {group['error']}")
        return any(group["members"] for group in found.values())

    def grow(self, topic: Topic, partitions: int) -> None:
        if topic.partitions < partitions:
            self._client.create_partitions({topic.name: partitions})

    def _describe(self, name: str) -> Topic | None:
        (found,) = self._client.describe_topics([name])
        if (error := errors.for_code(found["error_code"])) is errors.UnknownTopicOrPartitionError:
            return None
        if found["error_code"] and error.retriable:
            raise error(name)
        if found["error_code"]:
            raise InputError(f"cannot use the topic {name!r}: {error.message}")
        return Topic(name, str(found.get("topic_id") or ""), len(found["partitions"]))


def _once_known(ask: Callable[[], _Answer | None], seconds: float = _SPREAD_SECONDS) -> _Answer | None:
    """News of a topic and its leaders takes a while to reach every broker."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if answer := ask():
                return answer
        except errors.KafkaError as error:
            if not error.retriable:
                raise
        time.sleep(0.1)
    return ask()


@contextmanager
def administering(settings: Kafka) -> Iterator[Admin]:
    options = blocking_options(settings)
    if settings.sasl_mechanism == "OAUTHBEARER":
        current_token(settings)  # Here a failure has its cause, which the clients would hide.
    with reporting(settings), closing(KafkaAdminClient(**options, bootstrap_timeout_ms=15_000)) as client:
        yield Admin(client, settings)


@contextmanager
def reporting(settings: Kafka) -> Iterator[None]:
    """Turns the clients' errors into one message."""
    quieten_clients()
    try:
        yield
    except (errors.KafkaError, aiokafka.errors.KafkaError) as error:
        raise ForeshockError(
            f"Kafka at {settings.brokers}: {error}; check that it runs, and the --tls and --sasl options"
        ) from None
