import json
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from foreshock.basics.declared import restore, state_of
from foreshock.connectors.store import Store
from foreshock.domain.records import RISKS, Records
from foreshock.models.causes import Edge
from foreshock.streams.store import incident_history, overview
from foreshock.streams.store.registry import Attempt, Registry
from foreshock.web import deployment, graph
from foreshock.web.deployment import DeploymentView
from tests.logs import chain_events
from tests.streaming import chain_model, eventful, firing, through_bytes
from tests.web.fleets import Running, ending_in_a_burst


def risks(t, chances, because=()):
    rows = [
        {"key": key, "t": t, "target": "fire", "horizon": 60.0, "p": p, "because": list(because)}
        for key, p in chances.items()
    ]
    return Records(risks=pl.DataFrame(rows, RISKS))


def test_an_empty_store_has_an_answer_to_everything(store):
    seen = DeploymentView(store)
    assert (seen.status()["state"], seen.status()["timelines"]) == ("empty", [])
    assert (seen.incidents(), seen.keys()["keys"], seen.timelines([("a", None)])) == (
        {"open": [], "resolved": [], "matching": {"open": 0, "resolved": 0}, "kept": 0},
        [],
        [],
    )
    assert (seen.graph()["remark"], seen.models()["serving"]) == ("there is no model yet", None)


def test_a_warming_deployment_shows_events_without_rates(store):
    running = Running(store, warmup="1d")
    running.publish()
    assert (running.seen().status()["state"], running.seen().status()["now"]) == ("warming", None)
    assert running.seen().timelines([("unit-1", None)])[0]["lanes"] == []
    running.feed(chain_events())
    [timeline] = running.seen().timelines([("unit-1", None)])
    assert timeline["lanes"][0]["label"] == "tick" and timeline["rates"] is None


def test_the_shards_add_up_to_the_whole_deployment(running):
    events = eventful()
    fired = firing(running.feed(events))
    status = running.seen().status()
    assert (status["state"], status["events"], status["keys"]) == ("running", len(events), 12)
    assert status["fired"] == dict(fired["kind"].value_counts().rows()) and len(status["fired"]) >= 3
    assert len(status["timelines"]) > 1
    for timeline in status["timelines"]:
        edges = timeline["start"] + timeline["width"] * np.arange(len(timeline["events"]) + 1)
        assert timeline["events"] == np.histogram([t for _, _, t in events], edges)[0].tolist()
        for kind, counts in timeline["incidents"].items():
            assert counts == np.histogram(fired.filter(kind=kind)["t"], edges)[0].tolist()
    assert sum(status["timelines"][0]["events"]) == len(events)


def test_an_incident_is_open_with_its_peak_so_far_and_then_resolved(running):
    alert = firing(running.feed(ending_in_a_burst()), key="unit-1", kind="burst").row(-1, named=True)
    [incident] = [i for i in running.seen().incidents()["open"] if i["incident"] == alert["incident"]]
    assert incident["message"] == alert["message"] and incident["score"] > alert["score"]
    assert running.seen().keys()["keys"][0]["key"] == "unit-1"
    ending = running.feed([], until=30_000).alerts.filter(incident=alert["incident"]).row(0, named=True)
    after = running.seen().incidents()
    assert incident | {"resolved": ending["t"]} in after["resolved"]
    assert alert["incident"] not in [i["incident"] for i in after["open"]]


def test_a_restored_shard_shows_what_an_unbroken_one_does(running, tmp_path):
    events, other = eventful(), Store(tmp_path / "other")
    before, after = [e for e in events if e[2] < 12_000], [e for e in events if e[2] >= 12_000]
    crashing, restored = Running(other).activate(), Running(other)
    for deployed in running, crashing:
        deployed.feed(before, until=12_000)
    saved = [through_bytes(state_of(shard)) for shard in crashing.shards]
    crashing.feed(after[:300])
    for shard, checkpoint in zip(restored.shards, saved, strict=True):
        restore(shard, checkpoint)
    for deployed in running, restored:
        deployed.feed(after)
    ours, theirs = restored.seen(), running.seen()
    assert (ours.incidents(), ours.keys()) == (theirs.incidents(), theirs.keys())
    assert ours.status()["timelines"] == theirs.status()["timelines"]
    assert ours.timelines([("unit-2", None)]) == theirs.timelines([("unit-2", None)])


def test_keys_are_ranked_by_their_latest_risk_and_can_be_searched(running):
    running.feed(chain_events())
    running.shards[0].overview.see_records(risks(60.0, {"unit-3": 0.9}))
    rounds = [risks(120.0, {"unit-3": 0.8}).risks, risks(180.0, {"unit-3": 0.1, "unit-10": 0.4}).risks]
    running.shards[0].overview.see_records(Records(risks=pl.concat(rounds)))
    running.shards[1].overview.see_records(risks(180.0, {"unit-5": 0.2}))
    running.publish()
    ranked = running.seen().keys()
    assert ranked["matching"] == 12
    assert [(row["key"], *(risk["p"] for risk in row["risks"])) for row in ranked["keys"][:3]] == [
        ("unit-10", 0.4),
        ("unit-5", 0.2),
        ("unit-3", 0.1),
    ]
    assert {row["key"] for row in running.seen().keys("UNIT-1")["keys"]} == {"unit-1", "unit-10", "unit-11"}
    assert running.seen().keys("unit.*(")["keys"] == []


