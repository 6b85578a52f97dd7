"""Chooses between a champion's and a challenger's estimators, on events that neither learned from."""

from dataclasses import replace

import numpy as np

from foreshock.compiled import Floats
from foreshock.models.contract import Parts
from foreshock.models.log import EventLog
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.estimator import Estimator, log_odds
from foreshock.streams.risk.learning import memory_at
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.training.gate import STANDARD_ERRORS

_MOMENTS, _BLOCKS = 20_000, 30


def with_best_risks(
    champion: Fitted, challenger: Fitted, log: EventLog, settings: TrainingSettings
) -> tuple[Fitted, list[str]]:
    """The challenger, with each of the champion's estimators that is no worse; and the risks it clearly improves."""
    risks, improved = challenger.risks | champion.risks, []
    for question in questions(settings):
        old, new = champion.risks.get(question.name), challenger.risks.get(question.name)
        if old and new:
            gains = _block_gains(Past.of(log, settings), question, old, new, settings.seed)
            if gains.sum() > 0:
                risks[question.name] = new
            if gains.sum() > STANDARD_ERRORS * np.sqrt(_BLOCKS) * gains.std(ddof=1):
                improved.append(str(question))
        elif new:
            improved.append(str(question))
    return replace(challenger, risks=risks), improved


def _block_gains(past: Past, question: Question, old: Parts, new: Parts, seed: int) -> Floats:
    """In log-likelihood, by stretches of time. With no target to judge on, there is no gain."""
    targets = question.marks(past.log) & past.log.scored
    if not targets.any():
        return np.zeros(_BLOCKS)
    moments = past.sample(targets, question.horizon, _MOMENTS, np.random.default_rng(seed))
    signs = np.where(past.waits(targets, moments.sequences, moments.times) <= question.horizon, -1, 1)
    theirs, ours = (
        np.logaddexp(0, signs * log_odds(each.chances(memory_at(past, each.features, moments), moments.times)))
        for each in map(Estimator.from_parts, (old, new))
    )
    gains = (moments.weights * (theirs - ours))[np.argsort(moments.times, kind="stable")]
    return np.array([block.sum() for block in np.array_split(gains, _BLOCKS)])
