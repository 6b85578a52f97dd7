import random
from itertools import combinations

import pytest
from playwright.sync_api import expect

from foreshock.streams.store.registry import Attempt, Registry
from foreshock.web.page import render
from foreshock.web.report import write_report
from tests.logs import chain_events
from tests.streaming import burst, eventful, fit_on
from tests.web.fleets import Running, ending_in_a_burst

pytestmark = pytest.mark.ops


def open_report(page, running, folder, planted=()):
    for shard in running.shards:
        shard.overview.finished = True
    running.publish()
    write_report(folder, running.store, {"keys": 12, "labels": 4}, planted)
    page.goto((folder / "report.html").as_uri())


def go_to(page, tab):
    page.locator("nav").get_by_text(tab).click()


def test_the_report_leads_from_a_planted_incident_to_its_events(page, running, tmp_path):
    running.feed(eventful())
    planted = [
        {"key": "unit-1", "kind": "burst", "label": "tick", "t": 6_000.0, "what": "a chatter", "caught_after": 8.0},
        {"key": "unit-7", "kind": "silence", "label": None, "t": 100.0, "what": "a nap", "caught_after": None},
    ]
    open_report(page, running, tmp_path, planted)
    expect(page.locator(".verdict")).to_contain_text("Caught 1 of 2 planted incidentsThis fleet is simulated")
    expect(page.get_by_role("row", name="a nap")).to_contain_text("missed")
    expect(page.locator(".dot.burst").first).to_be_visible()
    expect(page.locator(".node text")).to_contain_text(["fire"])
    page.get_by_role("row", name="a chatter").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("unit-1")
    expect(page.locator("rect.span.burst").first).to_be_visible()
    assert page.locator("line.event").count() > 50


def test_the_live_page_goes_from_empty_to_warming_to_an_incident_by_itself(page, store, serve):
    page.goto(serve())
    expect(page.get_by_text("Waiting for the pipeline")).to_be_visible()
    running = Running(store, warmup="1d", false_alarms="0.00001")
    running.feed(chain_events(seed=2))
    expect(page.locator(".verdict h1")).to_have_text("Warming up")
    running.activate().publish()
    expect(page.locator(".verdict h1")).to_have_text("No open incidents")
    running.feed(burst("unit-1", 20_000))
    expect(page.locator(".verdict h1")).to_contain_text("1 open situation")
    expect(page.locator(".incident").first).to_contain_text("unit-1")
    expect(page).to_have_title("(1) Foreshock")
    serve.stop()
    expect(page.get_by_role("alert")).to_contain_text("Not updating")


def test_the_live_page_finds_one_key_among_ten_thousand_and_names_troubles(page, running, serve):
    running.feed([(f"unit-{number}", "tick", number / 1000) for number in range(10_000)], batch=10_000)
    Registry(running.store).record(Attempt(10**9, "schedule", "failed", "out of memory"))
    page.goto(serve() + "#keys")
    expect(page.get_by_text("100 of 10,000")).to_be_visible()
    page.get_by_role("searchbox").press_sequentially("-9876")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="unit-9876").click()
    expect(page.get_by_text("Typical wait")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text("The latest training failed: out of memory")
    go_to(page, "Models")
    expect(page.locator("td .badge")).to_have_text(["serving", "failed"])
    go_to(page, "Health")
    expect(page.locator("td .badge")).to_have_text(["running", "running"])


def test_the_live_page_asks_for_its_token(page, running, serve):
    running.feed(ending_in_a_burst())
    page.goto(serve(serve_token="correct-horse-battery"))
    for token, answer in ("a-guess", "That token was not accepted."), ("correct-horse-battery", "open situation"):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.locator("main")).to_contain_text(answer)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_keys_and_labels_stay_text_in_every_view(page, store, tmp_path):
    key, label = '</script><em id="x">&amp; #a?b=c', "<em>fire</em><!--"
    names = {"unit-1": key, "fire": label, "spark": "__proto__"}
    events = [(names.get(k, k), names.get(name, name), t) for k, name, t in ending_in_a_burst(label="fire")]
    running = Running(store).activate(fit_on(events[:-15]))
    running.feed(events)
    open_report(page, running, tmp_path)
    assert "<em" not in (tmp_path / "report.html").read_text()
    page.get_by_role("link", name=key, exact=True).first.click()
    expect(page.locator("h1")).to_have_text(key)
    for tab, text in ("Overview", label), ("Incidents", key), ("Keys", key), ("Graph", label):
        go_to(page, tab)
        expect(page.locator("nav [data-current]")).to_have_text(tab)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("em").count() == 0


@pytest.mark.parametrize("labels", [5, 100])
def test_the_graph_shows_every_label_and_none_covers_another(page, running, tmp_path, labels):
    rng, names = random.Random(0), [f"alarm_{'x' * (number % 9)}{number}" for number in range(labels)]
    pairs = [(cause, effect) for effect in names for cause in rng.sample(names, 2)]
    rng.shuffle(pairs)
    edges = [{"cause": a, "effect": b, "score": 1, "sign": 1, "lag": 5, "ratio": 2} for a, b in pairs]
    graph = {"total_labels": labels, "linked_labels": 0, "total_edges": len(edges), "edges": edges}
    graph["labels"] = [{"label": n, "events": 1, "rules": [f"The rule of {n}."], "total_rules": 55} for n in names]
    running.publish()
    data = {"status": running.seen().status(), "models": running.seen().models(), "graph": graph}
    (tmp_path / "graph.html").write_text(render("A graph", "report", data))
    page.goto((tmp_path / "graph.html").as_uri() + "#graph")
    expect(page.locator(".node")).to_have_count(labels)
    expect(page.locator(".edge")).to_have_count(len(edges))
    boxes = page.locator(".node rect").evaluate_all("all => all.map(box => box.getBoundingClientRect().toJSON())")
    assert all(box["left"] >= 0 and box["right"] <= 1360 for box in boxes)
    for a, b in combinations(boxes, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]
    page.locator(".node", has=page.get_by_text(names[0], exact=True)).click()
    expect(page.locator(".rules p")).to_contain_text([f"The rule of {names[0]}.", "1 of 55 are shown"])
    expect(page.locator(".edge")).to_have_count(sum(names[0] in pair for pair in pairs))
    page.get_by_role("searchbox").fill(names[4].upper())
    expect(page.locator(".rules li").first).to_contain_text(f"The rule of {names[4]}.")
