import json
from datetime import UTC, datetime
from urllib.request import Request

import polars as pl
import pytest
import yaml

from foreshock.domain.rules import Rule
from foreshock.streams.engine.inputs import Rules
from foreshock.streams.store import feedback
from tests.connectors.sinks.conftest import FIRING, situation
from tests.deploy.files import DEPLOY
from tests.networks import SITES, ring_model
from tests.programs import alertmanager, eventually, fetch, free_port
from tests.streaming import Both, burst, feed, fleet_of, play
from tests.web.fleets import CALM, START, Shift, flood

pytestmark = pytest.mark.ops


@pytest.fixture
def launch(tmp_path, hook):
    """Starts an Alertmanager that notifies `hook` of firing alerts, a second after they come."""
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "1s", "group_interval": "1s"}
    receiver = {"name": "hook", "webhook_configs": [{"url": hook.url, "send_resolved": False}]}
    (tmp_path / "config.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
    return lambda port: alertmanager(tmp_path / "config.yml", tmp_path, port)


def active(address):
    return {alert["labels"]["incident"]: alert for alert in json.loads(fetch(f"{address}/api/v2/alerts"))}


def test_an_incident_fires_is_renewed_and_resolves_on_every_instance(start, launch, alerts):
    old = {"time": "2015-01-01T06:00:00Z", "key": 'Größe "7"\n{{ . }}'}
    with (
        launch(free_port()) as one,
        launch(free_port()) as two,
        start(
            alertmanager=[one, f"{two}/api/v2/alerts"], alertmanager_hold="0s", name="plant", deliver_old=True
        ) as sink,
    ):
        sink.add("alerts", alerts("a", because=[{"label": "hot", "t": 1.0, "ratio": 12.5}], **old))
        sink.add("alerts", alerts("b", kind="source_stalled", key="", label=None))
        eventually(lambda: len(active(one)) == len(active(two)) == 2)
        first, second = active(one)["a"], active(one)["b"]
        identity = {"deployment": "plant", "kind": "burst", "key": old["key"], "label": "jam", "incident": "a"}
        assert first["labels"] == {"alertname": "ForeshockBurst", **identity}
        said = {"summary": "It is firing.", "because": "hot (rate x12.5)", "time": old["time"]}
        assert first["annotations"] == {**said, "score": "6.5", "model": "v1"}
        assert datetime.fromisoformat(first["endsAt"]) > datetime.now(UTC)
        assert second["labels"]["alertname"] == "ForeshockSourceStalled" and "key" not in second["labels"]

        eventually(lambda: active(one)["a"]["endsAt"] > first["endsAt"])
        sink.add("alerts", alerts("a", status="resolved", score=9.0, **old))
        eventually(lambda: active(one).keys() == active(two).keys() == {"b"})


def test_an_incident_that_came_and_went_during_an_outage_is_still_notified(start, launch, hook, alerts):
    port = free_port()
    options = {"alertmanager": f"http://127.0.0.1:{port}", "alertmanager_hold": "4s"}
    with start(**options) as sink:
        sink.add("alerts", alerts("a"))
        sink.add("alerts", alerts("a", status="resolved"))
        sink.flush()
    with launch(port) as address, start(**options):
        (notified,) = eventually(lambda: hook.taken)[0]["alerts"]
        assert (notified["status"], notified["annotations"]["resolution"]) == ("firing", "It is resolved.")
        eventually(lambda: not active(address))


def test_an_acknowledged_page_brings_no_new_notice_and_a_dismissed_one_ends_unheld(start, launch, hook, tmp_path):
    spreading = [event for n in range(2, 12) for event in burst(f"unit-{n}", START + 61)]
    shift = Shift(tmp_path / "plant", [*CALM, *flood(), *spreading], severity="*=warning")

    def send(records):
        sink.add("situations", records.situations.filter(pl.col("t") >= START))

    def shown():
        return json.loads(fetch(f"{address}/api/v2/alerts"))

    def notices():
        return [(each["labels"]["situation"], each["labels"]["severity"]) for b in hook.taken for each in b["alerts"]]

    with launch(free_port()) as address, start(alertmanager=address, deliver="situations", deliver_old=True) as sink:
        send(shift.until(START + 60))
        ((page, _),) = eventually(notices)
        feedback.acknowledge(shift.store, page, "")
        send(grown := shift.until(START + 150))
        assert grown.situations.filter(situation=page)["severity"][-1] == "critical"
        (alert,) = eventually(lambda: [each for each in shown() if each["annotations"]["size"] == "11"])
        assert (alert["annotations"]["acknowledged"], alert["labels"]["severity"], len(shown())) == (
            "true",
            "warning",
            1,
        )

        feedback.dismiss(shift.store, page, "")
        send(shift.take_mutes())
        eventually(lambda: not shown())
        assert notices() == [(page, "warning")]
        feedback.undo(shift.store, page)
        send(shift.until(START + 160))
        assert eventually(lambda: notices()[1:])[0][0] != page


def test_open_incidents_come_back_after_both_sides_restart(start, launch, alerts):
    port = free_port()
    with launch(port) as address, start(alertmanager=address, alertmanager_hold="0s") as sink:
        sink.add("alerts", alerts("open", "closed"))
        sink.add("alerts", alerts("closed", status="resolved"))
        eventually(lambda: active(address).keys() == {"open"})
        sink.flush()
        sink.add("alerts", alerts("after the checkpoint"))
    with launch(port), start(alertmanager=address, alertmanager_hold="0s") as sink:
        assert eventually(lambda: active(address)).keys() == {"open"}
        sink.add("alerts", alerts("open", status="resolved"))
        eventually(lambda: not active(address))


def test_the_shipped_routes_tell_the_fleets_trouble_from_the_pipelines(start, alerts, tmp_path):
    stalled = {"keys": [], "kinds": ["source_stalled"]}
    with alertmanager(DEPLOY / "prometheus/alertmanager.yml", tmp_path, free_port()) as address:
        with start(alertmanager=address, deliver="situations") as sink:
            sink.add("situations", situation(FIRING, name="a"))
            sink.add("situations", situation(FIRING, name="b"))
            sink.add("situations", situation(FIRING, name="stall", **stalled))
        with start(alertmanager=address, deliver="alerts") as sink:
            sink.add("alerts", alerts("c"))
            sink.add("alerts", alerts("d", kind="source_stalled", key=""))

        def groups():
            found = json.loads(fetch(f"{address}/api/v2/alerts/groups"))
            return sorted((group["receiver"]["name"], *sorted(group["labels"].values())) for group in found)

        eventually(lambda: len(groups()) == 5)
        assert groups() == [
            ("fleet", "a", "foreshock"),
            ("fleet", "b", "foreshock"),
            ("fleet", "foreshock", "m7"),
            ("platform", "ForeshockSituation"),
            ("platform", "ForeshockSourceStalled"),
        ]


@pytest.mark.parametrize(("name", "value"), [("key", "n33"), ("group", f"site={SITES['n33']}"), ("label", "fire")])
def test_with_the_shipped_configuration_a_page_is_routed_and_silenced_by_what_it_is_about(start, tmp_path, name, value):
    rule = Rule("fires", "fire*", runbook="https://wiki.example/fire")
    play(both := Both(ring_model(), fleet_of(site=SITES)), Rules((rule,)))
    pages = feed(both, [("n33", "fire", 10), ("n02", "firework", 9_000)]).situations.filter(status="firing")
    config = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())
    config["route"]["routes"][0]["routes"] = [{"matchers": [f'{name} = "{value}"'], "receiver": "ours"}]
    (tmp_path / "config.yml").write_text(json.dumps(config | {"receivers": [*config["receivers"], {"name": "ours"}]}))
    silence = {"matchers": [{"name": name, "value": value, "isRegex": False}], "createdBy": "a test", "comment": "-"}
    silence |= {"startsAt": "2000-01-01T00:00:00Z", "endsAt": "2100-01-01T00:00:00Z"}
    with alertmanager(tmp_path / "config.yml", tmp_path, free_port()) as address:
        fetch(Request(f"{address}/api/v2/silences", json.dumps(silence).encode(), {"Content-Type": "application/json"}))
        with start(alertmanager=address, deliver="situations") as sink:
            sink.add("situations", pages.filter(runbook=rule.runbook))
        shown = json.loads(fetch(f"{address}/api/v2/alerts"))
    found = {each["labels"]["key"]: (each["receivers"][0]["name"], each["status"]["state"]) for each in shown}
    assert found == {"n33": ("ours", "suppressed"), "n02": ("fleet", "active")}
    assert {each["annotations"]["runbook_url"] for each in shown} == {rule.runbook}
