"""Chooses between a champion's risk estimators and a challenger's, on events that neither learned from."""

import numpy as np

from foreshock.basics.compiled import Floats
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.models.contract import Parts
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.accuracy import log_odds
from foreshock.streams.risk.estimator import Estimator
from foreshock.streams.risk.learning import learn, level_shifts, memory_at
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.training.gate import STANDARD_ERRORS
from foreshock.streams.training.window import Window

_MOMENTS, _BLOCKS = 20_000, 30
_ALLOWANCE = 1.25
"""The trial has learned from less than the challenger, so its loss may be this many times the champion's."""


def renewed_risks(
    champion: Fitted,
    challenger: Fitted,
    window: Window,
    since: int,
    settings: TrainingSettings,
    fleet: Fleet = NO_FLEET,
) -> dict[str, Parts]:
    """The challenger's estimators, which have learned from later events, unless learning afresh proves clearly worse.

    That is tried on the later half of the time `since` the champion's were learned.
    """
    risks, cut = champion.risks | challenger.risks, (since + window.until) // 2
    if not (rivals := [q for q in questions(settings) if q.name in champion.risks and q.name in challenger.risks]):
        return risks
    past = Past.of(window.before(cut).log(settings, incidents=True), settings, fleet)
    unseen = Past.of(window.log(settings, incidents=True), settings, fleet, since=cut)
    for question in rivals:
        if trial := learn(past, question, settings.timezone, settings.seed):
            gains = _block_gains(unseen, question, champion.risks[question.name], trial.to_parts(), settings.seed)
            if gains.sum() < -STANDARD_ERRORS * np.sqrt(_BLOCKS) * gains.std(ddof=1):
                risks[question.name] = champion.risks[question.name]
    return risks


def _block_gains(past: Past, question: Question, old: Parts, new: Parts, seed: int) -> Floats:
    """In log-likelihood, by stretches of time. With no target to judge on, there is no gain."""
    targets = past.targets(question)
    if not targets.any():
        return np.zeros(_BLOCKS)
    moments = past.sample(targets, question.horizon, _MOMENTS, np.random.default_rng(seed))
    followed = past.waits(targets, moments.sequences, moments.times) <= question.horizon
    if followed.all() or not followed.any():
        return np.zeros(_BLOCKS)

    def losses(estimator: Estimator) -> Floats:
        """At the right level, which serving sees to."""
        memory = memory_at(past, estimator.features, moments, question)
        odds = log_odds(estimator.chances(memory, moments.times))
        odds += level_shifts(odds, followed, moments.weights, memory.has_failed)[memory.has_failed]
        losses: Floats = np.logaddexp(0, np.where(followed, -odds, odds))
        return losses

    theirs, ours = (losses(Estimator.from_parts(each)) for each in (old, new))
    gains = (moments.weights * (_ALLOWANCE * theirs - ours))[np.argsort(moments.times, kind="stable")]
    return np.array([block.sum() for block in np.array_split(gains, _BLOCKS)])
