import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.metrics import StreamMetrics
from foreshock.domain.fleet import SERVICE, Fleet
from foreshock.domain.mutes import Mute
from foreshock.domain.records import RISKS, merge
from foreshock.settings import make_settings
from foreshock.streams.engine import risk_rounds
from foreshock.streams.engine.inputs import FleetChange, Mutes, Watermark
from foreshock.streams.risk.accuracy import average_precision
from foreshock.streams.risk.estimator import Estimator
from foreshock.streams.runners.embedded.pipeline import Pipeline
from foreshock.streams.runners.metrics import ShardMetrics
from foreshock.streams.store.model_folders import load_model, save_model
from foreshock.streams.training.scheduling import finite_schedule
from tests.commands import command, written
from tests.machines import ASKED, HOUR, followed, machine_events
from tests.streaming import batches, feed, play, resumed, serving, write_log

EVENTS = machine_events(keys=10, hours=200, seed=2)


def watching(fitted, **options):
    return serving(fitted, **ASKED | {"forecast_every": "never"} | options)


def risk_alerts(records):
    return records.alerts.filter(kind="risk")


def test_every_live_key_gets_a_risk_at_each_multiple_of_the_interval(machine_model):
    events = [("a", "tick", HOUR), ("b", "tick", 4 * HOUR), ("a", "scrapped", 6 * HOUR), ("b", "tick", 9 * HOUR)]
    risks = feed(watching(machine_model, end_label="scrapped"), events).risks
    assert risks.schema == RISKS
    assert [(key, t / HOUR) for key, t in risks.select("key", "t").iter_rows()] == [
        *[("a", 2), ("a", 4), ("b", 4), ("b", 6), ("b", 8)]
    ]


def test_each_target_and_horizon_has_its_own_records(machine_model):
    processor = watching(machine_model, target=["fail*", "leak", "leak"], horizon=["8h", "1d"], risk_every="1h")
    risks = feed(processor, [("a", "tick", HOUR)]).risks
    assert sorted(risks.select("target", "horizon").rows()) == [
        (target, hours * HOUR) for target in ("fail*", "leak") for hours in (8, 24)
    ]
    assert risks["id"].n_unique() == 4


def test_a_label_with_brackets_is_matched_by_its_own_name(machine_model):
    events = [("a", "tick", HOUR), ("a", "scrapped[1]", 3 * HOUR), ("b", "tick", 5 * HOUR)]
    assert feed(watching(machine_model, end_label="scrapped[1]"), events).risks["t"].to_list() == [2 * HOUR]


def test_a_leap_in_time_is_written_in_bounded_pieces(machine_model, tmp_path, monkeypatch):
    monkeypatch.setattr(risk_rounds, "_RECORDS_AT_ONCE", 1_000)
    settings, sizes = make_settings(**ASKED), []
    with closing(Pipeline(tmp_path, settings, finite_schedule(settings))) as pipeline:
        monkeypatch.setattr(pipeline, "write", lambda name, table: sizes.append((name, table.height)))
        pipeline.registry.start_with(machine_model, "given")
        pipeline.follow_store()
        pipeline.apply(*batches([("a", "tick", HOUR), ("a", "tick", 99 * HOUR)], until=100 * HOUR))
    risks = [size for name, size in sizes if name == "risks"]
    assert (sum(risks), max(risks)) == (49, 11)


def test_rounds_with_no_live_key_cost_nothing(machine_model):
    events = [("a", "tick", 0), ("b", "tick", 10**9)]
    risks = feed(watching(machine_model, key_ttl="5s", risk_every="4s"), events).risks
    assert risks["t"].to_list() == [0, 4, 10**9]


@pytest.mark.parametrize("watermarks", [[], [50, 102, 500]])
def test_rounds_begin_again_when_a_key_enters_service_in_an_empty_fleet(machine_model, watermarks):
    table = pl.DataFrame({"key": ["a", "new"], "since": [0, 99 * SECOND], "until": [5 * SECOND, 110 * SECOND]}, SERVICE)
    moves = [Watermark(time * SECOND) for time in [*watermarks, 1000]]
    risks = play(
        watching(machine_model, risk_every="4s"), FleetChange(Fleet(table)), *batches([("a", "tick", 0)]), *moves
    )
    assert risks.risks.select("key", "t").rows() == [("a", 0), ("a", 4), ("new", 100), ("new", 104), ("new", 108)]


