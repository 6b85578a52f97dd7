import csv
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foreshock
from foreshock.basics.durations import FOREVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.progress import SILENT
from foreshock.connectors.reading import open_log
from foreshock.settings import make_settings
from foreshock.streams.risk.accuracy import Outcomes, average_precision
from foreshock.streams.training.backtest import backtest
from tests.commands import command
from tests.machines import ASKED, HOUR, machine_events
from tests.streaming import write_log

EVENTS = machine_events(keys=20, hours=800)


def backtested(folder, events=EVENTS, **options):
    settings = make_settings(**ASKED | {"model": "poisson", "risk_every": "4h"} | options)
    with open_log([str(write_log(folder / "log.csv", events))], settings) as source:
        return backtest(source, settings, SILENT)


def test_average_precision_takes_tied_risks_together():
    came = np.array([True, False, True, False])
    assert average_precision(came, np.array([0.9, 0.8, 0.7, 0.1])) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(came, np.full(4, 0.3)) == 0.5
    assert average_precision(came[1:2], np.array([0.5])) is None


def test_a_failure_is_caught_once_and_a_false_call_out_stands_for_one_horizon():
    times = np.r_[np.arange(8), np.arange(2)] * SECOND
    waits = np.r_[np.arange(5, 0, -1) * SECOND, np.full(5, FOREVER)]
    found = Outcomes(np.repeat([0, 1], [8, 2]), times, waits, 3 * SECOND, waits).callouts(np.ones(10, np.bool_))
    # The first key's call-outs are at 0 (false), 2 (catches the failure at 5) and 5 (false).
    assert (found["caught"], found["false_callouts"], found["median_lead"]) == (1, 3, 3)


def test_a_failure_that_follows_a_repeat_is_caught_by_a_warning_before_both():
    waits, leads = np.array([[1], [2]]) * SECOND
    found = Outcomes(np.zeros(1, int), np.zeros(1, int), waits, 3 * SECOND, leads).callouts(np.ones(1, np.bool_))
    assert (found["caught"], found["false_callouts"], found["median_lead"]) == (1, 0, 2)


def test_risks_beat_the_rule_which_beats_the_base_rate(tmp_path):
    found = backtested(tmp_path, top=2, visit_cost=1, failure_cost=5, risk_every="3h")
    (result,) = found.scores["results"]
    ours, rule, base = (result[method] for method in ("foreshock", "rule", "base_rate"))
    assert len(found.scores["origins"]) == 3
    assert ours["brier"] < rule["brier"] < base["brier"]
    assert rule["labels"] == ["knock"]
    assert 0.7 * result["failures"] < ours["caught"] <= result["failures"]
    assert ours["false_callouts"] < rule["false_callouts"] / 4
    assert sum(band["risks"] for band in result["calibration"]) == result["risks"]
    assert result["verdict"]["finding"] == "better" and ours["interval"][0] < ours["average_precision"]
    caught = [at["caught"] for at in result["thresholds"]]
    assert caught == sorted(caught, reverse=True)
    costs, top = result["costs"], result["top"]
    assert costs["cost"] == ours["caught"] + ours["false_callouts"] + 5 * (result["failures"] - ours["caught"])
    assert costs["cost"] < min(costs["never"], costs["always"])
    assert top["visits"] == 2 * found.rows["t"].n_unique() and top["caught"]["foreshock"] > 2 * top["caught"]["recency"]
    assert average_precision(*(found.rows[name].to_numpy() for name in ("followed", "p"))) == ours["average_precision"]
    assert found.at_risk.height == 20
    assert found.at_risk["p"].is_sorted(descending=True)


def test_what_only_the_future_could_teach_is_not_known(tmp_path):
    # From the origin on, the warnings trade names with harmless labels.
    renamed = {"knock": "tick", "tick": "knock", "leak": "start"}
    events = [(key, renamed.get(label, label) if t >= 400 * HOUR else label, t) for key, label, t in EVENTS]
    (result,) = backtested(tmp_path, events, warmup="400h", retrain_every="never").scores["results"]
    assert result["foreshock"]["average_precision"] < 0.2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"horizon": "30d"}, "no horizon ends inside it"),
        ({"retrain_every": "1h"}, "origins, and the limit is 100"),
        ({"horizon": "1s", "risk_every": "250ms"}, "risks to score"),
        ({"target": "fial"}, "did you mean 'fail'"),
        ({"model": str(Path(__file__).parent)}, "may have seen the future"),
    ],
)
def test_a_backtest_that_cannot_work_is_refused(tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        backtested(tmp_path, **options)


def test_the_command_ends_with_the_ranked_list_and_keeps_names_as_text(tmp_path):
    name = "=</script>[red]"
    log = write_log(tmp_path / "log.csv", [*EVENTS, (name, "leak", 799 * HOUR), (name, "knock", 800 * HOUR)])
    arguments = ["backtest", log, "--target", "fail", "--horizon", "8h", "--out", tmp_path / "out"]
    arguments += ["--model", "poisson", "--warmup", "80%", "--retrain-every", "never"]
    printed = command(*arguments)
    assert name in printed.partition("At risk of fail within 8 h")[2]
    with (tmp_path / "out" / "at-risk.csv").open(encoding="utf-8-sig") as file:
        ranked = {row["key"]: row for row in csv.DictReader(file)}
    assert "knock just now" in ranked[f"'{name}"]["because"]
    assert name not in (tmp_path / "out" / "backtest.html").read_text()
    (result,) = json.loads(command(*arguments, "--json"))["results"]
    assert f"{result['foreshock']['average_precision']:.3f}" in printed


def test_failures_at_random_get_no_praise_and_those_without_a_chance_are_counted():
    rng = np.random.default_rng(0)
    rows = [(f"k{key}", "tick", t) for key in range(40) for t in (0, *rng.integers(10_000, size=30))]
    times = np.arange(11, 9_900, 100) + 10 * rng.integers(8, size=99)
    rows += [(f"k{key % 40}", "fail", t + repeat) for key, t in enumerate(times) for repeat in (0, 3)]
    events = pl.DataFrame([*rows, ("new", "fail", 7_000)], ["key", "label", "time"], orient="row").sample(fraction=1)
    options = {"target": "fail", "horizon": "20s", "model": "poisson", "retrain_every": "never", "warmup": "5000s"}
    (result,) = foreshock.backtest(foreshock.read_events(events.filter(pl.col("time") < 5_500)), **options).scores[
        "results"
    ]
    assert result["verdict"]["finding"] == "too few"
    shuffled = events.with_columns(
        key=pl.when(key="new").then("key").otherwise(pl.format("k{}", (pl.col("time") // 10).hash() % 40))
    )
    (result,) = foreshock.backtest(foreshock.read_events(shuffled), **options).scores["results"]
    assert (result["failures"], result["unforeseeable"]["unknown_key"]) == (50, 1)
    assert result["verdict"]["finding"] == "no different"
