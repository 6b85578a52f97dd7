"""Posts alert records as they are."""

import aiohttp
from pydantic import SecretStr

from foreshock.connectors.sinks.outbox import Alert
from foreshock.connectors.sinks.receiver import Receiver
from foreshock.settings.delivery import SinkSettings


class Webhook(Receiver):
    def __init__(self, address: SecretStr, settings: SinkSettings) -> None:
        super().__init__(address, settings.webhook_header)
        self._deployment = settings.name

    async def deliver(self, session: aiohttp.ClientSession, alerts: list[Alert]) -> None:
        await self.post(session, {"deployment": self._deployment, "alerts": alerts})
