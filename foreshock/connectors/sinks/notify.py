"""Tells people of situations, through any chat, mail or paging service that Apprise knows."""

import asyncio
import re

import aiohttp
import apprise
from pydantic import SecretStr

from foreshock.connectors.sinks.links import link_to
from foreshock.connectors.sinks.outbox import Alert
from foreshock.connectors.sinks.receiver import Receiver, Undelivered
from foreshock.settings.delivery import SinkSettings
from foreshock.text import printable

_GROWTH = 10
"""An update is worth a message once the situation has this many times the keys, or is more severe."""
_MARKUP = re.compile(r"[@<\]]|:(?=//)")
"""What begins a mention, a tag or a link in some service. A zero-width space after it makes it text."""


class Notify(Receiver):
    at_once = 1

    def __init__(self, address: SecretStr, settings: SinkSettings) -> None:
        super().__init__(address, (), "situations")
        self._deployment, self._service = settings.name, apprise.Apprise(address.get_secret_value())
        self._page = settings.page_address
        self._told: dict[str, Alert] = {}

    async def deliver(self, session: aiohttp.ClientSession, alerts: list[Alert]) -> None:
        for record in filter(self._is_news, alerts):
            state = "resolved" if record["status"] == "resolved" else record["severity"]
            kind = {"resolved": apprise.NotifyType.SUCCESS, "critical": apprise.NotifyType.FAILURE}
            lines = (
                printable(record["message"]),
                f"At {record['time'] or record['t']}. Situation {record['situation']}.",
            )
            text, link = _MARKUP.sub("\\g<0>\u200b", "\n".join(lines)), link_to(record, self._page)
            sent = await asyncio.to_thread(
                self._service.notify,
                f"{text}\n{link}" if link else text,
                f"{self._deployment}: {state}",
                kind.get(state, apprise.NotifyType.WARNING),
                body_format=apprise.NotifyFormat.TEXT,
            )
            if not sent:
                raise Undelivered("the service did not take the message")
            self._told[record["situation"]] = record
            if state == "resolved":
                del self._told[record["situation"]]

    def _is_news(self, record: Alert) -> bool:
        if record["status"] != "updated":
            return True
        told = self._told.get(record["situation"])
        grown = (
            told is None or told["severity"] != record["severity"] or record["size"] >= _GROWTH * max(told["size"], 1)
        )
        return grown and not record["acknowledged"]
