"""Receivers that refuse, ask for a pause, or run on another clock."""

import time
from datetime import datetime, timedelta

from foreshock.connectors.sinks import alertmanager as sink_module
from tests.connectors.sinks.test_alertmanager import active, launch  # noqa: F401
from tests.programs import eventually, free_port


def test_what_a_webhook_refuses_still_counts_as_undelivered(start, hook, alerts):
    hook.answer = lambda body: 400
    with start(webhook=hook.url) as sink:
        sink.add("alerts", alerts("a", "b"))
        eventually(lambda: len(hook.requests) >= 3 and not sink._senders[0].outbox.waiting)
        assert sink.waiting == 2


def test_retry_after_is_obeyed(start, hook, alerts):
    asked = []
    hook.answer, hook.retry_after = lambda body: asked.append(time.monotonic()) or (200 if asked[1:] else 429), "1"
    with start(webhook=hook.url) as sink:
        sink.add("alerts", alerts("a"))
        eventually(lambda: hook.taken)
    assert asked[1] - asked[0] >= 1


def test_a_resolve_arrives_though_our_clock_is_ahead(start, launch, alerts, monkeypatch):  # noqa: F811
    class Ahead(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(seconds=90)

    with launch(free_port()) as address, start(alertmanager=address, alertmanager_hold="0s") as sink:
        sink.add("alerts", alerts("a"))
        eventually(lambda: active(address))
        monkeypatch.setattr(sink_module, "datetime", Ahead)
        sink.add("alerts", alerts("a", status="resolved"))
        eventually(lambda: not active(address))
