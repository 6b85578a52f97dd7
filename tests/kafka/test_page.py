import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from foreshock.connectors.store import Store
from tests.connectors.sinks.conftest import hook  # noqa: F401
from tests.connectors.sinks.test_alertmanager import launch  # noqa: F401
from tests.kafka.story import MID_BURST, MID_SILENCE, SHARDS
from tests.programs import fetch, free_port
from tests.services import wait_for
from tests.web.conftest import TOKEN, browser, on_call, page, serve, store  # noqa: F401

pytestmark = [pytest.mark.kafka, pytest.mark.ops]


def test_a_workers_notification_leads_to_its_page(story, site, page, hook, monkeypatch):  # noqa: F811
    monkeypatch.setenv("no_proxy", "*")
    worker = story.worker("--serve", free_port(), "--webhook", hook.url, "--deliver-old")
    with ThreadPoolExecutor(1) as thread:  # The browser's driver has this thread's event loop.
        thread.submit(site.send, {0: [(None, b"{broken")]}).result()
        thread.submit(story.tell, MID_SILENCE).result()
    first, *_ = wait_for(lambda: [each for body in hook.taken for each in body["situations"] if each["keys"]], worker)
    page.goto(first["link"])
    expect(page.locator("text.label").first).to_contain_text(first["keys"][0])
    page.locator("nav").get_by_text("Health").click()
    expect(page.get_by_role("row", name="broken JSON")).to_contain_text(f"{site.events}:0")


def test_a_page_over_s3_shows_every_shard_and_its_actions_reach_alertmanager(story, place, launch, serve, on_call):  # noqa: F811
    tab, story.site.store = on_call, place
    story.events = [event for event in story.events if event[2] < MID_BURST]
    story.events += [(f"unit-{number}", "tick", MID_BURST) for number in range(12)]

    def shown():
        alerts = json.loads(fetch(f"{address}/api/v2/alerts"))
        return [each["annotations"].get("acknowledged") for each in alerts if each["labels"].get("key") == "unit-1"]

    with launch(free_port()) as address:
        worker = story.worker("--alertmanager", address, "--deliver-old")
        with ThreadPoolExecutor(1) as thread:
            thread.submit(story.tell).result()
        wait_for(lambda: shown() == [None], worker)
        tab.goto(serve(on=Store(place), serve_token=TOKEN) + "#health")
        expect(tab.locator("td .badge")).to_have_text(["running"] * SHARDS)
        tab.locator("nav").get_by_text("Overview").click()
        expect(tab.locator(".tile", has_text="Live keys").locator("b")).to_have_text("12")

        situation = tab.locator(".situation", has_text="unit-1")
        for button, then in ("Acknowledge", ["true"]), ("Undo", [None]):
            situation.get_by_role("button", name=button).click()
            wait_for(lambda: shown() == then, worker)  # noqa: B023
        situation.get_by_role("button", name="Dismiss").click()
        tab.get_by_role("dialog").get_by_role("button", name="Dismiss").click()
        wait_for(lambda: not shown(), worker)
        expect(situation).to_have_count(0)
