from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

import foreshock
from tests.commands import command, written
from tests.logs import chain_events
from tests.streaming import eventful, write_log

START = datetime(2025, 1, 1, tzinfo=UTC)


def frame(events):
    rows = [(key, label, START + timedelta(seconds=seconds)) for key, label, seconds in events]
    return pl.DataFrame(rows, ["machine", "label", "time"], orient="row")


def read(events):
    return foreshock.read_events(frame(events), key="machine")


@pytest.fixture(scope="module")
def model():
    return foreshock.fit(read(chain_events(keys=20, seconds=40_000)), "pgem")


def test_every_exported_name_exists():
    assert all(getattr(foreshock, name) for name in foreshock.__all__)


def test_paths_and_frames_give_the_same_events(tmp_path):
    table = frame(chain_events(keys=2)).reverse()
    table.write_csv(tmp_path / "log.csv")
    sources = tmp_path / "log.csv", [str(tmp_path / "*.csv")], table.lazy(), pd.read_csv(tmp_path / "log.csv")
    expected = frame(chain_events(keys=2)).rename({"machine": "key"}).rows()
    assert all(foreshock.read_events(source, key="machine").frame.rows() == expected for source in sources)


def test_bad_rows_are_set_aside_with_a_reason():
    with pytest.warns(foreshock.InputWarning, match="Rejected rows: 1"):
        events = foreshock.read_events(pl.DataFrame({"label": "a", "time": ["1", "2", "soon"]}), max_rejected=1)
    assert (len(events), "'soon'" in events.rejected["reason"].item()) == (2, True)


@pytest.mark.parametrize("as_file", [False, True])
def test_reading_warns_at_the_callers_line_and_a_clean_log_does_not(tmp_path, as_file, recwarn):
    def read_table(table):
        table.write_csv(tmp_path / "log.csv")
        return foreshock.read_events(tmp_path / "log.csv" if as_file else table)

    clean = pl.DataFrame({"label": "a", "time": [1, 2, 3]})
    read_table(clean)
    assert not [each for each in recwarn if each.category is foreshock.InputWarning]
    with pytest.warns(foreshock.InputWarning, match="^each row counts as one event") as caught:
        read_table(clean.with_columns(count=7))
    assert caught[0].filename == __file__


def test_fitting_warns_too():
    with pytest.warns(foreshock.InputWarning, match="With only 1 target"):
        events = read([*chain_events(keys=2), ("unit-0", "boom", 5_000)])
        foreshock.fit(events, "poisson", target="boom", horizon="1m")


@pytest.mark.parametrize("flushing", [False, True])
@pytest.mark.parametrize("ahead", [3_600, 30 * 86_400])
@pytest.mark.filterwarnings("ignore:Held back")
def test_a_wrong_date_changes_no_record_of_the_other_events(model, ahead, flushing):
    def forecasts(strays):
        monitor, parts = foreshock.Monitor(model, forecast_every="event"), []
        for start in range(0, 1_000, 100):
            batch = [("unit-0", "tick", start + offset) for offset in range(0, 100, 10)]
            parts.append(monitor.feed(read(batch + strays * (start >= 200))))
            parts += [monitor.flush()] if flushing else []
        return pl.concat(part.forecasts for part in [*parts, monitor.flush()])

    clean = forecasts([])
    assert clean.height == 100 and forecasts([("unit-1", "tick", ahead)]).equals(clean)


def test_a_leap_is_believed_once_events_bear_it_out_and_late_ones_are_told_of(model):
    monitor = foreshock.Monitor(model, read([("unit-0", "tick", 0)]), forecast_every="event")
    monitor.feed(read([("unit-0", "tick", 90_000)]))
    with pytest.warns(foreshock.InputWarning, match="Held back.* 1 event"):
        assert monitor.flush().forecasts.is_empty()
    assert monitor.feed(read([("unit-0", "tick", 90_010), ("unit-0", "tick", 90_020)])).forecasts.height == 2
    with pytest.warns(foreshock.InputWarning, match="Late.* 1 event"):
        monitor.feed(read([("unit-0", "tick", 50)]))


def test_a_pause_that_comes_every_night_is_no_leap(model):
    days = [("unit-0", "tick", day * 86_400 + second) for day in range(30) for second in range(0, 100, 10)]
    monitor = foreshock.Monitor(model, forecast_every="event")
    assert monitor.feed(read(days)).forecasts.height + monitor.flush().forecasts.height == len(days)


