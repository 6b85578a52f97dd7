"""False alarms on clean events that the model has not seen stay near the budget, however awkward the log."""

import numpy as np
import pytest

from tests.logs import chain_events
from tests.streaming import Both, feed, firing, fit_on

SPAN = 400_000


def plain(seed):
    return chain_events(keys=30, seconds=SPAN, seed=seed)


def coarse_clock(seed):
    return [(key, label, seconds // 300 * 300) for key, label, seconds in plain(seed)]


def bursty_label(seed):
    rng, events = np.random.default_rng(seed), plain(seed)
    for key, start in zip(rng.integers(0, 30, 3_000), rng.uniform(0, SPAN, 3_000), strict=True):
        events += [(f"unit-{key}", "chatter", t) for t in start + rng.exponential(3, rng.geometric(0.15)).cumsum()]
    return events


def keys_a_hundredfold_apart(seed):
    events = []
    for key, speed in enumerate(np.geomspace(0.05, 5, 30)):
        own = chain_events(keys=1, seconds=SPAN * speed, seed=100 * seed + key)
        events += [(f"unit-{key}", label, seconds / speed) for _, label, seconds in own]
    return events


@pytest.mark.parametrize("world", [plain, coarse_clock, bursty_label, keys_a_hundredfold_apart])
def test_the_budget_holds(world):
    events = world(seed=3)
    past, future = [e for e in events if e[2] < SPAN / 2], [e for e in events if e[2] >= SPAN / 2]
    fitted = fit_on(past, false_alarms="0.002")
    processor = Both(fitted, forecast_every="never")
    feed(processor, past)
    assert 0.4 < firing(feed(processor, future)).height / (0.002 * len(future)) < 1.5
