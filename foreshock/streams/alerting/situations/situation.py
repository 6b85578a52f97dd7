"""One situation, and what its records say."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from foreshock.basics.durations import FOREVER, seconds
from foreshock.basics.hashing import digest
from foreshock.basics.text import LONGEST_MESSAGE, counted, in_sentence
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.quotes import MOST_QUOTED, Quote
from foreshock.domain.rules import SEVERITIES
from foreshock.streams.alerting.alert_records import Change, resolved_after
from foreshock.streams.alerting.detectors import KINDS
from foreshock.streams.alerting.incidents import DISMISSED
from foreshock.streams.alerting.situations.origin import Member, rank_origins
from foreshock.streams.state.fleet_index import FleetIndex

MOST_LISTED = 1_000
"""Keys, incidents and labels in a record."""
_WIDE = 10
"""Keys from which a situation is critical."""


@dataclass(eq=False)
class Situation:
    """It has no records until it pages."""

    id: str
    severity: str
    linger: int
    """How long it stays open after its incidents, in case the trouble returns."""
    lead: str = ""
    """The sentence of the incident that paged. After a group's comes that of its first key."""
    opened: int | None = None
    """When it paged."""
    members: dict[str, Member] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    """The groups that have an alert of their own, each with its first sentence."""
    kinds: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    incidents: list[str] = field(default_factory=list)
    unresolved: dict[str, bool] = field(default_factory=dict)
    """Its open incidents, and whether each keeps it open: once it has paged, only those that could have paged do."""
    keeping: int = 0
    things: dict[str, int] = field(default_factory=dict)
    """As `relations` names them, each with the time until which it is held."""
    runbook: str | None = None
    quotes: dict[str, str] = field(default_factory=dict)
    """The latest of a few of its incidents, as in `Change`. That of the one that paged is first."""
    peak: float = 0
    """The highest score of its incidents."""
    paid: bool = False
    """Whether its page counts against the budget."""
    acknowledged: bool = False
    records: int = 0
    announced: int = 0
    """Its weight at its latest record."""
    update_at: int = FOREVER
    escalate_at: int = FOREVER
    end_at: int = FOREVER

    @property
    def weight(self) -> int:
        return len(self.members) + len(self.groups)

    def paged_before(self, time: int) -> bool:
        return self.opened is not None and self.opened < time

    def add(self, change: Change, is_new: bool, leads: bool) -> None:
        """An incident that is new to it, or one that has grown stronger."""
        if is_new:
            self._enter(change)
        elif len(self.incidents) == 1:
            self.lead, self.groups = change.message, dict.fromkeys(self.groups, change.message)
        self.cite(change, leads)
        self._worsen(change.severity, change.score)

    def cite(self, change: Change, leads: bool = False) -> None:
        if change.quote:
            self._keep_quotes({change.incident: ""} if leads else {}, self.quotes, {change.incident: change.quote})

    def _enter(self, change: Change) -> None:
        if change.group:
            self.groups.setdefault(change.group, change.message)
        elif change.key:
            if self.groups and not self.members:
                # A group's sentence says nothing of its first key, whose trouble may be another, and worse.
                both = f"{self.lead} {change.message}"
                stronger = change.message if change.score > self.peak else self.lead
                self.lead = both if len(both) <= LONGEST_MESSAGE else stronger
            self.members.setdefault(change.key, Member(change.key_hash, change.onset))
        self.incidents += [change.incident] * (len(self.incidents) < MOST_LISTED)
        self.kinds[change.kind] += 1
        if change.label and (change.label in self.labels or len(self.labels) < MOST_LISTED):
            self.labels[change.label] += 1
        self.runbook = self.runbook or change.runbook

    def _keep_quotes(self, *parts: dict[str, str]) -> None:
        self.quotes = dict(islice({name: quote for part in parts for name, quote in part.items()}.items(), MOST_QUOTED))

    def take_in(self, other: "Situation") -> None:
        for key, member in other.members.items():
            self.members[key] = min(member, self.members.get(key, member))
        self.groups, self.runbook = other.groups | self.groups, self.runbook or other.runbook
        self.incidents += other.incidents[: MOST_LISTED - len(self.incidents)]
        self._keep_quotes(self.quotes, other.quotes)
        self.kinds.update(other.kinds)
        self.labels.update(other.labels)
        self.linger = max(self.linger, other.linger)
        self._worsen(other.severity, other.peak)

    def _worsen(self, severity: str, score: float) -> None:
        self.peak = max(self.peak, score)
        self.severity = max(self.severity, "critical" if len(self.members) >= _WIDE else severity, key=SEVERITIES.index)

    def record(
        self, status: str, time: int, index: FleetIndex, remark: str = "", joined: str | None = None
    ) -> dict[str, Any]:
        self.records, self.announced, self.update_at = self.records + 1, self.weight, FOREVER
        origins, group = rank_origins(self.members, index), self._confined_to(index)
        labels = sorted(self.labels, key=lambda label: -self.labels[label])[:MOST_LISTED]
        message = self._describe(group, origins[0][0] if origins else "", labels)
        if joined:
            message = f"Joined an earlier situation, {joined[:8]}. {message}"
        elif status == "resolved":
            message = resolved_after(time - (self.opened or 0), remark, message)
        return {
            "id": digest(f"{self.id}\0{self.records}"),
            "at": time,
            "situation": self.id,
            "status": status,
            "severity": self.severity,
            "kinds": sorted(self.kinds),
            "size": len(self.members),
            "keys": list(islice(self.members, MOST_LISTED)),
            "group": group,
            "incidents": list(self.incidents),
            "origin": [{"key": key, "t": seconds(self.members[key].onset), "share": share} for key, share in origins],
            "acknowledged": self.acknowledged,
            "message": message,
            "labels": labels,
            "runbook": self.runbook,
            "joined": joined,
            "dismissed": remark == DISMISSED,
            **Quote.joining(map(Quote.from_json, self.quotes.values())).fields(),
        }

    def _confined_to(self, index: FleetIndex) -> str | None:
        """The smallest group that holds all of its keys; without keys, the only group that alerts."""
        named = self.groups.keys() - {WHOLE_FLEET}
        if len(self.members) < 2 and len(named) == 1:
            return named.pop()
        return index.smallest_group_of([each.key_hash for each in self.members.values()]) if self.members else None

    def _describe(self, group: str | None, origin: str, labels: list[str]) -> str:
        """As much as fits, the most telling first."""
        own = self.groups.get(group or WHOLE_FLEET)
        if len(self.members) < 2:
            groups = len(self.groups.keys() - {WHOLE_FLEET})
            first = self.lead if self.members else own or self.lead
            options = [f"{first} {counted(groups, 'group')} have alerts."] * (groups > 1) + [first]
        else:
            keys = f"{counted(len(self.members), 'key')}{f' in {in_sentence(group)}' if group else ''}"
            # A group's alerts are few beside those of its keys, so the commonest kind is a key's.
            together = KINDS[min(self.kinds, key=lambda kind: (-self.kinds[kind], kind))].together
            named = [_listed(labels[:most], len(labels)) for most in (2, 1)] if labels else ["events"]
            options = [f"{keys} {together.format(labels=each)}, starting at {in_sentence(origin)}." for each in named]
            options = [f"{options[0]} {own or self.lead}", *options]
        return next((each for each in options if len(each) <= LONGEST_MESSAGE), options[-1])


def _listed(labels: list[str], among: int) -> str:
    names = [*map(in_sentence, labels), *[counted(among - len(labels), "other label")] * (among > len(labels))]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
