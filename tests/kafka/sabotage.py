"""Runs `foreshock` with a fault built in: `python -m tests.kafka.sabotage FAULT ARGUMENT...`."""

import asyncio
import os
import signal
import sys
from dataclasses import replace

from foreshock.cli.app import main
from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.kafka.reader import Reader
from foreshock.connectors.kafka.topics import Admin
from foreshock.connectors.kafka.writer import Writer
from foreshock.connectors.store import Store
from foreshock.streams.runners.kafka import ingest


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def die_after(owner, method, when=lambda *arguments: True):
    original = getattr(owner, method)

    def doomed(self, *arguments):
        result = original(self, *arguments)
        return die() if when(*arguments) else result

    setattr(owner, method, doomed)


def die_before_commit():
    async def commit(self, commits):
        if any(commit.offset for commit in commits.values()):
            die()

    Reader.commit = commit


def hide_topic_ids():
    """As brokers before Kafka 2.8 do."""
    describe = Admin._describe
    Admin._describe = lambda self, name: (topic := describe(self, name)) and replace(topic, id="")


def hang_publishing():
    Writer.publish = lambda *_: asyncio.Future()


def is_checkpoint(name, *pieces):
    return name.startswith("checkpoints/")


KILLS = {
    "journal-written-but-not-committed": die_before_commit,
    "scored-but-not-delivered": lambda: setattr(Writer, "publish", die),
    "delivered-but-not-checkpointed": lambda: setattr(Checkpoints, "save", die),
    "checkpoint-drafted": lambda: die_after(Store, "_draft", is_checkpoint),
    "one-shard-checkpointed": lambda: die_after(Store, "write_pieces", is_checkpoint),
}
FAULTS = KILLS | {
    "little-room": lambda: setattr(ingest, "MOST_HELD", 200),
    "no-topic-ids": hide_topic_ids,
    "stuck-write": hang_publishing,
}


def program(fault):
    return sys.executable, "-m", "tests.kafka.sabotage", fault


if __name__ == "__main__":
    FAULTS[sys.argv.pop(1)]()
    main()
