import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import DAY, FOREVER, NEVER, SECOND
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.domain.mutes import Mute
from foreshock.models.contract import FitOptions
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.registry import model_class
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, Mutes
from foreshock.streams.store.registry import Attempt, Registry
from foreshock.streams.store.shard import Shard
from foreshock.streams.training import logs
from foreshock.streams.training.attempt import Job, attempt
from foreshock.streams.training.change import find_change
from foreshock.streams.training.gate import Verdict
from foreshock.streams.training.scheduling import live_schedule
from foreshock.streams.training.trainer import Trainer
from foreshock.streams.training.triggers import Triggers
from foreshock.streams.training.window import Window
from tests.logs import chain_events, to_log
from tests.streaming import batches, burst, chain_model, feed, serving, to_table

START, END = 60_000, 120_000


@cache
def same_world():
    return [(key, label, START + seconds) for key, label, seconds in chain_events(20, END - START, seed=7)]


def changed_world():
    """Ticks now bring fires, and sparks do not."""
    swap = {"tick": "spark", "spark": "tick"}
    return [(key, swap.get(label, label), seconds) for key, label, seconds in same_world()]


def strangers(labels):
    """Events with labels that the model lacks, too few to move its likelihood."""
    return [(f"unit-{n % 20}", label, START + 1_000 * (n + 1)) for n, label in enumerate(labels)]


class Deployment:
    """A store whose snapshots hold these events, as a shard that served `chain_model` archived them."""

    def __init__(self, folder, events, mutes=(), **options):
        self.settings = make_settings(**{"model": "pgem", "retrain_every": "1d", "forecast_every": "never"} | options)
        self.store, self.schedule = Store(folder), live_schedule(self.settings)
        self.registry = Registry(self.store)
        self.registry.start_with(chain_model(), "given")
        shard = self.shard = Shard(self.settings, self.schedule, self.store, 0, 1)
        inputs = batches(events, range(1_000, len(events), 1_000), until=END)
        list(shard.apply(Activation(chain_model(), 1), Mutes(mutes), *inputs))
        shard.archive.cut()
        self.job = Job("request", END * SECOND, DAY)

    def attempt(self):
        return attempt(self.job, self.settings, self.store)

    def trainer(self):
        return Trainer(self.registry, self.settings, self.schedule)

    def trigger(self):
        job = Triggers(self.registry, self.settings, self.schedule).due()
        return job and job.trigger


def test_snapshots_hold_each_event_once_and_the_times_that_were_alerting(tmp_path):
    events = [*same_world(), *burst("unit-1", 90_000)]
    window = Window.read(Snapshots(Deployment(tmp_path, events).store), NEVER, END * SECOND)
    assert window.events.table().equals(to_table(events))
    assert any(key == "unit-1" and a <= 90_002 * SECOND and b >= 90_028 * SECOND for key, a, b in window.alerting)


def test_a_backlog_that_comes_in_one_step_is_archived_at_once(tmp_path):
    settings, store = make_settings(snapshot_every="1h"), Store(tmp_path)
    shard = Shard(settings, live_schedule(settings), store, 0, 1)
    list(shard.apply(*batches(same_world(), until=END)))
    assert [manifest.events for manifest in Snapshots(store).manifests()] == [len(same_world())]


def test_snapshots_older_than_the_retention_are_removed(tmp_path):
    Deployment(tmp_path, same_world(), snapshot_every="1h", snapshot_retention="5h")
    oldest = pl.read_parquet(tmp_path / "snapshots" / "*.parquet")["time"].min().total_seconds()
    assert END - 8 * 3_600 < oldest < END - 5 * 3_600


def test_a_better_challenger_is_promoted_with_the_gates_figures_and_the_changed_edges(tmp_path):
    deployment = Deployment(tmp_path, changed_world(), false_alarms="0.00001")
    result = deployment.attempt()
    decision = deployment.registry.decision(result.version)
    assert (result.outcome, deployment.registry.serving().version) == ("promoted", result.version)
    assert decision["gain"] > 10 * decision["standard_error"]
    assert decision["judged_since"] < deployment.registry.load(result.version).origin.until == END * SECOND - 1
    assert (["tick", "fire"] in decision["graph"]["added"], decision["graph"]["removed"]) == (True, [["spark", "fire"]])


