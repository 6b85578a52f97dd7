from datetime import datetime, timedelta
from functools import cache
from itertools import count
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.domain.mutes import Mute
from foreshock.models.rules.model import RuleModel
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Mutes, Stall
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from tests.logs import chain_events
from tests.streaming import (
    Both,
    batches,
    burst,
    coded,
    eventful,
    feed,
    firing,
    fit_on,
    play,
    serving,
    without,
)

STRICT = {"false_alarms": "0.0001", "forecast_every": "never"}


@cache
def incidents():
    return feed(serving(**STRICT), eventful())


def muted(*mutes, events=None, **options):
    processor = serving(**STRICT | options)
    play(processor, Mutes(tuple(Mute("id", start * SECOND, span * SECOND, **fields) for start, span, fields in mutes)))
    return processor, feed(processor, events or eventful())


def test_a_burst_fires_once_says_what_it_saw_and_resolves_with_its_peak():
    fired, resolved = incidents().alerts.filter(key="unit-1").to_dicts()
    assert (fired["kind"], fired["status"], resolved["status"]) == ("burst", "firing", "resolved")
    assert 6_000 < fired["t"] < 6_020 < resolved["t"]
    assert fired["observed"] > 10 * fired["expected"]
    assert fired["message"].startswith(f"unit-1 had {fired['observed']:.0f} tick events in ")
    assert (resolved["incident"], resolved["score"] > fired["score"]) == (fired["incident"], True)


def test_a_silence_fires_with_no_event_to_prompt_it_and_resolves_at_the_next():
    fired, resolved = incidents().alerts.filter(key="unit-2").to_dicts()
    assert (fired["kind"], fired["observed"]) == ("silence", 0)
    assert 9_000 < fired["t"] < 12_000
    assert resolved["t"] == min(t for key, _, t in eventful() if key == "unit-2" and t >= 14_000)


def test_a_silence_grows_though_the_models_waits_fall_short(monkeypatch):
    exact, calls = RuleModel.waits, count()

    def short(model, state, levels):
        assert next(calls) < 1_000
        return 0.98 * exact(model, state, levels)

    monkeypatch.setattr(RuleModel, "waits", short)
    fired, resolved = feed(serving(**STRICT), eventful()).alerts.filter(key="unit-2", kind="silence").to_dicts()
    assert resolved["score"] > fired["score"]


def test_a_new_label_fires_once_however_many_keys_have_it():
    events = [*chain_events(), *((f"unit-{index}", "panic", 5_000 + index) for index in range(5))]
    assert firing(feed(serving(**STRICT), events), label="panic").select("kind", "key").rows() == [
        ("new_label", "unit-0")
    ]


def test_an_alert_names_its_causes_and_its_root():
    events = [("unit-0", "tick", 0), ("unit-0", "spark", 500), *(("unit-0", "fire", 501 + i / 10) for i in range(12))]
    alert = firing(feed(serving(**STRICT), events), kind="burst").row(0, named=True)
    assert [(cause["label"], cause["t"]) for cause in alert["because"]] == [("spark", 500)]
    assert alert["because"][0]["ratio"] > 50
    assert (alert["roots"][0]["label"], alert["roots"][0]["share"] > 0.9) == ("spark", True)


@pytest.mark.parametrize("cuts", [(), (1, 9, 17)])
def test_a_root_is_named_though_the_alert_took_more_events_than_a_key_keeps_in_order(cuts):
    events = [("unit-0", "tick", 0), ("unit-0", "spark", 500), *(("unit-0", "fire", 501 + i / 3) for i in range(50))]
    alert = firing(feed(serving(false_alarms="0.0000001"), events, cuts), kind="burst").row(0, named=True)
    assert alert["observed"] > 16
    assert (alert["roots"][0]["label"], alert["roots"][0]["t"]) == ("spark", 500)


def test_a_key_that_stops_for_good_alerts_once_and_then_expires():
    processor = serving(**STRICT)
    alerts = feed(processor, without(chain_events(keys=6, seconds=90_000), "unit-0", 5_000)).alerts.filter(key="unit-0")
    assert alerts.select("kind", "status").rows() == [("silence", "firing"), ("silence", "resolved")]
    assert "as the key was retired. unit-0 has had no event" in alerts["message"][1]
    assert processor.counts["live"] == 5


def test_sequences_that_end_at_their_last_event_are_never_silent():
    assert firing(feed(serving(key_ends="last-event", **STRICT), eventful()), kind="silence").is_empty()


def with_extra(label, count):
    times = np.random.default_rng(0).uniform(5_000, 90_000, count)
    return [*chain_events(keys=6, seconds=90_000), *(("unit-0", label, t) for t in times)]


def slowed():
    events = chain_events(keys=6, seconds=90_000)
    kept = np.random.default_rng(0).random(len(events)) < 0.1
    return [e for e, keep in zip(events, kept, strict=True) if e[0] != "unit-0" or e[2] < 5_000 or keep]


