"""Every source of alerts. A detector gives a raw statistic, and knows nothing of thresholds or of the others."""

from typing import Any

from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.detectors.burst import Burst
from foreshock.streams.alerting.detectors.counts import Drop, GroupMisfit, Surge, Unheard
from foreshock.streams.alerting.detectors.labels import Errors, NewLabel, Rare
from foreshock.streams.alerting.detectors.missing import Missing
from foreshock.streams.alerting.detectors.rules import RuleDetector
from foreshock.streams.alerting.detectors.silence import Silence
from foreshock.streams.alerting.detectors.stall import Stall
from foreshock.streams.alerting.detectors.told import Risk, SourceStalled
from foreshock.streams.alerting.detectors.unexpected import Misfit, Unexpected

AnyDetector = Detector[Any, Any]
DETECTORS: tuple[type[AnyDetector], ...] = (
    *(Silence, Stall, RuleDetector, Errors, NewLabel, Burst, Rare, Unexpected, Misfit, Missing, Risk, SourceStalled),
    *(Surge, Drop, Unheard, GroupMisfit),
)
"""The evidence of one instant is reported in this order."""

KINDS = {detector.kind: detector for detector in reversed(DETECTORS)}
