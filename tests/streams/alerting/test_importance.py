"""Log levels, and what people say of pages, decide what pages."""

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import DAY, HOUR, MINUTE, SECOND
from foreshock.connectors.mutes import read_mutes
from foreshock.connectors.store import Store
from foreshock.domain.levels import ERROR
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.importance import Importance
from foreshock.streams.store import feedback
from tests.commands import command, written

START, KEYS = 1_735_689_600 * SECOND, [f"web-{n}" for n in range(8)]


def steady(rng, label, level, an_hour, since=0, until=20 * DAY):
    count = rng.poisson(an_hour * len(KEYS) * (until - since) / HOUR)
    return [(rng.choice(KEYS), label, level, t) for t in rng.integers(since, until, count).tolist()]


def run(tmp_path, events, *options):
    """Its pages, after a warm-up of ten days."""
    table = pl.DataFrame(events, ["key", "label", "level", "time"], orient="row").sort("time")
    table.with_columns((pl.col("time") + START) // SECOND).write_csv(tmp_path / "log.csv")
    quick = "--model", "poisson", "--forecast-every", "never"
    command("run", tmp_path / "log.csv", "--warmup", "10d", "--out", tmp_path / "out", *quick, *options)
    pages = [each for each in written(tmp_path / "out", "situations") if each["status"] == "firing"]
    return [page | {"at": round(page["t"]) * SECOND - START} for page in pages]


@pytest.mark.parametrize("seed", range(2))
def test_a_seldom_error_pages_each_time_that_it_returns_at_the_severity_of_its_level(tmp_path, seed):
    times = [day * DAY for day in (3, 7, 11, 12, 14, 16)] + [16 * DAY + 6 * HOUR]
    events = [*(("web-1", "disk", "ERROR", t) for t in times), ("web-2", "panic", "FATAL", 18 * DAY)]
    pages = run(tmp_path, events + steady(np.random.default_rng(seed), "served", "INFO", 4))
    found = [(page["at"], page["severity"]) for page in pages if "error" in page["kinds"]]
    assert found == [*((t, "warning") for t in times[2:]), (18 * DAY, "critical")]


@pytest.mark.parametrize("seed", range(2))
def test_errors_all_day_page_when_they_change_but_not_when_they_stop_and_nor_does_new_info(tmp_path, seed):
    rng = np.random.default_rng(seed)
    events = steady(rng, "served", "INFO", 6) + steady(rng, "timeout", "ERROR", 1)
    events += steady(rng, "refused", "ERROR", 1, until=17 * DAY)
    events += steady(rng, "timeout", "ERROR", 20, 12 * DAY, 12 * DAY + HOUR)
    events += [("web-3", "corrupt", "ERROR", 14 * DAY), ("web-4", "hello", "INFO", 15 * DAY)]
    pages = run(tmp_path, events, "--false-alarms", "0.1/d")
    assert any(0 <= page["at"] - 12 * DAY <= HOUR and "timeout" in page["labels"] for page in pages)
    assert [page["at"] for page in pages if "error" in page["kinds"]] == [14 * DAY]
    assert not [page for page in pages if "hello" in page["labels"]]
    assert not [page for page in pages if page["at"] > 17 * DAY and "refused" in page["labels"]]
    assert len(pages) <= 5
    alerts = written(tmp_path / "out", "alerts")
    assert {alert["severity"] for alert in alerts if alert["label"] == "hello"} == {"info"}


@pytest.mark.parametrize(("a_day", "all_day"), [(2, False), (100, True)])
def test_many_different_errors_in_the_warmup_make_a_new_one_routine_only_if_they_come_all_day(tmp_path, a_day, all_day):
    rng = np.random.default_rng(0)
    times = np.arange(DAY // a_day // 2, 20 * DAY, DAY // a_day).tolist()
    events = [
        (rng.choice(KEYS), f"fault {n if n % 2 else rng.integers(20 * a_day)}", "ERROR", t) for n, t in enumerate(times)
    ]
    events += steady(rng, "served", "INFO", 4) + steady(rng, "timeout", "ERROR", 0.5)
    pages = run(tmp_path, events, "--false-alarms", "0.2/d")
    if all_day:
        assert len(pages) <= 8
    else:
        assert [page["at"] for page in pages if "error" in page["kinds"]] == [t for t in times if t > 10.1 * DAY]


def test_an_error_that_stops_on_one_key_is_good_news(tmp_path):
    rng = np.random.default_rng(0)
    errors = [event for event in steady(rng, "timeout", "ERROR", 1) if event[0] != "web-1" or event[3] < 12 * DAY]
    pages = run(tmp_path, errors + steady(rng, "served", "INFO", 8), "--false-alarms", "0.1/d")
    stopped = [a for a in written(tmp_path / "out", "alerts") if (a["key"], a["label"]) == ("web-1", "timeout")]
    assert {alert["severity"] for alert in stopped} == {"info"}
    assert not [page for page in pages if "web-1" in page["keys"] and "timeout" in page["labels"]]


def test_an_error_is_not_hidden_by_an_older_page_on_its_key(tmp_path):
    rng = np.random.default_rng(0)
    flood = [("web-1", "served", "INFO", t) for t in range(12 * DAY, 12 * DAY + 12 * HOUR, 20 * SECOND)]
    pages = run(tmp_path, [*steady(rng, "served", "INFO", 4), *flood, ("web-1", "disk", "ERROR", 12 * DAY + 8 * HOUR)])
    found = [(page["at"] // HOUR - 12 * 24, "error" in page["kinds"]) for page in pages if page["at"] // DAY == 12]
    assert found[0] == (0, False) and (8, True) in found


def change(key, kind="error", label="disk", score=4.0):
    about = {"key": key, "kind": kind, "label": label, "level": ERROR, "score": score, "asked": kind == "error"}
    return Change(**dict.fromkeys(Change._fields) | about)


def test_what_is_said_of_a_page_teaches_its_like_and_counts_once(tmp_path):
    events = [(key, "disk", "ERROR", day * DAY + n * MINUTE) for day in (11, 13, 15) for n, key in enumerate(KEYS[:4])]
    pages = run(tmp_path, events + steady(np.random.default_rng(0), "served", "INFO", 4))
    first, second, third = (page["situation"] for page in pages if "error" in page["kinds"])
    store = Store(tmp_path / "out")

    def margins():
        importance = Importance({}, read_mutes(store))
        return [importance.margin(each, 9) for each in (change("web-1"), change("web-7"), change("web-7", label="x"))]

    usual = margins()[0]
    command("ack", first, "--store", store.place)
    command("ack", second, "--store", store.place)
    assert margins() == pytest.approx([usual + np.log10(3), usual + np.log10(3), usual])
    assert {(mute.kind, mute.label, mute.key) for mute in read_mutes(store)} >= {("error", "disk", "web-0")}

    peaks = {alert["incident"]: alert["score"] for alert in written(tmp_path / "out", "alerts")}
    assert all(mute.below == peaks[mute.incident] for mute in feedback.dismiss(store, first, "").mutes)
    assert margins() == pytest.approx([-np.inf, usual, usual])
    feedback.dismiss(store, second, ""), feedback.dismiss(store, third, "")
    assert margins()[1] < 0 < margins()[2]


def test_only_the_latest_acknowledgements_are_kept(tmp_path, monkeypatch):
    events = [("web-1", "disk", "ERROR", day * DAY // 2) for day in range(22, 36)]
    pages = run(tmp_path, events + steady(np.random.default_rng(0), "served", "INFO", 1))
    monkeypatch.setattr(feedback, "_MOST_KEPT", 10)
    errors = [page["situation"] for page in pages if page["kinds"] == ["error"]]
    for name in errors:
        feedback.acknowledge(store := Store(tmp_path / "out"), name, "")
    kept = {mute.about for mute in read_mutes(store)}
    assert len(read_mutes(store)) == 10 and errors[-1] in kept and errors[0] not in kept
