"""Detectors judge each event as it is scored. Silence, which no event announces, is watched by deadlines."""

from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.detectors.burst import Burst
from foreshock.streams.alerting.detectors.unexpected import Unexpected

DETECTORS: tuple[type[Detector], ...] = (Burst, Unexpected)
"""In order of precedence: while a key has an incident of one, those after it open none."""
