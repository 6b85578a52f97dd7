"""Risks that rest on the key table, on other keys, and on what has come true since training."""

import json

import numpy as np
import polars as pl
import pytest

import foreshock
from foreshock.streams.risk.accuracy import average_precision
from tests.commands import command, written

KEYS, DAYS, DAY = 300, 400, 86_400
ASKED = {"target": "fail", "horizon": "10d", "risk_every": "5d"}


def failures(later=1.0):
    """A poor make fails five times as often, and each rack has spells in which its keys fail ten times as often."""
    rng, keys = np.random.default_rng(0), np.arange(KEYS)
    spells = np.repeat(rng.random((DAYS // 40, KEYS // 10)) < 0.1, 40, axis=0)[:, keys // 10]
    rates = (
        0.002 * np.where(keys % 2, 5, 1) * np.where(spells, 10, 1) * np.where(np.arange(DAYS) < 250, 1, later)[:, None]
    )
    days, failing = np.nonzero(rng.random(rates.shape) < rates)
    return pl.DataFrame({"key": failing.astype(str), "label": "fail", "time": (days + rng.random(len(days))) * DAY})


@pytest.fixture
def table(tmp_path):
    keys = np.arange(KEYS + 2)
    service = {"since": [None] * KEYS + [300 * DAY, None], "until": [None] * KEYS + [None, 300 * DAY]}
    columns = {"key": keys, "make": np.where(keys % 2, "poor", "good"), "rack": keys // 10}
    pl.DataFrame(columns | service).write_csv(tmp_path / "keys.csv")
    return {"key_table": tmp_path / "keys.csv", "group": "rack"}


def backtested(events, **options):
    options |= {"model": "poisson", "warmup": "250d", "retrain_every": "never"}
    return foreshock.backtest(foreshock.read_events(events), **ASKED, **options).rows


def test_attributes_and_groups_sharpen_risks_which_every_key_in_service_has(table):
    alone, placed = backtested(failures()), backtested(failures(), **table)
    both = placed.join(alone, ["key", "t"], suffix="_alone")
    better, worse = (average_precision(both["followed"].to_numpy(), both[name].to_numpy()) for name in ("p", "p_alone"))
    assert better > 1.15 * worse
    assert placed.group_by("t").len()["len"].unique().to_list() == [KEYS + 1]
    assert placed.filter(key=str(KEYS))["t"].min() == placed.filter(key=str(KEYS + 1))["t"].max() + 5 * DAY == 300 * DAY


def test_causes_name_the_group_and_the_key_table(table):
    # Half of the poor make are taken out, so that it is not the typical one.
    kept, options = pl.col("key").cast(int) % 4 != 3, {"model": "poisson", "warmup": "350d", "retrain_every": "never"}
    pl.read_csv(table["key_table"]).filter(kept).write_csv(table["key_table"])
    events = failures().filter(kept)
    risks = foreshock.backtest(foreshock.read_events(events), **ASKED, **table, **options).at_risk
    causes = risks.select(pl.col("key").cast(int), "because", now="t").explode("because").drop_nulls().unnest("because")
    stated = causes.filter(pl.col("label").str.starts_with("make"))
    assert set(stated.select("label", pl.col("key") % 2, pl.col("t") == pl.col("now")).rows()) == {
        ("make=poor in the key table", 1, True)
    }
    racks = events.group_by(rack=pl.col("key").cast(int) // 10).agg(latest=pl.max("time"))
    near = causes.filter(pl.col("label").str.starts_with("fail in")).with_columns(rack=pl.col("key") // 10)
    assert near.height > 5
    for cause in near.join(racks, "rack").iter_rows(named=True):
        assert (cause["label"], cause["t"]) == (f"fail in rack={cause['rack']}", pytest.approx(cause["latest"]))


@pytest.mark.parametrize("later", [0.1, 3])
def test_the_level_follows_what_comes_true(table, later):
    rows = backtested(failures(later), **table).filter(pl.col("t") > 300 * DAY)
    assert rows["p"].mean() == pytest.approx(rows["followed"].mean(), rel=0.5)


def test_shards_change_no_risk_and_a_longer_horizon_is_never_safer(table, tmp_path):
    failures(3).write_csv(tmp_path / "log.csv")
    options = ["--key-table", table["key_table"], "--group", "rack", "--model", "poisson", "--warmup", "250d"]
    options += ["--target", "fail", "--horizon", "10d", "--horizon", "11d", "--risk-every", "20d"]
    for shards, size in (1, 5_000), (3, 97):
        command(
            "run",
            tmp_path / "log.csv",
            "--out",
            tmp_path / str(shards),
            "--shards",
            shards,
            "--batch-size",
            size,
            *options,
        )
    assert written(tmp_path / "1", "risks") == written(tmp_path / "3", "risks")
    risks = (
        pl.DataFrame(written(tmp_path / "1", "risks"), infer_schema_length=None)
        .sort("t", "key", "horizon")
        .unnest("wait")
    )
    short, long = risks.gather_every(2), risks.gather_every(2, 1)
    assert (short["p"] <= long["p"]).all()
    assert (short["p10"] <= 10 * DAY).fill_null(False).equals(short["p"] >= 0.1)


@pytest.mark.parametrize("chosen", [[], ["--risk-threshold", 0.05]])
def test_a_run_alerts_before_the_failures_that_a_backtest_counts_as_caught(table, tmp_path, chosen):
    events = failures(2).filter(pl.col("time") > 200 * DAY)
    events.write_csv(log := tmp_path / "log.csv")
    options = ["--key-table", table["key_table"], "--group", "rack", "--model", "poisson", "--warmup", "60d", *chosen]
    options += ["--target", "fail", "--horizon", "10d", "--risk-every", "5d", "--retrain-every", "never"]
    (result,) = json.loads(command("backtest", log, "--out", tmp_path / "test", "--json", *options))["results"]
    command("run", log, "--out", tmp_path / "run", *options)

    alerts = pl.DataFrame(written(tmp_path / "run", "alerts"), infer_schema_length=None).filter(kind="risk")
    scored = pl.read_parquet(tmp_path / "test" / "scored.parquet").sort("t")
    fired = scored.join(alerts.filter(status="firing"), ["key", "t"])
    assert (fired["p"] >= fired["threshold"]).all()
    assert (scored["threshold"].n_unique() == 1) == bool(chosen)
    called = scored.filter(pl.col("p") >= pl.col("threshold")).join_asof(
        alerts.select("key", "t", "status").sort("t"), on="t", by="key", check_sortedness=False
    )
    assert set(called["status"]) == {"firing"}
    assert called.join(events.group_by("key").agg(pl.min("time")), "key").filter(pl.col("t") < pl.col("time")).height
    foreseen = called.filter("followed").select("key", (pl.col("t") + pl.col("wait")).round()).n_unique()
    assert foreseen >= result["foreshock"]["caught"] > 0


def test_a_status_changes_no_risk_and_the_backtest_says_that_it_was_left_out(table):
    def backtest():
        options = {"model": "poisson", "warmup": "250d", "retrain_every": "never"}
        return foreshock.backtest(foreshock.read_events(failures()), **ASKED, **table, **options)

    honest, keys = backtest(), pl.read_csv(table["key_table"], infer_schema=False)
    last = failures().group_by("key").agg(noted=pl.max("time"))
    keys.join(last, "key", "left").with_columns(state=pl.col("noted").is_null()).write_csv(table["key_table"])
    with pytest.warns(foreshock.InputWarning, match="uses 'make', 'rack'.* leaves out 'noted'"):
        found = backtest()
    (result,) = found.scores["results"]
    assert (result["columns_used"], set(result["columns_left_out"])) == (["make", "rack"], {"noted", "state"})
    assert found.rows.equals(honest.rows)


def test_a_saved_model_keeps_its_threshold_and_needs_the_key_table_that_it_learned_with(table, tmp_path):
    foreshock.fit(foreshock.read_events(failures()), "poisson", target="fail", horizon="10d", **table).save(
        tmp_path / "m"
    )
    model = foreshock.load(tmp_path / "m")
    assert 0.15 < model.risk_thresholds["fail", 10 * DAY] < 0.4
    pl.read_csv(table["key_table"]).drop("make").write_csv(tmp_path / "fewer.csv")
    lacking = {"a --key-table": {}, "--group rack": table | {"group": []}}
    for what, options in (lacking | {"column 'make'": table | {"key_table": tmp_path / "fewer.csv"}}).items():
        with pytest.raises(foreshock.InputError, match=what):
            foreshock.Monitor(model, **ASKED, **options)
