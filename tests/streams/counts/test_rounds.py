"""The feed in the stream: shards, the fleet stage, checkpoints and records."""

import json
from functools import cache
from itertools import chain, zip_longest

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foreshock.basics.durations import HOUR, SECOND
from foreshock.basics.errors import InputError
from foreshock.domain.fleet import NO_FLEET
from foreshock.domain.records import COUNT_RECORDS, COUNTS, FORECASTS
from foreshock.models.clocks.calendar import WEEK
from foreshock.settings import make_settings
from foreshock.streams.counts.scores import count_scores
from foreshock.streams.engine.fleet_stage import FleetStage
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.runners.embedded.folder import claimed
from foreshock.streams.runners.kafka.reports import decode_report, encode_report
from foreshock.streams.state.fleet_index import index_of, route
from tests.logs import chain_events
from tests.streaming import (
    CHECKPOINT,
    CRASH,
    Both,
    batches,
    chain_model,
    coded,
    feed,
    fit_on,
    fleet_of,
    play,
    run_scenario,
    serving,
)

SITES = fleet_of(site={f"unit-{number}": "north" if number < 4 else "south" for number in range(12)})
OPTIONS = {"count_over": ["10m", "25m"], "forecast_every": "30m"}
EVENTS = chain_events(seconds=30_000)


@cache
def whole():
    both = Both(chain_model(), SITES, **OPTIONS)
    return both, feed(both, EVENTS)


def in_order(counts):
    return counts.sort("t", "key", "horizon", "label")


def test_every_key_and_group_has_a_total_at_each_round_and_horizon():
    counts = whole()[1].counts
    assert counts.schema == COUNT_RECORDS and counts["id"].is_unique().all()
    totals = counts.filter(pl.col("label").is_null(), pl.col("t") > 1_200)
    assert totals["t"].unique().sort().to_list() == list(range(1_800, 30_000, 600))
    assert totals.group_by("t", "horizon").len()["len"].unique().to_list() == [12 + 2 + 1]
    means = dict(totals.filter(pl.col("t") > 15_000, horizon=1_500).group_by("key").agg(pl.mean("mean")).rows())
    a_key = len(EVENTS) / 12 / 20
    assert [means[key] for key in ("unit-0", "site=north", "*")] == pytest.approx(
        [a_key, 4 * a_key, 12 * a_key], rel=0.15
    )
    groups = counts.filter(pl.col("group").is_not_null())
    assert groups["key"].equals(groups["group"]) and set(groups["key"]) == {"*", "site=north", "site=south"}
    assert counts.select((pl.col("p10") <= pl.col("p50")) & (pl.col("p50") <= pl.col("p90"))).to_series().all()


def test_the_scores_are_of_the_records_against_what_came():
    both, records = whole()
    scores = count_scores([*both.processors[0].count_sums, *both.stage.count_sums])
    assert [(each["horizon"], each["scope"]) for each in scores[:3]] == [(600, s) for s in ("keys", "groups", "fleet")]
    said = records.counts.filter(pl.col("label").is_null(), pl.col("t") + 600 < EVENTS[-1][2], key="*", horizon=600)
    came = sum(said["t"].min() < t <= said["t"].max() + 600 for _, _, t in EVENTS)
    assert (scores[2]["forecasts"], scores[2]["bias"]) == (said.height, pytest.approx(said["mean"].sum() / came, 1e-3))


def test_batches_change_nothing():
    pieces = feed(Both(chain_model(), SITES, **OPTIONS), EVENTS, range(1, len(EVENTS), 23))
    assert_frame_equal(in_order(pieces.counts), in_order(whole()[1].counts), check_exact=True)
    assert_frame_equal(pieces.forecasts, whole()[1].forecasts, check_exact=True)


def test_crashes_change_nothing(tmp_path):
    inputs = [FleetChange(SITES), Activation(chain_model()), *batches(EVENTS, (500, 1_100, 2_000))]
    crashing = [*inputs[:4], CHECKPOINT, *inputs[4:6], CRASH, *inputs[6:8], CHECKPOINT, CRASH, *inputs[8:]]
    for name in "ab":
        (tmp_path / name).mkdir()
    calm, crashed = (
        run_scenario(tmp_path / name, steps, shards=2, **OPTIONS) for name, steps in (("a", inputs), ("b", crashing))
    )
    for name in "counts.jsonl", "forecasts.jsonl":
        assert (calm / name).read_bytes() == (crashed / name).read_bytes() != b""


def test_how_the_reports_of_shards_interleave_on_a_topic_changes_nothing():
    settings, reports = make_settings(**OPTIONS), [[], [], []]
    for shard, its in enumerate(reports):
        processor = Processor(settings, shard, 3)
        for item in FleetChange(SITES), Activation(chain_model()), *batches(EVENTS, range(200, len(EVENTS), 200)):
            if isinstance(item, EventBatch):
                item = item._replace(events=route(item.events, index_of(SITES), 3)[shard])
            sent = (part for output in processor.apply(item) for part in encode_report(output.report, 0, 0))
            its += [decode_report(part, "")[1] for part in sent]
    found = []
    for order in chain(*reports), chain(*reports[::-1]), filter(None, chain(*zip_longest(*reports))):
        stage = FleetStage(settings, 3, lambda _: chain_model(), lambda _: SITES)
        found.append(in_order(pl.concat(stage.apply(report).counts for report in order)))
    for other in found[1:]:
        assert_frame_equal(found[0], other, check_exact=True)
    alone = in_order(whole()[1].counts.filter(pl.col("group").is_not_null()))
    assert found[0]["mean"].sum() == pytest.approx(alone["mean"].sum(), rel=0.02)


