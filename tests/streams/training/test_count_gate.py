"""The gate's look at the count feed."""

from dataclasses import replace

import numpy as np
import pytest

from foreshock.basics.durations import MINUTE, SECOND
from foreshock.streams.training import gate
from foreshock.streams.training.gate import Verdict, judge_counts
from foreshock.streams.training.window import Window
from tests.streaming import chain_model, coded, fit_on
from tests.streams.training.test_retraining import Deployment, changed_world

SPAN = 40_000
LIKELIER = Verdict(1_000, -5, -4.9, 0.01)


@pytest.fixture(scope="module")
def world():
    """A warning is followed by a flood, two to four minutes later. One model knows that, and one does not."""
    rng, events = np.random.default_rng(0), []
    for key in range(10):
        warnings = rng.uniform(0, SPAN, 25)
        floods = np.repeat(warnings, 12) + rng.uniform(120, 240, 300)
        events += [(f"u{key}", label, t) for label, times in (("warning", warnings), ("flood", floods)) for t in times]
    events = sorted((event for event in events if event[2] < SPAN), key=lambda event: event[2])
    return (
        Window(coded(events), 1.0, SPAN * SECOND, False, [], set()),
        fit_on(events, "pcim"),
        fit_on(events, "poisson"),
    )


def judged(window, champion, challenger, verdict=LIKELIER, horizon=2 * MINUTE):
    return judge_counts(verdict, champion, challenger.model, window, SPAN * SECOND // 2, (horizon,))


def test_a_likelier_model_is_refused_if_it_makes_the_counts_worse(world):
    verdict = judged(*world)
    assert not verdict.passed and verdict.count_harm[1] > 0.05
    assert str(verdict).startswith(f"likelier, but {verdict.count_harm[1]:.0%} worse at counts over 2 min")


def test_one_that_makes_them_better_or_leaves_them_passes(world):
    window, knowing, blind = world
    assert judged(window, blind, knowing) == judged(window, knowing, knowing) == LIKELIER


def test_counts_overturn_no_refusal_and_nothing_on_too_few_windows(world):
    refused = replace(LIKELIER, challenger=-5.1)
    assert judged(*world, refused) == refused and judged(*world, horizon=200 * MINUTE) == LIKELIER


def test_a_training_asks_about_the_counts_only_where_they_are_served(tmp_path, monkeypatch):
    monkeypatch.setattr(
        gate,
        "_count_losses",
        lambda fitted, _, times: np.full(len(times), 1 + (fitted.version != chain_model().version)),
    )
    refused = Deployment(tmp_path / "counting", changed_world(), count_over="5m").attempt()
    assert refused.outcome == "refused" and "likelier, but 100% worse at counts over 5 min" in refused.detail
    assert Deployment(tmp_path / "plain", changed_world()).attempt().outcome == "promoted"
