"""The neural challenger of a retraining."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.connectors.store import Store
from foreshock.models.neural import workload
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation
from foreshock.streams.store.challenges import Challenges
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard
from foreshock.streams.training import forecast_gate, network_challenge
from foreshock.streams.training.attempt import Job, attempt
from foreshock.streams.training.forecast_gate import ForecastVerdict, Loss
from foreshock.streams.training.network_challenge import challenge
from foreshock.streams.training.scheduling import live_schedule
from tests.commands import command
from tests.logs import to_log
from tests.streaming import batches, fit_on

EVERY, KEYS = 1_000, 30
"""An interval holds about 3,000 events."""


@cache
def world(regular_until):
    """Each wait is much like the one before, which no rule can know. Later, events come at random."""
    rng, events = np.random.default_rng(0), []
    for key in range(KEYS):
        time, pace = rng.uniform(0, 10), 0.0
        while time < 12 * EVERY:
            events.append((f"unit-{key}", "ab"[rng.integers(2)], time))
            pace = 0.95 * pace + rng.normal(0, 0.25)
            time += 7 * np.exp(pace) if time < regular_until * EVERY else rng.exponential(10)
    return sorted(events, key=lambda event: event[2])


class Deployment:
    def __init__(self, folder, regular_until=99):
        self.options = {"retrain_every": f"{EVERY}s", "retrain_window": f"{4 * EVERY}s", "forecast_every": "event"}
        settings, self.store, events = make_settings(**self.options), Store(folder), world(regular_until)
        self.registry, first = Registry(self.store), first_model(regular_until)
        self.registry.start_with(first, "warm-up")
        shard = Shard(settings.changed(forecast_every="never"), live_schedule(settings), self.store, 0, 1)
        list(shard.apply(Activation(first, 1), *batches(events, until=12 * EVERY)))
        shard.archive.cut()

    def retrain(self, interval, trigger="schedule", **options):
        """What became of the network."""
        job = Job(trigger, interval * EVERY * SECOND, EVERY * SECOND)
        outcomes = []
        with patch(
            f"{attempt.__module__}.challenge", lambda *a, **k: outcomes.append(challenge(*a, **k)) or outcomes[0]
        ):
            self.result = attempt(job, make_settings(**self.options | options), self.store)
        return outcomes[0].state or None

    @property
    def serving(self):
        return self.registry.load(self.registry.serving().version)


@cache
def first_model(regular_until):
    return fit_on([event for event in world(regular_until) if event[2] < 2 * EVERY], "auto")


@pytest.fixture
def starts(monkeypatch):
    """Training is short. This lists the network that each one began from."""
    pytest.importorskip("torch")
    learn, starts = network_challenge.learn_network, []
    monkeypatch.setattr(workload, "_STEPS", (40, 40))
    monkeypatch.setattr(workload, "_CPU", workload._CPU._replace(large_log_epochs=0))
    monkeypatch.setattr(network_challenge, "learn_network", lambda s, *rest: starts.append(s) or learn(s, *rest))
    return starts


def test_it_is_promoted_where_it_helps_and_demoted_once_it_does_not(tmp_path, starts):
    deployment = Deployment(tmp_path, regular_until=5)
    assert (deployment.retrain(4), deployment.result.outcome) == ("promoted", "promoted")
    waits, labels = deployment.registry.decision(deployment.result.version)["neural"]["losses"]
    # Under the true law, the pinball loss is the spread times the mean of the normal density at the quantiles.
    assert (waits["network"], labels["network"]) == pytest.approx((0.25 * 0.25, 0.5), rel=0.2)
    assert "a neural model now gives the forecasts: waits" in deployment.result.detail
    assert "+ neural" in command("models", "list", "--store", tmp_path)
    assert "Forecasts: a neural model now" in command("models", "show", "--store", tmp_path)
    assert deployment.serving.model.edges() is not None

    assert (deployment.retrain(5), len(starts)) == ("kept", 3)
    assert [start is None for start in starts] == [True, False, False]
    deployment.retrain(9)
    assert deployment.serving.network is None
    assert "the neural model no longer gives the forecasts" in deployment.result.detail


def test_one_that_loses_is_tried_ever_less_often_from_its_last_weights(tmp_path, starts):
    deployment = Deployment(tmp_path, regular_until=0)
    tried = [interval for interval in range(4, 11) if deployment.retrain(interval) == "refused"]
    assert (tried, deployment.serving.network) == ([4, 6, 10], None)
    assert [start is None for start in starts] == [True, False, False]
    assert (deployment.retrain(11), deployment.retrain(12, "request")) == ("not tried", "refused")
    assert len(deployment.store.list("training/challenges")) == 2


def test_a_training_that_is_begun_again_gives_the_same_model(tmp_path, starts):
    deployment, versions = Deployment(tmp_path), set()
    for _ in range(2):
        deployment.retrain(4)
        versions.add(deployment.serving.version)
        deployment.store.remove("serving/0000000002.json")
    assert len(versions) == 1

    deployment.retrain(4)
    deployment.retrain(5, neural_forecasts="never")
    assert deployment.serving.network is None and "--neural-forecasts is never" in deployment.result.detail


@pytest.mark.parametrize(
    "options",
    [
        {"neural_forecasts": "never"},
        {"forecast_every": "never"},
        {"forbid": "a->b"},
        {"retrain_window": "3000s"},
        {"model": "poisson"},
    ],
)
def test_it_is_not_tried(tmp_path, starts, options):
    deployment = Deployment(tmp_path)
    assert deployment.retrain(4, **options) == (None if "model" in options else "not tried")
    assert not starts and "neural" not in deployment.result.detail


def test_without_torch_nothing_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr("foreshock.models.registry.find_spec", lambda _: None)
    deployment = Deployment(tmp_path)
    assert deployment.retrain(4) is None and "neural" not in deployment.result.detail
    assert deployment.store.list("training") == []


def test_a_network_that_cannot_be_trained_stops_no_retraining(tmp_path, starts, monkeypatch):
    def failing(error):
        def learn(*_):
            raise error

        monkeypatch.setattr(network_challenge, "learn_network", learn)

    deployment = Deployment(tmp_path)
    failing(RuntimeError("CUDA out of memory"))
    assert deployment.retrain(4) == "refused" and "CUDA out of memory" in deployment.result.detail
    failing(SystemExit(9))
    with pytest.raises(SystemExit):
        deployment.retrain(6)
    assert Challenges(deployment.store, 7 * EVERY * SECOND).latest().defeats == 2
    assert deployment.retrain(7) == "not tried"


@pytest.mark.parametrize(
    ("waits", "labels", "promoted", "kept"),
    [
        ((0.10, 0.01), (0.00, 0.01), True, True),
        ((0.10, 0.05), (0.00, 0.01), False, True),
        ((0.015, 0.001), (0.00, 0.01), False, True),
        ((0.005, 0.001), (0.00, 0.01), False, False),
        ((0.30, 0.01), (-0.05, 0.01), False, False),
        ((0.03, 0.01), (-0.10, 0.08), False, False),
    ],
)
def test_the_rule_by_gain_and_standard_error(waits, labels, promoted, kept):
    verdict = ForecastVerdict(1_000, tuple(Loss("", 1, 1 - gain, error) for gain, error in (waits, labels)))
    assert (verdict.passed(serving=False), verdict.passed(serving=True)) == (promoted, kept)


def test_a_forecast_is_held_against_what_followed_it_up_to_the_end_of_the_log():
    log = to_log([("k", "a", 0), ("k", "a", 10), ("k", "b", 10)], end=110 * SECOND, resolution=SECOND)
    outcomes = forecast_gate._outcomes(replace(log, keys=np.array(["k"], object)))
    said = {"p10": [1.0, 1.0], "p50": [10.0, None], "p90": [100.0, None], "label": ["b", "a"]}
    judged = outcomes.hstack(pl.DataFrame(said))
    assert judged.select("waited", "came").rows() == [(10, ["a", "b"]), (100, None)]
    assert forecast_gate._misses(judged)[0] == 0
    assert forecast_gate._wait_losses(judged, 1) == pytest.approx([0.2 * np.log(10) / 3, 0.1 * np.log(100) / 3])
