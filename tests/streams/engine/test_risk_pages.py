import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.domain.records import merge
from foreshock.streams.engine.inputs import Watermark
from foreshock.streams.risk.estimator import Estimator
from tests.machines import ASKED, HOUR
from tests.streaming import Both, feed, firing, play

KEYS, DAYS = 6, 10
START = [(f"k{key}", "tick", 0) for key in range(KEYS)]


@pytest.fixture
def paged(machine_model, monkeypatch):
    """The stage and the risk pages, where keys have the risks that a function gives for each hour."""

    def run(chances, cuts=(DAYS * 24,), **options):
        monkeypatch.setattr(
            Estimator, "assess", lambda _, m, t, keys, time, p: (chances(time // (HOUR * SECOND))[keys % 97], {})
        )
        options = ASKED | {"risk_every": "2h", "forecast_every": "never", "false_alarms": "2/d"} | options
        both = Both(machine_model, **options, half_life="never")
        parts = [feed(both, START, until=0.5 * HOUR), *(play(both, Watermark(h * HOUR * SECOND)) for h in cuts)]
        records = merge(parts)
        pages = records.situations.filter(pl.col("kinds").list.contains("risk"), status="firing")
        return both.stage, pages, firing(records, kind="risk")

    return run


def fitful(hour):
    rng = np.random.default_rng(hour)
    return np.where(rng.random(97) < 0.15, rng.uniform(0.45, 0.7, 97), 0.01)


def test_pages_keep_to_half_the_budget_and_are_paid_for_unless_a_threshold_is_given(paged):
    stage, pages, alerts = paged(fitful)
    assert DAYS / 2 <= pages.height <= DAYS + 2 < alerts.height / 4
    assert stage.paging["budgeted"] >= pages.height
    assert paged(fitful, cuts=range(7, DAYS * 24 + 7, 7))[1]["t"][: pages.height].equals(pages["t"])
    assert paged(fitful, risk_threshold=0.45)[1].height > 3 * DAYS


def test_an_alert_pages_once_it_has_grown_enough_and_a_sure_risk_always_does(paged):
    script = {2: 0.5, 10: 0.5, 12: 0.55, 14: 0.8, 30: 0.95, 40: 0.95}
    _, pages, alerts = paged(lambda hour: np.full(97, script.get(hour, 0.01)))
    assert (alerts["t"].unique() / HOUR).to_list() == [2, 10, 30, 40]
    assert (pages["t"] / HOUR).to_list() == [2, 14, 30, 40]
