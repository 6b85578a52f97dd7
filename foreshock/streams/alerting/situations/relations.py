"""Says which incidents belong together: those that have something in common, and began at about the same time.

A situation holds each thing that its incidents have, until some time. A new incident looks its own things up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.incidents import VAGUE
from foreshock.streams.state.fleet_index import FleetIndex, Position

NEAR = 100
"""The most keys that count as near one another: in a group, or within two links."""


def subject(change: Change) -> list[str]:
    """What it holds while it is open and a while longer, so that trouble that returns goes on where it was.

    The last is the narrowest, and it returns only to that.
    """
    if _is_apart(change):
        return [f"{_asked(change)} on {change.key_hash}"]
    if change.group:
        # A group's trouble shows in the whole fleet's counts too, only later.
        within = [f"{_way(change)} on {group}: {change.label}" for group in (WHOLE_FLEET, change.group)]
        return [change.incident] if change.kind == VAGUE else within
    return [f"{way} on {change.key_hash}" for way in (_way(change), *["error"] * (change.kind == "error"))]


def cover(change: Change) -> list[str]:
    """What it accounts for while it lasts: the like on a group's keys, or a label that others are slower to miss."""
    things = [f"{_way(change)} in {change.group}: {change.label}"] if change.group and change.kind != VAGUE else []
    return things + _stopped(change)


def _stopped(change: Change) -> list[str]:
    return [f"less of {change.label}"] if change.kind == "drop" and change.label else []


def errors_like(change: Change) -> list[str]:
    """What is held for other errors of its key, and for any that have just come."""
    return [f"error on {change.key_hash}", f"strong {_what(change)}"]


def held(change: Change, position: Position, index: FleetIndex, leads: bool) -> list[str]:
    """What it holds as it begins or grows. One that does not lead draws in only its neighbours."""
    things = [_asked(change)] if _is_apart(change) else []
    if change.kind == "risk" or not change.key:
        return things
    if change.group:
        return [f"over {change.group}", "over any"] * leads
    things += [f"key {change.key_hash}", *(f"small {group}" for group in _small(position, index))]
    return things + [f"{_way(change)} in {group}" for group in (WHOLE_FLEET, *position.groups)] * leads


def likeness(change: Change, is_strong: bool) -> tuple[list[str], list[str]]:
    """What it holds and what it seeks by its label alone. Weak incidents are too many to lead others by that."""
    if change.group or not change.key or change.kind == "risk":
        return [], []
    strong, weak = f"strong {_what(change)}", f"weak {_what(change)}"
    # What paged as new or as an error shows next as a burst, and perhaps on another key first.
    more = [f"strong more {change.label}"] if change.kind in ("error", "new_label") else []
    return [strong, *more] if is_strong else [weak], [strong, *[weak] * is_strong] * (not _is_apart(change))


def sought(change: Change, position: Position, index: FleetIndex) -> list[str]:
    if _is_apart(change) or not change.key:
        return [_asked(change)]
    ways = ("more", "fewer") if change.kind == VAGUE else (_way(change),)
    groups = {change.group, WHOLE_FLEET} if change.group else {WHOLE_FLEET, *position.groups}
    things = [f"{way} in {group}: {label}" for way in ways for group in groups for label in (None, change.label)]
    things += [*_stopped(change), *(f"over {group}" for group in groups)]
    if change.group:
        return [*things, *(f"{way} in {change.group}" for way in ways), *["over any"] * (change.group == WHOLE_FLEET)]
    things += [f"small {group}" for group in _small(position, index)]
    return things + [f"key {key}" for key in (change.key_hash, *index.within_two_links(position.node, NEAR))]


def _is_apart(change: Change) -> bool:
    """A rule has its own severity and runbook, so it never hides in another's page."""
    return change.asked and change.kind != "error"


def _asked(change: Change) -> str:
    return f"{change.kind} {change.rule or change.label}"


def _way(change: Change) -> str:
    return "fewer" if change.fewer else "more"


def _what(change: Change) -> str:
    """Errors, new labels and silences that come together are one thing, whatever their labels."""
    return change.kind if change.kind in ("error", "new_label", "silence") else f"{_way(change)} {change.label}"


def _small(position: Position, index: FleetIndex) -> Iterator[str]:
    return (group for group in position.groups if index.size_of[group] <= min(NEAR, index.fleet.keys.height / 2))


class Holders:
    """For each thing: the situations that hold it, and until when."""

    def __init__(self) -> None:
        self._of: dict[str, dict[str, int]] = defaultdict(dict)

    def hold(self, thing: str, situation: str, until: int) -> None:
        self._of[thing][situation] = until

    def drop(self, things: Iterable[str], situation: str) -> None:
        for thing in things:
            del self._of[thing][situation]
            if not self._of[thing]:
                del self._of[thing]

    def since(self, things: Iterable[str], time: int) -> set[str]:
        return {name for thing in things for name, until in self._of.get(thing, {}).items() if until >= time}