@pytest.mark.parametrize(("label", "count"), [("tick", 8_000), ("tick", 2_500), ("fire", 900)])
def test_a_lasting_rise_becomes_the_new_normal(label, count):
    alerts = feed(serving(**STRICT), with_extra(label, count)).alerts.filter(key="unit-0")
    assert alerts["t"][0] < 5_600
    # The slightest of them dips now and then, and may be accepted between two of its incidents.
    assert count < 1_000 or "as it is the new normal." in alerts["message"][1]
    assert alerts.filter(pl.col("t") > 35_000, status="firing").height <= 2


def test_a_lasting_fall_stops_raising_silences():
    times = firing(feed(serving(**STRICT), slowed()), key="unit-0")["t"]
    assert (times < 45_000).sum() >= 2
    assert (times > 45_000).sum() <= 2


def test_a_stall_is_one_alert_that_resolves_when_events_resume():
    processor = serving(**STRICT)
    feed(processor, [("unit-0", "tick", 0)])
    alerts = play(processor, Stall(60 * SECOND), Stall(120 * SECOND), *batches([("unit-0", "tick", 10)])).alerts
    assert alerts.select("kind", "status").rows() == [("source_stalled", "firing"), ("source_stalled", "resolved")]


def test_a_muted_incident_is_counted_and_others_still_alert():
    processor, records = muted((5_000, 2_000, {"key": "unit-1*"}))
    assert set(firing(records)["key"]) == set(firing(incidents())["key"]) - {"unit-1"}
    assert processor.counts["muted"] == 1


@pytest.mark.parametrize(("label", "alerts"), [("ti*", 0), ("fire", 1)])
def test_a_mute_with_a_label_stops_only_alerts_about_it(label, alerts):
    assert firing(muted((5_000, 2_000, {"label": label}))[1], key="unit-1").height == alerts


def test_a_recurring_mute_covers_each_of_its_windows_and_nothing_between():
    events = [*chain_events(), *(event for start in (5_100, 7_600, 10_100) for event in burst("unit-1", start))]
    records = muted((0, 500, {"every": 5_000 * SECOND}), events=events)[1]
    assert (firing(records, key="unit-1")["t"] // 100).to_list() == [76]


def test_a_silence_that_outlasts_its_mute_fires_afterwards():
    records = muted((9_000, 3_000, {}), events=without(chain_events(), "unit-2", 9_000))[1]
    (alert,) = firing(records, key="unit-2").to_dicts()
    assert alert["t"] > 12_000
    assert alert["message"].startswith("Still open after a mute")


@pytest.mark.parametrize("stops_learning", [True, False])
def test_not_alerting_is_apart_from_not_learning(stops_learning):
    mute = 0, 30_000, {"stops_alerts": not stops_learning, "stops_learning": stops_learning}
    processor, records = muted(mute, half_life="1000d")
    learned = processor._scorer.model.tallies[0].sum() - processor.fitted.model.tallies[0].sum()
    assert (learned > 100, records.alerts.is_empty()) == (not stops_learning, not stops_learning)


def test_a_daily_job_gets_the_extra_hour_when_the_clocks_go_back():
    rng, first = np.random.default_rng(0), datetime(2024, 9, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    days = [(first + timedelta(days=day)).timestamp() for day in range(60)]
    events = [(f"unit-{key}", "job", t + rng.uniform(0, 60)) for t in days for key in range(8)]
    settings = make_settings(model="pgem", timezone="Europe/Berlin")
    fitted = train(build_log(coded(events[:400]), settings, dated=True), settings)
    missed = without(events[400:], "unit-3", days[58] - 1)
    assert firing(feed(serving(fitted), missed), kind="silence")["key"].to_list() == ["unit-3"]


def test_a_change_of_the_clocks_is_no_misfit():
    rng, first = np.random.default_rng(0), datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    starts = [(first + timedelta(days=day)).timestamp() + rng.uniform(0, 120) for day in range(100) for _ in range(8)]
    steps = ("start", 0), ("done", 300)
    events = [(f"unit-{n % 8}", label, t + later) for n, t in enumerate(starts) for label, later in steps]
    fitted = fit_on(events[:960], dated=True, timezone="Europe/Berlin")
    assert firing(feed(Both(fitted), events[960:]), kind="misfit").is_empty()


def test_a_burst_is_caught_where_no_two_keys_share_a_label():
    def own(seconds, seed):
        return [(key, f"{key}/{label}", t) for key, label, t in chain_events(40, seconds, seed) if label != "fire"]

    events = [*own(9_000, 2), *burst("unit-1", 8_000, "unit-1/tick", count=9)]
    bursts = firing(feed(serving(fit_on(own(4_000, 1))), events), kind="burst")
    assert "unit-1" in bursts.filter(pl.col("t").is_between(8_000, 8_020))["key"]
    assert bursts.height <= 4
