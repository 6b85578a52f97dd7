import numpy as np
import polars as pl
import pytest

from tests.streaming import chain_model, feed, serving

FIRST_EVENTS = [(f"unit-{key}", "tick", 0) for key in range(20)]


def rates(fitted):
    basis = fitted.model.basis
    return dict(zip(basis.names, basis.counts / basis.exposure, strict=True))


def test_a_constant_rate_gives_the_exponential_risk_however_long_the_key_has_waited():
    fitted = chain_model("poisson")
    risks = feed(serving(fitted, target="fire", horizon="5m", risk_every="10m"), FIRST_EVENTS, until=1300).risks
    means = risks.group_by("t").agg(pl.col("p").mean())["p"].to_list()
    assert means == pytest.approx([1 - np.exp(-300 * rates(fitted)["fire"])] * 3, rel=0.05)


def test_a_risk_counts_the_events_that_may_come_in_between():
    # With no spark, a fire comes once in 5,000 s: 6% in 5 minutes. Sparks yet to come make it about 30%.
    risks = feed(serving(target="fire", horizon="5m"), FIRST_EVENTS).risks
    assert risks["p"].mean() == pytest.approx(1 - np.exp(-300 / 5000 - 290 / 600 * (1 - np.exp(-1))), rel=0.12)


def test_a_cause_raises_the_risk_and_is_named():
    risks = feed(serving(target="fire", horizon="20s"), [("calm", "tick", 0), ("hot", "spark", 0)]).risks
    calm, hot = risks.to_dicts()
    assert calm["p"] < 0.05 < 0.5 < hot["p"]
    assert (calm["because"], [cause["label"] for cause in hot["because"]]) == ([], ["spark"])


def test_a_target_that_takes_in_every_label_is_the_chance_of_any_event():
    fitted = chain_model("poisson")
    risks = feed(serving(fitted, target="*", horizon="1m"), FIRST_EVENTS).risks
    assert risks["p"].to_numpy() == pytest.approx(1 - np.exp(-60 * sum(rates(fitted).values())), abs=0.011)
