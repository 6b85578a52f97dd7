"""Forecast waits are corrected by how earlier ones turned out, and tell of keys that end."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.domain.mutes import Mute
from foreshock.domain.records import merge
from foreshock.models.contract import Forecast
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, Mutes
from foreshock.streams.engine.processor import Processor
from tests.streaming import feed, fit_on, play, resumed, serving

QUANTILES = "p10", "p50", "p90"


def renewals(gaps, start=0):
    """From [keys, events] gaps."""
    times = start + np.cumsum(gaps, axis=1)
    return [(f"unit-{key}", "tick", t) for key, row in enumerate(times) for t in row[row < times[:, -1].min()]]


def cases(count, seed, start=0):
    """Each opens, has some steps, and closes. One in five is then reopened."""
    rng, events = np.random.default_rng(seed), []
    for case in range(count):
        labels = ["open", *["step"] * rng.integers(1, 5), "close", *["reopen"] * (rng.random() < 0.2)]
        times = start + 20 * case + np.cumsum(rng.exponential(30, len(labels)))
        events += [(f"case-{seed}-{case}", label, t) for label, t in zip(labels, times.round(3), strict=True)]
    return sorted(events, key=lambda event: event[2])


@cache
def steady_model():
    return fit_on(renewals(np.random.default_rng(0).exponential(10, (10, 300))), "poisson")


@cache
def case_model():
    return fit_on(cases(300, 0), "poisson")


def shares_below(forecasts):
    came = forecasts.unnest("wait").with_columns(gap=pl.col("t").shift(-1).over("key") - pl.col("t"))
    return came.drop_nulls("gap").select((pl.col(q) >= pl.col("gap")).mean() for q in QUANTILES).row(0)


def after(label, forecasts, events):
    times = [t for _, name, t in events if name == label]
    return forecasts.filter(pl.col("t").round(3).is_in(times))


@pytest.mark.parametrize(
    "gaps",
    [
        lambda rng: rng.exponential(10, (10, 600)),
        lambda rng: rng.lognormal(0, 2.2, (10, 600)),
        lambda rng: rng.uniform(9, 11, (10, 600)),
        lambda rng: rng.exponential(0.1, (2, 3_000)),
    ],
    ids=["as learned", "bursts", "regular", "a hundred times as fast"],
)
def test_waits_hold_their_shares_whatever_the_stream_does(gaps):
    events = renewals(gaps(np.random.default_rng(1)))
    forecasts = feed(serving(steady_model(), forecast_every="event"), events).forecasts
    assert shares_below(forecasts.tail(len(events) // 2)) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
    assert forecasts["p_end"].median() == 0


def test_a_frozen_model_gives_its_own_waits():
    events = renewals(np.random.default_rng(1).uniform(9, 11, (10, 300)))
    forecasts = feed(serving(steady_model(), forecast_every="event", half_life="never"), events).forecasts
    assert shares_below(forecasts) == (0, 0, 1) and forecasts["p_end"].count() == 0


@pytest.mark.parametrize("options", [{}, {"key_ttl": "3m"}])
def test_the_chance_of_an_end_is_learned_in_the_warm_up(options):
    processor, later = Processor(make_settings(forecast_every="event", **options)), cases(100, 1, start=6_000)
    play(processor, Activation(case_model(), quiet=True))
    assert feed(processor, [event for event in cases(300, 0) if event[2] < 6_000]).forecasts.is_empty()
    play(processor, Activation(case_model()))
    forecasts = feed(processor, later).forecasts
    opened, closed = (after(label, forecasts, later) for label in ("open", "close"))
    assert opened["p_end"].max() < 0.02 and closed["p_end"].to_list() == pytest.approx([0.8] * len(closed), abs=0.08)
    assert closed["wait"].struct["p10"].count() == len(closed) >= 100 and closed["wait"].struct["p50"].count() == 0
    total = forecasts["next"].list.eval(pl.element().struct["p"]).list.sum() + forecasts["p_end"]
    assert total.is_between(0.99, 1).all()


def test_an_end_that_the_model_foresees_is_counted_once(monkeypatch):
    model = case_model().model

    def forecast(self, state, factors, top):
        return Forecast.of(np.full((len(state), 4), 0.7 / 4), np.tile([1, 9, np.inf], (len(state), 1)), top)

    monkeypatch.setattr(type(model), "forecast", forecast)
    monkeypatch.setattr(type(model), "integral", lambda self, state, times: np.full(len(state), -np.log(0.3)))
    (found,) = feed(serving(case_model(), forecast_every="event"), [("case", "open", 0)]).forecasts.to_dicts()
    assert (found["p_end"], sum(each["p"] for each in found["next"])) == pytest.approx((0.3, 0.7), abs=1e-4)
    assert found["wait"] == {"p10": 1, "p50": 9, "p90": None}


def test_nothing_follows_an_end_label():
    events = [("case", "open", 0), ("case", "close", 5), ("case", "step", 5)]
    forecasts = feed(serving(case_model(), forecast_every="event", end_label="close"), events).forecasts
    last = forecasts.row(1, named=True)
    assert forecasts["p_end"].to_list() == [0, 1] and last["wait"] == dict.fromkeys(QUANTILES)
    assert {each["p"] for each in last["next"]} == {0}


@pytest.mark.parametrize("options", [{}, {"key_ttl": "2m"}, {"max_keys": 8}])
def test_batches_and_checkpoints_change_no_wait(options):
    events, options = cases(300, 2), options | {"forecast_every": "20s"}
    whole = feed(serving(case_model(), **options), events).forecasts
    processor = serving(case_model(), **options)
    first = feed(processor, events[:900], range(7, 900, 7), until=events[900][2])
    second = feed(resumed(processor, case_model(), **options), events[900:])
    assert merge([first, second]).forecasts.equals(whole) and whole["p_end"].max() > 0


def test_nothing_is_learned_under_a_mute_that_stops_learning():
    processor = serving(steady_model(), forecast_every="event")
    play(processor, Mutes((Mute("m", 0, 10_000 * SECOND),)))
    events = renewals(np.random.default_rng(1).uniform(9, 11, (10, 300)))
    assert shares_below(feed(processor, events).forecasts) == (0, 0, 1)
