"""Acknowledging, dismissing and muting in a real browser: the page and the records agree, and all can be undone."""

import json
import re
from unittest.mock import Mock
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from foreshock.basics.durations import HOUR
from foreshock.connectors.mutes import read_mutes
from tests.commands import command
from tests.streaming import burst, firing
from tests.web.conftest import TOKEN
from tests.web.fleets import CALM, START, Shift, flood

pytestmark = pytest.mark.ops


@pytest.fixture
def shift(store):
    """Two keys flood, and are one situation. A third will have a burst, and a fourth has had one too small to page."""
    bursts = *burst("unit-3", START + 200), *burst("unit-5", START - 5_000, count=7)
    return Shift(store.place, [*CALM, *flood(), *flood("unit-2"), *bursts])


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, verb, reason):
    page.get_by_role("dialog").get_by_label("Why").fill(reason)
    press(page.get_by_role("dialog"), verb)


def test_what_is_said_of_a_page_or_of_its_part_shows_as_in_the_records_and_is_undone(on_call, shift, serve):
    page, name = on_call, shift.page()["situation"]
    page.goto(f"{serve(serve_token=TOKEN)}#situation?id={name}")
    whole = page.locator(".verdict")
    one, other = (page.locator(".incident", has_text=key) for key in ("unit-1 had", "unit-2 had"))

    press(one, "Acknowledge its situation")
    expect(whole.locator(".badge.good")).to_have_text("acknowledged")
    expect(other.locator(".badge.good")).to_have_text("acknowledged with its situation")
    assert shift.take_mutes().situations["acknowledged"].to_list() == [True]
    press(whole, "Undo")
    expect(whole.get_by_role("button")).to_have_text(["Acknowledge", "Dismiss…"])
    assert shift.take_mutes().situations["acknowledged"].to_list() == [False]

    press(one, "Dismiss…")
    confirm(page, "Dismiss", "a <b>drill</b>")
    expect(one).to_contain_text("dismissed")
    records = shift.take_mutes()
    assert (records.alerts["key"].to_list(), records.situations.height) == (["unit-1"], 0)
    expect(whole.get_by_role("button")).to_have_text(["Acknowledge", "Dismiss…"])

    press(whole, "Dismiss…")
    confirm(page, "Dismiss", "")
    expect(other).to_contain_text("dismissed")
    assert shift.take_mutes().situations.select("status", "dismissed").rows() == [("resolved", True)]
    page.locator("nav").get_by_text("Situations").click()
    expect(page.locator(".card", has_text="Resolved").locator(".situation").first).to_contain_text("dismissed")

    page.locator("nav").get_by_text("Actions").click()
    expect(page.locator(".action")).to_contain_text(["2 keys", "UTC · a <b>drill</b>"])
    for left in 1, 0:
        press(page.locator(".action").first, "Undo")
        expect(page.locator(".action")).to_have_count(left)
    assert sorted(firing(shift.take_mutes(), kind="burst")["key"]) == ["unit-1", "unit-2"]


def test_a_mute_waits_to_be_confirmed_and_shows_on_just_the_keys_that_it_holds_for(on_call, shift, serve):
    page, store, address = on_call, ("--store", shift.store.place), serve(serve_token=TOKEN)
    shift.until(START + 100)
    command("mute", "add", "unit-1?", "--starting", START, "--lasting", "1h", *store)
    command("mute", "add", "unit-5", "tick", "--starting", START, "--lasting", "1h", *store)
    command("mute", "add", "unit-6", "--starting", 0, "--lasting", "1h", *store)
    page.goto(address + "#group?name=site%3Dnorth")
    press(page, "Mute…")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Escape")
    press(page, "Mute…")
    page.keyboard.press("ArrowDown")
    assert len(read_mutes(shift.store)) == 3
    confirm(page, "Mute", "new cables")
    expect(page.locator(".title .badge")).to_have_text("muted")
    assert [(m.key, m.length) for m in read_mutes(shift.store) if m.reason] == [("site=north", 8 * HOUR)]
    assert firing(shift.until(START + 300), key="unit-3").is_empty()

    page.locator("nav").get_by_text("Keys").click()
    expect(page.locator("td:first-child .badge")).to_have_count(7)
    badges = dict(cell.split(" ", 1) for cell in page.locator("td:first-child:has(.badge)").all_text_contents())
    assert badges == {f"unit-{n}": "muted" for n in (0, 1, 2, 3, 10, 11)} | {"unit-5": "only tick muted"}
    page.get_by_role("link", name="unit-3").click()
    press(page, "Unmute all of site=north")
    expect(page.locator(".title").get_by_role("button")).to_have_text("Mute…")
    assert firing(shift.take_mutes(), key="unit-3").height == 1


