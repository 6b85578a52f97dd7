"""A real broker, and a deployment on it. The benchmarks use these too."""

import asyncio
import json
import os
import signal
import subprocess
import uuid
import zlib
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from threading import Event

from aiokafka import AIOKafkaProducer
from kafka import KafkaAdminClient

from foreshock.connectors.kafka import tools
from foreshock.connectors.kafka.topics import LARGEST_WRITE, Topic, administering
from foreshock.connectors.kafka.writer import Writer
from foreshock.settings import make_settings
from tests.programs import free_port
from tests.services import Service

_SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka" / "broker.sh"


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.port, self.controller_port, self.secure_port = free_port(), free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        subprocess.run([_SCRIPT, "start", self.folder, str(self.port), str(self.controller_port)], check=True)

    def stop(self):
        subprocess.run([_SCRIPT, "stop", self.folder], check=True)

    def kill(self):
        """The last of a cluster cannot stop in order, having no controller to ask."""
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address.split(",")))


class Site:
    """A deployment with a name of its own. Closing it kills its processes."""

    def __init__(self, broker, folder):
        self.broker, self.folder, self.name = broker, folder, f"site-{uuid.uuid4().hex[:8]}"
        self.store, self.events = folder / "store", f"{self.name}.events"
        self._services = []
        folder.mkdir(exist_ok=True)

    def create(self, topic, partitions):
        with self.broker.admin() as admin:
            admin.create_topics({topic: {"num_partitions": partitions}}, wait_for_metadata=True)

    @asynccontextmanager
    async def writing(self, topic=None, compression=None):
        options = {"compression_type": compression, "max_batch_size": LARGEST_WRITE // 4}
        async with AIOKafkaProducer(bootstrap_servers=self.broker.address.split(","), **options) as producer:
            yield Writer(producer, {"events": Topic(topic or self.events, "", 0)})

    def send(self, by_partition, topic=None, compression=None):
        """Lists of (key, value), by partition."""

        async def send():
            async with self.writing(topic, compression) as writer:
                await writer.write("events", by_partition)

        asyncio.run(send())

    def start(self, command, *arguments, **how):
        self._services.append(Service(self.folder, command, "--store", self.store, *arguments, **how))
        return self._services[-1]

    def worker(self, *arguments, **how):
        return self.start("worker", "--name", self.name, "--brokers", self.broker.address, *arguments, **how)

    def published(self, kind):
        """Every record in an output topic, repeats included."""
        settings = make_settings(name=self.name, brokers=self.broker.address)
        with administering(settings) as admin:
            topic = admin.ensure(kind, 2)
        return [json.loads(value) for values in tools.tail(topic, settings, Event(), once=True) for value in values]

    def close(self):
        for service in self._services:
            service.kill()


def keyed(events, partitions):
    """(key, label, time) as JSON messages, each in the partition of its key."""
    messages = {index: [] for index in range(partitions)}
    for key, label, time in events:
        value = json.dumps({"key": key, "label": label, "time": time}).encode()
        messages[zlib.crc32(key.encode()) % partitions].append((key.encode(), value))
    return messages
