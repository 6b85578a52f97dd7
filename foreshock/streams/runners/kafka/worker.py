"""A worker: ingest and shards in one process. Any error ends it, since a restart resumes and loses nothing."""

import asyncio
import gc
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from threading import Event, Thread

from aiokafka.errors import KafkaError

from foreshock.basics.errors import ForeshockError
from foreshock.connectors.kafka.agent import Agent
from foreshock.connectors.kafka.partition_reader import reading_partition
from foreshock.connectors.kafka.reader import reading
from foreshock.connectors.kafka.security import tls_context
from foreshock.connectors.kafka.topics import administering
from foreshock.connectors.kafka.writer import writing
from foreshock.connectors.metrics import StreamMetrics, exposing
from foreshock.connectors.reading.formats.schemas import SchemaRegistry
from foreshock.connectors.store import Store
from foreshock.settings import Settings
from foreshock.streams.runners.file_watcher import FileWatcher
from foreshock.streams.runners.kafka.control import ControlRelay
from foreshock.streams.runners.kafka.deployment import Deployment, open_deployment
from foreshock.streams.runners.kafka.host import Host
from foreshock.streams.runners.kafka.ingest import Ingest
from foreshock.streams.runners.kafka.memory import free_memory
from foreshock.streams.runners.metrics import ShardMetrics, poll_trainer
from foreshock.streams.store.registry import Registry
from foreshock.streams.training.trainer import Trainer

_DRAIN_SECONDS, _CHECK_TOPICS_EVERY = 10, 10

logger = logging.getLogger(__name__)


def run_worker(store: Store, settings: Settings, stop: Event) -> None:
    metrics = StreamMetrics("ingest", "shards")
    schemas = SchemaRegistry(settings, tls_context(settings)) if settings.schema_registry else None
    with exposing(metrics, settings.metrics):
        watcher = FileWatcher(store, settings)
        deployment = open_deployment(store, settings, watcher.fleet)
        logger.info("Reading %s.", ", ".join(topic.name for topic in deployment.sources))
        if Registry(store).serving() is None:
            logger.info("Warming: there are no alerts until a model is learned from --warmup %s.", settings.warmup)
        gc.freeze()  # What is here by now stays. Each full collection would stop all threads to walk through it.
        with closing(Trainer(Registry(store), settings, deployment.schedule)) as trainer:
            try:
                asyncio.run(_work(deployment, schemas, trainer, watcher, metrics, stop))
            except KafkaError as error:
                raise ForeshockError(f"Kafka at {settings.brokers}: {error}") from None
    logger.info("Stopped, with everything checkpointed.")


async def _work(
    deployment: Deployment,
    schemas: SchemaRegistry | None,
    trainer: Trainer,
    watcher: FileWatcher,
    metrics: StreamMetrics,
    stop: Event,
) -> None:
    settings, shard_metrics = deployment.settings, ShardMetrics(metrics)
    async with (
        writing(settings, deployment.topics) as writer,
        reading(settings, [topic.name for topic in deployment.sources]) as reader,
        reading_partition(settings, deployment.topics["reports"].name) as reports,
    ):
        agent = Agent(settings)
        host, relay = (
            Host(deployment, agent, writer, metrics, shard_metrics),
            ControlRelay(deployment, writer, shard_metrics, watcher),
        )
        ingest = Ingest(deployment, reader, schemas, writer, relay, metrics, lambda: host.lag > 0)

        drained = asyncio.Event()

        async def train_first_model() -> None:
            if host.owes_first_model or trainer.busy:
                await asyncio.to_thread(poll_trainer, trainer, metrics)

        async def ingest_and_drain() -> None:
            await ingest.run(stop)
            await host.catch_up()
            drained.set()
            await asyncio.Future()  # `gather_reports` ends the work.

        async def gather_reports() -> None:
            # The last read must have begun after the shards' last report.
            while True:
                last = drained.is_set()
                if not await host.gather(reports) and last:
                    return

        # The first control record goes ahead of the first block, so that no event is taken without the model.
        await relay.poll()
        async with agent.serving(host):
            chores = [
                _every(0.25, host.maintain),
                _every(1, relay.poll),
                _every(1, train_first_model),
                _watch_topics(deployment),
                _every(60, lambda: asyncio.to_thread(free_memory)),
            ]
            await _first_of(ingest_and_drain(), gather_reports(), _deadline(stop), *chores)
            agent.check()
            agent.assigned = set()
            await host.say_stopped()
            await host.release()


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await chore()
        await asyncio.sleep(seconds)


async def _watch_topics(deployment: Deployment) -> None:
    """Clients wait for ever for a topic that is gone. The thread may be left waiting for a broker at exit."""
    topics, failures = [*deployment.sources, *deployment.topics.values()], list[ForeshockError]()

    def check() -> None:
        with suppress(ForeshockError), administering(deployment.settings) as admin:
            try:
                admin.check_unchanged(topics)
            except ForeshockError as error:
                failures.append(error)

    while not failures:
        await asyncio.sleep(_CHECK_TOPICS_EVERY)
        (thread := Thread(target=check, daemon=True)).start()
        while thread.is_alive():
            await asyncio.sleep(0.2)
    raise failures[0]


async def _deadline(stop: Event) -> None:
    while not stop.is_set():
        await asyncio.sleep(0.25)
    await asyncio.sleep(_DRAIN_SECONDS)


async def _first_of(*jobs: Awaitable[None]) -> None:
    """Run them all until one ends or fails."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in others:
        task.cancel()
    await asyncio.wait(others)
    for task in done:
        task.result()
