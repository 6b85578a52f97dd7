"""Shows each incident, or each situation, as one alert in an Alertmanager, which groups, routes and silences them."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
from pydantic import SecretStr

from foreshock.basics.durations import SECOND
from foreshock.connectors.sinks.links import link_to, link_to_logs
from foreshock.connectors.sinks.outbox import ALERTS_A_REQUEST, Alert, first_record, kind_of, subject_of
from foreshock.connectors.sinks.receiver import Receiver
from foreshock.connectors.sinks.wording import quoted_in
from foreshock.settings.delivery import SinkSettings

_API = "/api/v2/alerts"
_LEASE = timedelta(minutes=10)
"""Alertmanager resolves an alert that is not renewed. This outlasts a restart or a rebalance."""
_SKEW = timedelta(minutes=2)
"""It ignores an end that lies ahead by its own clock, so a resolve is dated this far back."""


class _Shown(NamedTuple):
    firing: Alert
    since: datetime
    resolved: Alert | None = None


class Alertmanager(Receiver):
    """Its times are the wall clock's, also on a replay: by event time, an old alert would arrive expired.

    Alertmanager tells nobody of an alert that ends before its group's next notification. So an incident that is
    brief, or that began and ended during an outage, is held firing for a while, and a later `renew` ends it.
    """

    def __init__(self, address: SecretStr, settings: SinkSettings) -> None:
        parts = urlsplit(address.get_secret_value())
        api = parts._replace(path=parts.path.rstrip("/").removesuffix(_API) + _API)
        super().__init__(SecretStr(api.geturl()), settings.alertmanager_header, settings.deliver)
        self._deployment, self._hold = settings.name, timedelta(seconds=settings.alertmanager_hold / SECOND)
        self._page, self._logs = settings.page_address, settings.link
        self._shown: dict[str, _Shown] = {}

    async def deliver(self, session: aiohttp.ClientSession, alerts: list[Alert]) -> None:
        now = datetime.now(UTC)
        changed: dict[str, _Shown] = {}
        for alert in alerts:
            known = changed.get(subject_of(alert)) or self._shown.get(subject_of(alert))
            if alert["status"] != "resolved":
                # Another severity is another alert, and so a new notice for somebody who has this one in hand.
                kept = {"severity": known.firing["severity"]} if known and alert.get("acknowledged") else {}
                changed[subject_of(alert)] = _Shown(alert | kept, known.since if known else now)
            else:
                # It needs no holding if an earlier process showed it, or if somebody has seen it.
                since = known.since if known and not alert.get("dismissed") else now - self._hold
                changed[subject_of(alert)] = _Shown(known.firing if known else alert, since, alert)
        await self._show(session, [(shown, shown.resolved is not None) for shown in changed.values()], now)

    async def renew(self, session: aiohttp.ClientSession, firing: Mapping[str, Alert]) -> None:
        now = datetime.now(UTC)
        everything = {incident: _Shown(alert, now) for incident, alert in firing.items()} | self._shown
        states = [(shown, incident not in firing) for incident, shown in everything.items()]
        for start in range(0, len(states), ALERTS_A_REQUEST):
            await self._show(session, states[start : start + ALERTS_A_REQUEST], now)

    async def _show(self, session: aiohttp.ClientSession, states: list[tuple[_Shown, bool]], now: datetime) -> None:
        """Each incident comes with whether it is over."""
        lease = now + max(_LEASE, self._hold)
        ends = [(shown, now - _SKEW if over and now >= shown.since + self._hold else lease) for shown, over in states]
        await self.post(session, [self._postable(shown, end) for shown, end in ends])
        for shown, end in ends:
            if end > now:
                self._shown[subject_of(shown.firing)] = shown
            else:
                self._shown.pop(subject_of(shown.firing), None)

    def _postable(self, shown: _Shown, end: datetime) -> dict[str, Any]:
        """Labels are an alert's identity, so whatever can change is an annotation."""
        alert, latest = shown.firing, shown.resolved or shown.firing
        labels = {"deployment": self._deployment, "severity": alert.get("severity")}
        annotations = {
            "summary": alert["message"],
            "time": alert["time"] or alert["t"],
            "resolution": shown.resolved and shown.resolved["message"],
            "runbook_url": latest.get("runbook"),
            "lines": "\n".join(quoted_in(latest)),
            "logs_url": link_to_logs(alert, self._logs),
        }
        if kind_of(alert) == "situations":
            first = first_record(alert)
            labels |= {"alertname": "ForeshockSituation", "situation": alert["situation"], "group": first["group"]}
            labels |= {"key": next(iter(first["keys"]), None), "kind": first["kinds"][0]}
            labels["label"] = next(iter(first.get("labels") or ()), None)
            annotations |= {name: latest[name] for name in ("size", "group")} | {"kinds": ", ".join(latest["kinds"])}
            annotations["acknowledged"] = "true" if latest["acknowledged"] else None
            annotations["origin"] = ", ".join(origin["key"] for origin in latest["origin"])
        else:
            labels |= {"alertname": "Foreshock" + alert["kind"].title().replace("_", "")}
            labels |= {name: alert.get(name) for name in ("kind", "key", "group", "label", "incident")}
            annotations |= {name: latest[name] for name in ("score", "observed", "expected", "model")}
            annotations["because"] = "; ".join(
                f"{cause['label']} (rate x{cause['ratio']:g})" for cause in alert["because"]
            )
        link = _as_text({"generatorURL": link_to(alert, self._page)})
        times = {"startsAt": min(shown.since, end).isoformat(), "endsAt": end.isoformat()}
        return {"labels": _as_text(labels), "annotations": _as_text(annotations), **times, **link}


def _as_text(fields: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in fields.items() if value not in (None, "")}
