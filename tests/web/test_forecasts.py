"""Counts to come: on demand, in the metrics, and on the pages."""

import pytest
from playwright.sync_api import expect

from foreshock.connectors.metrics import StreamMetrics
from foreshock.streams.counts import excerpts
from foreshock.streams.runners.metrics import ShardMetrics
from foreshock.web.report import write_report
from tests.logs import chain_events
from tests.streaming import fleet_of
from tests.web.fleets import Running

EVENTS = chain_events(seconds=30_000)
A_KEY = len(EVENTS) / 12 / 50
"""In ten minutes."""
SITES = fleet_of(site={f"unit-{number}": "north" if number < 4 else "south" for number in range(12)})


@pytest.fixture
def counting(store):
    return Running(store, fleet=SITES, count_over=["10m", "1h"], forecast_every="never").activate()


def means(answer):
    assert answer[0] == 200, answer
    return {row["label"]: row["mean"] for row in answer[1]["counts"]}


def test_the_api_answers_for_the_fleet_a_group_and_a_key_and_says_what_if(counting, serve, ask):
    counting.feed(EVENTS)
    route = serve() + "api/forecast?"
    totals = [
        means(ask(route + query))[None] for query in ("key=&over=&given=", "key=site%3Dnorth", "key=unit-3&over=20m")
    ]
    assert totals == pytest.approx([12 * A_KEY, 4 * A_KEY, 2 * A_KEY], rel=0.25)
    calm, warned = (means(ask(f"{route}key=unit-3{given}")) for given in ("", "&given=spark&given=tick"))
    assert warned["fire"] - calm["fire"] == pytest.approx(1, abs=0.35)
    assert ask(route + "key=nobody")[0] == 404
    for query, words in (
        ("over=soon", "over: "),
        ("over=30d", "within 3 times 10 min or 60 min"),
        ("given=spark", "one key"),
    ):
        status, answer = ask(route + query)
        assert status == 400 and words in answer["error"]


def test_a_key_that_is_not_published_is_answered_for_from_its_events(counting, serve, ask, monkeypatch):
    monkeypatch.setattr(excerpts, "_MOST_BYTES", 0)
    counting.feed(EVENTS)
    assert means(ask(serve() + "api/forecast?key=unit-3"))[None] == pytest.approx(A_KEY, rel=0.25)


def test_without_a_feed_only_keys_are_answered_for(running, serve, ask):
    running.feed(EVENTS)
    route = serve() + "api/forecast?"
    assert means(ask(route + "key=unit-3&over=10m"))[None] == pytest.approx(A_KEY, rel=0.25)
    assert all("--count-over" in ask(route + query)[1]["error"] for query in ("over=10m", "key=unit-3"))


def test_the_metrics_add_up_the_scores_of_all_shards(counting):
    metrics = StreamMetrics()
    (watching := ShardMetrics(metrics)).see(counting.shards)
    counting.feed(EVENTS)
    watching.see(counting.shards)
    scores = counting.seen().counts.subjects()["scores"]
    assert len(scores) == 6
    for score in scores:
        labels = {"horizon": f"{score['horizon']:.0f}", "scope": score["scope"]}
        made, loss = (
            metrics.registry.get_sample_value(f"foreshock_count_{n}_total", labels) for n in ("forecasts", "loss")
        )
        assert (made, loss / made) == (score["forecasts"], pytest.approx(score["loss"], rel=1e-3))


@pytest.mark.ops
def test_the_live_page_leads_from_the_fleet_to_a_key_and_what_if(page, counting, serve):
    counting.feed(EVENTS)
    page.goto(serve())
    page.locator("nav").get_by_text("Forecasts").click()
    expect(page.get_by_text("of the latest 48 windows")).to_be_visible()
    expect(page.locator("circle.dot")).to_have_count(48)
    expect(page.locator("polygon.area")).to_be_visible()
    page.get_by_role("searchbox").fill("unit-11")
    page.get_by_role("link", name="unit-11").click()
    expect(page.locator("h1")).to_have_text("unit-11")
    page.get_by_label("Suppose an event").select_option("spark")
    expect(page.get_by_text("Supposing that these happened now: spark")).to_be_visible()
    otherwise, then = map(float, page.get_by_role("row", name="fire").locator("td").all_inner_texts()[1:3])
    assert then - otherwise == pytest.approx(1, abs=0.35)


@pytest.mark.ops
def test_the_report_has_each_horizon_and_fits_a_phone(page, counting, tmp_path):
    counting.feed(EVENTS)
    write_report(tmp_path, counting.store, {"keys": 12, "labels": 3})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((tmp_path / "report.html").as_uri() + "#forecasts")
    page.get_by_role("link", name="site=north").click()
    page.get_by_role("link", name="1 h").click()
    expect(page.get_by_text("In the next 1 h")).to_be_visible()
    expect(page.locator("h1")).to_have_text("site=north")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
