"""Surges, drops and situations."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from foreshock.basics.durations import SECOND
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.domain.mutes import Mute
from foreshock.streams.engine.inputs import Activation, FleetChange, Mutes
from tests.commands import written
from tests.networks import KEYS, RING, SITES, outage, ring_events, ring_model
from tests.streaming import CHECKPOINT, CRASH, Both, batches, burst, feed, firing, fit_on, play, run_scenario

CALM = ring_events(2, span=100_000)
STRICT = {"false_alarms": "0.0001", "forecast_every": "never"}


def run(events, fleet=RING, **options):
    return feed(Both(ring_model(), fleet, **STRICT | options), events)


def latest(records, since, until):
    """The last record of each situation that fired in this time."""
    fired = records.situations.filter(pl.col("t").is_between(since, until), status="firing")["situation"]
    return records.situations.filter(pl.col("situation").is_in(fired.implode())).unique("situation", keep="last")


def dark(site, since=60_000, until=75_000):
    return [event for event in CALM if not (site in (SITES[event[0]], "all") and since < event[2] < until)]


def test_an_outage_is_one_situation_that_fires_at_once_and_names_its_origin_and_its_site():
    records = run([*CALM, *outage(15, 50_000, reach=4)])
    (found,) = latest(records, 50_000, 51_000).to_dicts()
    assert (found["status"], found["keys"][0], found["origin"][0]["key"]) == ("resolved", "n15", "n15")
    assert (sorted(found["keys"]), found["group"]) == (KEYS[11:20], "site=south")
    assert "9 keys in site=south had far more tick than usual, starting at n15." in found["message"]
    assert records.situations.filter(situation=found["situation"])["t"][0] == firing(records, key="n15")["t"][0]


def test_an_outage_gets_its_own_page_while_an_earlier_one_is_still_open():
    first = [(key, label, t + 200 * again) for key, label, t in outage(5, 50_000, reach=3) for again in range(20)]
    second = [(key, "reroute", t) for key, _, t in outage(25, 53_000, reach=3)]
    found = latest(run([*CALM, *first, *second]), 50_000, 54_000)
    assert sorted(map(sorted, found["keys"].to_list())) == [KEYS[2:9], KEYS[22:29]]


def test_without_a_topology_like_incidents_at_one_time_are_one_situation():
    both = Both(fit_on(ring_events(1)), **STRICT)
    found = latest(feed(both, [*CALM, *outage(15, 50_000)]), 50_000, 51_000)
    assert found["size"].to_list() == [13]


def test_no_incident_is_in_two_situations():
    records = run([*dark("west"), *outage(15, 50_000), *burst("n02", 80_000)], false_alarms="0.01")
    listed = [
        incident
        for each in latest(records, 0, 1e9).filter(pl.col("joined").is_null())["incidents"]
        for incident in each
    ]
    assert len(listed) == len(set(listed) & set(firing(records)["incident"]))
    assert len(listed) > 30


def test_one_more_event_on_every_key_is_a_surge_of_the_fleet_in_that_label():
    rng = np.random.default_rng(0)
    records = run([*CALM, *((key, "reroute", 50_000 + rng.uniform(0, 600)) for key in KEYS)], false_alarms="0.001")
    alert = firing(records, kind="surge", group="*").filter(pl.col("t") > 50_000).row(0, named=True)
    assert (alert["key"], alert["label"], alert["t"] <= 50_900) == ("*", "reroute", True)
    assert alert["message"].startswith("The fleet had ")
    assert latest(records, 50_000, 52_000).height <= 2


def test_one_keys_flood_is_no_surge_of_its_groups():
    assert firing(run([*CALM, *burst("n02", 50_000, count=200)]), kind="surge").is_empty()


def test_a_site_that_goes_dark_is_one_drop_that_resolves_when_it_is_back():
    records = run(dark("west"), false_alarms="0.001")
    drop = records.alerts.filter(kind="drop", group="site=west")
    assert drop["status"].to_list() == ["firing", "resolved"]
    assert 60_000 < drop["t"][0] < 65_000 and 75_000 < drop["t"][1] < 82_000
    assert drop["severity"][0] == "critical"
    assert latest(records, 60_000, 80_000)["group"].to_list() == ["site=west"]


def test_a_groups_alert_can_be_muted_by_its_name_and_kind():
    both = Both(ring_model(), RING, **STRICT)
    play(both, Mutes((Mute("id", 0, 10**6 * SECOND, "site=w*", kind="drop", stops_learning=False),)))
    assert firing(feed(both, dark("west")), group="site=west").is_empty()
    assert both.stage.watch.incidents.muted == 1


def test_hosts_that_vanish_while_the_load_stays_are_a_drop_in_the_keys_heard():
    def load(seed, hosts):
        """The load changes tenfold from one half hour to the next, and is spread over whichever hosts are up."""
        rng = np.random.default_rng(seed)
        times = np.concatenate([rng.uniform(0, 1_800, rng.integers(200, 2_000)) + 1_800 * n for n in range(40)])
        return [(f"host{rng.integers(hosts(t))}", "read", t) for t in times]

    both = Both(fit_on(load(1, lambda _: 60), "poisson"), forecast_every="never")
    alerts = firing(feed(both, load(2, lambda t: 35 if t > 54_000 else 60)), group="*")
    unheard = alerts.filter(pl.col("message").str.contains("has not heard"))["t"]
    assert unheard.is_between(54_000, 54_200).any() and (unheard < 54_000).sum() <= 3


def test_neither_batches_nor_shards_change_a_record():
    events = [*dark("west"), *outage(15, 50_000)]
    whole = run(events, half_life="never", false_alarms="0.003")
    pieces = feed(Both(ring_model(), RING, 3, half_life="never", false_alarms="0.003"), events, range(11, 3_000, 37))
    assert_frame_equal(pieces.alerts, whole.alerts)
    assert_frame_equal(pieces.situations, whole.situations)


def test_a_crash_in_the_middle_of_an_outage_or_after_a_new_key_table_changes_no_record(tmp_path):
    events = sorted([*dark("west"), *outage(15, 50_000)], key=lambda event: event[2])
    cuts = [next(place for place, event in enumerate(events) if event[2] > t) for t in (30_000, 50_060, 66_000)]
    first, second, third, fourth = zip(*[iter(batches(events, cuts))] * 2, strict=True)
    start, regrouped = (
        (FleetChange(Fleet(NO_FLEET.keys, RING.links), 1), Activation(ring_model())),
        FleetChange(RING, 2),
    )
    steady = [*start, *first, regrouped, *second, *third, *fourth]
    broken = [
        *start,
        *first,
        CHECKPOINT,
        regrouped,
        CRASH,
        *second,
        CHECKPOINT,
        CRASH,
        *third,
        CHECKPOINT,
        CRASH,
        *fourth,
    ]
    folders = []
    for name, steps in ("steady", steady), ("broken", broken):
        (tmp_path / name).mkdir()
        folders.append(run_scenario(tmp_path / name, steps, shards=2))
    for name in "alerts", "situations":
        assert written(folders[0], name) == written(folders[1], name)
    assert "site=west" in {alert["group"] for alert in written(folders[0], "alerts")}


def test_a_listed_key_has_a_risk_while_it_is_in_service_with_events_or_without():
    service = {"key": ["n00", "spare"], "since": [0, 20_000 * SECOND], "until": [30_000 * SECOND, 40_000 * SECOND]}
    events = [event for event in CALM if event[0] != "n00" or event[2] < 30_000]
    options = {"target": "down", "horizon": "1h", "risk_every": "5000s"}
    records = feed(Both(fit_on(ring_events(1), **options), Fleet(pl.DataFrame(service)), **options), events)
    assert records.risks.filter(key="spare")["t"].to_list() == [20_000, 25_000, 30_000, 35_000]
    assert records.risks.filter(key="n00")["t"].max() == 25_000
    assert records.alerts.filter(pl.col("t") > 30_000, key="n00").is_empty()
