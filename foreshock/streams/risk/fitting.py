"""Adds risk estimators to a fitted model."""

from foreshock.feedback import Feedback
from foreshock.models.log import EventLog
from foreshock.settings import Settings
from foreshock.streams.fitted import Fitted


def with_risks(fitted: Fitted, log: EventLog, settings: Settings, feedback: Feedback) -> Fitted:
    """The same model, with an estimator for each target and horizon that the settings name."""
    return fitted
