"""A Hawkes model with given parameters, against the sums that define it."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.worlds import draw, hawkes_of
from foreshock.basics.durations import SECOND
from foreshock.models.contract import after
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.hawkes.design import Design
from foreshock.models.log import Batch
from tests.logs import to_log
from tests.models.rules.worlds import explanation

SCALES, STAGES = np.array([0.7, 6.0]), 4


def random_case(seed):
    """Weights at every stage, and two keys whose events often share an instant."""
    rng = np.random.default_rng(seed)
    weights = rng.random((3, 3, len(SCALES), STAGES)) * (rng.random((3, 3, len(SCALES), STAGES)) < 0.3) / 5
    return weights, to_log(
        list(zip(rng.integers(2, size=80), rng.choice(list("abc"), 80), rng.integers(50, size=80), strict=True))
    )


def summed(log, event, function):
    """[cause, scale, stage]: a gamma function of each earlier event's age, added up."""
    earlier = (log.rows == log.rows[event]) & (log.times < log.times[event])
    ages = (log.times[event] - log.times[earlier]) / SECOND
    values = function(ages[:, None, None], np.arange(1, STAGES + 1), scale=SCALES[:, None])
    return np.array([values[log.labels[earlier] == cause].sum(axis=0) for cause in range(3)])


def test_the_worked_example():
    weights = np.zeros((3, 3, 1))
    weights[2, 1] = 0.5
    model, labels, seconds = hawkes_of([0, 0, 0.1], weights, [1]), [3, 0, 1, 2, 1, 0, 1, 2], [0, 2, 3, 4, 6, 12, 13, 20]
    scores = model.advance(model.new_state(1), Batch(np.zeros(8, int), np.array(labels), np.array(seconds) * SECOND))
    assert scores.own[[3, 7]] == pytest.approx([0.283940, 0.100456], abs=1e-6)
    assert scores.integral.sum() == pytest.approx(3.499544, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_streamed_rates_and_integrals_are_sums_over_the_strict_past(seed):
    (weights, log), baselines = random_case(seed), np.array([0.1, 0.2, 0.3])
    model = hawkes_of(baselines, weights, SCALES)
    scores = model.advance(model.new_state(2), log.batch)
    for event, label in enumerate(log.labels):
        rates = baselines + (weights * summed(log, event, stats.gamma.pdf)).sum(axis=(1, 2, 3))
        assert (scores.own[event], scores.total[event]) == pytest.approx((rates[label], rates.sum()))
    last = log.offsets[1] - 1
    uncaused = baselines.sum() * (log.times[last] - log.times[0]) / SECOND
    caused = (weights * summed(log, last, stats.gamma.cdf)).sum()
    assert scores.integral[: last + 1].sum() == pytest.approx(uncaused + caused)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_sees_the_same_sums(seed):
    log, stages, causes = random_case(seed)[1], np.array([0, 1, 3]), np.array([2, 0])
    design, events = Design(log, SCALES, stages), np.flatnonzero(log.labels == 1)
    design.fill(causes, events, values := np.zeros((len(causes) * design.kernels, len(events))))
    expected = [summed(log, event, stats.gamma.pdf)[causes][..., stages].ravel() for event in events]
    np.testing.assert_allclose(values.T, expected, atol=1e-12)


def test_simulated_counts_and_gaps_follow_the_model():
    weights, baselines = random_case(0)[0], np.array([0.01, 0.02, 0.03])
    model = hawkes_of(baselines, weights, SCALES)
    log = draw(model, 4, 50_000)
    stationary = np.linalg.solve(np.eye(3) - weights.sum(axis=(2, 3)), baselines)
    np.testing.assert_allclose(log.counts / log.exposure, stationary, rtol=0.08)
    assert stats.kstest(likelihood(model, log).integrals, "expon").pvalue > 0.01


def test_waits_reach_their_level_on_a_weekly_cycle():
    rng, flat, rows = np.random.default_rng(0), hawkes_of([2e-6], [0.1], [1e4]), 20_000
    shape, parts = np.exp(2 * np.sin(np.arange(168) * np.pi / 12)), flat.to_parts()
    cycle = {"cyclic": np.array([0]), "shapes": shape[None] / shape.mean()}
    model = flat.from_parts(flat.basis, parts._replace(arrays=parts.arrays | cycle))
    state, times, levels = model.new_state(rows), rng.integers(10**15, size=rows), rng.uniform(0.1, 5, rows)
    model.advance(state, Batch(np.arange(rows), np.zeros(rows, int), times))
    reached = model.integral(state, after(times, model.waits(state, levels[:, None])[:, 0]))
    np.testing.assert_allclose(reached, levels, rtol=1e-5)


def test_an_explanation_names_the_event_and_its_factor():
    weights = np.zeros((3, 3, 1))
    weights[2, 0] = weights[2, 1] = 0.5
    events = [("code00", 0), ("code01", 100)]
    (cause,), situation = explanation(hawkes_of([1, 1, 0.01], weights, [2]), "code02", events, 102)
    assert cause == (1, 100 * SECOND, pytest.approx(1 + 0.25 * np.exp(-1) / 0.01))
    assert situation == "2 s after code01"
