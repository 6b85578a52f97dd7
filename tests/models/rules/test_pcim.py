import numpy as np
import pytest

from tests.models.rules.worlds import DAY, HOUR, explanation, fit, rate, selected, world


def test_a_delay():
    def draw(key):
        key.draw("warning", 1 / (4 * HOUR))
        key.draw("failure", 1 / 300, lambda t: np.where(abs(key.age("warning", t) - 3900) <= 300, 1, 0.003))

    model = fit("pcim", world(draw, seconds=20 * DAY))
    early, due, late = (rate(model, "failure", [("warning", 0)], second) for second in (3500, 3900, 4300))
    assert set(selected(model)) == {("warning", "failure")}
    assert due == pytest.approx(1 / 300, rel=0.15) and max(early, late) < due / 50
    assert " min to " in explanation(model, "failure", [("warning", 0)], 3900).situation


def test_a_count():
    def draw(key):
        key.draw("retry", 1 / 400)
        key.draw("outage", 1 / 50, lambda t: np.where(key.age("retry", t, back=3) <= 600, 1, 0.005))

    model, retries = fit("pcim", world(draw)), [("retry", 0), ("retry", 10), ("retry", 20)]
    assert rate(model, "outage", retries, 30) == pytest.approx(1 / 50, rel=0.15)
    assert rate(model, "outage", retries[1:], 30) < 1 / 2000
    assert "3 of retry" in explanation(model, "outage", retries, 30).situation


def test_the_latest_label():
    def draw(key):
        """Steps follow in a circle."""
        times = key.rng.exponential(100, 600).cumsum()
        key.times = {f"step{step}": times[step::4] for step in range(4)}

    model = fit("pcim", world(draw))
    assert rate(model, "step2", [("step0", 0), ("step1", 5)], 50) == pytest.approx(1 / 100, rel=0.15)
    assert rate(model, "step2", [("step1", 0), ("step2", 5)], 50) < 1e-4
