"""How much an incident matters."""

from foreshock.basics.text import matches
from foreshock.domain.levels import ERROR, FATAL, NONE, WARNING
from foreshock.settings.paging import Paging
from foreshock.streams.alerting.budget import FAR
from foreshock.streams.alerting.incidents import Incident


class Severities:
    def __init__(self, settings: Paging, targets: tuple[str, ...]) -> None:
        self._stated, self._unwanted = settings.severity, (*settings.alert_on, *targets)

    def of(self, incident: Incident) -> str:
        label, kind, level = incident.label, incident.kind, incident.level
        stated = (severity for glob, severity in self._stated if label and matches(label, glob))
        if severity := incident.severity or next(stated, None):
            return severity
        good_news = kind == "drop" and label and (level >= ERROR or matches(label, *self._unwanted))
        if good_news or (kind == "new_label" and NONE < level < WARNING):
            return "info"
        halved = incident.group and not label and 2 * incident.observed < incident.expected and kind == "drop"
        fatal = level >= FATAL and not incident.fewer
        far = incident.threshold and incident.score >= incident.threshold + FAR
        return "critical" if kind in ("source_stalled", "alert_on") or fatal or halved or far else "warning"
