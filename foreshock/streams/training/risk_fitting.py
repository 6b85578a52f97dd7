"""Adds risk estimators to a fitted model."""

from dataclasses import replace

from foreshock.feedback import Feedback
from foreshock.fleet import NO_FLEET, Fleet
from foreshock.models.log import EventLog
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.learning import FEWEST_TARGETS, learn
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import questions
from foreshock.text import counted


def with_risks(
    fitted: Fitted, log: EventLog, settings: TrainingSettings, feedback: Feedback, fleet: Fleet = NO_FLEET
) -> Fitted:
    """The same model, with an estimator for each target and horizon of the settings that the log can teach."""
    if not (asked := questions(settings)):
        return fitted
    past, risks = Past.of(log, settings, fleet), dict(fitted.risks)
    for done, question in enumerate(asked):
        feedback.progress("Learning risks", done / len(asked))
        if estimator := learn(past, question, settings.timezone, settings.seed):
            risks[question.name] = estimator.to_parts()
            if (count := int(past.targets(question).sum())) < FEWEST_TARGETS:
                feedback.note(
                    f"With only {counted(count, 'target')}, the risk of {question} rests mostly on recency and counts."
                )
        elif question.name not in risks:
            feedback.note(
                f"No horizon to learn from holds a target, so the risk of {question} is simulated from the model's "
                "rates, which is slower and often less sharp."
            )
    return replace(fitted, risks=risks)
