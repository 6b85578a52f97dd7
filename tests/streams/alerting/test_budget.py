"""Pages keep to the budget, and spend it, however awkward the log and however it changes."""

import re

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import DAY
from foreshock.settings.fitting import Budget
from foreshock.streams.alerting.budget import FAR, Pace, Threshold, eased
from foreshock.streams.alerting.calibration import EDGES, Peaks, histogram
from tests.logs import chain_events
from tests.streaming import Both, burst, feed, firing, fit_on, serving, without

SPAN = 400_000


def plain(seed):
    return chain_events(keys=30, seconds=SPAN, seed=seed)


def coarse_clock(seed):
    return [(key, label, seconds // 300 * 300) for key, label, seconds in plain(seed)]


def bursty_label(seed):
    rng, events = np.random.default_rng(seed), plain(seed)
    for key, start in zip(rng.integers(0, 30, 3_000), rng.uniform(0, SPAN, 3_000), strict=True):
        events += [(f"unit-{key}", "chatter", t) for t in start + rng.exponential(3, rng.geometric(0.15)).cumsum()]
    return events


def keys_a_hundredfold_apart(seed):
    events = []
    for key, speed in enumerate(np.geomspace(0.05, 5, 30)):
        own = chain_events(keys=1, seconds=SPAN * speed, seed=100 * seed + key)
        events += [(f"unit-{key}", label, seconds / speed) for _, label, seconds in own]
    return events


def later(events, change):
    return [each for event in events for each in (change(*event) if event[2] > 0.55 * SPAN else [event])]


def halved_pace(seed):
    rng = np.random.default_rng(seed)
    return later(plain(seed), lambda *event: [event] * (rng.random() < 0.5))


def growth(seed):
    return later(plain(seed), lambda key, label, t: [(key, label, t), (f"new-{key}", label, t + 977)])


def renamed(seed):
    return later(plain(seed), lambda key, label, t: [(key, label.replace("spark", "flash"), t)])


def pages(events, budget):
    past, future = [e for e in events if e[2] < SPAN / 2], [e for e in events if e[2] >= SPAN / 2]
    both = Both(fit_on(past, false_alarms=budget), forecast_every="never")
    feed(both, past)
    return feed(both, future).situations.filter(pl.col("t") > SPAN / 2)


@pytest.mark.parametrize(
    "world", [plain, coarse_clock, bursty_label, keys_a_hundredfold_apart, halved_pace, growth, renamed]
)
def test_the_budget_holds(world):
    allowed = 20 * SPAN / 2 / 86_400
    assert 0.4 < pages(world(seed=3), "20/d").filter(status="firing").height / allowed < 1.4


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_a_label_that_is_renamed_on_every_key_pages_for_the_fleet_and_not_for_each_key_that_misses_it(seed):
    found = pages(renamed(seed), "0.5/d").filter(pl.col("t") > 0.55 * SPAN, status="firing")
    assert found["message"][0].startswith("The fleet had") and found["t"][0] < 0.55 * SPAN + 600
    assert not found["message"][1:].str.contains("spark").any()


def test_a_recovery_from_a_long_drop_is_no_surge():
    rng, start, end = np.random.default_rng(0), 0.55 * SPAN, 0.6 * SPAN
    events = [event for event in plain(3) if not start < event[2] < end or rng.random() < 0.4]
    both = Both(fit_on([event for event in events if event[2] < SPAN / 2]), forecast_every="never")
    alerts = feed(both, events).alerts.filter(pl.col("label").is_null(), status="firing", group="*")
    assert alerts.filter(pl.col("t").is_between(start, end))["kind"][0] == "drop"
    assert alerts.filter(pl.col("t").is_between(end, end + 6_000), kind="surge").is_empty()


def test_a_key_that_comes_and_goes_goes_on_in_one_situation():
    events = [*plain(4), *(("beacon", "tick", t) for t in range(0, SPAN, 30))]
    for start in range(300_000, 340_000, 1_800):
        events = without(events, "beacon", start, start + 600)
    found = pages(events, "1/d").filter(pl.col("keys").list.contains("beacon"), status="firing")
    assert 1 <= found.filter(pl.col("t") < 340_000).height <= 3


def test_a_silent_key_of_a_tiny_fleet_is_not_paged_again_as_the_fleets_drop():
    jitter = np.random.default_rng(0).normal(0, 1, (4, SPAN // 60))
    events = [(f"m{key}", "beat", 9 + 60 * turn + key + off) for (key, turn), off in np.ndenumerate(jitter)]
    found = pages(without(events, "m1", 300_000, 303_600), "2/d").filter(status="firing")
    assert found.filter(pl.col("t").is_between(300_000, 304_000))["keys"].to_list() == [["m1"]]


def test_a_situation_ends_soon_after_its_trouble_and_says_how_bad_it_got():
    found = pages([*plain(4), *burst("unit-1", 300_000, count=60)], "1/d").filter(pl.col("t").is_between(3e5, 3.1e5))
    assert found["status"][-1] == "resolved"
    assert "unit-1 had 6" in found["message"][-1]


def test_the_threshold_rises_with_pages_only_so_far_and_sinks_with_time():
    threshold = Threshold()
    threshold.aim(Pace(10_000, 10 * DAY), Budget(1, DAY), 0)
    assert threshold.at(0) == pytest.approx(3)
    threshold.pay(5, 0)
    assert [threshold.at(days * DAY) for days in (0, 5, 500)] == pytest.approx([3.5, 3, 2])
    threshold.pay(1_000, 0)
    assert threshold.at(0) == pytest.approx(3 + FAR)


@pytest.mark.parametrize("scale", [1.0, 2.5])
def test_the_fitted_tail_foretells_peaks_beyond_those_seen(scale):
    rng = np.random.default_rng(0)
    tails = [Peaks(histogram(EDGES[0] + rng.exponential(scale, 2_000))).beyond for _ in range(30)]
    once = EDGES.searchsorted(EDGES[0] + scale * np.log(2_000))
    assert 0.5 < np.median([tail[once] for tail in tails]) < 2


def test_a_few_real_incidents_leave_weaker_evidence_its_score():
    chance = EDGES[0] + np.random.default_rng(0).exponential(1, 2_000)
    clean, troubled = (Peaks(histogram(np.r_[chance, real])).beyond for real in ([], [40, 80, 200, 300]))
    at = EDGES.searchsorted(9)
    assert troubled[at] < 1.5 * clean[at]
    assert troubled[EDGES.searchsorted(30)] < 1 and troubled[EDGES.searchsorted(400)] < 1e-6


def everywhere(label, start, count, seed=0):
    rng = np.random.default_rng([seed, start])
    return [(f"unit-{rng.integers(30)}", label, t) for t in start + rng.uniform(0, 300, count)]


def test_a_label_that_often_spikes_does_not_hide_the_rise_of_a_steady_one():
    spikes = [event for start in range(1_000, SPAN, 3_100) for event in everywhere("storm", start, 40)]
    found = pages([*plain(4), *spikes, *everywhere("spark", 300_000, 60)], "2/d")
    assert found.filter(pl.col("t").is_between(300_000, 300_400), pl.col("labels").list.contains("spark")).height


def test_a_surge_says_the_true_count_and_ends_soon_after_it():
    events = [*plain(4), *everywhere("spark", 300_000, 60)]
    found = pages(events, "1/d").filter(pl.col("t").is_between(300_000, 310_000))
    assert found["status"][-1] == "resolved" and found["t"][-1] < 301_500
    first = found.filter(pl.col("message").str.contains("The fleet had \\d+ spark")).row(0, named=True)
    count, length = re.search(r"had (\d+) spark events in (\d+) s", first["message"]).groups()
    assert int(count) == sum(label == "spark" and 0 < first["t"] - t <= int(length) for _, label, t in events)


@pytest.mark.parametrize(("labels", "gap"), [(["tick"], 2), (["fire"], 5), (["tick", "fire", "zap"], 1)])
def test_one_keys_long_flood_in_a_small_fleet_is_one_page(labels, gap):
    flood = [("unit-1", labels[turn % len(labels)], 15_000 + gap * turn) for turn in range(4_000 // gap)]
    both = Both(fit_on(chain_events(seconds=60_000, seed=1)), forecast_every="never")
    found = feed(both, [*chain_events(seconds=30_000, seed=2), *flood]).situations
    assert found.filter(pl.col("t").is_between(15_000, 21_000), status="firing")["keys"].to_list() == [["unit-1"]]


def bunched_sessions(seed):
    """Short sessions, so many that a bucket is long. Each logs a handful of lines within one second."""
    rng, events = np.random.default_rng(seed), []
    for number, start in enumerate(rng.integers(0, SPAN, 2_000).tolist()):
        bunch = start + int(rng.integers(20, 60))
        steps = [("open", start), *((label, bunch) for label in rng.choice(list("abc"), rng.integers(4, 12)))]
        events += [(f"{seed}-{number}", str(label), t) for label, t in [*steps, ("close", bunch + 30)]]
    return events


def test_what_every_session_does_is_no_alert_though_the_warm_up_has_few_buckets():
    alerts = firing(feed(Both(fit_on(bunched_sessions(1), false_alarms="0.002")), bunched_sessions(2)))
    assert alerts.height < 2 * 0.002 * len(bunched_sessions(2))


def even_paced(seed):
    """Waits vary less than the model thinks, so by its statistics hardly anything is rare."""
    rng = np.random.default_rng(seed)
    times = rng.gamma(2, 200, (30, 1_000)).cumsum(axis=1)
    return [(f"unit-{key}", "tick", t) for key in range(30) for t in times[key] if t < 0.95 * SPAN]


def test_keys_that_give_little_evidence_still_raise_alerts_for_their_half_of_the_budget():
    events = even_paced(2)
    alerts = firing(feed(serving(fit_on(even_paced(1), "poisson", false_alarms="0.005")), events))
    assert alerts.height / (0.005 * len(events)) == pytest.approx(0.5, abs=0.1)


def test_the_bar_for_alerts_eases_by_their_shortfall_and_only_so_far():
    assert eased(0, wanted=1, raised=0) == pytest.approx(0.1, abs=0.015)
    assert eased(0, wanted=3_000, raised=1_000) == pytest.approx(np.log10(3), abs=0.01)
    assert (eased(0.9, wanted=3_000, raised=0), eased(0.9, wanted=0, raised=3_000)) == (FAR / 2, -FAR / 2)