def test_the_warm_up_teaches_the_feed_though_no_model_serves_and_nothing_is_given_out():
    processor = Processor(make_settings(count_over="1h"))
    assert feed(processor, [event for event in EVENTS if event[2] < 28_000], until=28_000).counts.is_empty()
    assert count_scores(processor.count_sums) == []
    counts = play(processor, Activation(chain_model()), Watermark(29_000 * SECOND)).counts
    assert counts.filter(pl.col("label").is_null())["mean"].mean() == pytest.approx(len(EVENTS) / 100, rel=0.25)


def test_a_key_that_has_ended_has_no_more_counts():
    events = [*EVENTS[:600], ("unit-1", "done", EVENTS[599][2] + 1)]
    counts = feed(serving(count_over="10m", end_label="done"), events, until=20_000).counts
    assert counts.filter(key="unit-1")["t"].max() < events[-1][2] < counts.filter(key="unit-2")["t"].max()


def test_a_new_group_begins_with_the_sum_of_its_keys():
    settings, fleets = make_settings(count_over="1h"), {"": NO_FLEET, SITES.version: SITES}
    processor, stage = Processor(settings), FleetStage(settings, 1, lambda _: chain_model(), fleets.__getitem__)
    inputs = (
        Activation(chain_model()),
        *batches([e for e in EVENTS if e[2] < 28_800]),
        Watermark(28_800 * SECOND),
        FleetChange(SITES),
    )
    counts = stage.apply(*(output.report for output in processor.apply(*inputs, Watermark(28_801 * SECOND)))).counts
    totals = dict(counts.filter(pl.col("label").is_null(), t=28_800).select("key", "mean").rows())
    assert totals["site=north"] + totals["site=south"] == pytest.approx(totals["*"], rel=0.2)


def test_events_that_are_a_little_late_still_count():
    processor, counts = serving(count_over="10m"), []
    for start in range(0, 30_000, 300):
        late = coded([("slow", "tick", start + second) for second in range(1, 300, 60)])
        counts.append(play(processor, Watermark((start + 300) * SECOND), EventBatch(late, False)).counts)
    assert pl.concat(counts).filter(pl.col("label").is_null())["mean"][-1] == pytest.approx(10, rel=0.15)


def test_forecasts_count_from_their_own_event_with_what_the_model_knows():
    forecasts = feed(serving(count_over="30s", forecast_every="event"), EVENTS[:1_500]).forecasts
    assert forecasts.schema == FORECASTS | COUNTS and "counts" not in feed(serving(), EVENTS[:50]).forecasts
    labels = pl.DataFrame(EVENTS, ["key", "after", "t"], orient="row").with_columns(pl.col("t").round(3))
    fires = forecasts.select("key", pl.col("t").round(3), "counts").tail(700).join(labels, ["key", "t"])
    fires = fires.explode("counts").unnest("counts").filter(label="fire").group_by("after").agg(pl.sum("mean"))
    sparks = labels[800:1_500].filter(after="spark").height
    assert dict(fires.rows())["spark"] / sparks == pytest.approx(1, abs=0.4)


def test_an_interval_without_a_horizon_or_far_below_it_is_refused():
    with pytest.raises(InputError, match="--count-every needs a --count-over"):
        make_settings(count_every="1h")
    with pytest.raises(InputError, match="--count-every may be at most 10,000 times shorter"):
        make_settings(count_over="1d", count_every="1s")


def test_both_stages_keep_the_models_clock_with_its_holidays(tmp_path):
    (holidays := tmp_path / "holidays.csv").write_text("date\n1970-01-01\n")
    fitted = fit_on(EVENTS, "poisson", dated=True, timezone="Asia/Tokyo", holidays=str(holidays))
    both = Both(fitted, count_over="1h")
    feed(both, EVENTS[:50])
    for clock in both.processors[0].count_rounds.feed.zone, both.stage.counts.feed.zone:
        assert clock.local(np.array([0])) % WEEK // HOUR == 6 * 24 + 9


def test_a_run_that_an_earlier_release_began_with_one_horizon_resumes(tmp_path):
    with claimed(tmp_path, "log", make_settings(count_over="1h")):
        job = json.loads((tmp_path / "job.json").read_text())
    (tmp_path / "job.json").write_text(json.dumps(job | {"options": {"count_over": HOUR}}))
    (tmp_path / "summary.json").write_text("{}")
    with claimed(tmp_path, "log", make_settings(count_over="1h")):
        pass
    with pytest.raises(InputError, match="--count-over"), claimed(tmp_path, "log", make_settings(count_over="2h")):
        pass
