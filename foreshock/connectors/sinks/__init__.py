"""Sinks that settings can add to a runner's own output."""

from importlib import import_module

from foreshock.connectors.sinks.base import Sink
from foreshock.connectors.sinks.outbox import forget_open_incidents
from foreshock.connectors.store import Store
from foreshock.settings.delivery import SinkSettings

RECEIVERS = {"alertmanager": "Alertmanager", "webhook": "Webhook", "notify": "Notify"}
"""For each option that lists addresses, the `Receiver` in the module of the same name."""


def open_sinks(settings: SinkSettings, store: Store, owner: str) -> list[Sink]:
    """`owner` names what checkpoints together: `run`, or one shard on Kafka."""
    # A receiver goes by its place in the list: its address may be secret, and may be corrected while alerts wait.
    receivers = {
        f"{kind}-{place}": getattr(import_module(f"{__name__}.{kind}"), name)(address, settings)
        for kind, name in RECEIVERS.items()
        for place, address in enumerate(getattr(settings, kind), 1)
    }
    if not receivers:
        forget_open_incidents(store, owner)
        return []
    from foreshock.connectors.sinks.dispatch import Dispatch  # aiohttp is slow to import

    return [Dispatch(receivers, store, owner)]
