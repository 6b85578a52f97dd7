"""Learns an estimator from a log. Up to four forms are averaged, and the latest targets say how far to trust them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from foreshock.basics.compiled import Flags, Floats, Ints
from foreshock.basics.durations import NEVER
from foreshock.streams.risk.accuracy import log_odds
from foreshock.streams.risk.estimator import POOLED, Estimator, Member, piece_starts
from foreshock.streams.risk.experts import UNPROVEN, Trial
from foreshock.streams.risk.features import Features, Memory
from foreshock.streams.risk.hindsight import Watch
from foreshock.streams.risk.moments import Moments, Past
from foreshock.streams.risk.pooled import Pooled, fit_pooled
from foreshock.streams.risk.questions import Question
from foreshock.streams.risk.signals import find_cycle, rank_labels
from foreshock.streams.risk.surroundings import COUNT, LOG_RATIO, UNSEEN, Matrix, Surroundings
from foreshock.streams.risk.thresholds import Balance
from foreshock.streams.risk.trees import Examples, Trees, grow
from foreshock.streams.state.history import History

FEWEST_TARGETS, _MANY_TARGETS = 20, 1000
"""With fewer than the first only the pooled model learns, and with more than the second only trees."""
_OLDEST_WEIGHT = 1 / 8
_WATCHED = 32
_MOMENTS_A_TARGET, _FEWEST_MOMENTS, _MOST_MOMENTS = 120, 20_000, 100_000
_HELD_OUT, _LEVEL_TARGETS = 0.25, 200
_SAME_LEVEL = 5
"""How hard the two levels are held together, in targets."""
_PIECES = 4
_MOST_KINDS = 4
_LEAST_SHARE = 0.05


class _Form(NamedTuple):
    name: str
    pieces: int
    kinds: list[Flags]
    """Which events each set of trees predicts."""
    width: int
    """How many of the features it sees."""


def learn(past: Past, question: Question, timezone: str, seed: int) -> Estimator | None:
    """None where the log has no target, or is too short for the horizon."""
    log, horizon, rng, targets = past.log, question.horizon, np.random.default_rng(seed), past.targets(question)
    # A flood of targets on one key is one piece of evidence.
    episodes = np.unique(np.c_[log.rows[targets], log.times[targets] // horizon], axis=0)
    if len(episodes) == 0 or horizon >= past.spans.max():
        return None
    size = int(np.clip(_MOMENTS_A_TARGET * len(episodes), _FEWEST_MOMENTS, _MOST_MOMENTS))
    moments = past.sample(targets, horizon, size, rng)
    waits = past.waits(targets, moments.sequences, moments.times)
    if not (followed := waits <= horizon).any():
        return None
    base_rate, ages = float(np.average(followed, weights=moments.weights)), moments.times.max() - moments.times
    # Fleets change, so where there are targets to spare the older count for less.
    weights = moments.weights * _OLDEST_WEIGHT ** (ages / max(ages.max(), 1) * min(len(episodes) / _MANY_TARGETS, 1))
    # A target weighs 1 however many moments precede it, so that penalties mean the same at any base rate.
    moments = moments._replace(weights=weights / weights[followed].sum() * len(episodes))
    # Times are ranked, since a quantile in floats would lose nanoseconds.
    followed_times = np.sort(moments.times[followed])
    cut = followed_times[int((1 - _HELD_OUT) * len(followed_times))]
    early, late = moments.times + horizon < cut, moments.times >= cut

    features = _choose_features(past, question, targets, timezone)
    training_set = _TrainingSet(past, features, moments, question, seed)
    estimator = Estimator(horizon, features, [], UNPROVEN, training_set.typical(rng), base_rate)
    if (followed & early).any():
        forms = {form.name: form for form in _forms(past, features, targets, horizon, len(episodes))}
        estimator = replace(estimator, members=[training_set.trial(form, early, late) for form in forms.values()])
        estimator = _weighed(estimator, *training_set.at(late), followed[late])
        members = [training_set.refit(forms[member.form], member) for member in estimator.members]
    else:
        members = [training_set.refit(_pooled(features, targets), None)]

    # The level is that of the latest targets, from which `levels` goes on.
    since = int(followed_times[int(len(followed_times) * max(1 - _LEVEL_TARGETS / len(episodes), 0))])
    since = (
        min(since, int(moments.times.max()) - horizon) if len(episodes) > _LEVEL_TARGETS else int(moments.times.min())
    )
    recent = moments.times >= since
    estimator = _calibrated(replace(estimator, members=members), *training_set.at(recent), followed[recent])
    return replace(estimator, calibrated=(since + horizon // 2, int(moments.times.max()) + horizon // 2))


def _weighed(estimator: Estimator, memory: Memory, moments: Moments, followed: Flags) -> Estimator:
    """With the shares that its members earn at these moments, and the weights that the experts then do."""
    trial, members = Trial(followed, moments.weights, memory.has_failed), estimator.members
    shares = trial.shares([replace(estimator, members=[each]).opinions(memory, moments.times) for each in members])
    members = [each._replace(share=share) for each, share in zip(members, shares.round(4).tolist(), strict=True)]
    estimator = replace(estimator, members=[each for each in members if each.share >= _LEAST_SHARE])
    return replace(estimator, weights=trial.weigh(estimator.opinions(memory, moments.times))[1])


def _calibrated(estimator: Estimator, memory: Memory, moments: Moments, followed: Flags) -> Estimator:
    """With the level at which its risks come true at these moments, and the threshold that suits them."""
    has_failed, usual = memory.has_failed, log_odds(estimator.base_rate)
    odds = estimator.weights.pool(estimator.opinions(memory, moments.times))
    # The two kinds of key start level, however far each trusts what was learned.
    shifts = (1 - np.array([estimator.weights.learned_first, estimator.weights.learned_repeat])) * usual
    shifts += level_shifts(odds + shifts[has_failed], followed, moments.weights, has_failed)
    balance = Balance()
    balance.add(scipy.special.expit(odds + shifts[has_failed]), moments.weights)
    return replace(estimator, shifts=tuple(shifts.round(4).tolist()), balanced_at=balance.best(estimator.base_rate))


def level_shifts(odds: Floats, followed: Flags, weights: Floats, has_failed: Ints) -> Floats:
    """What to add to the log-odds of each kind of key, so that about as many come true as they say."""

    def solve(its: Flags | slice, usual: float, doubt: float) -> float:
        def excess(shift: float) -> float:
            return float(
                weights[its] @ (scipy.special.expit(odds[its] + shift) - followed[its]) + doubt * (shift - usual)
            )

        return float(scipy.optimize.brentq(excess, -1e6, 1e6))

    overall = solve(slice(None), 0, 0.01)
    return np.array([solve(has_failed == kind, overall, _SAME_LEVEL) for kind in (0, 1)])


def memory_at(past: Past, features: Features, moments: Moments, question: Question) -> Memory:
    """What a stream would have remembered at each moment."""
    sequences, times, _ = moments
    events, states = np.unique(np.maximum(past.places(sequences, times) - 1, 0), return_inverse=True)
    history, lookup = History.at(past.lives, events), features.lookup(past.log.names)
    memory, unheard = (
        features.memory(history, np.arange(len(events)), lookup).take(states),
        past.unheard(sequences, times),
    )
    memory.latest[unheard], memory.gaps[unheard], memory.activity[unheard] = NEVER, UNSEEN, NEVER
    return features.surrounded(memory, past.fleet_targets(question), past.keys[sequences], times)


def _choose_features(past: Past, question: Question, targets: Flags, timezone: str) -> Features:
    log = past.log
    watched = np.sort(rank_labels(past, targets, question.horizon)[:_WATCHED])
    cycles = [find_cycle(past, targets, log.labels == label, question.horizon) for label in watched]
    cycles.append(find_cycle(past, targets, targets, question.horizon))
    names = [log.names[label] for label in watched]
    watch = Watch(past.keys, past.starts, np.minimum(past.ends, past.left))
    around = Surroundings.learn(past.index, question.horizon, watch, past.keys[log.rows[targets]], log.times[targets])
    return Features(question.target, names, cycles, log.resolution, timezone if log.dated else None, around)


def _pooled(features: Features, targets: Flags) -> _Form:
    return _Form(POOLED, 1, [targets], len(features.subjects))


def _forms(past: Past, features: Features, targets: Flags, horizon: int, episodes: int) -> Iterator[_Form]:
    log = past.log
    if episodes < _MANY_TARGETS:
        yield _pooled(features, targets)
    if episodes < FEWEST_TARGETS:
        return
    yield _Form("direct", 1, [targets], len(features.subjects))
    # From events alone, forms that see only timing add most to the first. None can do without the rest of a fleet.
    width = len(features.subjects) if past.index.fleet.version else features.timing
    if horizon >= _PIECES * log.resolution:
        yield _Form("piecewise", _PIECES, [targets], width)
    counts = np.bincount(log.labels[targets])
    common = np.argsort(-counts, kind="stable")[:_MOST_KINDS]
    if len(common := common[counts[common] >= FEWEST_TARGETS]) > 1:
        # The last kind takes in every rarer label.
        kinds = [
            *(targets & (log.labels == label) for label in common[:-1]),
            targets & ~np.isin(log.labels, common[:-1]),
        ]
        yield _Form("by label", 1, kinds, width)


class _TrainingSet:
    """The sampled moments, with what each key remembered then."""

    def __init__(self, past: Past, features: Features, moments: Moments, question: Question, seed: int) -> None:
        self._past, self._features, self._moments, self._seed = past, features, moments, seed
        self._horizon, self._memory = question.horizon, memory_at(past, features, moments, question)

    def at(self, chosen: Flags) -> tuple[Memory, Moments]:
        return self._memory.take(np.flatnonzero(chosen)), Moments._make(column[chosen] for column in self._moments)

    def trial(self, form: _Form, early: Flags, late: Flags) -> Member:
        """A member that learned from the early moments, for as long as that helped at the late ones."""
        parts = [
            self._fit(
                form, past := examples.take(early[origins]), judged_on=_levelled(examples.take(late[origins]), past)
            )
            for examples, origins in self._examples(form)
        ]
        return Member(form.name, form.pieces, parts)

    def refit(self, form: _Form, trial: Member | None) -> Member:
        """From all the moments, with at least as many trees as the trial had."""
        pairs = zip(self._examples(form), trial.parts if trial else [None], strict=True)
        parts = [self._fit(form, examples, count=len(getattr(old, "roots", ()))) for (examples, _), old in pairs]
        return Member(form.name, form.pieces, parts, trial.share if trial else 1)

    def _fit(self, form: _Form, examples: Examples, **stopping: Any) -> Trees | Pooled:
        features = self._features
        if form.name == POOLED:
            return fit_pooled(examples, features.kinds, features.prior, max(self._horizon / features.step, 1))
        return grow(examples, self._seed, rising=np.isin(features.kinds[: form.width], [COUNT, LOG_RATIO]), **stopping)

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


def _levelled(examples: Examples, like: Examples) -> Examples:
    """Weighted to the same base rate, or trees would stop early whenever the level has moved."""
    ours, theirs = (np.bincount(each.outcomes, each.weights, 2) + 1e-9 for each in (examples, like))
    return examples._replace(
        weights=examples.weights * np.where(examples.outcomes, 1, theirs[0] / theirs[1] * ours[1] / ours[0])
    )
