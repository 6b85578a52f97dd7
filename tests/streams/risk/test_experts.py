import numpy as np
import pytest
import scipy

from foreshock.basics.durations import SECOND
from foreshock.settings import make_settings
from foreshock.streams.risk.accuracy import average_precision
from foreshock.streams.risk.experts import UNPROVEN, Trial, Weights, opinions
from foreshock.streams.risk.learning import learn, memory_at
from foreshock.streams.risk.moments import Moments, Past
from foreshock.streams.risk.questions import Question
from tests.logs import to_log


def tried(truth, size):
    rng = np.random.default_rng(0)
    counts = rng.poisson(1.5, size).astype(float)
    ages = np.where(counts > 0, rng.exponential(10, size), 70)
    said = opinions(rng.normal(0, 1.5, size), ages, counts)
    followed = rng.random(size) < scipy.special.expit(truth.pool(said) - 2)
    return Trial(followed, np.ones(size), (counts > 0).astype(np.int64)), said


def earned(truth, size):
    trial, said = tried(truth, size)
    return tuple(trial.weigh(said)[1])


@pytest.mark.parametrize("truth", [Weights(1, 1, 0, 0), Weights(0, 0, 0.3, 0), Weights(1, 0, 0.2, 1)])
def test_many_targets_give_each_expert_the_weight_that_it_deserves_and_few_leave_the_start(truth):
    assert earned(truth, 100_000) == pytest.approx(tuple(truth), abs=0.12)
    assert earned(truth, 20) == pytest.approx(tuple(UNPROVEN), abs=0.25)


def test_an_expert_that_is_worse_than_chance_is_ignored_and_not_turned_round():
    assert earned(Weights(-1, -1, 0.2, 0), 10_000)[:2] == (0, 0)


def test_forms_that_do_alike_are_averaged_and_one_that_is_clearly_worse_drops_out():
    trial, said = tried(Weights(1, 1, 0, 0), 5_000)
    assert trial.shares([said, said * 1.1, said * [0, 0, 1, 1]]) == pytest.approx([0.5, 0.5, 0], abs=0.01)


def test_labels_that_mean_nothing_do_not_spoil_the_ranking_of_small_fleets():
    """Failures come in spells, among 30 labels of noise that some forty failures cannot tell from signs."""
    question, ours, recency = Question("fail", 10 * SECOND), [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        events = [(f"k{rng.integers(30)}", f"noise-{rng.integers(30)}", int(t)) for t in rng.integers(6000, size=6000)]
        events += [(f"k{key}", "start", 0) for key in range(30)]
        for start in rng.integers(5900, size=150):
            key, gaps = f"k{rng.integers(30)}", rng.exponential(20, rng.geometric(0.5))
            events += [(key, "fail", int(t)) for t in start + gaps.cumsum()]
        early, whole = (Past.of(to_log([e for e in events if e[2] < end]), make_settings()) for end in (1000, 6000))
        keys, times = (grid.ravel() for grid in np.meshgrid(np.arange(30), np.arange(1000, 5990, 10) * SECOND))
        estimator = learn(early, question, "UTC", 0)
        memory = memory_at(whole, estimator.features, Moments(keys, times, np.ones(len(keys))), question)
        followed = whole.waits(question.marks(whole.log), keys, times) <= question.horizon
        ours.append(average_precision(followed, estimator.chances(memory, times)))
        recency.append(average_precision(followed, memory.latest[:, -1] / 2 - times / 2))
    assert np.mean(ours) > 0.9 * np.mean(recency)
