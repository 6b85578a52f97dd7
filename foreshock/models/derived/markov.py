"""A first-order Markov chain over labels: the floor under a model's forecast of the next label."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.models.contract import Forecast, PointProcess
from foreshock.models.log import Batch, EventLog

_TOP = 5
_FEWEST_TRANSITIONS = 3
_MOST_COMPARED = 20_000


class MarkovChain(NamedTuple):
    """A state is the labels of a key's latest instant, as the sum of their marks."""

    marks: Ints
    """A random number for each label code."""
    states: Ints
    """Ascending."""
    labels: Ints
    chances: Floats
    """[states, top]: what came next, likeliest first."""

    def correct(self, forecast: Forecast, states: Ints) -> Forecast:
        """Where the chain knows the state and names another label first, its chances replace the forecast's."""
        places = np.minimum(np.searchsorted(self.states, states), len(self.states) - 1)
        rows = np.flatnonzero((self.states[places] == states) & (self.labels[places, 0] != forecast.labels[:, 0]))
        labels, chances, top = forecast.labels.copy(), forecast.chances.copy(), forecast.labels.shape[1]
        labels[rows], chances[rows] = self.labels[places[rows], :top], self.chances[places[rows], :top]
        return Forecast(labels, chances, forecast.waits)


def states_at(marks: Ints, batch: Batch) -> Ints:
    """Each event's state. It is complete at the last event of an instant."""
    sums = np.r_[0, np.cumsum(marks[batch.labels])]
    states: Ints = sums[1:] - sums[batch.instant_starts()]
    return states


def learn_chain(trial: PointProcess, early: EventLog, late: EventLog, log: EventLog) -> MarkovChain | None:
    """The log's chain, for the states in which a chain of the early part beat the trial model on the late part."""
    rival, whole = count_transitions(early), count_transitions(log)
    if len(rival.states) == 0:
        return None
    before, forecast, following = sample_forecasts(trial, late, _MOST_COMPARED)
    states = states_at(rival.marks, late.batch)[before]
    models, chains = (each.labels[:, 0] == following for each in (forecast, rival.correct(forecast, states)))
    compared = np.isin(states, whole.states)
    owners, leads = np.searchsorted(whole.states, states[compared]), (chains * 1 - models)[compared]
    lead, disputed = (np.bincount(owners, weights, len(whole.states)) for weights in (leads, np.abs(leads)))
    # The better of the two overall keeps each state in which the other is not ahead by more than noise.
    chosen = lead >= -np.sqrt(disputed) if lead.sum() > 0 else lead > 1.5 * np.sqrt(disputed)
    chain = MarkovChain(whole.marks, whole.states[chosen], whole.labels[chosen], whole.chances[chosen])
    return chain if chosen.any() else None


def sample_forecasts(model: PointProcess, log: EventLog, most: int) -> tuple[Ints, Forecast, Ints]:
    """For some scored events: the last event before each one's instant, the likeliest label there, and its own."""
    before, following = _transitions(log)
    chosen = np.sort(np.random.default_rng(0).permutation(len(before))[:most])
    instants, places = np.unique(before[chosen], return_inverse=True)
    keep = np.isin(np.arange(len(log.times)), instants)
    kept = model.recall(model.new_state(log.sequences), log.batch, keep)
    forecast = model.forecast(kept, np.ones(len(kept)), 1)
    return before[chosen], Forecast._make(column[places] for column in forecast), following[chosen]


def count_transitions(log: EventLog) -> MarkovChain:
    """For every state that the log shows a few times."""
    marks, top = np.random.default_rng(0).integers(1 << 40, size=len(log.names) + 1), min(_TOP, log.own)
    marks[log.own : -1] = 0
    before, following = _transitions(log)
    states, owners, totals = np.unique(states_at(marks, log.batch)[before], return_inverse=True, return_counts=True)
    pairs, counts = np.unique(owners * len(marks) + following, return_counts=True)
    order = np.lexsort((-counts, pairs // len(marks)))
    (owners, following), counts = np.divmod(pairs[order], len(marks)), counts[order]
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    labels, chances, listed = np.full((len(states), top), -1), np.zeros((len(states), top)), ranks < top
    labels[owners[listed], ranks[listed]] = following[listed]
    chances[owners[listed], ranks[listed]] = (counts / (totals[owners] + 1))[listed]
    common = np.argsort(-log.counts[: log.own], kind="stable")[: 2 * top]
    # Places left over go to the commonest other labels, with no chance.
    for rank in range(1, top):
        unlisted = (labels[:, :rank, None] != common).all(axis=1).argmax(axis=1)
        labels[:, rank] = np.where(labels[:, rank] < 0, common[unlisted], labels[:, rank])
    enough = totals >= _FEWEST_TRANSITIONS
    return MarkovChain(marks, states[enough], labels[enough], chances[enough])


def _transitions(log: EventLog) -> tuple[Ints, Ints]:
    return log.previous_instants(), log.labels[log.scored]
