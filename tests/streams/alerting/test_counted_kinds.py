"""Alerts that come from plain counts: `rare`, `stall`, a label that stops, and the volume of a busy key."""

from datetime import UTC, date, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.logs import chain_events
from tests.streaming import Both, burst, chain_model, feed, firing, fit_on, serving, without

DAY, MONDAY = 86_400, datetime(2024, 1, 1, tzinfo=UTC).timestamp()


def sessions(seed, count=3_000):
    """One in 300 has a `retry`, and as many are never closed."""
    rng, events = np.random.default_rng(seed), []
    for number, (start, luck) in enumerate(zip(rng.uniform(0, 100_000, count), rng.random(count), strict=True)):
        steps = ["open", "write", "retry", "write", "close"] if luck < 1 / 300 else ["open", "write", "close"]
        steps = steps[:2] if luck > 299 / 300 else steps
        events += [
            (f"{seed}-{number}", step, start + 9 * place + rng.uniform(0, 5)) for place, step in enumerate(steps)
        ]
    return events


@cache
def session_model():
    return fit_on(sessions(1), false_alarms="0.01")


def test_sessions_with_a_rare_label_and_those_that_never_close_are_all_found():
    events = sessions(2)
    alerts, closed = (
        firing(feed(serving(session_model()), events, until=101_000)),
        {e[0] for e in events if e[1] == "close"},
    )
    assert sorted(alerts.filter(kind="rare")["key"]) == sorted(key for key, label, _ in events if label == "retry")
    assert set(alerts.filter(kind="stall")["key"]) == {key for key, _, _ in events} - closed
    assert min(alerts.filter(kind=kind).height for kind in ("rare", "stall")) > 4
    assert " stopped after write " in alerts.filter(kind="stall")["message"][0]


@pytest.mark.parametrize("cuts", [(), (1, 2)])
def test_a_stall_resolves_when_the_key_goes_on_and_a_rare_label_alerts_once(cuts):
    steps = [("open", 0), ("write", 9), ("retry", 5_000), ("retry", 50_000), ("close", 50_009)]
    alerts = feed(serving(session_model()), [("slow", *step) for step in steps], cuts).alerts
    assert alerts.filter(kind="stall", status="resolved")["t"].to_list() == [5_000]
    assert alerts.filter(kind="rare", status="firing")["t"].to_list() == [5_000]


def jobs(seed, pace=1, count=3_000, start=0):
    """Waits of about nine seconds times the pace. Every 300th job is never closed."""
    rng = np.random.default_rng(seed)
    times = rng.uniform(start, start + 100_000, (count, 1)) + (9 * pace * rng.lognormal(0, 0.5, (count, 3))).cumsum(1)
    steps = [("open", "write", "close")[: 3 - (job % 300 == 0)] for job in range(count)]
    return [(f"{seed}-{job}", *event) for job in range(count) for event in zip(steps[job], times[job], strict=False)]


@cache
def job_model():
    return fit_on(jobs(1), false_alarms="0.01")


def alerting_keys(records, *kinds):
    return set(firing(records).filter(pl.col("kind").is_in(kinds))["key"])


def test_jobs_that_have_all_slowed_down_soon_alert_no_more_unless_they_never_close():
    events = jobs(2, pace=10) + jobs(3, pace=10, start=100_000)
    whole, pieces = (feed(serving(job_model()), events, cuts, until=210_000) for cuts in ((), range(7, 18_000, 499)))
    later = {key for key in alerting_keys(whole, "stall", "silence") if key.startswith("3-")}
    assert later >= {f"3-{job}" for job in range(0, 3_000, 300)} and len(later) < 25
    assert_frame_equal(pieces.alerts, whole.alerts)


def test_a_frozen_model_keeps_its_waits():
    records = feed(serving(job_model(), half_life="never"), jobs(2, pace=10), until=110_000)
    assert firing(records, kind="stall").filter(pl.col("t") > 80_000).height > 100


def test_one_outage_that_holds_up_many_jobs_hardly_lengthens_the_wait():
    held = [(f"held-{job}", step, t + job / 9) for job in range(90) for step, t in (("open", 0), ("write", 5_000))]
    stalls = firing(feed(serving(job_model()), [*held, ("next", "open", 6_000)], until=9_000), kind="stall")
    first, later = (stalls.filter(key=key)["t"][0] - start for key, start in (("held-0", 0), ("next", 6_000)))
    assert first < later <= 1.3 * first


def test_a_wait_that_the_warm_up_has_often_had_is_no_silence_however_brisk_the_stream_has_been_since():
    fitted = fit_on(jobs(1) + jobs(4, pace=8, count=30), false_alarms="0.01")
    steps = [("usual", "open", 0), ("usual", "write", 150), ("usual", "close", 160), ("stuck", "open", 0)]
    assert alerting_keys(feed(serving(fitted), steps, until=50_000), "silence") == {"stuck"}


def test_many_waits_of_a_few_keys_set_no_limit():
    polls = [(f"poller-{key}", "poll", 999 * key + step) for key in range(20) for step in range(200)]
    fitted = fit_on(jobs(1) + polls, "poisson")
    limited = zip(fitted.model.basis.names, fitted.counts.went_on > 0, strict=False)
    assert {name for name, has_limit in limited if has_limit} == {"open", "write"}


