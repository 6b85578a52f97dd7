import logging

import numpy as np
import pytest

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.progress import SILENT, Feedback
from foreshock.domain.fleet import NO_FLEET
from foreshock.models.log import Batch
from foreshock.settings import make_settings
from foreshock.streams.risk.learning import learn
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.signals import find_cycle
from foreshock.streams.risk.trees import Examples, grow
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.history import History
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from foreshock.streams.training.risk_fitting import with_risks
from foreshock.streams.training.risk_gate import renewed_risks
from foreshock.streams.training.saved_models import check_risks
from foreshock.streams.training.window import Window
from tests.logs import to_log
from tests.machines import ASKED, HOUR, machine_events
from tests.streaming import coded, feed, fit_on, serving


def past_of(events, open_ended=True, **options):
    return Past.of(to_log(events, open_ended=open_ended), make_settings(**options))


def marks(past, name):
    return past.log.labels == past.log.names.index(name)


def test_a_replayed_history_is_the_one_that_a_stream_had():
    rng = np.random.default_rng(0)
    batch = Batch(np.repeat([0, 1], 300), rng.integers(60, size=600), np.cumsum(rng.integers(3, size=600)))
    events = np.array([0, 40, 299, 300, 599])
    replayed = History.at(batch, events)
    for index, event in enumerate(events):
        streamed = History(Columns(2))
        streamed.record(batch.take(slice(event + 1)))
        np.testing.assert_equal(replayed.sightings(np.array([index])), streamed.sightings(batch.rows[[event]]))


def test_a_labels_usual_gap_outlasts_the_recent_events():
    history, times = History(Columns(1)), np.arange(400)
    history.record(Batch(np.zeros(400, np.int64), (times % 100 == 0).astype(np.int64), times))
    seen = history.sightings(np.zeros(1, np.int64))
    assert (seen.labels.tolist(), seen.times.tolist()) == ([0, 1], [399, 300])
    assert np.exp(seen.gaps) == pytest.approx([1, 100])


def test_weighted_moments_give_the_true_share_of_time_before_a_target():
    past = past_of([("a", "tick", 0), ("a", "fail", 50_000), ("a", "fail", 50_005), ("a", "tick", 100_010)])
    sequences, times, weights = past.sample(marks(past, "fail"), 10 * SECOND, 8000, np.random.default_rng(0))
    before = past.waits(marks(past, "fail"), sequences, times) <= 10 * SECOND
    assert before.mean() > 0.2
    assert np.average(before, weights=weights) == pytest.approx(15 / 100_000, rel=0.05)
    assert times.max() <= 100_000 * SECOND


def test_no_moment_is_taken_from_a_retired_key_and_one_that_returns_remembers_nothing():
    events = [("a", "tick", 0), ("a", "fail", 20), ("a", "tick", 500), ("a", "tick", 1000)]
    past = past_of(events, end_label="fail", key_ttl="100s")
    times = past.sample(marks(past, "fail"), 10 * SECOND, 1000, np.random.default_rng(0)).times / SECOND
    assert set(np.digitize(times, [0, 20, 500, 600])) == {1, 3}
    assert past.lives.rows.tolist() == [0, 0, 1, 2]


def test_runs_to_failure_can_be_learned_from():
    lives = np.random.default_rng(0).integers(100, 1000, 60)
    steps = [
        (f"unit-{life}", label, t) for life in lives for label, t in [("on", 0), ("hot", life), ("fail", life + 5)]
    ]
    estimator = learn(past_of(steps, open_ended=False), Question("fail", 10 * SECOND), "UTC", 0)
    assert estimator.base_rate == pytest.approx(10 / (lives.mean() + 5), rel=0.2)


@pytest.mark.parametrize(
    ("lags", "period"),
    [
        (lambda rng: 360 * rng.integers(1, 9, 200), 360),
        (lambda rng: 1 + rng.exponential(1500, 200).astype(int), 0),
        (lambda rng: np.r_[np.full(150, 360), rng.integers(1, 5000, 50)], 0),
    ],
    ids=["service interval", "no pattern", "one fixed delay"],
)
def test_a_cycle_is_found_only_where_there_is_one(lags, period):
    pairs = enumerate(lags(np.random.default_rng(0)))
    past = past_of(
        [(f"unit-{key}", label, t) for key, lag in pairs for label, t in [("mend", key), ("fail", key + lag)]]
    )
    assert find_cycle(past, marks(past, "fail"), marks(past, "mend"), 48 * SECOND) == period * SECOND


