"""Adds risk estimators to a fitted model."""

import logging
from dataclasses import replace

from foreshock.feedback import Feedback
from foreshock.models.log import EventLog
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.learning import FEWEST_TARGETS, learn
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import check_targets, questions


def with_risks(fitted: Fitted, log: EventLog, settings: Settings, feedback: Feedback) -> Fitted:
    """The same model, with an estimator for each target and horizon of the settings that the log can teach."""
    if not (asked := questions(settings)):
        return fitted
    past, risks = Past.of(log, settings), dict(fitted.risks)
    for done, question in enumerate(asked):
        feedback.progress("Learning risks", done / len(asked))
        if estimator := learn(past, question, settings.timezone, settings.seed):
            risks[question.name] = estimator.to_parts()
        elif question.name not in risks:
            feedback.note(
                f"Learning the risk of {question} takes {FEWEST_TARGETS} such events, spread over several horizons. "
                "There are fewer, so it is simulated from the model's rates, which is slower and often less sharp."
            )
    return replace(fitted, risks=risks)


def check_risks(saved: Fitted, settings: Settings) -> None:
    """Say what a saved model can do about risks that it was not fitted for."""
    check_targets(saved.model.basis.names, settings)
    for question in questions(settings):
        if question.name not in saved.risks:
            logging.getLogger(__name__).warning(
                "The model has not learned the risk of %s, so that is simulated from its rates, which is slower "
                "and often less sharp. To learn it, give `foreshock fit` this --target and --horizon.",
                question,
            )
