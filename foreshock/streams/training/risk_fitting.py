"""Adds risk estimators to a fitted model."""

from collections.abc import Iterator
from dataclasses import replace

from foreshock.basics.progress import Feedback
from foreshock.basics.text import counted, percent
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.models.log import EventLog
from foreshock.settings.parts import TrainingSettings
from foreshock.settings.risk import Risk
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.risk_answers import estimator_for
from foreshock.streams.risk.estimator import Estimator
from foreshock.streams.risk.learning import FEWEST_TARGETS, learn
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question, questions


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
                feedback.warn(
                    f"With only {counted(count, 'target')}, the risk of {question} rests mostly on recency and counts."
                )
        elif question.name not in risks:
            feedback.warn(
                f"No horizon to learn from holds a target, so the risk of {question} is simulated from the model's "
                "rates, which is slower and often less sharp."
            )
    fitted = replace(fitted, risks=risks)
    describe_risks(fitted, settings, feedback)
    return fitted


def describe_risks(fitted: Fitted, settings: Risk, feedback: Feedback) -> None:
    """Say what was chosen for the user: where alerts fire, and which of the key table's columns count."""
    for question in questions(settings):
        estimator = estimator_for(fitted, question)
        if settings.risk_threshold is None:
            feedback.note(
                f"The risk of {question} is usually {percent(estimator.base_rate)}, and raises an alert at "
                f"{percent(estimator.threshold)} to begin with. Only the highest risks page. To page for every risk "
                "above a fixed level, give --risk-threshold."
            )
        used, left_out = columns_of(fitted, question)
        if used or left_out:
            (feedback.warn if left_out else feedback.note)(" ".join(describe_columns(question, used, left_out)))


def columns_of(fitted: Fitted, question: Question) -> tuple[list[str], dict[str, str]]:
    """The key table's columns that a risk uses; and the others, with why not."""
    estimator = estimator_for(fitted, question)
    around = estimator.features.surroundings if isinstance(estimator, Estimator) else None
    return (around.columns, around.left_out) if around else ([], {})


def describe_columns(question: Question, used: list[str], left_out: dict[str, str]) -> Iterator[str]:
    yield f"Of the key table's columns, the risk of {question} uses {', '.join(map(repr, used)) or 'none'}."
    for column, why in left_out.items():
        yield f"It leaves out {column!r}: {why}."
    if left_out:
        yield "To vouch for a column, name it in --group."
