"""The life of an incident: evidence opens it, more evidence keeps it open, and it resolves once."""

import glob
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.domain.fleet import NO_FLEET
from foreshock.domain.mutes import Mute
from foreshock.domain.quotes import Quote

RETIRED, NEW_NORMAL, _AFTER_A_MUTE = "the key was retired", "it is the new normal", "after a mute"
DISMISSED = "it was dismissed"
FIRING, STRONGER, RESOLVED = "firing", "stronger", "resolved"
"""Only situations hear of the second. It makes no alert record."""
VAGUE = "misfit"
"""The kind that says only that something is amiss, which any other trouble would bring about."""


@dataclass(slots=True, kw_only=True)
class Incident:
    """Also a single piece of evidence, which is an incident that may join an open one."""

    kind: str
    key: str = ""
    key_hash: int = 0
    group: str | None = None
    """Set where `key` names a group."""
    topic: str = ""
    """Tells apart a key's incidents of one kind, such as risks of different targets."""
    label: str | None = None
    level: int = 0
    opened: int
    until: int = FOREVER
    """When it resolves unless more evidence comes; `FOREVER` if only word of its end can end it."""
    latest: int = NEVER
    """When the last evidence that joined it came."""
    span: int = 0
    """How far before `opened` the first evidence reaches."""
    onset: int | None = None
    """When the trouble began, if that is known better than from `span`."""
    score: float = 0
    threshold: float = 0
    """That its score had to reach. It is 0 where the user, or the log's own level, asked for the alert."""
    observed: float = 0
    expected: float = 0
    fewer: bool = False
    """Whether events are missing."""
    abnormal: bool = False
    """Whether the key's events meanwhile must not be learned from."""
    clause: str = ""
    """What happened, in words that follow the key's name."""
    because: tuple[tuple[str, int, float], ...] = ()
    roots: tuple[tuple[str, int, float], ...] = ()
    condition: str = ""
    """What the model's expectation rested on, in words."""
    rule: str | None = None
    severity: str | None = None
    runbook: str | None = None
    """These three are a rule's."""
    fired: int | None = None
    """None while it is muted, and once it is dismissed."""
    wake: int = FOREVER
    """When a muted incident that brings no further evidence fires after all."""
    dismissed: bool = False

    @property
    def began(self) -> int:
        return self.opened - self.span if self.onset is None else self.onset

    @property
    def subject(self) -> tuple[int, str, str]:
        return self.key_hash, self.kind, self.topic


class Transition(NamedTuple):
    status: str
    time: int
    incident: Incident
    """As it was at that time."""
    remark: str = ""
    quote: Quote = Quote()


