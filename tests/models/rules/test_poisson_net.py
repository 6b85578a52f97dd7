import numpy as np
import pytest

from foreshock.models.rules.poisson_net import posterior_mode
from tests.models.rules.worlds import DAY, HOUR, fit, rate, selected, world


def wear(key):
    """Each `jam` of the last 5 min makes `stop` likelier, and `oil` within 20 min makes it five times rarer."""
    key.draw("jam", 1 / 300)
    key.draw("oil", 1 / 2000)

    def share(times):
        jams = sum(key.age("jam", times, back) <= 300 for back in range(1, 9))
        return (1 + jams) ** 2 / 81 * np.where(key.age("oil", times) <= 1200, 0.2, 1)

    key.draw("stop", 1 / 10, share)


def test_the_mode_recovers_a_power_law():
    features, seconds = np.log1p(np.arange(3) / 5)[:, None], np.array([7e6, 11e6, 2e6])
    mode = posterior_mode(features, 0.1 * np.exp(2 * features[:, 0]) * seconds, seconds)
    assert mode.weights == pytest.approx([np.log(0.1), 2], abs=1e-3)


def test_the_evidence_is_the_integral_over_the_prior():
    counts, seconds, feature = np.array([40.0, 90.0]), np.array([400.0, 300.0]), np.array([0.0, 1.0])
    level, power = np.meshgrid(*[np.linspace(-3, 3, 601)] * 2)
    rates = 130.5 / 700 * np.exp(level[..., None] + power[..., None] * feature)
    prior = np.exp(-(level**2) / 200 - power**2 / 2) / (2 * np.pi * 10)
    integral = (np.exp(np.log(rates) @ counts - rates @ seconds) * prior).sum() * 0.01**2
    assert posterior_mode(feature[:, None], counts, seconds).evidence == pytest.approx(np.log(integral), abs=0.02)


def test_counts_raise_a_rate_and_another_label_lowers_it():
    model = fit("poisson-net", world(wear))
    edges = {pair: (edge.sign, edge.lag) for pair, edge in selected(model).items()}
    assert edges == {
        ("jam", "stop"): (1, pytest.approx(300, rel=0.3)),
        ("oil", "stop"): (-1, pytest.approx(1200, rel=0.1)),
    }
    one, two, oiled = (
        rate(model, "stop", events, 9) for events in ([("jam", 0)], [("jam", 0), ("jam", 1)], [("jam", 0), ("oil", 1)])
    )
    assert (two / one, oiled / one) == pytest.approx((9 / 4, 0.2), rel=0.25)
    assert len(model.rules()["stop"]) == 3


def test_a_daily_cycle_is_no_edge():
    def office(key):
        for label in ("login", "print"):
            key.draw(label, 1 / 600, lambda times: np.where(abs(times % DAY - 13 * HOUR) < 4 * HOUR, 1, 0.1))

    model = fit("poisson-net", world(office, seconds=7 * DAY, dated=True))
    assert not selected(model)
    rates = [rate(model, "login", [("print", 0)], hour * HOUR) for hour in (3, 12)]
    assert rates == pytest.approx([1 / 6000, 1 / 600], rel=0.15)
