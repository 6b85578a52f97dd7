"""Learns an estimator from a log. Three forms are tried, and the latest targets choose among them."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from foreshock.compiled import Flags, Floats, Ints
from foreshock.streams.risk.estimator import Estimator, Member, log_odds, piece_starts
from foreshock.streams.risk.features import Features, Matrix, Memory
from foreshock.streams.risk.moments import Moments, Past
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.signals import find_cycle, rank_labels
from foreshock.streams.risk.trees import Examples, grow
from foreshock.streams.state.history import History

FEWEST_TARGETS = 20
_WATCHED = 32
_MOMENTS_A_TARGET, _FEWEST_MOMENTS, _MOST_MOMENTS = 120, 20_000, 100_000
_HELD_OUT = 0.25
_PIECES = 4
_MOST_KINDS = 4
_CALIBRATION_PRIOR = np.array([10.0, 5.0])
"""How hard slope and intercept are held to 1 and 0, in nats for the square of the distance."""


class _Form(NamedTuple):
    name: str
    pieces: int
    kinds: list[Flags]
    """Which events each set of trees predicts."""
    width: int
    """How many of the features it sees."""


def learn(past: Past, question: Question, timezone: str, seed: int) -> Estimator | None:
    """None where the log has too few targets, or is too short for the horizon."""
    log, horizon, rng = past.log, question.horizon, np.random.default_rng(seed)
    targets = question.marks(log) & log.scored
    arrivals = np.unique(past.places(log.rows[targets], log.times[targets])) - 1
    if len(arrivals) < FEWEST_TARGETS or horizon >= (log.ends - log.starts).max():
        return None
    size = int(np.clip(_MOMENTS_A_TARGET * len(arrivals), _FEWEST_MOMENTS, _MOST_MOMENTS))
    moments = past.sample(targets, horizon, size, rng)
    followed = past.waits(targets, moments.sequences, moments.times) <= horizon
    if not followed.any():
        return None
    # A target weighs 1 however many moments precede it, so that penalties mean the same at any base rate.
    moments = moments._replace(weights=moments.weights / moments.weights[followed].sum() * len(arrivals))
    # Times are ranked, since a quantile in floats would lose nanoseconds.
    cut = np.sort(moments.times[followed])[int((1 - _HELD_OUT) * followed.sum())]
    early, late = moments.times + horizon < cut, moments.times >= cut
    if not (followed & early).any():
        return None

    features = _choose_features(past, question, targets, timezone)
    training_set = _TrainingSet(past, features, moments, horizon, seed)
    forms = list(_forms(past, features, targets, horizon))
    trials = [training_set.trial(form, early, late) for form in forms]
    chosen, calibration = _choose([chances for _, chances in trials], followed[late], moments.weights[late])
    members = [training_set.refit(forms[index], trials[index][0]) for index in chosen]
    base_rate = float(np.average(followed, weights=moments.weights))
    return Estimator(horizon, features, members, calibration, training_set.typical(rng), base_rate)


def memory_at(past: Past, features: Features, moments: Moments) -> Memory:
    """What a stream would have remembered at each moment."""
    events, states = np.unique(past.places(moments.sequences, moments.times) - 1, return_inverse=True)
    history, lookup = History.at(past.lives, events), features.lookup(past.log.names)
    return features.memory(history, np.arange(len(events)), lookup).take(states)


def _choose_features(past: Past, question: Question, targets: Flags, timezone: str) -> Features:
    log = past.log
    watched = np.sort(rank_labels(past, targets, question.horizon)[:_WATCHED])
    cycles = [find_cycle(past, targets, log.labels == label, question.horizon) for label in watched]
    cycles.append(find_cycle(past, targets, targets, question.horizon))
    names = [log.names[label] for label in watched]
    return Features(question.target, names, cycles, log.resolution, timezone if log.dated else None)


def _forms(past: Past, features: Features, targets: Flags, horizon: int) -> Iterator[_Form]:
    log = past.log
    yield _Form("direct", 1, [targets], len(features.subjects))
    if horizon >= _PIECES * log.resolution:
        yield _Form("piecewise", _PIECES, [targets], features.timing)
    counts = np.bincount(log.labels[targets])
    common = np.argsort(-counts, kind="stable")[:_MOST_KINDS]
    if len(common := common[counts[common] >= FEWEST_TARGETS]) > 1:
        # The last kind takes in every rarer label.
        kinds = [
            *(targets & (log.labels == label) for label in common[:-1]),
            targets & ~np.isin(log.labels, common[:-1]),
        ]
        yield _Form("by label", 1, kinds, features.timing)


class _TrainingSet:
    """The sampled moments, with what each key remembered then."""

    def __init__(self, past: Past, features: Features, moments: Moments, horizon: int, seed: int) -> None:
        self._past, self._features, self._moments, self._horizon, self._seed = past, features, moments, horizon, seed
        self._memory = memory_at(past, features, moments)

    def trial(self, form: _Form, early: Flags, late: Flags) -> tuple[Member, Floats]:
        """A member that learned from the early moments, and its chances at the late ones."""
        trees = [
            grow(examples.take(early[origins]), self._seed, judged_on=examples.take(late[origins]))
            for examples, origins in self._examples(form)
        ]
        member, judged = Member(form.name, form.pieces, trees), np.flatnonzero(late)
        starts = piece_starts(self._horizon, form.pieces)
        return member, member.chances([self._matrix(judged, np.full(len(judged), lead)) for lead in starts])

    def refit(self, form: _Form, trial: Member) -> Member:
        """As many trees again, from all the moments."""
        pairs = zip(self._examples(form), trial.trees, strict=True)
        return trial._replace(trees=[grow(examples, self._seed, len(old.roots)) for (examples, _), old in pairs])

    def typical(self, rng: np.random.Generator) -> Matrix:
        weights = self._moments.weights
        some = rng.choice(len(weights), 2001, p=weights / weights.sum())
        medians: Matrix = np.median(self._matrix(some, np.zeros_like(some)), axis=0)
        return medians

    def _matrix(self, moments: Ints, leads: Ints) -> Matrix:
        return self._features.matrix(self._memory.take(moments), self._moments.times[moments], leads)

    def _examples(self, form: _Form) -> Iterator[tuple[Examples, Ints]]:
        """For each kind of target, the examples and the moment that each comes from.

        A piece is an example only if no target came before it. Other events may have, unseen, which
        is how the trees come to allow for them. A moment gives every other piece, to save time.
        """
        (sequences, times, weights), length = self._moments, self._horizon // form.pieces
        index = np.arange(len(times))
        pieces = np.concatenate([(index + shift) % form.pieces for shift in range(0, form.pieces, 2)])
        origins, leads = np.resize(index, len(pieces)), piece_starts(self._horizon, form.pieces)[pieces]
        for kind in form.kinds:
            waits = self._past.waits(kind, sequences, times)[origins] - leads
            reached = waits > 0
            matrix = self._matrix(origins[reached], leads[reached])[:, : form.width]
            yield Examples(matrix, waits[reached] <= length, weights[origins[reached]]), origins[reached]


def _choose(chances: list[Floats], outcomes: Flags, weights: Floats) -> tuple[tuple[int, ...], tuple[float, float]]:
    """The members whose calibrated average has the least log loss, and that calibration."""
    signs, best = np.where(outcomes, -1.0, 1.0), []
    for chosen in (some for size in range(len(chances)) for some in combinations(range(len(chances)), size + 1)):
        odds = log_odds(np.mean([chances[index] for index in chosen], axis=0))

        def loss(line: Floats, odds: Floats = odds) -> float:
            misfit = (weights * np.logaddexp(0, signs * (line[0] * odds + line[1]))).sum()
            return float(misfit + _CALIBRATION_PRIOR @ (line - (1, 0)) ** 2)

        found = scipy.optimize.minimize(loss, np.array([1.0, 0.0]), method="L-BFGS-B", bounds=[(0.1, 3), (-5, 5)])
        best.append((found.fun, chosen, (round(float(found.x[0]), 4), round(float(found.x[1]), 4))))
    return min(best)[1:]
