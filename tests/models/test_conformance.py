"""What every registered model must do. There are no exemptions."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from scipy import stats

from foreshock.basics.durations import DAY, SECOND
from foreshock.models.contract import AdaptiveModel, FitOptions, Parts, PointProcess, after
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.log import Batch
from foreshock.models.registry import MODELS, model_class, needs_torch, serves_with_torch
from foreshock.models.saving import pack, unpack
from tests.logs import chain_events, tallied, to_log

TRAINING = to_log(chain_events(keys=10, seconds=10_000))
# Rounding to 5 s makes ties.
TIED = to_log([(k, label, t // 5 * 5) for k, label, t in chain_events(4, 6_000, seed=1)], TRAINING.names)


def quick_fit(name, log):
    kind = model_class(name)
    return kind.fit(log, FitOptions(device="cpu", tuning={"epochs": "2"} if "epochs" in kind.tunable else {}))


@pytest.fixture(scope="module", params=list(MODELS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return quick_fit(name, TRAINING)


@pytest.fixture
def same(name):
    """Compiled models agree bit for bit, torch models to rounding."""
    return lambda ours, theirs: np.testing.assert_allclose(ours, theirs, rtol=1e-8 if serves_with_torch(name) else 0)


def scores_of(model, batch, rows=TIED.sequences):
    return np.array(model.advance(model.new_state(rows), batch)[:3])


def final_state(model):
    state = model.new_state(TIED.sequences)
    model.advance(state, TIED.batch)
    return state


def test_streaming_in_small_batches_equals_one_batch(model, same):
    order = np.lexsort((TIED.rows, TIED.times))
    stream, state = TIED.batch.take(order), model.new_state(TIED.sequences)
    cuts = np.flatnonzero(stream.instant_ends())[6::7] + 1
    pieces = [model.advance(state, stream.take(part))[:3] for part in np.split(np.arange(len(order)), cuts)]
    same(np.concatenate(pieces, axis=1), scores_of(model, TIED.batch)[:, order])
    assert state.shape == (TIED.sequences, model.width)
    assert list(state[:, 0]) == list(TIED.times[TIED.offsets[1:] - 1])


def test_recalling_leaves_the_states_that_advancing_does(model, same):
    stream = TIED.batch.take(np.lexsort((TIED.rows, TIED.times)))
    keep, found = stream.instant_ends() & (np.arange(len(stream.rows)) % 5 == 0), []
    for move in model.recall, lambda *given: model.advance(*given).kept:
        kept = move(state := model.new_state(TIED.sequences), stream, keep)
        found.append(model.intensities(both := np.vstack([kept, state]), both[:, 0] + SECOND))
    same(*found)


def test_events_at_one_instant_do_not_see_each_other(model):
    order = np.lexsort((-TIED.labels, TIED.times, TIED.rows))
    assert (order != np.arange(len(order))).any()
    ours, theirs = scores_of(model, TIED.batch.take(order)), scores_of(model, TIED.batch)
    np.testing.assert_allclose(ours[:2], theirs[:2, order], rtol=1e-8)
    np.testing.assert_allclose(ours[2], theirs[2], rtol=1e-8)


def test_the_future_changes_nothing(model, same):
    late = TIED.times > 3_000 * SECOND
    altered = Batch(TIED.rows, np.where(late, 0, TIED.labels), TIED.times + late * 7 * SECOND)
    same(scores_of(model, altered)[:, ~late], scores_of(model, TIED.batch)[:, ~late])


def test_looking_ahead_agrees_with_advancing(model):
    batch = TIED.batch
    ends = batch.instant_ends()
    scores = model.advance(model.new_state(TIED.sequences), batch, ends)
    followed = np.flatnonzero(ends[:-1] & (np.diff(batch.rows) == 0))
    state, following = scores.kept[np.cumsum(ends)[followed] - 1], followed + 1
    untouched = state.copy()
    rates = model.intensities(state, batch.times[following])
    np.testing.assert_allclose(rates[np.arange(len(rates)), batch.labels[following]], scores.own[following], rtol=1e-7)
    np.testing.assert_allclose(rates.sum(axis=1), scores.total[following], rtol=1e-7)
    np.testing.assert_allclose(model.integral(state, batch.times[following]), scores.integral[following], rtol=1e-7)
    assert not model.integral(state, state[:, 0].copy()).any()
    assert len(model.explain(state, batch.times[following], batch.labels[following])) == len(state)
    assert np.array_equal(state, untouched)


def test_the_integral_is_that_of_the_intensity(model):
    state = np.repeat(final_state(model)[:1], 4001, axis=0)
    seconds = np.geomspace(1e-6, 300, len(state))
    times = after(state[:, 0], seconds)
    summed = np.trapezoid(model.intensities(state, times).sum(axis=1), seconds)
    assert model.integral(state[-1:], times[-1:])[0] == pytest.approx(summed, rel=0.02)


def test_waits_invert_the_integral(model):
    state = final_state(model)
    waits = model.waits(state, np.tile([0.05, 0.7], (len(state), 1)))
    for column, level in zip(waits.T, [0.05, 0.7], strict=True):
        np.testing.assert_allclose(model.integral(state, after(state[:, 0], column)), level, rtol=1e-3)


def test_forecasts_follow_from_the_intensities(model):
    state = final_state(model)
    factors = np.linspace(0.5, 2, len(state))
    ours = model.forecast(state, factors, 3)
    labels, chances, waits = PointProcess.forecast(model, state, factors, 3)
    by_label = np.take_along_axis(ours.chances, np.argsort(ours.labels), 1)
    np.testing.assert_allclose(by_label, np.take_along_axis(chances, np.argsort(labels), 1), atol=0.04)
    np.testing.assert_allclose(ours.waits, waits, rtol=1e-3)
    assert (np.diff(ours.chances) <= 0).all() and (ours.chances.sum(axis=1) <= 1 + 1e-9).all()


def test_simulated_gaps_rescale_to_unit_exponentials(model):
    rows, each = 150, 4
    first = Batch(np.arange(rows), np.arange(rows) % 3, np.zeros(rows, np.int64))
    state, replay = model.new_state(rows), model.new_state(rows)
    model.advance(state, first)
    model.advance(replay, first)
    drawn = model.simulate(state, np.full(rows, 10_000 * DAY), np.random.default_rng(0), each)
    assert 0.9 * rows * each < len(drawn.rows) <= rows * each
    assert stats.kstest(model.advance(replay, drawn).integral, "expon").pvalue > 1e-3


def test_the_time_unit_and_origin_change_nothing(name, model):
    def stretched(log):
        moved = {field: getattr(log, field) * 64 + 1000 * DAY for field in ("times", "starts", "ends")}
        return replace(log, resolution=log.resolution * 64, **moved)

    ours = scores_of(quick_fit(name, stretched(TRAINING)), stretched(TIED).batch)[:, TIED.scored]
    np.testing.assert_allclose(ours * [[64], [64], [1]], scores_of(model, TIED.batch)[:, TIED.scored], rtol=2e-3)


def test_saving_and_loading_change_nothing(model):
    fields, arrays = pack(model)
    stored = json.dumps(fields, allow_nan=False), safetensors.numpy.save(arrays)
    loaded = unpack(Parts(json.loads(stored[0]), safetensors.numpy.load(stored[1])))
    assert np.array_equal(scores_of(loaded, TIED.batch), scores_of(model, TIED.batch))
    assert (loaded.edges(), loaded.rules()) == (model.edges(), model.rules())


def test_unknown_labels_late_events_and_extreme_gaps_stay_finite(model):
    state, unknown = model.new_state(1), model.basis.unknown
    times = np.array([0, 1, SECOND // 1000, SECOND // 1000, 90 * DAY, 90 * DAY + SECOND])
    first = model.advance(state, Batch(np.zeros(6, np.int64), np.array([0, unknown, 1, 2, unknown, 1]), times))
    model.advance(state, Batch(np.zeros(1, np.int64), np.array([2]), times[-1:]))
    flood = np.arange(1, 301)
    then = model.advance(state, Batch(flood * 0, flood % 3, times[-1] + flood * SECOND // 10))
    for scores in (first, then):
        assert np.isfinite(scores[:3]).all() and (scores.own > 0).all() and (scores.integral >= 0).all()
    assert all(len(part) == 0 for part in model.advance(state, TIED.batch.take(slice(0)), np.zeros(0, bool)))


@pytest.mark.parametrize(
    "events",
    [[("a", "x", 0), ("a", "x", 1)], [("a", "only_first", 0), ("a", "x", 5), ("a", "x", 5), ("b", "x", 9)]],
    ids=["two events", "a label and a key that are never scored"],
)
def test_a_tiny_log_gives_a_finite_model(name, events):
    log = to_log(events)
    assert np.isfinite(likelihood(quick_fit(name, log), log).total)


def test_models_without_torch_learn_online(name, model):
    assert isinstance(model, AdaptiveModel) or needs_torch(name)
    if isinstance(model, AdaptiveModel):
        faster = to_log([(k, label, t / 3) for k, label, t in chain_events(10, 30_000, seed=2)], TRAINING.names)
        adapted = model.with_tallies(tallied(model, faster))
        assert likelihood(adapted, faster).per_event > likelihood(model, faster).per_event + 0.1
        assert not tallied(model, faster, faster.scored & False).any()
        np.testing.assert_allclose(
            scores_of(model.with_tallies(model.tallies), TIED.batch), scores_of(model, TIED.batch), rtol=1e-9
        )
