"""Copies the serving model and the mutes from the store into the journal.

Every worker does it, and none leads: to repeat an order does no harm.
"""

import asyncio

from foreshock.connectors.kafka.writer import Writer
from foreshock.connectors.mutes import read_mutes
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Order, encode_order
from foreshock.streams.runners.metrics import Watch
from foreshock.streams.store.registry import Registry


class Orders:
    def __init__(self, deployment: Deployment, writer: Writer, watch: Watch) -> None:
        self._deployment, self._writer, self._watch = deployment, writer, watch
        self._registry = Registry(deployment.store)
        self._given: Order | None = None

    @property
    def awaits_model(self) -> bool:
        return self._given is None or self._given.awaits_model

    async def relay(self) -> None:
        if (order := await asyncio.to_thread(self._read)) != self._given:
            record = [(None, encode_order(order))]
            await self._writer.write("journal", dict.fromkeys(range(self._deployment.shards), record))
            self._given = order

    def _read(self) -> Order:
        # The attempts are read first: one that succeeds is recorded after its model serves.
        untried = self.awaits_model and not self._registry.attempts(latest=1)
        serving, mutes = self._registry.serving(), read_mutes(self._deployment.store)
        self._watch.see_serving(serving)
        return Order(serving.serial, serving.version, mutes, False) if serving else Order(0, None, mutes, untried)
