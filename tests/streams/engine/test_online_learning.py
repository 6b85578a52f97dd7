from types import SimpleNamespace

import numpy as np
import pytest

from foreshock.basics.declared import state_of
from foreshock.basics.durations import DAY, NEVER, SECOND
from foreshock.models.contract import FitOptions
from foreshock.models.registry import model_class
from foreshock.streams.engine.online_learning import OnlineLearner
from foreshock.streams.state.keys import Admission
from foreshock.streams.state.scored_batch import ScoredBatch
from tests.logs import chain_events, to_log

# Ten seconds a step, so that there are ties.
LOG = to_log([(key, label, seconds // 10 * 10) for key, label, seconds in chain_events(6, 20_000)])


@pytest.fixture(scope="module", params=["pgem", "hawkes"])
def model(request):
    return model_class(request.param).fit(LOG, FitOptions())


def stream(model, counted, since=0):
    learner, state = OnlineLearner(model, adapt=True, since=since), model.new_state(LOG.sequences)
    admission = Admission(LOG.rows, LOG.times, np.where(LOG.scored, 0, NEVER))

    def advance(state, batch):
        return learner.advance(state, batch, None, counted)

    return (
        learner,
        state,
        ScoredBatch(model, SimpleNamespace(model_state=state), admission, LOG.labels, LOG.labels, advance),
    )


def test_taking_events_back_is_exactly_as_if_they_had_never_counted(model):
    fewer = LOG.scored & (np.random.default_rng(0).random(len(LOG.rows)) < np.where(LOG.rows % 2, 1, 0.7))
    corrected, _, scored = stream(model, LOG.scored, since=5_000 * SECOND)
    before = state_of(corrected)["fresh"].copy()
    corrected.correct(scored, LOG.scored, fewer)
    assert (state_of(corrected)["fresh"] != before).any()
    np.testing.assert_array_equal(
        state_of(corrected)["fresh"], state_of(stream(model, fewer, 5_000 * SECOND)[0])["fresh"]
    )


def test_a_long_wait_lowers_the_rates_and_leaves_the_state_alone(model):
    learner, state, _ = stream(model, LOG.scored)
    before, later = state.copy(), np.full(len(state), 10 * DAY)
    learner.observe_waiting(state, 10 * DAY)
    learner.turn(half_lives=0, since=10 * DAY)
    np.testing.assert_array_equal(state, before)
    assert (learner.model.intensities(state, later).sum(axis=1) < model.intensities(state, later).sum(axis=1) / 5).all()


@pytest.mark.parametrize("name", ["pgem", "pcim", "poisson-net"])
@pytest.mark.parametrize("seconds", [0, 1e-40])
def test_events_whose_wait_nobody_timed_leave_the_rates_as_if_nothing_were_known(name, seconds):
    """Those of the very instant at which a model begins to serve. Earlier time in their cell may have faded."""
    model = model_class(name).fit(LOG, FitOptions())
    model.advance(state := model.new_state(LOG.sequences), LOG.batch)
    untimed, unknown = (model.with_tallies(np.ones_like(model.tallies) * [[count], [seconds]]) for count in (150, 0))
    rates = untimed.intensities(state, LOG.ends + SECOND)
    assert np.isfinite(rates).all() and rates == pytest.approx(unknown.intensities(state, LOG.ends + SECOND))
