"""A network that forecasts beside the model. It is a stored one, so these tests need no PyTorch."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import foreshock
from foreshock.basics.durations import SECOND
from foreshock.domain.records import merge
from foreshock.models.contract import Parts
from foreshock.models.log import Batch
from foreshock.streams.engine.inputs import Activation, EventBatch
from foreshock.streams.store.model_folders import load_model, save_model
from tests.logs import chain_events
from tests.streaming import burst, chain_model, coded, eventful, feed, play, resumed, serving, write_log

OPTIONS = {"forecast_every": "event", "count_over": "10m", "false_alarms": "0.0001"}


@cache
def network():
    return load_model(Path(__file__).parents[2] / "formats/3/models/neural").model


def paired():
    return replace(chain_model(), network=network())


def played(fitted, then=None, cuts=()):
    """With a pause at 10,000 s, at which `then` gives the processor that goes on."""
    processor = serving(fitted, **OPTIONS)
    events = [*eventful(), ("unit-4", "spark", 15_999), *burst("unit-4", 16_000, "fire", 40)]
    events += [("unit-5", "spark", 17_000), *(("unit-5", "fire", 17_000.5 + step / 10) for step in range(40))]
    before = feed(processor, [event for event in events if event[2] < 10_000], cuts, until=10_000)
    after = feed(then(processor) if then else processor, [event for event in events if event[2] >= 10_000], cuts)
    return before, after


def swap_to(fitted):
    return lambda processor: (play(processor, Activation(fitted)), processor)[1]


def test_it_gives_the_forecasts_and_changes_no_alert():
    alone, beside = merge(played(chain_model())), merge(played(paired()))
    assert len(alone.alerts) > 4 and alone.alerts["roots"].list.len().sum() > 0
    assert alone.alerts["because"].list.len().sum() > 0
    assert_frame_equal(beside.alerts.drop("model"), alone.alerts.drop("model"))
    assert not beside.counts.drop("model").equals(alone.counts.drop("model"))

    events = chain_events(keys=1)
    said = feed(serving(paired(), forecast_every="event", half_life="never"), events).forecasts
    codes = np.array([network().basis.names.index(label) for _, label, _ in events])
    batch = Batch(0 * codes, codes, np.array([round(t * 1000) * SECOND // 1000 for *_, t in events]))
    kept = network().advance(network().new_state(1), batch, codes >= 0).kept
    own = network().forecast(kept, np.ones(len(kept)), 1)
    assert said["wait"].struct["p50"].to_numpy() == pytest.approx(own.waits[:, 1], rel=1e-4)


@pytest.mark.parametrize("first, second", [(chain_model, paired), (paired, chain_model)])
def test_its_coming_and_going_changes_no_alert(first, second):
    swapped, steady = played(first(), swap_to(second()))[1], played(first())[1]
    assert_frame_equal(swapped.alerts.drop("model"), steady.alerts.drop("model"))
    assert swapped.forecasts["id"].equals(steady.forecasts["id"])
    assert not swapped.forecasts["next"].equals(steady.forecasts["next"])


def test_neither_batches_nor_a_checkpoint_nor_its_files_change_a_record(tmp_path):
    save_model(paired(), tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    whole = merge(played(paired()))
    cut = merge(played(loaded, lambda processor: resumed(processor, loaded, **OPTIONS), range(7, 700, 31)))
    for kind in "forecasts", "counts", "alerts":
        assert_frame_equal(getattr(cut, kind), getattr(whole, kind), check_exact=True)


def test_new_risks_leave_its_state_alone_and_a_new_network_keeps_the_habits():
    def state(fitted):
        processor = serving(paired())
        feed(processor, chain_events())
        play(processor, Activation(fitted))
        return processor.states.columns["network"][processor.states.keys.live_rows()]

    fields, arrays = network().to_parts()
    weights = {name: array * 1.01 for name, array in arrays.items()}
    retrained = replace(paired(), network=network().from_parts(network().basis, Parts(fields, weights)))
    before, habits = state(paired()), 2 * (3 + 16)
    assert np.array_equal(state(replace(paired(), risks={"fire": Parts({}, {})})), before)
    assert np.array_equal(state(retrained)[:, -habits:], before[:, -habits:])
    assert not np.array_equal(state(retrained)[:, :-habits], before[:, :-habits])


@pytest.mark.parametrize("seconds", [50, 150], ids=["out of order", "in order"])
def test_late_events_reach_it(seconds):
    def next_forecast(*late):
        processor = serving(paired(), forecast_every="event", half_life="never")
        feed(processor, [("unit-0", "tick", 0), ("unit-0", "tick", 100)], until=200)
        play(processor, *late)
        return feed(processor, [("unit-0", "tick", 201)]).forecasts["wait"][0]

    assert next_forecast(EventBatch(coded([("unit-0", "spark", seconds)]), False)) != next_forecast()


def test_the_python_api_forecasts_with_it_and_explains_with_the_model(tmp_path):
    events = foreshock.read_events(write_log(tmp_path / "log.csv", chain_events()))
    for name, fitted in ("alone", chain_model()), ("beside", paired()):
        save_model(fitted, tmp_path / name)
    alone, beside = (foreshock.load(tmp_path / name) for name in ("alone", "beside"))
    assert beside.rules() == alone.rules() != {}
    assert beside.evaluate(events).log_likelihood == alone.evaluate(events).log_likelihood
    assert beside.evaluate(events).wait_error != alone.evaluate(events).wait_error
    theirs, ours = (foreshock.Monitor(m, events).forecast("unit-0", "1m", given="spark") for m in (alone, beside))
    assert ours["mean"][0] != theirs["mean"][0]
