"""What the views say is so, and what they leave out is said to be left out."""

from dataclasses import replace

import polars as pl
import pytest
from playwright.sync_api import expect

from foreshock.basics.durations import SECOND
from foreshock.streams.engine.inputs import Activation
from foreshock.streams.store import overview
from foreshock.streams.store.registry import Attempt, Registry
from foreshock.streams.store.rejected_rows import RejectedRows
from foreshock.web import fleet_view, report
from foreshock.web.deployment import DeploymentView
from foreshock.web.handover import as_markdown, handover
from tests.commands import command, summary, written
from tests.logs import chain_events
from tests.streaming import burst, chain_model, eventful, fit_on, write_log
from tests.web.fleets import Running, ending_in_a_burst
from tests.web.test_deployment import risks

pytestmark = pytest.mark.ops


def test_a_report_has_the_keys_that_alert_and_says_which_it_leaves_out(page, running, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_KEYS", 3)
    running.feed(ending_in_a_burst())
    causes = [{"label": "fire in site=north", "t": 30.0}, {"label": "make=A in the key table", "t": 60.0}]
    round_ = risks(60.0, {f"unit-{n}": n / 10 for n in range(1, 9)}, [each | {"ratio": 3.0} for each in causes])
    running.shards[0].overview.see_records(round_)
    running.publish()
    report.write_report(tmp_path, running.store, {"keys": 13, "labels": 3})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".tile", has_text="Keys")).to_contain_text("1312 live")
    page.goto((tmp_path / "report.html").as_uri() + "#keys?q=unit-1")
    expect(page.locator("tbody tr")).to_contain_text(["10%", "not in this report", "not in this report"])
    expect(page.locator("tbody tr").first).to_contain_text("burst")
    expect(page.locator(".chip")).to_contain_text(["fire in site=north · 30 s before,", "make=A in the key table,"])
    expect(page.locator(".chance b")).to_be_in_viewport(ratio=1)


def test_models_are_dated_by_the_log_and_a_champion_that_is_renewed_is_no_promotion(page, running, serve):
    registry, champion, challenger = Registry(running.store), chain_model(), chain_model("poisson")
    renewed = replace(champion, importance={"kind burst": 1.0})
    for serial, (fitted, decision) in enumerate([(renewed, None), (challenger, {"passed": True, "graph": None})], 2):
        running.feed([("unit-1", "tick", 1_000 * serial)], 1_000 * serial + 500)
        registry.add(fitted, decision)
        registry.serve(fitted.version, "schedule", after=registry.serving(), judged_until=serial * SECOND)
        registry.record(Attempt(serial * SECOND, "schedule", "promoted", "", fitted.version))
        for shard in running.shards:
            list(shard.apply(Activation(fitted, serial)))
    running.publish()
    page.goto(serve() + "#models")
    expect(page.locator("[data-name=Challenger]")).to_have_text(["promoted", "refused"])
    expect(page.locator("[data-name=From]")).to_have_text(["3,500 s", "2,500 s", "2,000 s"])
    expect(page.locator("[data-name=Until]")).to_have_text(["", "3,500 s", "2,500 s"])


def test_the_order_of_keys_and_their_risks_are_of_one_round(running, monkeypatch):
    running.feed(chain_events(seconds=1_000))
    seen = DeploymentView(running.store)
    for clock, question, chances in (0, seen.incidents, (0.1, 0.9)), (2, seen.keys, (0.1, 0.9)), (4, None, (0.8, 0.2)):
        monkeypatch.setattr("foreshock.web.published.time", type("Clock", (), {"monotonic": lambda now=clock: now}))
        running.shards[0].overview.see_records(risks(60.0, dict(zip(["unit-1", "unit-2"], chances, strict=True))))
        running.publish()
        seen.published.turn()
        answer = (question or seen.keys)()
    assert [(row["key"], row["risks"][0]["p"]) for row in answer["keys"][:2]] == [("unit-1", 0.8), ("unit-2", 0.2)]


def test_rejected_rows_outlast_a_restart_and_are_listed_once(page, running, serve):
    running.publish()
    for positions in [1, 2], [2, 3]:
        restarted = RejectedRows(running.store)
        restarted.add("", pl.DataFrame({"source": "log.csv", "position": positions, "reason": "no time"}))
        restarted.publish(force=True)
    page.goto(serve() + "#health")
    expect(page.locator("[data-name=Position]")).to_have_text(["3", "2", "1"])


def test_a_run_counts_each_key_once_and_hands_over_pages_that_the_page_has_let_go(tmp_path, store, monkeypatch):
    for module in overview, fleet_view:
        monkeypatch.setattr(module, "MOST_RESOLVED", 1)
    log = write_log(tmp_path / "log.csv", [*eventful(), *burst("unit-4", 12_000), *burst("unit-5", 16_000)])
    command("run", log, "--out", store.place, "--model", "poisson", "--warmup", "25%", "--key-ttl", "1h")
    assert summary(tmp_path / "store")["keys"] == 12
    pages = [each["situation"] for each in written(tmp_path / "store", "situations") if each["status"] == "firing"]
    printed = command("handover", "--store", store.place, "--page-url", "https://page.example")
    assert len(pages) > 1 and all(f"(<https://page.example/#situation?id={name}>)" in printed for name in pages)
    assert DeploymentView(store).fleet.situation(pages[0])["members"]
    store.remove("situations.jsonl")
    assert "no longer holds the pages that ended before" in as_markdown(handover(DeploymentView(store), None, None))


def test_a_timeline_marks_the_present_shows_a_burst_for_one_and_keeps_its_controls(page, store, serve):
    """Its model has learned that a tick brings more ticks."""
    echoing = [*chain_events(), *((key, label, t + 2) for key, label, t in chain_events()[::2] if label == "tick")]
    running = Running(store).activate(fit_on(echoing, "hawkes"))
    running.feed([*chain_events(seed=2, seconds=5_000), *burst("unit-1", 5_000, count=40)], 5_100)
    page.goto((address := serve()) + "#key?name=unit-1&since=5020&until=5040")
    expect(page.locator("h2").first).to_contain_text("the model expected 0.")
    band = page.locator("path.expected").first.bounding_box()
    assert all(dot.bounding_box()["y"] + 5 < band["y"] for dot in page.locator("circle.event").all())
    page.goto(address + "#key?name=unit-1&since=4900&until=5300")
    expect(page.locator(".plot")).to_contain_text("to come")
    now, plot = (page.locator(each).bounding_box() for each in ("line.now", "line.axis >> nth=-1"))
    assert (now["x"] - plot["x"]) / plot["width"] == pytest.approx(0.5, abs=0.02)
    page.goto(address + "#key?name=unit-1&since=-3000&until=-1000")
    expect(page.get_by_text("no events of this key up to that time")).to_be_visible()
    page.get_by_role("link", name="Zoom out").click()
    expect(page.locator("line.event").first).to_be_attached()


def test_long_names_stay_apart_on_a_phone(page, running, serve):
    names = [f"production-cluster-{zone}-database-replica-{n}.internal.example.org" for zone in "ab" for n in (1, 2)]
    events = [(names[int(key[5:])], label, t) for key, label, t in chain_events(keys=4, seconds=5_000)]
    records = running.feed([*events, *(event for name in names for event in burst(name, 5_000))], 5_200)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{serve()}#situation?id={records.situations['situation'][-1]}")
    expect(page.locator("text.label")).to_have_count(4)
    shown = page.locator("text.label").evaluate_all("all => all.map((each) => each.firstChild.data)")
    assert len(set(shown)) == 4
