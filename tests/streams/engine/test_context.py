"""Events of linked keys are history for a key, and nothing else."""

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import NEVER
from foreshock.domain.coded import CONTEXT, OWN
from foreshock.models.derived.evaluation import evaluate
from foreshock.models.derived.likelihood import likelihood
from foreshock.settings import make_settings
from foreshock.streams.alerting.evidence import LASTING
from foreshock.streams.engine.inputs import Activation, EventBatch, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.state.fleet_index import MOST_LINKS, with_context
from foreshock.streams.training.logs import build_log
from tests.networks import KEYS, RING, ring_events, ring_model
from tests.streaming import Both, feed, firing, fit_on, fleet_of, play, to_table, without

UNSEEN = ring_events(2, span=60_000)


def log_for(fitted, events=UNSEEN):
    return build_log(with_context(to_table(events), RING), make_settings(), False, fitted.model.basis)


def test_an_event_is_copied_to_linked_keys_but_not_to_or_from_a_hub():
    star = [("hub", f"leaf{number}") for number in range(MOST_LINKS + 1)]
    events = to_table([("leaf0", "x", 1), ("hub", "y", 2), ("alone", "z", 3)])
    routed = with_context(events, fleet_of([*star, ("leaf0", "leaf1")])).table()
    expected = [("leaf0", "x", OWN), ("leaf1", "x", CONTEXT), ("hub", "y", OWN), ("alone", "z", OWN)]
    assert routed.select("key", "label", "kind").rows() == expected


@pytest.mark.parametrize("name", ["pgem", "pcim", "hawkes", "nhp"])
def test_every_family_learns_what_neighbours_do_and_scores_only_a_keys_own_events(name):
    if name == "nhp":
        pytest.importorskip("torch")
    linked, alone = ring_model(name), fit_on(ring_events(1), "pgem")
    found = evaluate(linked.model, log_for(linked))
    assert found.events == len(UNSEEN) - len(KEYS)
    assert found.log_likelihood > evaluate(alone.model, log_for(alone)).log_likelihood + 0.5
    assert likelihood(linked.model, log_for(linked)).integrals.mean() == pytest.approx(1, abs=0.15)


def test_the_graph_and_because_name_the_linked_label():
    assert [
        edge[:2] for edge in ring_model().model.edges() if edge.selected and edge.sign > 0 and edge.score > 100
    ] == [("down on a linked key", "reroute")]
    events = [*UNSEEN, ("n05", "down", 30_000), *(("n06", "reroute", 30_001 + n / 4) for n in range(12))]
    alert = firing(feed(Both(ring_model(), RING), events), key="n06", kind="burst").row(0, named=True)
    assert "down on a linked key" in [cause["label"] for cause in alert["because"]]


def test_a_stream_adds_up_the_same_integrals_as_the_finished_log(monkeypatch):
    seen, fitted = [], ring_model()
    processor = Processor(make_settings())
    monkeypatch.setattr(processor.watch.detectors["burst"], "inspect", lambda sight: seen.append(sight.own))
    play(processor, Activation(fitted, quiet=True))
    events = with_context(to_table(UNSEEN), RING)
    play(processor, EventBatch(events, False), Watermark(int(events.times[-1]) + 1))
    streamed = np.sort(np.concatenate([own.scores.integral[own.previous != NEVER] for own in seen]))
    assert streamed == pytest.approx(np.sort(likelihood(fitted.model, log_for(fitted)).integrals))


def test_context_starts_no_key_and_ends_no_silence():
    both = Both(ring_model(), RING, forecast_every="event")
    events = [event for event in without(UNSEEN, "n20", 20_000, 50_000) if event[0] != "n10"]
    records = feed(both, events)
    assert (both.processors[0].counts["admitted"], both.processors[0].counts["events"]) == (39, len(events))
    assert records.forecasts.height == len(events)
    silence = records.alerts.filter(pl.col("t").is_between(20_000, 56_000), key="n20", kind="silence")
    assert silence["status"].to_list() == ["firing", "resolved"]
    assert silence["t"][1] == next(t for key, _, t in events if key == "n20" and t >= 50_000)


def test_a_wait_is_judged_once_however_many_events_come_at_its_end(monkeypatch):
    processor, found = Processor(make_settings()), []
    silence = processor.watch.detectors["silence"]
    monkeypatch.setattr(silence, "inspect", lambda sight, inspect=silence.inspect: found.append(inspect(sight)))
    play(processor, Activation(ring_model()))
    events = without(UNSEEN, "n20", 20_000, 50_000)
    doubled = with_context(to_table([*events, *(event for event in events if event[0] == "n21")]), RING)
    play(processor, EventBatch(doubled, False), Watermark(int(doubled.times[-1]) + 1))
    rungs = np.hstack([np.array([each.rows, each.times])[:, each.phases == LASTING] for each in found if each])
    assert rungs.shape == np.unique(rungs, axis=1).shape and rungs.size