@pytest.mark.parametrize("model", ["pgem", "hawkes"])
def test_a_change_in_the_last_tenth_of_the_window_is_found_and_learned_in_full(tmp_path, model):
    extra = [(key, label, 114_000 + t) for key, label, t in chain_events(20, 6_000, seed=8) if label == "tick"]
    deployment = Deployment(tmp_path, [*same_world(), *extra], candidate=model, false_alarms="1e-9")
    result = deployment.attempt()
    decision, learned = deployment.registry.decision(result.version), deployment.registry.load(result.version).model
    assert result.outcome == "promoted"
    assert decision["change"] / SECOND == pytest.approx(114_000, abs=600)
    doubled = to_log([event for seed in (1, 2) for event in chain_events(seed=seed) if seed == 1 or event[1] == "tick"])
    assert likelihood(learned, doubled).integrals.mean() == pytest.approx(1, abs=0.07)


def test_no_change_is_found_in_a_steady_stream():
    for seed in range(20):
        assert find_change(chain_model().model, to_log(chain_events(seed=seed))) is None


@pytest.mark.parametrize(
    ("gain", "error", "passed", "rule"),
    [
        (0.05, 0.01, True, "clearly better"),
        (0.02, 0.01, False, "no better beyond noise"),
        (-0.05, 0.01, False, "clearly worse"),
        (0.001, 0.0001, False, "better by less than the 0.002"),
    ],
)
def test_the_gate_says_which_rule_decided(gain, error, passed, rule):
    verdict = Verdict(1_000, -5, -5 + gain, error)
    assert (verdict.passed, str(verdict).startswith(rule)) == (passed, True)


@pytest.mark.parametrize("option", ["forbid", "require"])
def test_an_edge_may_name_a_label_that_the_window_lacks(tmp_path, option):
    assert Deployment(tmp_path, changed_world(), **{option: "gone->fire"}).attempt().outcome == "promoted"


def test_trouble_that_became_the_new_normal_is_learned_from(tmp_path):
    busier = [("unit-1", "tick", 70_000 + t) for _, label, t in chain_events(8, 50_000, seed=4) if label == "tick"]
    snapshots = Snapshots(Deployment(tmp_path, [*same_world(), *busier], snapshot_every="1h").store)
    assert any(key == "unit-1" and b - a > 5_000 * SECOND for m in snapshots.manifests() for key, a, b in m.alerting)
    window = Window.read(snapshots, NEVER, END * SECOND)
    assert window.log(make_settings(), incidents=False).scored.sum() > 0.98 * len(window.events)


def test_a_change_that_keeps_the_whole_fleet_alerting_is_learned_once_it_has_lasted(tmp_path):
    echoes = [(key, "fire", t + 5) for key, label, t in same_world() if label == "tick" and t > 110_000]
    deployment = Deployment(tmp_path, [*same_world(), *echoes])
    result = attempt(Job("request", END * SECOND, 10_000 * SECOND), deployment.settings, deployment.store)
    assert result.outcome == "promoted"
    assert ["tick", "fire"] in deployment.registry.decision(result.version)["graph"]["added"]


def test_a_mute_that_was_removed_keeps_nothing_out(tmp_path):
    deployment = Deployment(tmp_path, same_world(), (Mute("id", 70_000 * SECOND, 20_000 * SECOND),))
    assert Window.read(Snapshots(deployment.store), NEVER, FOREVER).mutes
    list(deployment.shard.apply(Mutes(())))
    deployment.shard.archive.cut()
    assert not Window.read(Snapshots(deployment.store), NEVER, FOREVER).mutes


def sampled(tables):
    sample, coverage = logs.sample_keys(map(CodedEvents.of, tables))
    return sample.table(), coverage