def test_what_a_shard_keeps_is_bounded(store, monkeypatch):
    monkeypatch.setattr(overview, "MOST_KEYS", 2)
    for name in "MOST_RESOLVED", "_MOST_HELD", "_PART":
        monkeypatch.setattr(incident_history, name, 2)
    running = Running(store, shards=1, false_alarms="0.02").activate()
    ended = running.feed(eventful()).alerts.filter(status="resolved")
    running.shards[0].overview.see_records(risks(60.0, {"a": 0.1, "b": 0.9, "c": 0.5}))
    kept = state_of(running.shards[0].overview)
    assert (kept["forecasts"].height, set(kept["risks"]["key"])) == (2, {"b", "c"})
    assert ended.height > 7 >= kept["history"]["held"].height
    assert ended["t"].max() in kept["history"]["held"]["resolved"]
    running.publish()
    assert {each["incident"] for each in running.seen().incidents()["resolved"]} == set(ended["incident"])


@pytest.mark.parametrize("t", [None, 9_000.0])
def test_a_story_has_every_event_of_its_stretch_and_the_rates_behind_them(running, t):
    events = chain_events(seconds=40_000)
    forecasts = running.feed(events).forecasts.filter(key="unit-4")
    [timeline] = running.seen().timelines([("unit-4", t)])
    lanes = {lane["label"]: lane for lane in timeline["lanes"]}
    own = [
        (label, time)
        for key, label, time in events
        if key == "unit-4" and timeline["since"] <= time <= timeline["until"]
    ]
    assert len(own) >= 100 and (t is not None or own[-1][1] == pytest.approx(forecasts["t"][-1]))
    for label, lane in lanes.items():
        assert lane["events"] == pytest.approx([time for name, time in own if name == label])
    assert timeline["forecast"]["next"] == forecasts["next"][-1].to_list()
    assert np.mean(lanes["tick"]["rates"]) == pytest.approx(1 / 200, rel=0.1)
    assert np.sum([lane["rates"] for lane in timeline["lanes"]]) == pytest.approx(np.sum(timeline["rates"]), rel=0.1)
    step = (timeline["until"] - timeline["since"]) / len(timeline["rates"])
    sparked = (np.array(lanes["spark"]["events"][:-1]) + 10 - timeline["since"]) // step
    assert np.array(lanes["fire"]["rates"])[sparked.astype(int)].min() > 5 * np.median(lanes["fire"]["rates"])


def test_a_forecast_keeps_its_counts(store):
    running = Running(store, count_over="10m", forecast_every="2h").activate()
    latest = running.feed(chain_events()).forecasts.filter(key="unit-4").row(-1, named=True)
    forecast = running.seen().keys("unit-4")["keys"][0]["forecast"]
    assert (forecast["horizon"], forecast["counts"]) == (600, latest["counts"])


def test_without_snapshots_a_key_still_has_its_forecast(store):
    running = Running(store, snapshot_every="never").activate()
    running.feed(chain_events())
    [timeline] = running.seen().timelines([("unit-4", None)])
    assert timeline["lanes"] == [] and timeline["forecast"]


def test_silent_missing_and_damaged_shards_are_named(running, monkeypatch):
    running.feed(chain_events())
    running.store.write("overview/status/0001", b"torn")
    monkeypatch.setattr(deployment, "time", SimpleNamespace(time=lambda: time.time() + 300, monotonic=time.monotonic))
    status = running.seen().status()
    assert (status["missing"], [shard["stale"] for shard in status["shards"]], status["rate"]) == ([1], [True], 0)


def test_a_store_that_cannot_be_written_does_not_stop_a_shard(running, tmp_path, caplog):
    (tmp_path / "store" / "overview").write_text("a file where the folder should be")
    assert firing(running.feed(ending_in_a_burst())).height
    running.publish()
    assert caplog.text.count("overview/status/0000") == 1


def test_publishing_rests_between_turns(running, monkeypatch):
    monkeypatch.setattr(overview, "time", SimpleNamespace(time=time.time, monotonic=lambda: clock))
    name, published = "overview/status/0000", []
    for clock in 100, 101, 103:  # noqa: B007
        running.store.remove(name)
        running.shards[0].overview.publish()
        published.append(running.store.is_file(name))
    assert published == [True, False, True]


def test_models_come_with_the_gates_decisions(running):
    registry, challenger = Registry(running.store), chain_model("poisson")
    registry.add(challenger, {"graph": {"added": [], "removed": [["spark", "fire"]]}})
    registry.record(Attempt(5 * 10**9, "schedule", "refused", "no better", challenger.version))
    models = running.seen().models()
    assert models["serving"] == chain_model().version
    assert [(a["until"], a["outcome"]) for a in models["attempts"]] == [(5, "refused")]
    assert models["versions"][challenger.version]["graph_changes"]["removed"] == [["spark", "fire"]]


def test_a_huge_graph_is_cut_to_its_strongest_edges():
    names = tuple(f"label-{number}" for number in range(100_000))
    edges = [Edge(names[n - 1], names[n], float(n), n % 2 == 1, ratio=float("inf")) for n in range(len(names))]
    basis = SimpleNamespace(names=names, context=0, counts=np.ones(len(names), np.int64))
    described = graph.describe_graph(SimpleNamespace(basis=basis, edges=lambda: edges, rules=dict))
    assert (described["total_edges"], len(described["edges"])) == (50_000, graph.MOST_EDGES)
    assert described["edges"][0]["effect"] == names[-1]
    assert len(json.dumps(described, allow_nan=False)) < 1_000_000
