"""Gathers related incidents into situations, and pages when one of a situation's incidents passes the threshold."""

import heapq
import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import FOREVER, MINUTE
from foreshock.basics.hashing import digest
from foreshock.domain.fleet import NO_FLEET
from foreshock.domain.record_fields import RecordHeader
from foreshock.domain.records import SITUATIONS, Records
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.budget import FAR, Threshold
from foreshock.streams.alerting.importance import Importance
from foreshock.streams.alerting.incidents import DISMISSED, RESOLVED
from foreshock.streams.alerting.situations import relations
from foreshock.streams.alerting.situations.situation import MOST_LISTED, Situation
from foreshock.streams.state.fleet_index import Position, index_of

SOON = 2 * MINUTE
"""For a person: a second page within this time is the first one again, and news should be no later."""
_RETURNS_WITHIN = 16
"""Times `Timing.close`, or a quarter of the trouble's own length: what comes back sooner is taken to come and go."""


class Timing(NamedTuple):
    close: int = 0
    """Incidents this near in time can be related."""
    long: int = FOREVER
    """A situation that is open for this long, unacknowledged, is critical."""


class End(NamedTuple):
    opened: int
    time: int
    awaited_until: int
    peak: float
    dismissed: str | None = None
    """The situation's id, if that is how it ended."""