def test_past_the_cap_whole_keys_are_sampled_and_the_span_stays(monkeypatch):
    monkeypatch.setattr(logs, "MOST_EVENTS", 5_000)
    events = to_table(chain_events(keys=200))
    sample, coverage = sampled(events.iter_slices(3_000))
    assert 4_700 < sample.height <= 5_000
    assert sample.equals(events.filter(pl.col("key").is_in(sample["key"].implode())))
    assert coverage == pytest.approx(sample.height / events.height, rel=0.05)


def test_a_log_of_very_many_keys_is_sampled_however_few_its_events(monkeypatch):
    monkeypatch.setattr(logs, "MOST_KEYS", 50)
    sample, coverage = sampled([to_table([(f"job-{n}", "start", n) for n in range(1_000)])])
    assert (sample.height, coverage) == (50, 0.05)


def test_only_the_first_model_and_the_latest_stay_in_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr("foreshock.streams.store.registry.KEPT", 2)
    registry = Registry(Store(tmp_path))
    models = [replace(chain_model(), prior_shape=shape) for shape in range(1, 10)]
    for turn, fitted in enumerate(models[:-1]):
        registry.add(fitted, {"judged_until": turn})
        if promoted := turn % 2 == 0:
            registry.serve(fitted.version, "schedule", registry.serving())
        registry.record(Attempt(turn, "schedule", "promoted" if promoted else "refused", "", fitted.version))
    registry.add(models[-1], {"judged_until": 8})
    registry.prune()
    kept = sorted(models[turn].version for turn in (0, 4, 6, 7, 8))
    assert sorted(folder.name for folder in (tmp_path / "models").iterdir()) == kept
    assert registry.earlier_version() == models[4].version


def test_past_the_cap_a_few_busy_keys_all_stay_with_their_latest_events(monkeypatch):
    monkeypatch.setattr(logs, "MOST_EVENTS", 500)
    events = to_table(chain_events(keys=12))
    sample, coverage = sampled(events.iter_slices(300))
    assert (sample.equals(events.tail(500)), coverage) == (True, 1)


@pytest.mark.parametrize(("candidate", "gains"), [("poisson", (-9, -0.1)), ("pgem", (-0.02, 0.02))])
def test_a_challenger_that_is_worse_or_no_better_is_refused(tmp_path, candidate, gains):
    deployment = Deployment(tmp_path, same_world(), candidate=candidate)
    result = deployment.attempt()
    assert (result.outcome, deployment.registry.serving().version) == ("refused", chain_model().version)
    assert gains[0] < deployment.registry.decision(result.version)["gain"] < gains[1]


def test_a_champion_that_stays_takes_the_challengers_risks(tmp_path):
    deployment = Deployment(tmp_path, same_world(), candidate="poisson", target="fire", horizon="10s", risk_every="1d")
    result = deployment.attempt()
    assert (result.outcome, "new risks alone" in result.detail) == ("promoted", True)
    served = deployment.registry.load(deployment.registry.serving().version)
    assert (served.model.name, len(served.risks)) == ("pgem", 1)


def test_a_held_model_is_not_replaced(tmp_path):
    deployment = Deployment(tmp_path, changed_world())
    deployment.registry.serve(chain_model().version, "rollback", deployment.registry.serving(), held=True)
    assert (deployment.trigger(), deployment.attempt().outcome) == (None, "refused")
    assert deployment.registry.serving().version == chain_model().version


def test_two_trainers_at_once_promote_once(tmp_path):
    deployment = Deployment(tmp_path, changed_world())
    with ThreadPoolExecutor() as threads:
        outcomes = sorted(result.outcome for result in threads.map(Deployment.attempt, [deployment] * 2))
    assert (outcomes, len(deployment.registry.history())) == (["promoted", "refused"], 2)


@pytest.mark.parametrize("rounds", [(62_000, 95_000), range(62_000, 104_000, 10_000)], ids=["twice", "five times"])
def test_an_incident_that_is_repeated_after_retraining_still_alerts_promptly(tmp_path, rounds):
    past = [event for start in rounds for key in range(12) for event in burst(f"unit-{key}", start + key, count=30)]
    deployment = Deployment(tmp_path, [*same_world(), *past])
    retrained = deployment.registry.load(deployment.attempt().version)
    again = [*chain_events(), *burst("unit-1", 6_000, count=30)]
    before, after = (
        feed(serving(fitted), again).alerts.filter(pl.col("t") > 6_000, key="unit-1", kind="burst")
        for fitted in (chain_model(), retrained)
    )
    assert after["t"][0] <= before["t"][0] + 10
    assert after["score"][1] > after["score"][0]


