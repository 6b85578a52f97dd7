import numpy as np
import pytest

from foreshock.streams.risk.thresholds import Balance, untested_threshold


def after(*rounds, usual=0.001):
    balance = Balance()
    for chances in rounds:
        balance.add_round(chances, 1)
    return balance.threshold(0.77, usual)


@pytest.mark.parametrize("shape", [(0.3, 30), (0.5, 10), (0.05, 1)])
def test_the_threshold_balances_calibrated_risks_as_well_as_any(shape):
    rng = np.random.default_rng(0)
    chances = rng.beta(*shape, 100_000)
    followed = rng.random(len(chances)) < chances

    def balance(threshold):
        called = chances >= threshold
        return (called & followed).sum() / (called.sum() + followed.sum())

    assert balance(after(chances)) > 0.95 * max(map(balance, np.linspace(0.01, 0.9, 90)))


@pytest.mark.parametrize("usual", [0.02, 0.3, 0.8])
def test_risks_that_tell_nothing_raise_no_alert(usual):
    assert after(np.full(1_000, usual), usual=usual) > usual
    assert untested_threshold(usual) > usual


def test_the_threshold_leaves_its_start_once_targets_are_expected_and_follows_the_risks_down():
    high = np.r_[np.full(100, 0.5), np.zeros(1_000)]
    assert after(high[:5]) == 0.77
    assert after(*[high] * 20) == 0.33
    assert after(*[high] * 20, *[high / 5] * 100) == pytest.approx(0.1 / 1.1, abs=0.005)
