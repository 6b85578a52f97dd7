"""Office hours in Berlin, where the clocks changed on 31 March and 27 October 2024."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import NEVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.models.clocks.calendar import zone_table
from foreshock.models.contract import QUANTILE_LEVELS, PointProcess
from foreshock.models.tallying import Tallying, as_tallies, new_sums
from tests.models.rules.worlds import DAY, HOUR, after, explanation, fit, rate, selected, world

ZONE, BUSY, IDLE = "Europe/Berlin", 1 / 600, 1 / 12_000


def second(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(ZONE)).timestamp())


def office(key):
    def share(times):
        local = pl.from_epoch(pl.Series(times.astype(np.int64))).dt.convert_time_zone(ZONE).dt
        return np.where(local.hour().is_between(9, 16) & (local.weekday() <= 5), 1, IDLE / BUSY)

    key.draw("login", BUSY, share)
    key.draw("print", BUSY / 2, share)


SPRING = world(office, seconds=28 * DAY, start=second("2024-03-18"), dated=True)


@pytest.fixture(scope="module", params=["pgem", "ogem", "ogem-tree", "ogem-tree-w", "pcim", "auto"])
def model(request):
    return fit(request.param, SPRING, timezone=ZONE)


@pytest.fixture(scope="module")
def pgem():
    return fit("pgem", SPRING, timezone=ZONE)


@pytest.mark.parametrize("day", ["2024-03-29", "2024-04-01", "2024-10-25", "2024-10-28"])
def test_the_working_day_follows_the_wall_clock_on_both_sides_of_each_change(model, day):
    times = [second(f"{day} {time}") for time in ("08:45", "09:15", "16:45", "17:15")]
    rates = [rate(model, "login", [("login", time - HOUR)], time) for time in times]
    assert rates == pytest.approx([IDLE, BUSY, BUSY, IDLE], rel=0.2)


def test_the_weekend_is_quiet(model):
    noon = second("2024-10-26 12:00")
    assert rate(model, "login", [("login", noon - HOUR)], noon) == pytest.approx(IDLE, rel=0.2)


def test_a_shared_cycle_is_no_edge(model):
    assert not selected(model)


@pytest.mark.parametrize("friday, monday, hours", [("03-29", "04-01", 63), ("10-25", "10-28", 65)])
def test_a_weekend_with_a_clock_change_is_an_hour_shorter_or_longer(pgem, friday, monday, hours):
    start, end = second(f"2024-{friday} 17:00"), second(f"2024-{monday} 09:00")
    state, moments = after(pgem, [("login", start)]), start + 1800 * np.arange(1, 2 * hours + 1)
    totals = pgem.intensities(np.repeat(state, len(moments), axis=0), moments * SECOND).sum(axis=1)
    integral = pgem.integral(state, np.array([end * SECOND]))
    assert totals.max() < 2 * IDLE
    assert integral[0] == pytest.approx(1800 * totals.sum())
    assert pgem.waits(state, integral[None])[0, 0] == pytest.approx(hours * HOUR)


def test_streaming_a_log_tallies_what_the_fit_counted():
    """Keys wait from minutes to weeks, across a clock change, and a cause brings a cycle of its own."""

    def draw(key):
        key.draw("order", 1 / (4 * DAY))
        key.draw("call", 1 / 20_000, lambda t: (key.age("order", t) <= 2 * DAY) * (t % DAY < 8 * HOUR))
        key.draw("audit", 1 / (3 * DAY), lambda t: t % DAY > 20 * HOUR)

    log = world(draw, keys=100, seconds=70 * DAY, start=second("2024-02-20"), dated=True)
    model = fit("pcim", log, timezone=ZONE)
    assert all("from" in " ".join(model.rules()[label]) for label in ("call", "audit"))
    state, sums = model.new_state(log.sequences), new_sums(model.tallies)
    integral = model.advance(state, log.batch, tallying=Tallying(log.scored, NEVER, sums)).integral.sum()
    model.tally_waits(state, log.ends, Tallying(state[:, 0] < log.ends, NEVER, sums))
    seen = model.tallies[1] > 0
    np.testing.assert_allclose(model.with_tallies(as_tallies(sums)).tallies[:, seen], model.tallies[:, seen], rtol=1e-9)
    assert integral + model.integral(state, log.ends).sum() == pytest.approx(log.counts.sum(), rel=0.01)
    later = state[:, 0] + np.arange(1, log.sequences + 1) * 2 * HOUR * SECOND
    waits = model.waits(state, model.integral(state, later)[:, None])
    np.testing.assert_allclose(waits[:, 0], (later - state[:, 0]) / SECOND, rtol=1e-9)


def test_a_forecast_is_right_to_a_thousandth_where_the_clock_matters(pgem):
    start = second("2024-05-03 16:00")  # The last hour of a working week, so that it may reach far into the weekend.
    state, moments = after(pgem, [("login", start)]), start + 1800 * np.arange(1, 48 * 21)
    rates = pgem.intensities(np.repeat(state, len(moments), axis=0), moments * SECOND)
    arrivals = -np.diff(np.exp(-np.r_[0, np.cumsum(1800 * rates.sum(axis=1))]))
    labels, chances, _ = pgem.forecast(state, np.ones(1), 2)
    assert chances[0] == pytest.approx((arrivals / rates.sum(axis=1) @ rates)[labels[0]], abs=1e-3)


def test_waits_and_forecasts_of_a_key_so_slow_that_months_pass(pgem):
    state, factors = after(pgem, [("login", second("2024-02-03 12:00"))]), np.array([1e-4])
    ours = pgem.forecast(state, factors, 2)
    np.testing.assert_allclose(
        ours.waits, PointProcess.waits(pgem, state, QUANTILE_LEVELS / factors[:, None]), rtol=1e-4
    )
    assert ours.chances[0] == pytest.approx(pgem.basis.counts / pgem.basis.counts.sum(), abs=0.01)


def test_a_cycle_is_put_into_words(pgem):
    noon = second("2024-10-28 12:00")
    situation = explanation(pgem, "login", [("login", noon - HOUR)], noon).situation
    assert situation == "from 09:00 to 17:00, from Monday to Friday"


def test_one_busy_afternoon_is_no_cycle():
    def draw(key):
        key.draw("login", BUSY, lambda t: np.where(abs(t - key.start - 3.6 * DAY) < 2 * HOUR, 1, 0.1))

    model = fit("pgem", world(draw, seconds=21 * DAY, start=second("2024-05-06"), dated=True), max_parents=0)
    assert len(model.rules()["login"]) == 1


def test_a_log_on_its_own_clock_has_no_time_of_day():
    log = world(office, keys=3, seconds=14 * DAY, start=second("2024-05-06"))
    assert len(fit("pgem", log, max_parents=0).rules()["login"]) == 1


def test_an_unknown_zone_is_refused():
    with pytest.raises(InputError, match="Europe/Berlin"):
        zone_table("Mars/Olympus")


def test_the_likeliest_few_labels_head_the_full_ranking():
    """Each label is busy in a shift of its own, so the ranking changes within a wait."""

    def draw(key):
        for shift in range(12):
            key.draw(f"shift{shift}", 1 / 7000, lambda t, hour=2 * shift: np.where((t / HOUR - hour) % 24 < 3, 1, 0.05))
        key.draw("echo", 1 / 200, lambda t: key.age("shift0", t) <= 300)

    log = world(draw, seconds=20 * DAY, dated=True)
    model = fit("pgem", log)
    state = model.advance(model.new_state(log.sequences), log.batch, log.batch.instant_ends()).kept[:300]
    few, every = (model.forecast(state, np.ones(len(state)), top) for top in (3, 13))
    assert len(set(few.labels[:, 0])) == 13
    np.testing.assert_array_equal(few.chances, every.chances[:, :3])
    np.testing.assert_allclose(every.chances.sum(axis=1), 1, atol=1e-3)


def test_steady_labels_take_their_places_among_those_that_follow_the_clock():
    def draw(key):
        for place in range(4):
            key.draw(f"steady{place}", 1 / 2000 / (1 + place))
            key.draw(f"shift{place}", 1 / 1500, lambda t, hour=6 * place: np.where((t / HOUR - hour) % 24 < 3, 1, 0.05))

    log = world(draw, seconds=20 * DAY, dated=True)
    model = fit("pgem", log)
    state = model.advance(model.new_state(log.sequences), log.batch, log.batch.instant_ends()).kept[:300]
    few, every = (model.forecast(state, np.ones(len(state)), top) for top in (3, 8))
    assert {log.names[label] for label in few.labels[:, 0]} == {"steady0", *(f"shift{place}" for place in range(4))}
    np.testing.assert_array_equal(few.chances, every.chances[:, :3])
    np.testing.assert_allclose(every.chances.sum(axis=1), 1, atol=1e-3)