def test_a_model_is_used_only_in_the_time_zone_that_it_learned_in(tmp_path):
    table = frame(chain_events(keys=2)).rename({"machine": "key"})
    table.write_csv(log := tmp_path / "log.csv")
    local = foreshock.fit(foreshock.read_events(log, timezone="Asia/Kolkata"), "poisson")
    local.save(tmp_path / "model")
    assert local.evaluate(foreshock.read_events(log, timezone="Asia/Calcutta")).events
    for use in local.evaluate, foreshock.Monitor(local).feed:
        with pytest.raises(foreshock.InputError, match="fitted with --timezone Asia/Kolkata"):
            use(foreshock.read_events(log))
    for arguments in (
        ("evaluate", tmp_path / "model", log),
        ("run", log, "--model", tmp_path / "model", "--out", tmp_path / "o"),
    ):
        with pytest.raises(foreshock.InputError, match="fitted with --timezone Asia/Kolkata"):
            command(*arguments)


def test_a_model_is_saved_loaded_evaluated_and_questioned(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, events = foreshock.load(tmp_path / "model"), read(chain_events(seed=4))
    assert (loaded.version, loaded.labels) == (model.version, ["fire", "spark", "tick"])
    assert loaded.graph().directed == [("spark", "fire")]
    assert "spark" in loaded.rules()["fire"][0]
    later = loaded.evaluate(events, since=START + timedelta(seconds=10_000))
    assert (later.events, later.gain_over_poisson > 0.3) == (len(events.split("2025-01-01T02:46:40Z")[1]), True)


def test_discover_finds_the_edge():
    assert foreshock.discover(read(chain_events()), method="pc", resamples=0).directed == [("spark", "fire")]


def test_a_monitor_gives_the_records_of_run(tmp_path):
    log, fitted = write_log(tmp_path / "log.csv", eventful()), tmp_path / "model"
    history, rest = foreshock.read_events(log).split(5_000)
    foreshock.fit(history, "pgem").save(fitted)
    monitor = foreshock.Monitor(foreshock.load(fitted), history, forecast_every="event", half_life="never")
    parts = [*map(monitor.feed, rest.split(9_000)), monitor.flush()]
    options = "--warmup", 5_000, "--forecast-every", "event", "--half-life", "never"
    command("run", log, "--out", tmp_path / "out", "--model", fitted, *options)
    for name in ("alerts", "forecasts"):
        expected = written(tmp_path / "out", name)
        assert pl.concat(getattr(part, name) for part in parts).select(list(expected[0])).to_dicts() == expected


def test_events_wait_for_stragglers_and_flushing_ahead_shows_silence(model):
    monitor = foreshock.Monitor(model, lateness=timedelta(minutes=1), forecast_every="event")
    assert monitor.feed(read([("unit-0", "tick", 30)])).forecasts.is_empty()
    assert monitor.feed(read([("unit-0", "tick", 0), ("unit-1", "tick", 100)])).forecasts.height == 2
    assert monitor.flush(START + timedelta(hours=2)).alerts["kind"].to_list() == ["silence"] * 2


@pytest.mark.filterwarnings("ignore::foreshock.InputWarning")
def test_a_leap_in_time_gives_its_risks_in_bounded_calls_and_loses_none(model, monkeypatch):
    def calls():
        monitor = foreshock.Monitor(model, read([("unit-0", "tick", 0)]), target="fire", horizon="10s", risk_every="1h")
        risks = [monitor.flush(START + timedelta(hours=60)).risks]
        while monitor.pending:
            risks.append(monitor.flush().risks)
        return risks

    (whole,) = calls()
    monkeypatch.setattr("foreshock.api.monitor._MOST_RISKS", 10)
    monkeypatch.setattr("foreshock.streams.engine.risk_rounds._RECORDS_AT_ONCE", 500)
    pieces = calls()
    assert max(map(len, pieces)) <= 20 < len(whole) and pl.concat(pieces).equals(whole)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: foreshock.Monitor(model, brokers="x"), "no option 'brokers' here"),
        (lambda model: foreshock.Monitor(model, target="fier", horizon="1h"), "no label .* matches 'fier'"),
        (lambda model: foreshock.Monitor(model, key_ttl="long"), "'long' is not a duration"),
        (lambda model: foreshock.fit(read(chain_events()), "pgme"), "no model named 'pgme'"),
        (lambda model: foreshock.fit(read(chain_events()[:9])), "too few events"),
        (lambda model: foreshock.load("nowhere"), "nowhere is not a saved model"),
        (lambda model: foreshock.read_events({"key": []}), "polars or pandas"),
        (lambda model: model.evaluate(foreshock.read_events(pl.DataFrame({"label": "a", "time": 1}))), "from dates"),
    ],
)
def test_mistakes_are_named(model, call, message):
    with pytest.raises(foreshock.InputError, match=message):
        call(model)
