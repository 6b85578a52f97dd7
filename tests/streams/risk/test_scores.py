import numpy as np
import pytest

from foreshock.basics.declared import restore, state_of
from foreshock.domain.fleet import NO_FLEET
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.scores import Scorecard, risk_scores
from foreshock.streams.risk.surroundings import FleetTargets
from foreshock.streams.state.fleet_index import index_of

QUESTION, KEYS, CHANCES = Question("fail", 10), np.arange(4, dtype=np.uint64), np.array([0.8, 0.4, 0.2, 0.1])
# Key 3 failed last before the first round, and keys 0 and 2 within its horizon.
TARGETS = FleetTargets(KEYS[[2, 3, 0, 2, 1]], np.array([90, 100, 101, 110, 111]), index_of(NO_FLEET))


def scored(times, some=slice(None)):
    card = Scorecard(QUESTION)
    for time in times:
        card, saved = Scorecard(QUESTION), state_of(card)
        restore(card, saved)
        card.add_round(time, KEYS[some], CHANCES[some], 0.25, TARGETS)
    return card.sums


def test_one_round_in_each_horizon_is_scored_once_that_has_passed_and_shards_add_up():
    assert risk_scores([scored([100, 105])]) == []
    times = [100, 105, 110, 115]
    (row,) = risk_scores([scored(times)])
    assert risk_scores([scored(times, slice(1)), scored(times, slice(1, None))]) == [row]
    assert (row["risks"], row["followed"], row["bias"]) == (4, 2, 0.75)
    assert (row["loss"], row["baseline_loss"]) == ((4 + 16 + 64 + 1) / 400, (9 + 1 + 9 + 1) / 64)
    assert row["average_precision"] == pytest.approx((1 + 2 / 3) / 2, abs=1e-4)
    assert row["baseline_average_precision"] == (1 / 2 + 2 / 4) / 2


def test_a_round_whose_targets_are_forgotten_is_not_scored():
    assert risk_scores([scored([100, 10_000])]) == []


def test_without_a_target_there_is_no_precision_and_no_bias():
    (row,) = risk_scores([scored([200, 210])])
    assert (row["average_precision"], row["baseline_average_precision"], row["bias"]) == (None, None, None)
