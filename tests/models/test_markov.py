import numpy as np
import pytest

from foreshock.models.contract import FitOptions
from foreshock.models.derived.evaluation import evaluate
from foreshock.models.derived.markov import count_transitions, learn_chain
from foreshock.models.registry import model_class
from foreshock.streams.engine.fitted import Fitted
from tests.logs import chain_events, to_log
from tests.streaming import chain_model, feed, fit_on, serving


def rounds(labels=30, length=3_000, seed=0):
    """Each label is followed by the next four times in five, after waits that say nothing."""
    rng = np.random.default_rng(seed)
    codes = np.cumsum(np.where(rng.random(length) < 0.8, 1, rng.integers(labels, size=length))) % labels
    return [("unit", f"s{z:02}", t) for z, t in zip(codes, np.cumsum(rng.lognormal(2, 2, length) + 1), strict=True)]


def test_a_state_is_all_the_labels_of_an_instant():
    events = [(0, z, 10 * i) for i, labels in enumerate(["ab", "c", "b", "a"] * 5) for z in labels]
    chain = count_transitions(to_log(events))
    (place,) = np.flatnonzero(chain.states == chain.marks[0] + chain.marks[1])
    assert (chain.labels[place].tolist(), chain.chances[place].tolist()) == ([2, 0, 1], [5 / 6, 0, 0])


def test_a_model_that_loses_to_the_chain_is_lifted_to_it():
    log = to_log(rounds())
    early, late = log.split(0.3)
    model, unseen = model_class("poisson").fit(early, FitOptions()), to_log(rounds(seed=1))
    assert evaluate(model, unseen).accuracy < 0.1
    assert evaluate(model, unseen, learn_chain(model, early, late, log)).accuracy == pytest.approx(0.8, abs=0.03)


def test_a_model_that_is_right_is_left_alone():
    log = to_log(chain_events(20, 60_000, seed=2))
    assert learn_chain(chain_model().model, *log.split(0.3), log) is None


def test_the_default_model_keeps_its_chain_when_saved_and_forecasts_with_it():
    fitted = Fitted.from_files(fit_on(rounds(), "auto", max_parents=0).files, "memory")
    events = rounds(seed=1, length=500)
    forecasts = feed(serving(fitted, forecast_every="event"), events).forecasts["next"]
    hits = [options[0]["label"] == label for options, (_, label, _) in zip(forecasts, events[1:], strict=False)]
    assert np.mean(hits) == pytest.approx(0.8, abs=0.05)
