"""Risks that rest on the key table, on other keys, and on what has come true since training."""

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