def test_trees_give_back_the_chances_that_they_were_shown():
    rng = np.random.default_rng(0)
    features = rng.integers(4, size=(20_000, 2)).astype(np.float32)
    chances = np.where((features[:, 0] > 1) & (features[:, 1] == 0), 0.8, 0.1)
    trees = grow(Examples(features, rng.random(len(features)) < chances, np.ones(len(features))), seed=0, count=150)
    assert -np.expm1(-trees.hazards(features)) == pytest.approx(chances, abs=0.04)


def test_a_few_labels_are_watched_among_thousands():
    rng, events = np.random.default_rng(0), machine_events(keys=15)
    noise = [(f"machine-{rng.integers(15)}", f"code-{index}", int(rng.integers(1000)) * HOUR) for index in range(3000)]
    estimator = learn(past_of(events + noise), Question("fail", 8 * HOUR * SECOND), "UTC", 0)
    assert len(estimator.features.labels) == 32
    assert {"knock", "leak"} <= set(estimator.features.labels)


def test_a_target_that_always_follows_is_near_certain():
    events = [(key, "fail", second) for second in range(0, 1000, 5) for key in "ab"]
    risks = feed(
        serving(fit_on(events, "poisson", target="fail", horizon="1m"), target="fail", horizon="1m"), events
    ).risks
    assert risks["p"].min() > 0.99


def test_learning_is_repeatable(machine_model):
    assert fit_on(machine_events(seed=1), "poisson", **ASKED).version == machine_model.version


def test_a_few_targets_are_enough_to_rank_and_none_leave_an_earlier_estimator_in_place(machine_model):
    notes, asked = [], {"target": "fail*", "horizon": "8h"}
    events = [(key, "tick", hour * HOUR) for key in "abc" for hour in range(0, 900, 7)]
    assert with_risks(machine_model, to_log(events), make_settings(**asked), SILENT).risks == machine_model.risks
    events += [("a", "fail", hour * HOUR) for hour in (100, 300, 310, 880)] + [("b", "fail", 200 * HOUR)]
    fitted = with_risks(machine_model, to_log(events), make_settings(**asked), Feedback(SILENT.progress, notes.append))
    assert ["only 5 targets" in note for note in notes] == [True, False]
    assert "raises an alert at" in notes[1]
    risks = feed(serving(fitted, **asked), sorted(events, key=lambda event: event[2])).risks.filter(t=890 * HOUR)
    assert risks["p"][0] > risks["p"][1] > risks["p"][2]


def test_a_mistyped_target_is_refused_unless_nobody_is_there_to_correct_it():
    settings = make_settings(model="poisson", target="nock", horizon="1h")
    log = build_log(coded(machine_events(keys=2)), settings, dated=False)
    with pytest.raises(InputError, match="did you mean 'knock'"):
        train(log, settings)
    fitted = train(log, settings, unattended=True)
    assert 0 < feed(serving(fitted, target="nock", horizon="1h"), [("a", "tick", 0)]).risks["p"].item() < 0.001


def test_a_saved_model_says_which_risks_it_has_not_learned(machine_model, caplog):
    with caplog.at_level(logging.WARNING):
        feedback = Feedback(SILENT.progress, SILENT.note, logging.getLogger().warning)
    check_risks(machine_model, make_settings(target="fail*", horizon=["8h", "1d"]), NO_FLEET, feedback)
    assert ["fail* within 24 h" in message for message in caplog.messages] == [True]


def test_retraining_takes_the_newer_estimator_unless_learning_afresh_is_clearly_worse(machine_model):
    swap, settings = {"knock": "tick", "tick": "knock"}, make_settings(**ASKED)
    events = machine_events(seed=5)
    misleading = [(key, swap.get(label, label) if t < 500 * HOUR else label, t) for key, label, t in events]
    challenger = fit_on(machine_events(keys=10), "poisson", **ASKED)
    for past, chosen in (events, challenger), (misleading, machine_model):
        window = Window(coded(past), 1.0, 1_000 * HOUR * SECOND, False, [], set())
        (risk,) = renewed_risks(machine_model, challenger, window, 0, settings).values()
        assert risk is next(iter(chosen.risks.values()))
