"""Internal. Sinks that settings can add to a runner's own output."""

from foreshock.connectors.sinks.base import Sink
from foreshock.connectors.store import Store
from foreshock.settings import Settings


def open_sinks(settings: Settings, store: Store, owner: str) -> list[Sink]:
    """`owner` names what checkpoints together: `run`, or one shard on Kafka."""
    return []