def test_the_short_waits_with_which_a_log_of_many_keys_begins_are_no_change():
    rng = np.random.default_rng(0)
    events = [(f"unit-{key}", "tick", t) for key in range(2_000) for t in rng.uniform(0, 10_000, rng.poisson(50))]
    assert find_change(model_class("poisson").fit(log := to_log(events), FitOptions()), log) is None


def test_a_trial_that_is_refused_is_made_a_whole_model_only_if_it_was_asked_for(tmp_path):
    deployment = Deployment(tmp_path, same_world())
    deployment.attempt()
    later = [(key, label, END + seconds) for key, label, seconds in chain_events(20, 20_000, seed=8)]
    list(deployment.shard.apply(*batches(later, until=END + 20_000)))
    deployment.shard.archive.cut()
    versions, found = set(deployment.registry.versions()), []
    for trigger in "schedule", "request":
        deployment.job = Job(trigger, (END + 20_000) * SECOND, DAY)
        found.append(deployment.attempt())
    assert [(each.outcome, each.version is None) for each in found] == [("refused", True), ("refused", False)]
    assert set(deployment.registry.versions()) - versions == {found[1].version} and found[0].detail == found[1].detail


def test_what_was_muted_is_left_out_of_retraining_but_for_target_events(tmp_path):
    mute = Mute("id", 70_000 * SECOND, 20_000 * SECOND, key="unit-*")
    events = [*same_world(), ("unit-0", "failure", 80_000)]
    window = Window.read(Snapshots(Deployment(tmp_path, events, (mute,)).store), NEVER, END * SECOND)
    log = window.log(make_settings(target="fail*", horizon="1h"), incidents=True)
    muted = log.scored & (log.times >= mute.start) & (log.times < mute.start + mute.length)
    assert muted.sum() == sum(key == "unit-0" and 70_000 <= t < 90_000 for key, _, t in events)


@pytest.mark.parametrize(
    ("world", "every", "trigger"),
    [
        (same_world, "1d", None),
        (same_world, "10h", "schedule"),
        (changed_world, "1d", "drift"),
        (lambda: same_world() + strangers(["blaze"] * 20), "1d", "new-labels"),
        (lambda: same_world() + strangers(["blaze"] * 19), "1d", None),
        (lambda: same_world() + strangers([f"blaze-{n % 20}" for n in range(40)]), "1d", None),
    ],
)
def test_triggers(tmp_path, world, every, trigger):
    deployment = Deployment(tmp_path, world(), retrain_every=every)
    assert deployment.trigger() == trigger
    deployment.registry.requested = True
    assert deployment.trigger() == "request"


def test_a_training_that_is_killed_or_too_slow_is_recorded_and_changes_nothing(tmp_path):
    deployment = Deployment(tmp_path, changed_world(), retrain_timeout="100ms")
    trainer = deployment.trainer()
    trainer.start(deployment.job)
    assert "longer than --retrain-timeout" in trainer.wait().detail
    trainer.start(deployment.job)
    os.kill(trainer._running.process.pid, signal.SIGKILL)
    assert "killed by signal 9" in trainer.wait().detail
    assert [result.outcome for result in deployment.registry.attempts()] == ["failed"]
    assert deployment.registry.serving().version == chain_model().version


def test_a_fit_that_is_not_finite_is_an_error_and_never_a_model(tmp_path, monkeypatch):
    deployment, kind = Deployment(tmp_path, changed_world(), candidate="poisson"), type(chain_model("poisson").model)
    monkeypatch.setattr(kind, "integral", lambda self, state, times: times * float("nan"))
    with pytest.raises(ForeshockError, match="not finite"):
        deployment.attempt()
    assert deployment.registry.versions() == [chain_model().version]
