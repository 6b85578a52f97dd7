"""The services, and the commands that feed and read their topics."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from foreshock.basics.errors import InputError
from foreshock.basics.text import printable
from foreshock.cli.console import NOTES, note, terminal_feedback
from foreshock.cli.options import Settings, Sources, command, required, required_store
from foreshock.cli.signals import stop_requests

commands = typer.Typer()

_Output = StrEnum("_Output", ["alerts", "forecasts", "risks", "counts", "situations", "rejected"])


@command(commands, "worker")
def worker(settings: Settings) -> None:
    """Score the events in Kafka topics, and publish alerts, forecasts and risks. More workers share the load."""
    with stop_requests() as stop:
        from foreshock.streams.runners.kafka.worker import run_worker
        from foreshock.web.server import serving

        store = required_store(settings)
        with serving(store, settings, NOTES):
            run_worker(store, settings, stop)


@command(commands, "trainer")
def trainer(settings: Settings) -> None:
    """Retrain from the snapshots in --store, and promote a model only if it is better. It needs no broker."""
    with stop_requests() as stop:
        from foreshock.streams.runners.trainer_service import run_trainer

        run_trainer(required_store(settings), settings, NOTES, stop)


@command(commands, "reshard")
def reshard(settings: Settings) -> None:
    """Give a stopped deployment a multiple of its shards. If it is interrupted, run it again."""
    from foreshock.streams.runners.kafka import resharding

    resharding.reshard(required_store(settings), settings, required(settings.shards, "--shards"))
    note(f"The deployment {settings.name} has {settings.shards} shards. Start the workers with that --shards, or none.")


@command(commands, "produce")
def produce(sources: Sources, settings: Settings) -> None:
    """Send a log to a topic in time order, as JSON with the fields key, label and time."""
    from foreshock.connectors.kafka import tools
    from foreshock.connectors.kafka.topics import administering
    from foreshock.connectors.reading import open_log

    if len(settings.topic) > 1:
        raise InputError("produce writes to one --topic")
    with administering(settings) as admin:
        (topic,) = admin.sources()
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as log:
        tools.produce(log, topic, settings, feedback)
    note(f"Sent {log.count:,} events to {topic.name}.")


@command(commands, "tail")
def tail(output: Annotated[_Output, typer.Argument(help="Which records.")], settings: Settings) -> None:
    """Print a deployment's records as they come, as JSON Lines. With --once, print those there are and exit."""
    from foreshock.connectors.kafka import tools
    from foreshock.connectors.kafka.topics import administering, own_topic

    with administering(settings) as admin:
        topic = admin.require(own_topic(settings, output))
    # JSON leaves some control characters as they are, and they must not steer a terminal.
    show = printable if sys.stdout.isatty() else str
    with stop_requests() as stop:
        for values in tools.tail(topic, settings, stop, settings.once):
            sys.stdout.writelines(show(value.decode(errors="replace")) + "\n" for value in values)
            sys.stdout.flush()
