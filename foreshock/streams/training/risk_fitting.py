"""Adds risk estimators to a fitted model."""

from dataclasses import replace

from foreshock.feedback import Feedback
from foreshock.models.log import EventLog
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.learning import FEWEST_TARGETS, learn
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import questions


def with_risks(fitted: Fitted, log: EventLog, settings: TrainingSettings, feedback: Feedback) -> Fitted:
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