def test_a_conjunction_with_a_fixed_delay_is_learned_and_calibrated(machine_model):
    events = machine_events(hours=400, seed=3)
    risks = feed(watching(machine_model, risk_every="4h"), events).risks.filter(pl.col("t") < 390 * HOUR)
    chances, came = risks["p"].to_numpy(), followed(risks, events)
    assert came.mean() < 0.1
    assert average_precision(came, chances) > 0.8
    assert chances.mean() == pytest.approx(came.mean(), rel=0.25)
    assert chances[chances > 0.5].mean() == pytest.approx(came[chances > 0.5].mean(), abs=0.12)


def warned(at):
    return [("a", "tick", (at - 20) * HOUR), ("a", "leak", (at - 1) * HOUR), ("a", "knock", at * HOUR)]


def test_an_alert_fires_once_with_its_causes_and_resolves_when_the_risk_falls(machine_model):
    records = feed(watching(machine_model), [*warned(30), ("a", "fail", 38 * HOUR)], until=60 * HOUR)
    firing, resolved = risk_alerts(records).to_dicts()
    assert (firing["status"], firing["t"], firing["label"]) == ("firing", 30 * HOUR, "fail*")
    assert {(cause["label"], cause["t"]) for cause in firing["because"][:2]} == {
        ("leak", 29 * HOUR),
        ("knock", 30 * HOUR),
    }
    assert firing["because"] == records.risks.filter(t=30 * HOUR)["because"].to_list()[0]
    assert "a is at risk of fail* within 8 h" in firing["message"]
    assert "knock just now" in firing["message"]
    assert (resolved["status"], resolved["t"], resolved["incident"]) == ("resolved", 38 * HOUR, firing["incident"])


def test_a_risk_that_hovers_at_the_threshold_is_one_incident(machine_model, monkeypatch):
    script = iter([0.4, 0.6, 0.4, 0.26, 0.3, 0.3, 0.9, 0.24, 0.4, 0.5])
    monkeypatch.setattr(Estimator, "assess", lambda *_: (np.array([next(script)]), {}))
    alerts = risk_alerts(
        feed(watching(machine_model, risk_every="1h", risk_threshold=0.5), [("a", "tick", 0)], until=9.5 * HOUR)
    )
    assert alerts.select("status", pl.col("t") / HOUR, "observed").rows() == [
        *[("firing", 1, 0.6), ("resolved", 7, 0.9), ("firing", 9, 0.5)]
    ]


def listing(*keys):
    return Fleet(pl.DataFrame({"key": keys, "since": 0, "until": 10**18}, SERVICE))


def test_an_alert_before_a_keys_first_event_stays_one_incident_across_that_and_a_resume(machine_model, monkeypatch):
    monkeypatch.setattr(
        Estimator,
        "assess",
        lambda _, memory, targets, keys, time, threshold: (np.full(len(keys), 0.9 * (time < 9 * HOUR * SECOND)), {}),
    )
    first, fleet = watching(machine_model), listing("a", "b", "c")
    early = play(first, FleetChange(fleet), *batches([("a", "tick", 0)], until=3 * HOUR))
    second = resumed(first, machine_model, **ASKED)
    alerts = risk_alerts(merge([early, feed(second, [("b", "tick", 5 * HOUR)], until=11 * HOUR)]))
    expected = [(key, status, t * HOUR) for key in "abc" for status, t in (("firing", 0), ("resolved", 10))]
    assert sorted(alerts.select("key", "status", "t").rows()) == expected
    assert alerts["incident"].n_unique() == 3


def test_a_listed_key_that_has_ended_has_no_more_risks(machine_model, tmp_path):
    first, fleet = watching(machine_model, end_label="scrapped"), listing("a", "b")
    events = [("a", "tick", 0), ("b", "scrapped", 3 * HOUR)]
    early = play(first, FleetChange(fleet), *batches(events, until=5 * HOUR))
    second = resumed(first, machine_model, **ASKED, end_label="scrapped")
    risks = merge([early, feed(second, [("a", "tick", 8 * HOUR)])]).risks
    assert [risks.filter(key=key)["t"].max() / HOUR for key in "ab"] == [8, 2]


def test_a_model_that_was_stored_without_a_threshold_alerts_at_three_times_the_usual_rate(machine_model):
    ((fields, arrays),) = machine_model.risks.values()
    older = fields | {"threshold": None, "base_rate": 0.02}
    assert Estimator.from_parts((older, arrays)).threshold == 0.059


def test_a_mute_holds_back_the_alert_but_not_the_risk(machine_model):
    processor = watching(machine_model)
    play(processor, Mutes((Mute(id="m", key="a", label="*", start=0, length=33 * HOUR * SECOND),)))
    records = feed(processor, warned(30), until=35 * HOUR)
    assert records.risks.filter(t=30 * HOUR)["p"].item() > 0.5
    assert risk_alerts(records)["t"].to_list() == [34 * HOUR]


