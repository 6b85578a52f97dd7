import numpy as np
import polars as pl
import pytest

from tests.logs import chain_events
from tests.streaming import burst, feed, firing, serving


def deploy(labels=4):
    """From second 5,000 on, new labels come as often as all the old ones together."""
    old, rng = chain_events(seed=5), np.random.default_rng(0)
    added = [(f"unit-{rng.integers(12)}", f"v2-{rng.integers(labels)}", rng.uniform(5_000, 20_000)) for _ in old]
    return old + added[: int(0.75 * len(old))]


def test_new_labels_on_all_keys_are_announced_once_each_and_raise_no_bursts():
    alerts = firing(feed(serving(), deploy()))
    assert sorted(alerts.filter(kind="new_label")["label"]) == ["v2-0", "v2-1", "v2-2", "v2-3"]
    assert alerts.filter(kind="burst").height <= 2


def test_a_new_label_is_forecast_at_its_share_with_no_retraining():
    forecasts = feed(serving(forecast_every="event"), deploy(labels=1)).forecasts.filter(pl.col("t") > 12_000)
    chances = [each["p"] for options in forecasts["next"] for each in options if each["label"] == "v2-0"]
    assert sum(chances) / forecasts.height == pytest.approx(0.5, abs=0.06)


def test_a_burst_of_a_new_label_on_one_key_is_still_caught():
    alerts = firing(feed(serving(), [*deploy(), *burst("unit-1", 15_000, "v2-0")]), kind="burst", key="unit-1")
    assert alerts.filter(pl.col("t").is_between(15_000, 15_030))["label"].to_list() == ["v2-0"]


@pytest.mark.parametrize("keys", [1, 3])
def test_a_new_error_at_ten_times_the_usual_rate_is_a_burst(keys):
    rng, calm = np.random.default_rng(0), chain_events(seed=5)
    count = round(10 * len(calm) / 12 * 600 / 20_000)
    errors = [(f"unit-{key}", "refused", t) for key in range(keys) for t in rng.uniform(9_000, 9_600, count)]
    bursts = firing(feed(serving(), calm + errors), kind="burst", label="refused")
    # Where several keys have it, each is partly explained by the others.
    assert set(bursts["key"]) <= {f"unit-{key}" for key in range(keys)} and bursts["key"].n_unique() > keys / 2


def test_how_the_stream_is_cut_changes_nothing():
    whole, pieces = (feed(serving(forecast_every="event"), deploy(), cuts) for cuts in ((), range(7, 3_000, 97)))
    assert whole.alerts.equals(pieces.alerts)
    assert whole.forecasts.equals(pieces.forecasts)