class Situations(Part):
    _all: Saved[dict[str, Situation]]
    threshold: Saved[Threshold]
    fired: Saved[int]
    _ended: Saved[dict[str, End]]
    """By the things of the latest situations, newest first."""
    _of_incident: Derived[dict[str, Situation]]
    _holders: Derived[relations.Holders]
    _timers: Derived[list[tuple[int, str]]]

    def __init__(self) -> None:
        self._all, self.threshold, self.fired, self._ended = {}, Threshold(), 0, {}
        self.timing, self.index, self.importance = Timing(), index_of(NO_FLEET), Importance({}, ())
        self._records: list[dict[str, Any]] = []
        self.resume()

    def resume(self) -> None:
        self._of_incident, self._holders, self._timers = {}, relations.Holders(), []
        for situation in self._all.values():
            self._of_incident |= dict.fromkeys(situation.unresolved, situation)
            for thing, until in situation.things.items():
                self._holders.hold(thing, situation.id, until)
            self._plan(situation, situation.update_at, situation.escalate_at, situation.end_at)

    @property
    def open(self) -> list[Situation]:
        return [situation for situation in self._all.values() if situation.opened is not None]

    def heed(self, time: int, situations: Iterable[Situation] = ()) -> None:
        """Bring these, or all, into line with what is said of them. The budget gets back a page that was real."""
        verdicts = self.importance.verdicts
        for situation in situations or self.open:
            if verdicts.dismissing(situation.id, situation.incidents):
                self._end(situation, time, DISMISSED)
            elif situation.acknowledged != bool(verdicts.acknowledging(situation.id, situation.incidents)):
                situation.acknowledged ^= True
                self.threshold.pay(situation.paid * (-1 if situation.acknowledged else 1), time)
                self._plan_escalation(situation, time)
                self._announce(situation, "updated", time)

    def take(self, changes: list[Change]) -> None:
        """In time order."""
        positions = self.index.positions(np.array([change.key_hash for change in changes], np.uint64))
        for change, position in zip(changes, positions, strict=True):
            self.settle(change.time)
            if change.status == RESOLVED:
                self._release(change)
            elif change.severity != "info":
                self._add(change, position)

    def settle(self, time: int) -> None:
        """Do all that was due before `time`."""
        while self._timers and self._timers[0][0] < time:
            due, name = heapq.heappop(self._timers)
            if (situation := self._all.get(name)) is None:
                continue
            if due == situation.end_at:
                self._end(situation, due)
            elif due in (situation.update_at, situation.escalate_at):
                if due == situation.escalate_at:
                    situation.severity, situation.escalate_at = "critical", FOREVER
                self._announce(situation, "updated", due)

    def drain(self, header: RecordHeader) -> pl.DataFrame:
        records, self._records = self._records, []
        if not records:
            return Records().situations
        times = np.array([record.pop("at") for record in records])
        # By way of JSON, since polars is slow to take nested Python.
        own = pl.read_json(json.dumps(records).encode(), schema={name: SITUATIONS[name] for name in records[0]})
        return own.hstack(header.stamps(times)).select(SITUATIONS.names())

    def _add(self, change: Change, position: Position) -> None:
        """An incident is strong if it could page by itself."""
        time, margin = change.time, self.importance.margin(change, self.threshold.at(change.time))
        is_strong, own = margin >= 0 and not self._has_paged(change, position), self._of_incident.get(change.incident)
        if own and not is_strong:
            return
        related, is_old = self._related(change, position, own, is_strong)
        before = {each.id: (each.severity, each.weight) for each in related if each.opened is not None}
        situation = self._merged(related, change) if related else self._begun(change)
        pages = is_strong and situation.opened is None
        situation.add(change, is_new=not own, leads=pages)
        alike = relations.likeness(change, is_strong)[0]
        spreads = is_strong and not change.asked and self._spreads(situation, alike, time)
        if pages:
            self._page(situation, change, paid=not change.asked and margin < FAR)
        elif is_strong and situation.end_at < FOREVER and situation.things.keys() & relations.subject(change):
            self._linger(situation, time - situation.end_at + situation.linger)
        leads = is_strong or situation.opened is None
        if spreads:
            self._hold(situation, alike, time + _RETURNS_WITHIN * self.timing.close)
        if not is_old:
            self._hold(situation, alike + relations.held(change, position, self.index, leads), time)
        if leads:
            self._hold(situation, relations.subject(change) + (relations.cover(change) if is_strong else []), FOREVER)
        self._keep(situation, change.incident, leads, time)
        if situation.id in before:
            self._grown(situation, *before[situation.id], time)
        if situation.opened is not None:
            self.heed(time, [situation])

    def _related(
        self, change: Change, position: Position, own: Situation | None, is_strong: bool
    ) -> tuple[list[Situation], bool]:
        """The situations that it belongs to, and whether it only goes on in one that paged a while ago.

        Such trouble draws in nothing, or it would hide what is new. Nor can weak evidence show that two pages are one.
        """
        recently = change.time - self.timing.close
        since = max(change.onset, recently - self.timing.close * is_strong) - self.timing.close
        same = self._holding(relations.subject(change)[-1:], since)
        found = {each for each in same if change.score < each.peak + FAR} | ({own} if own else set())
        for each in _in_order(found):
            if each.paged_before(recently) and own in (None, each):
                return [each], True
        sought = relations.likeness(change, is_strong)[1] + relations.sought(change, position, self.index)
        earlier = self._holding(sought, change.onset - self.timing.close)
        found |= self._holding(sought, since) | {each for each in earlier if self._began_with(change, each.opened)}
        if change.kind == "error":
            alike = self._holding(relations.errors_like(change), since)
            found = {each for each in found if each in alike or not each.paged_before(recently)}
        if any(each.opened is not None and not each.paged_before(recently) for each in found):
            found = {each for each in found if each is own or not each.paged_before(recently)}
        related = _in_order(found)
        return related[:1] + [each for each in related[1:] if is_strong or each.opened is None], False

    def _spreads(self, situation: Situation, alike: list[str], time: int) -> bool:
        """A second page for the like on another key shows that the trouble goes round, so it awaits the rest."""
        if situation.opened is not None:
            return any(situation.things.get(thing, time) > time for thing in alike)
        earlier = self._holding(alike, time - _RETURNS_WITHIN * self.timing.close) - {situation}
        return bool(earlier) or any(self._pause(thing, time) for thing in alike)

    def _has_paged(self, change: Change, position: Position) -> bool:
        """Whether it belongs to a situation that is over, and has only been slow to show."""
        same = self._ends_of(relations.subject(change)[-1:] + relations.cover(change), change.score)
        near = self._ends_of(relations.sought(change, position, self.index), change.score)
        with_it = any(self._began_with(change, end.opened) for end in near)
        return not change.asked and (with_it or any(change.onset < end.time for end in same))

    def _ends_of(self, things: list[str], score: float) -> list[End]:
        """Those that were not far weaker than this. What was dismissed by mistake has not been seen to."""
        ends = (end for end in map(self._ended.get, things) if end and score < end.peak + FAR)
        return [end for end in ends if not end.dismissed or self.importance.verdicts.dismissing(end.dismissed, ())]

    def _began_with(self, change: Change, page: int | None) -> bool:
        return page is not None and abs(change.onset - page) <= self.timing.close

    def _pause(self, thing: str, time: int) -> int:
        """Since it was last in trouble, if it is still awaited; otherwise 0."""
        return time - end.time if (end := self._ended.get(thing)) and time <= end.awaited_until else 0

    def _holding(self, things: list[str], since: int) -> set[Situation]:
        return {self._all[name] for name in self._holders.since(things, since)}

    def _begun(self, change: Change) -> Situation:
        name = digest(f"{change.incident}\0{change.time}")
        self._all[name] = Situation(name, change.severity, self.timing.close * (not change.rule))
        return self._all[name]

    def _linger(self, situation: Situation, pause: int) -> None:
        """Trouble that has come back after such a pause is awaited for twice as long."""
        situation.linger = max(situation.linger, 2 * min(pause, self.timing.long))

    def _merged(self, related: list[Situation], change: Change) -> Situation:
        """The first takes in the others. Each of those that has paged too says so, and ends."""
        first, *others = related
        for other in (each for each in others if not (each.runbook or "alert_on" in each.kinds)):
            if other.opened == change.time:
                # Its page has not gone out yet.
                self._records = [record for record in self._records if record["situation"] != other.id]
                self.threshold.pay(-(other.paid and not other.acknowledged), change.time)
                self.fired -= 1
            elif other.opened is not None:
                self._records.append(other.record("resolved", change.time, self.index, joined=first.id))
            self._remove(other)
            first.take_in(other)
            leads = first.opened is None or other.opened is not None
            for thing, until in other.things.items():
                self._hold(first, [thing], until if leads else min(until, change.time))
            for incident, keeps in other.unresolved.items():
                self._keep(first, incident, keeps and leads, change.time)
        return self._of_incident.get(change.incident) or first

    def _page(self, situation: Situation, change: Change, paid: bool) -> None:
        """Evidence far beyond the threshold is no false alarm, and costs nothing. The weak ones lead no more."""
        time = situation.opened = change.time
        situation.lead, situation.paid = change.message, paid
        if not change.asked:
            self._linger(situation, self._pause(relations.subject(change)[0], change.onset))
        situation.unresolved, situation.keeping = dict.fromkeys(situation.unresolved, False), 0
        self._let_go(situation, list(situation.things), time)
        self.fired += 1
        self.threshold.pay(paid, time)
        self._plan_escalation(situation, time)
        self._announce(situation, "firing", time)

    def _plan_escalation(self, situation: Situation, time: int) -> None:
        due = min(max((situation.opened or 0) + self.timing.long, time), FOREVER)
        situation.escalate_at = FOREVER if situation.acknowledged or situation.severity == "critical" else due
        self._plan(situation, situation.escalate_at)

    def _grown(self, situation: Situation, severity: str, weight: int, time: int) -> None:
        """It is announced at once if it is worse or twice as large, and otherwise a little later."""
        if situation.severity == "critical":
            situation.escalate_at = FOREVER
        if situation.severity != severity or situation.weight >= 2 * max(situation.announced, 1):
            self._announce(situation, "updated", time)
        elif situation.update_at == FOREVER and situation.weight > weight:
            situation.update_at = min(time + min(self.timing.close // 2, SOON), FOREVER - 1)
            self._plan(situation, situation.update_at)

    def _keep(self, situation: Situation, incident: str, keeps: bool | None, time: int) -> None:
        """Note whether an incident keeps a situation open, or with None that it has resolved."""
        situation.keeping += bool(keeps) - situation.unresolved.pop(incident, False)
        if keeps is not None:
            situation.unresolved[incident], self._of_incident[incident] = keeps, situation
        if situation.keeping:
            situation.end_at = FOREVER
        elif situation.end_at == FOREVER:
            situation.end_at = min(time + situation.linger, FOREVER - 1)
            self._plan(situation, situation.end_at)

    def _release(self, change: Change) -> None:
        if situation := self._of_incident.pop(change.incident, None):
            situation.cite(change)
            self._keep(situation, change.incident, None, change.time - 1)
            self._let_go(situation, relations.subject(change), change.time + situation.linger)
            self._let_go(situation, relations.cover(change), change.time)

    def _let_go(self, situation: Situation, things: list[str], time: int) -> None:
        for thing in (thing for thing in things if situation.things.get(thing, time) > time):
            situation.things[thing] = time
            self._holders.hold(thing, situation.id, time)

    def _hold(self, situation: Situation, things: Iterable[str], until: int) -> None:
        for thing in things:
            situation.things[thing] = max(until, situation.things.get(thing, until))
            self._holders.hold(thing, situation.id, situation.things[thing])

    def _end(self, situation: Situation, time: int, remark: str = "") -> None:
        self._remove(situation)
        if situation.opened is not None:
            self._announce(situation, "resolved", time, remark)
            ended = time - situation.linger
            pace = max(self.timing.close, min(ended - situation.opened, self.timing.long) // 4)
            dismissed = situation.id if remark == DISMISSED else None
            end = End(situation.opened, ended, ended + _RETURNS_WITHIN * pace, situation.peak, dismissed)
            latest = dict.fromkeys(islice(situation.things, MOST_LISTED // 2), end)
            self._ended = dict(islice((latest | self._ended | latest).items(), MOST_LISTED))

    def _remove(self, situation: Situation) -> None:
        del self._all[situation.id]
        self._holders.drop(situation.things, situation.id)
        for incident in situation.unresolved:
            del self._of_incident[incident]

    def _announce(self, situation: Situation, status: str, time: int, remark: str = "") -> None:
        self._records.append(situation.record(status, time, self.index, remark))

    def _plan(self, situation: Situation, *times: int) -> None:
        for time in times:
            if time < FOREVER:
                heapq.heappush(self._timers, (time, situation.id))


def _in_order(situations: set[Situation]) -> list[Situation]:
    """The one that paged first comes first."""
    return sorted(situations, key=lambda each: (FOREVER if each.opened is None else each.opened, -each.weight, each.id))