def test_an_alert_ends_when_its_target_is_no_longer_asked_for(machine_model):
    first = watching(machine_model)
    feed(first, warned(30))
    second = resumed(first, machine_model)
    records = feed(second, [("a", "tick", 40 * HOUR)])
    assert risk_alerts(records)["status"].to_list() == ["resolved"]
    assert records.risks.is_empty()


@pytest.fixture(params=["learned", "simulated"])
def either(request, machine_model):
    return machine_model if request.param == "learned" else replace(machine_model, risks={})


def test_batches_and_a_resume_change_no_record(either, tmp_path):
    whole = feed(watching(either, risk_every="8h"), EVENTS)
    first, half = watching(either, risk_every="8h"), next(i for i, event in enumerate(EVENTS) if event[2] > 100 * HOUR)
    early = feed(first, EVENTS[:half], cuts=range(1, half, 17))
    save_model(either, tmp_path / "model")
    second = resumed(first, load_model(tmp_path / "model"), **ASKED, forecast_every="never", risk_every="8h")
    pieces = merge([early, feed(second, EVENTS[half:])])
    assert_frame_equal(pieces.risks, whole.risks, check_exact=True)
    assert_frame_equal(risk_alerts(pieces), risk_alerts(whole), check_exact=True)


def test_a_learned_risk_does_not_depend_on_the_other_keys_of_its_shard(machine_model):
    rng = np.random.default_rng(0)
    chatter = [
        (f"machine-{rng.integers(10)}", f"code-{rng.integers(80)}", int(hour) * HOUR)
        for hour in rng.integers(0, 200, 2500)
    ]
    events = sorted(EVENTS + chatter, key=lambda event: event[2])
    together = feed(watching(machine_model), events, until=200 * HOUR).risks.filter(key="machine-3")
    alone = feed(
        watching(machine_model), [event for event in events if event[0] == "machine-3"], until=200 * HOUR
    ).risks
    assert_frame_equal(alone, together, check_exact=True)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "fail"}, "needs a --horizon"),
        ({"horizon": "1h"}, "needs a --target"),
        (ASKED | {"risk_every": "1ms"}, "--risk-every may be at most"),
        (ASKED | {"risk_threshold": 50}, "--risk-threshold"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, complaint):
    with pytest.raises(InputError, match=complaint):
        make_settings(**options)


def test_a_run_gives_the_same_risks_in_any_number_of_shards_and_strides(machine_model, tmp_path, monkeypatch):
    save_model(machine_model, tmp_path / "model")
    run = (
        "run",
        write_log(tmp_path / "log.csv", EVENTS),
        "--model",
        tmp_path / "model",
        "--target",
        "fail*",
        "--horizon",
        "8h",
    )
    printed = command(*run, "--out", tmp_path / "one")
    monkeypatch.setattr(risk_rounds, "_RECORDS_AT_ONCE", 1000)
    command(*run, "--out", tmp_path / "three", "--shards", 3)
    assert len(written(tmp_path / "one", "risks")) == 1000
    assert written(tmp_path / "one", "risks") == written(tmp_path / "three", "risks")

    one, three = (json.loads((tmp_path / out / "summary.json").read_text())["risk_scores"] for out in ("one", "three"))
    risks = pl.DataFrame(written(tmp_path / "one", "risks"), infer_schema_length=None)
    risks = risks.filter(pl.col("t") % (8 * HOUR) == 0, pl.col("t") + 8 * HOUR <= pl.max("t"))
    chances, came, (score,) = risks["p"].to_numpy(), followed(risks, EVENTS), one
    assert one == three
    assert (score["risks"], score["followed"]) == (len(came), came.sum())
    assert score["loss"] == pytest.approx(np.mean((chances - came) ** 2), rel=1e-3)
    assert score["average_precision"] == pytest.approx(average_precision(came, chances), abs=0.02)
    assert f"Risk of fail* within 8 h: {came.sum()} of {len(came)} came true" in printed


def test_the_scores_of_risks_are_counted_in_the_metrics(machine_model, tmp_path):
    settings, metrics = make_settings(**ASKED), StreamMetrics()
    with closing(Pipeline(tmp_path, settings, finite_schedule(settings))) as pipeline:
        pipeline.registry.start_with(machine_model, "given")
        pipeline.follow_store()
        (shown := ShardMetrics(metrics)).see(pipeline.shards)
        pipeline.apply(*batches([*warned(30), ("a", "fail", 38 * HOUR)], until=43 * HOUR))
        shown.see(pipeline.shards)
    labels = {"target": "fail*", "horizon": str(8 * HOUR)}
    found = [metrics.registry.get_sample_value(f"foreshock_risk_{n}_total", labels) for n in ("scored", "observed")]
    assert found == [4, 1]