def test_a_failed_action_is_told_until_it_is_closed(on_call, shift, serve, monkeypatch):
    page = on_call
    shift.page()
    monkeypatch.setattr("foreshock.connectors.mutes.write_mute", Mock(side_effect=PermissionError))
    page.goto(serve(serve_token=TOKEN))
    press(page.locator(".situation").first, "Acknowledge")
    expect(page.get_by_role("alert")).to_contain_text("Not done")
    page.mouse.move(0, 0)
    shift.until(START + 600)
    expect(page.locator(".situation").first).to_contain_text("open for 9.9 min")
    expect(page.get_by_role("alert")).to_contain_text("Not done")
    press(page, "Close")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_handover_has_what_paged_what_was_done_and_what_did_not_page(on_call, shift, serve):
    page, store, name = on_call, ("--store", shift.store.place), shift.page()["situation"]
    command("mute", "add", "unit_7*", "--starting", START, "--lasting", "1h", "--reason", "@all [x](y)", *store)
    page.goto(serve(serve_token=TOKEN) + "#handover")
    still_open = page.locator(".card", has_text="Still open")
    press(still_open, "Acknowledge")
    press(still_open, "Add a note…")
    made = {mute.made for mute in read_mutes(shift.store)}
    confirm(page, "Save", "called *Ada*")
    expect(still_open.locator(".done")).to_have_text(re.compile(r"Acknowledged .* UTC · called \*Ada\*"))
    assert {mute.made for mute in read_mutes(shift.store)} == made
    expect(page.locator(".card", has_text="did not page").locator(".incident").first).to_be_visible()
    expect(page.locator(".card", has_text="did not page")).not_to_contain_text("unit-1 had")

    page.get_by_label("From").fill(str(START - 1_000))
    press(page, "Show")
    expect(page.locator("h1")).to_have_text("1 page in this time, and 1 open at its end")
    press(page, "As Markdown")
    printed = command("handover", "--since", START - 1_000, *store)
    assert page.get_by_role("dialog").get_by_role("textbox").input_value() == printed
    sections = dict(part.split("\n\n", 1) for part in printed.split("\n## ")[1:])
    assert name[:8] in sections["Still open"] and r"UTC: called \*Ada\*" in sections["Still open"]
    assert sections["Paged, and ended"] == "None.\n"
    assert "unit_7\\*" in sections["Muted"] and "@\u200ball \\[x\\]" in sections["Muted"]
    assert name[:8] not in command("handover", "--until", START - 1, *store)


@pytest.mark.parametrize(("options", "status"), [({}, 403), ({"serve_token": TOKEN}, 401)])
@pytest.mark.parametrize("route", ["mute", "undo"])
def test_no_action_is_taken_without_the_token(store, serve, options, status, route):
    name = command("mute", "add", "a", "--lasting", "1h", "--store", store.place).strip()
    body = json.dumps({"key": "*", "lasting": "1h", "id": name}).encode()
    with pytest.raises(HTTPError) as refused:
        urlopen(Request(f"{serve(**options)}api/{route}", body, {"Cookie": f"token={TOKEN}"}), timeout=60)
    assert (refused.value.code, [mute.id for mute in read_mutes(store)]) == (status, [name])