class Incidents(Part):
    """Tell it of each subject's evidence in time order, each after settling up to that time."""

    muted: Saved[int]
    present: Derived[int]
    """Evidence from late events is reported at this time, so that records stay in time order."""
    by_subject: Derived[dict[int, list[Incident]]]
    _timers: Derived[list[tuple[int, int, Incident]]]
    _tie_breakers: Derived[Iterator[int]]

    def __init__(self) -> None:
        self.muted, self.by_subject, self._timers, self._tie_breakers = 0, {}, [], count()
        self.present, self.fleet = NEVER, NO_FLEET
        self.mutes: tuple[Mute, ...] = ()
        self._transitions: list[Transition] = []
        self._ended: list[Incident] = []

    @property
    def unresolved(self) -> Saved[list[Incident]]:
        return [incident for its in self.by_subject.values() for incident in its]

    @unresolved.setter
    def unresolved(self, incidents: list[Incident]) -> None:
        for incident in incidents:
            self._open(incident)

    def find(self, like: Incident) -> Incident | None:
        return next((other for other in self.by_subject.get(like.key_hash, ()) if other.subject == like.subject), None)

    def report(self, evidence: Incident, hold: int) -> Incident | None:
        """Open an incident, or add to one. If it fires, give back what the alert is made from, to be explained."""
        if (delay := self.present - evidence.opened) > 0:
            evidence.until = min(evidence.until + delay, FOREVER)
        if incident := self.find(evidence):
            incident.until, incident.latest = max(incident.until, evidence.until), evidence.opened
            if evidence.score > incident.score:
                incident.score = evidence.score
                incident.observed, incident.expected = evidence.observed, evidence.expected
                may_page = evidence.threshold or evidence.kind == "risk"
                if incident.fired is not None and may_page and not self._muted_until(evidence, self.mutes):
                    incident.clause, incident.label = evidence.clause, evidence.label
                    time = max(evidence.opened, self.present)
                    self._transitions.append(Transition(STRONGER, time, replace(incident)))
            is_muted = incident.fired is None and not incident.dismissed
            return self._fire(incident, evidence, _AFTER_A_MUTE) if is_muted else None
        if any(_explains(other, evidence, hold) for other in self.by_subject.get(evidence.key_hash, ())):
            return None
        fired = self._fire(evidence, evidence)
        self.muted += fired is None
        self._open(evidence)
        return fired

    def take_onsets(self, alerts: list[Incident]) -> None:
        """Alerts are explained in bulk, and by then their incidents may have grown stronger or resolved."""
        onsets = {(alert.subject, alert.fired): alert.onset for alert in alerts}
        for each in filter(None, [*map(self.find, alerts), *(change.incident for change in self._transitions)]):
            each.onset = onsets.get((each.subject, each.fired), each.onset)

    def close(self, incident: Incident, time: int, remark: str = "") -> None:
        if others := [other for other in self.by_subject.pop(incident.key_hash) if other is not incident]:
            self.by_subject[incident.key_hash] = others
        incident.until = max(time, incident.fired or incident.opened, self.present)
        self._ended.append(incident)
        if incident.fired is not None:
            self._transitions.append(Transition(RESOLVED, incident.until, incident, remark))

    def settle(self, time: int) -> None:
        """Do all that was due before `time`."""
        while self._timers and self._timers[0][0] < time:
            due, _, incident = heapq.heappop(self._timers)
            if self.find(incident) is not incident:
                continue
            if due == incident.until:
                self.close(incident, due)
                continue
            if due == incident.wake:
                self._fire(incident, replace(incident, opened=due), _AFTER_A_MUTE)
            self._plan(incident)

    def set_mutes(self, mutes: tuple[Mute, ...], now: int) -> None:
        """A dismissed incident resolves, but stays here while its evidence goes on, or that would open another.

        One that is no longer dismissed, or whose mute is removed, fires.
        """
        if mutes == self.mutes:
            return
        removed, self.mutes, dismissals = set(self.mutes) - set(mutes), mutes, defaultdict(list)
        for mute in (mute for mute in mutes if mute.below is not None):
            dismissals[mute.key, mute.kind].append(mute)
        for incident in self.unresolved:
            was, time = incident.dismissed, max(now, incident.opened)
            like = dismissals.get((glob.escape(incident.key), incident.kind), ())
            incident.dismissed = any(_is_about(mute, incident) for mute in like)
            if incident.dismissed and incident.fired is not None:
                self._transitions.append(Transition(RESOLVED, time, replace(incident), DISMISSED))
                incident.fired = None
            elif incident.fired is None and not incident.dismissed:
                anew = replace(incident, opened=time)
                if was or self._muted_until(anew, removed):
                    self._fire(incident, anew, "after a dismissal" if was else _AFTER_A_MUTE)
                    self._plan(incident)

    def drain(self) -> tuple[list[Transition], list[Incident]]:
        """The transitions; and the incidents that ended, muted ones too, with `until` as their end."""
        found, self._transitions, self._ended = (self._transitions, self._ended), [], []
        return found

    def _open(self, incident: Incident) -> None:
        self.by_subject.setdefault(incident.key_hash, []).append(incident)
        self._plan(incident)

    def _muted_until(self, evidence: Incident, mutes: Iterable[Mute]) -> list[int]:
        """The end of each window that holds it back."""
        muting = (mute for mute in mutes if mute.stops_alerts and mute.below is None)
        muting = (mute for mute in muting if mute.matches(evidence.key, evidence.label, evidence.kind, self.fleet))
        return [end for mute in muting for _, end in mute.windows(evidence.opened, evidence.opened)]

    def _fire(self, incident: Incident, evidence: Incident, remark: str = "") -> Incident | None:
        if ends := self._muted_until(evidence, self.mutes):
            if incident.until == FOREVER:
                incident.wake = min(max(ends) + incident.span, FOREVER)
            return None
        incident.fired, incident.wake = (time := max(evidence.opened, self.present)), FOREVER
        fired = replace(evidence, fired=time)
        self._transitions.append(Transition(FIRING, time, fired, remark))
        return fired

    def _plan(self, incident: Incident) -> None:
        if (due := min(incident.until, incident.wake)) < FOREVER:
            heapq.heappush(self._timers, (due, next(self._tie_breakers), incident))


def _is_about(dismissal: Mute, incident: Incident) -> bool:
    """Given its key and kind. A record's time is rounded, and its label may since have changed unless it is a topic."""
    fired = max(incident.opened, dismissal.start) if incident.dismissed else incident.fired
    is_then = fired is not None and abs(fired - dismissal.start) <= 1_000
    return is_then and (not incident.topic or dismissal.matches_label(incident.label))


def _explains(incident: Incident, evidence: Incident, hold: int) -> bool:
    """One spell of trouble shows in several ways. Those that say no more than the open incident raise no alert."""
    if not (evidence.threshold and incident.threshold):
        return False
    if VAGUE in (evidence.kind, incident.kind) or incident.fewer != evidence.fewer:
        return evidence.kind == VAGUE and incident.score >= evidence.score
    together = incident.opened >= evidence.opened - evidence.span - hold
    if evidence.label is None:
        return together and (incident.kind == evidence.kind or incident.score >= evidence.score)
    return incident.score >= evidence.score and (incident.label == evidence.label or (together and not incident.label))
