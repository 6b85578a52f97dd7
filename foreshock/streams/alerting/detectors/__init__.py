"""Detectors judge each event as it is scored. Silence, which no event announces, is watched by deadlines."""

from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.detectors.burst import Burst
from foreshock.streams.alerting.detectors.missing import Missing
from foreshock.streams.alerting.detectors.rare import Rare
from foreshock.streams.alerting.detectors.unexpected import Unexpected

DETECTORS: tuple[type[Detector], ...] = (Burst, Rare, Unexpected, Missing)
"""An event's evidence is reported in this order."""
