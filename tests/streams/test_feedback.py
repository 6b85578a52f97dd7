"""What acknowledging, dismissing and muting do to the records, and that removing their mutes undoes it."""

import polars as pl
import pytest

from foreshock.basics.durations import DAY, SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.mutes import add_mutes, read_mutes
from foreshock.domain.mutes import Mute
from foreshock.settings import make_settings
from foreshock.streams.store import feedback
from foreshock.streams.training.cutting import without as cut
from foreshock.streams.training.logs import build_log
from tests.commands import command
from tests.streaming import burst, coded, firing, without
from tests.web.fleets import CALM, SITES, START, Shift, flood


@pytest.mark.parametrize("by", ["situation", "incident"])
def test_an_acknowledgement_that_is_removed_is_paid_for_again_and_escalates(tmp_path, by):
    shift = Shift(tmp_path, [*CALM, *flood()], severity="*=warning")
    page, situations = shift.page(), shift.shards[0].stage.situations
    name = page["situation"] if by == "situation" else page["incidents"][0]
    situations.timing = situations.timing._replace(long=100 * SECOND)
    command("ack", name, "--store", tmp_path)
    held = shift.until(START + 300).situations.filter(situation=page["situation"])
    assert set(held.select("acknowledged", "severity").rows()) == {(True, "warning")}
    spent = situations.threshold.spent
    command("mute", "remove", name[:10], "--store", tmp_path)
    assert shift.take_mutes().situations.select("acknowledged", "severity").rows() == [(False, "warning")]
    assert (situations.threshold.spent, read_mutes(shift.store)) == (spent + 1, ())
    assert shift.until(START + 310).situations.filter(situation=page["situation"])["severity"].to_list() == ["critical"]


@pytest.mark.parametrize(("labels", "gap"), [(["tick"], 2), (["fire"], 5), (["tick", "fire", "zap"], 1)])
def test_a_dismissed_flood_ends_at_once_and_pages_no_more_while_it_goes_on(tmp_path, labels, gap):
    shift = Shift(tmp_path, [*CALM, *flood(labels=labels, gap=gap)])
    feedback.dismiss(shift.store, shift.page()["situation"], "")
    (ended,) = shift.take_mutes().situations.to_dicts()
    assert ended["status"] == "resolved" and "as it was dismissed" in ended["message"]
    assert shift.until(START + 3_500).situations.is_empty()


def test_a_dismissal_hides_no_trouble_on_other_keys(tmp_path):
    shift = Shift(tmp_path, [*CALM, *flood(), *burst("unit-2", START + 500)])
    feedback.dismiss(shift.store, shift.page()["situation"], "")
    assert shift.until(START + 600).situations.filter(status="firing")["keys"].to_list() == [["unit-2"]]


def test_a_dismissal_that_is_removed_pages_again_if_the_trouble_goes_on(tmp_path):
    shift = Shift(tmp_path, [*CALM, *flood()])
    action = feedback.dismiss(shift.store, shift.page()["situation"], "").mutes[0].action
    shift.until(START + 100)
    assert action in command("mute", "list", "--store", tmp_path)
    command("mute", "remove", action, "--store", tmp_path)
    again = shift.until(START + 110)
    assert firing(again)["message"][0].startswith("Still open after a dismissal: unit-1")
    assert again.situations.filter(status="firing")["keys"].to_list() == [["unit-1"]]


def test_a_situation_stays_open_until_all_its_incidents_are_dismissed(tmp_path):
    shift = Shift(tmp_path, [*CALM, *flood(), *flood("unit-2")])
    page = shift.page()
    first = page["incidents"][0]
    feedback.dismiss(shift.store, first, "")
    after = shift.until(START + 110)
    assert after.alerts.filter(status="resolved", kind="burst")["incident"].to_list() == [first]
    assert "resolved" not in after.situations["status"]
    for other in shift.seen().fleet.situation(page["situation"])["incidents"]:
        feedback.dismiss(shift.store, other["incident"], "")
    assert shift.take_mutes().situations.select("situation", "status").rows() == [(page["situation"], "resolved")]
    with pytest.raises(InputError, match="there is no mute"):
        feedback.undo(shift.store, "")


@pytest.mark.parametrize(("glob", "alerting"), [("site=north", {"unit-5"}), ("s*", {"unit-1", "unit-5"})])
def test_a_mute_of_a_group_is_of_its_keys_too(tmp_path, glob, alerting):
    shift = Shift(tmp_path, [*CALM, *burst("unit-1", START), *burst("unit-5", START)])
    add_mutes(shift.store, [mute := Mute("id", 0, DAY, glob)])
    assert set(firing(shift.until(START + 100), kind="burst").filter(pl.col("t") > START)["key"]) == alerting
    log = cut(build_log(coded(CALM), make_settings(), False), (), [mute], fleet=SITES)
    assert {"unit-1", "unit-5"} & set(log.keys) == alerting


def test_a_silence_fires_as_soon_as_its_mute_is_removed(tmp_path):
    shift = Shift(tmp_path, without(CALM, "unit-2", 9_000))
    add_mutes(shift.store, [Mute("id", 0, 7 * DAY, "unit-2")])
    assert firing(shift.until(START), key="unit-2").is_empty()
    feedback.undo(shift.store, "id")
    assert firing(shift.take_mutes(), key="unit-2").select("kind", "t").rows() == [("silence", START)]