def test_keys_that_sleep_for_most_of_the_log_are_sessions_too():
    events = jobs(1)
    removals = [(key, "remove", 300_000 + t / 100) for key, label, t in events if label == "close"]
    assert fit_on(events + removals, "poisson").counts.went_on.any()


def test_no_label_is_rare_where_every_key_has_its_own_and_no_key_stalls_where_all_go_on():
    counts = fit_on([(key, f"{key}/{label}", t) for key, label, t in chain_events(120, 3_000)], "poisson").counts
    assert (counts.keys.any(), counts.went_on.any()) == (False, False)


def with_backups(seed, skipped=()):
    rng, events = np.random.default_rng(seed), chain_events(seconds=120_000, seed=seed)
    runs = ((key, run) for key, run in np.ndindex(12, 30) if (key, run) not in skipped)
    return events + [(f"unit-{key}", "backup", 4_000 * run + rng.uniform(0, 30)) for key, run in runs]


def test_a_job_that_does_not_run_is_named_and_resolves_when_it_runs_again():
    events = with_backups(2, skipped=[(3, 20), (3, 21)])
    whole, pieces = (feed(serving(fit_on(with_backups(1))), events, cuts) for cuts in ((), range(5, 12_000, 61)))
    alerts = whole.alerts.filter(kind="drop", label="backup")
    assert alerts.select("key", "label", "status").rows() == [
        ("unit-3", "backup", each) for each in ("firing", "resolved")
    ]
    assert 80_000 < alerts["t"][0] < 82_500 and 88_000 < alerts["t"][1] < 88_030
    assert_frame_equal(pieces.alerts, whole.alerts)


def test_a_key_that_was_silent_altogether_misses_no_label():
    events = without(with_backups(2), "unit-3", 78_000, 95_000)
    assert firing(feed(serving(fit_on(with_backups(1))), events), kind="drop", key="unit-3").is_empty()


def traffic(seed, days, start=0):
    """Busy by day and slack at weekends, and each hour a little off."""
    rng, hours = np.random.default_rng(seed), np.arange(24 * start, 24 * (start + days))
    rates = np.where(hours % 24 < 7, 8, 40) * np.where(hours // 24 % 7 < 5, 1, 0.25) * rng.gamma(80, 1 / 80, len(hours))
    starts = np.repeat(3_600 * hours, rng.poisson(rates))
    return [("shop", "sale", MONDAY + t) for t in starts + rng.uniform(0, 3_600, len(starts))]


def slack_day():
    """Thursday 7 March has a quarter of its usual traffic."""
    rng = np.random.default_rng(3)
    return [event for event in traffic(2, 14, start=56) if (event[2] - MONDAY) // DAY != 66 or rng.random() < 0.25]


def test_a_busy_key_that_loses_most_of_its_traffic_has_one_drop_and_its_weekends_none():
    alerts = firing(feed(Both(fit_on(traffic(1, 56), dated=True, false_alarms="0.02/d")), slack_day()))
    assert alerts.select("key", "kind", "group").rows() == [("shop", "drop", None)]
    assert 66 * DAY < alerts["t"][0] - MONDAY < 66.4 * DAY


def test_a_holiday_is_judged_as_a_sunday(tmp_path):
    (tmp_path / "days.csv").write_text(f"date,name\n{date(2024, 3, 7)},Founders' day\n")
    fitted = fit_on(traffic(1, 56), dated=True, false_alarms="0.02/d", holidays=str(tmp_path / "days.csv"))
    assert firing(feed(Both(fitted), slack_day())).is_empty()


def test_severity_follows_the_options_and_a_label_can_always_alert():
    events = [*chain_events(seed=2), *burst("unit-1", 6_000), *burst("unit-2", 9_000, "spark")]
    records = feed(Both(chain_model(), severity=["spark=info", "t*=critical"], alert_on="fire"), events)
    bursts = firing(records, kind="burst").filter(pl.col("key").is_in(["unit-1", "unit-2"]))
    assert bursts.select("label", "severity").rows() == [("tick", "critical"), ("spark", "info")]
    assert bursts["incident"][1] not in {each for listed in records.situations["incidents"] for each in listed}
    first_fires = {key: t for key, label, t in reversed(events) if label == "fire"}
    assert dict(firing(records, kind="alert_on").group_by("key").agg(pl.min("t")).rows()) == pytest.approx(first_fires)


@pytest.mark.parametrize(("options", "is_info"), [({}, False), ({"alert_on": "failover*"}, True)])
def test_a_label_that_stops_is_good_news_only_if_the_user_said_that_it_is_unwanted(options, is_info):
    def renamed(events):
        return [(key, label.replace("backup", "failover_backup"), t) for key, label, t in events]

    events = renamed(with_backups(2, skipped=[(3, run) for run in range(20, 30)]))
    drops = firing(
        feed(serving(fit_on(renamed(with_backups(1))), **options), events), label="failover_backup", kind="drop"
    )
    assert (drops["severity"] == "info").to_list() == [is_info]
