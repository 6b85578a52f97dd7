import polars as pl
import pytest

from foreshock.errors import InputError
from foreshock.records import SITUATIONS
from foreshock.settings import make_settings
from tests.services import wait_for


def situation(*steps, message="2 keys are in trouble."):
    """From (status, severity, size)."""
    common = {"situation": "s1", "t": 5.0, "kinds": ["burst"], "origin": [{"key": "m7"}], "acknowledged": False}
    rows = [dict(zip(("status", "severity", "size"), step, strict=True)) | common for step in steps]
    return pl.DataFrame([row | {"id": str(place), "message": message} for place, row in enumerate(rows)], SITUATIONS)


def test_a_webhook_gets_situations_in_place_of_alerts_on_request(start, hook, alerts):
    with start(webhook=hook.url, deliver="situations") as sink:
        sink.add("alerts", alerts(1))
        sink.add("situations", situation(("firing", "warning", 1), ("updated", "warning", 2)))
    assert [record["size"] for body in hook.taken for record in body["situations"]] == [1, 2]


def test_alertmanager_shows_a_situation_as_one_alert_with_its_latest_size(start, hook):
    with start(alertmanager=hook.url, deliver="situations") as sink:
        sink.add("situations", situation(("firing", "warning", 1), ("updated", "warning", 7)))
    (shown,) = hook.taken[-1]
    assert shown["labels"] == {
        "alertname": "ForeshockSituation",
        "deployment": "foreshock",
        "severity": "warning",
        "situation": "s1",
    }
    assert (shown["annotations"]["size"], shown["annotations"]["origin"]) == ("7", "m7")


def test_notices_wait_for_their_service_across_a_restart_and_leave_out_small_updates(start, hook):
    address, hook.answer = hook.url.replace("http", "json"), lambda body: 503
    steps = ("firing", "warning", 1), ("updated", "warning", 2), ("updated", "critical", 3), ("resolved", "critical", 3)
    with start(notify=address) as sink:
        sink.add("situations", situation(*steps))
        wait_for(lambda: hook.requests)
        sink.flush()
    hook.answer = lambda body: 200
    with start(notify=address):
        pass
    assert [body["title"] for body in hook.taken] == [
        f"foreshock: {each}" for each in ("warning", "critical", "resolved")
    ]


def test_a_keys_name_cannot_mention_anyone_or_become_a_link(start, hook):
    name = "<!channel> @everyone [here](https://example.com)"
    with start(notify=hook.url.replace("http", "json")) as sink:
        sink.add("situations", situation(("firing", "warning", 1), message=name))
    sent = hook.taken[0]["message"]
    assert sent.replace("\u200b", "").startswith(name)
    assert not [markup for markup in ("<!", "@everyone", "](", "://") if markup in sent]


def test_an_unknown_service_is_refused_without_repeating_its_secret():
    with pytest.raises(InputError, match="--notify") as error:
        make_settings(notify="nowhere://secret")
    assert "secret" not in str(error.value)
