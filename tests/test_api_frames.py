"""Frames go in as an analyst holds them, and come out with one schema."""

import gc
import tempfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foreshock
from foreshock.domain.frames import SCHEMAS
from tests.logs import chain_events

COLUMNS = {"key": "machine", "label": "event", "time": "at"}
ZONE = "Europe/Berlin"
LOG = pd.DataFrame(chain_events(keys=4), columns=list(COLUMNS.values())).sort_values("at", ignore_index=True)
LOG["at"] = pd.Timestamp("2025-07-01", tz=ZONE) + pd.to_timedelta((LOG["at"] * 1000).round(), unit="ms")
PAST, LATER = LOG[:-100], LOG[-100:]


@pytest.fixture(scope="module")
def model():
    return foreshock.fit(PAST, "pgem", **COLUMNS)


def forecasts(model, later, history=PAST, **options):
    monitor = foreshock.Monitor(model, history, forecast_every="event", **options)
    return pl.concat([monitor.feed(later).forecasts, monitor.flush().forecasts])


def test_a_frame_teaches_what_its_events_do_in_its_own_zone(model):
    events = foreshock.read_events(PAST, **COLUMNS, timezone=ZoneInfo(ZONE))
    assert foreshock.fit(events, "pgem").version == model.version
    assert foreshock.fit(pl.from_pandas(PAST).lazy(), "pgem", **COLUMNS).version == model.version
    assert foreshock.fit(PAST, "pgem", **COLUMNS, timezone="UTC").version != model.version
    assert model.evaluate(PAST) == model.evaluate(events)
    assert foreshock.discover(LOG, **COLUMNS, method="pc", resamples=0).directed == [("spark", "fire")]


@pytest.mark.parametrize(
    "held",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"machine": "category", "event": "category"}),
        lambda frame: frame.set_index(["at", "machine"]),
        lambda frame: frame.set_index("at").rename_axis(None),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.assign(at=frame["at"].dt.tz_convert("Asia/Tokyo")),
        lambda frame: frame.assign(at=frame["at"].dt.tz_localize(None)),
        lambda frame: pl.from_pandas(frame).cast({"event": pl.Categorical}).reverse(),
        lambda frame: foreshock.read_events(frame, **COLUMNS).frame,
    ],
    ids=["plain", "categories", "index", "bare index", "arrow", "other zone", "no zone", "polars", "Events.frame"],
)
def test_a_monitor_reads_frames_like_the_one_that_taught_its_model(model, held):
    found = forecasts(model, held(LATER))
    assert found["datetime"].to_list() == LATER["at"].tolist()
    assert found.equals(forecasts(model, foreshock.read_events(LATER, **COLUMNS, timezone=ZONE)))


def test_a_saved_model_is_told_the_columns(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = foreshock.load(tmp_path / "model")
    assert forecasts(loaded, LATER, **COLUMNS).equals(forecasts(model, LATER))
    with pytest.warns(foreshock.InputWarning, match="count as one key's"):
        foreshock.Monitor(loaded, label="event", time="at").feed(LATER)


def test_a_missing_value_costs_a_small_batch_only_its_row(model):
    with pytest.warns(foreshock.InputWarning, match="row 2: the label is missing"):
        assert forecasts(model, LATER[:3].assign(event=["tick", None, "tick"])).height == 2


@pytest.mark.parametrize("empty", [LOG[:0], pd.DataFrame(), pl.DataFrame(), pd.DataFrame(columns=LOG.columns)])
def test_an_empty_frame_gives_no_records_and_no_model(model, empty):
    assert forecasts(model, empty, history=empty).is_empty()
    for learn in foreshock.fit, foreshock.discover, foreshock.backtest, model.evaluate:
        with pytest.raises(foreshock.InputError, match="there are no events"):
            learn(empty, **COLUMNS)


@pytest.mark.filterwarnings("ignore:The model has not learned the risk")
def test_a_kind_has_one_schema_whatever_the_rows_and_options(model):
    options = {"target": "fire", "horizon": ["10s", np.timedelta64(1, "m")], "count_over": pd.Timedelta("1min")}
    full = foreshock.Monitor(model, PAST, **options, risk_every="10m").feed(LATER)
    plain, empty = foreshock.Monitor(model, PAST).feed(LATER), foreshock.Monitor(model).flush()
    assert full.risks.height and full.forecasts.height and plain.forecasts.height
    for kind in SCHEMAS:
        assert getattr(full, kind).schema == getattr(plain, kind).schema == getattr(empty, kind).schema
        assert getattr(empty, kind).schema["datetime"] == pl.Datetime("ns", "UTC")


def test_a_backtest_has_datetimes_too():
    found = foreshock.backtest(LOG, **COLUMNS, model="poisson", target="fire", horizon="10m", retrain_every="never")
    assert set(found.at_risk["datetime"]) == {LOG["at"].max()}
    assert found.rows["datetime"].to_list() == [datetime.fromtimestamp(t, UTC) for t in found.rows["t"]]


def test_a_key_table_may_be_a_frame_and_leaves_no_file(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = pd.DataFrame({"site": list("nnss")}, pd.Index(sorted(set(LOG["machine"])), name="machine"))
    monitor = foreshock.Monitor(model, key_table=table, group="site")
    assert monitor._processor.fleet.keys["group site"].to_list() == ["site=n", "site=n", "site=s", "site=s"]
    del monitor
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: foreshock.fit(LOG), "no column 'label' or 'time'"),
        (lambda: foreshock.fit(LOG.to_dict("records")), "polars or pandas DataFrame, not as list"),
        (lambda: foreshock.fit(foreshock.read_events(LOG, **COLUMNS), key="machine"), "give 'key' to `read_events`"),
        (lambda: foreshock.Monitor(LOG), "needs a model"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(foreshock.InputError, match=message):
        call()
