"""An operator's word that some keys should not alert, or not be learned from, for a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from foreshock.basics.durations import DAY, HOUR, SECOND
from foreshock.basics.text import matches

if TYPE_CHECKING:  # The help must not wait for polars.
    from foreshock.domain.fleet import Fleet


@dataclass(frozen=True)
class Mute:
    """Times are event times. With `every`, the window from `start` comes round again for good."""

    id: str
    start: int
    length: int
    key: str = "*"
    label: str = "*"
    every: int | None = None
    timezone: str = "UTC"
    """A window that repeats after whole days keeps its time on this zone's wall clock."""
    stops_alerts: bool = True
    stops_learning: bool = True
    reason: str = ""
    kind: str = "*"
    below: float | None = None
    """Set by a dismissal: the peak score of the incident, which fired at `start`. Its like must beat that to page."""
    about: str | None = None
    """The incident or situation that was dismissed, or acknowledged. An acknowledgement stops nothing."""
    page: str | None = None
    """The situation of which that was a part. What is said of one page counts once."""
    incident: str | None = None
    """The one that this mute was made from: a situation has a mute for each."""
    made: int | None = None
    """By the wall clock."""

    @property
    def action(self) -> str:
        """The id by which it is listed and undone. The mutes of one acknowledgement or dismissal share it."""
        return self.id.partition("-")[0] if self.about else self.id

    def matches_key(self, key: str, fleet: "Fleet | None" = None) -> bool:
        """Given the fleet, a mute of a group is of its keys too."""
        return matches(key, self.key) or (fleet is not None and key in fleet.members(self.key))

    def matches_label(self, label: str | None) -> bool:
        return self.label == "*" if label is None else matches(label, self.label)

    def matches(self, key: str, label: str | None, kind: str, fleet: "Fleet") -> bool:
        return self.matches_label(label) and self.kind in ("*", kind) and self.matches_key(key, fleet)

    def windows(self, since: int, until: int) -> Iterator[tuple[int, int]]:
        """The windows `[start, end)` that touch `[since, until]`."""
        turns = range(1)
        if self.every:
            slack = 2 * HOUR if self.every % DAY == 0 else 0
            first = max((since - self.start - self.length - slack) // self.every, 0)
            turns = range(first, (until - self.start + slack) // self.every + 1)
        for turn in turns:
            start = self._start(turn)
            if start <= until and start + self.length > since:
                yield start, start + self.length

    def _start(self, turn: int) -> int:
        if not self.every or self.every % DAY:
            return self.start + turn * (self.every or 0)
        seconds, fraction = divmod(self.start, SECOND)
        first = datetime.fromtimestamp(seconds, UTC).astimezone(ZoneInfo(self.timezone))
        return int((first + timedelta(days=turn * self.every // DAY)).timestamp()) * SECOND + fraction


class Verdicts:
    """What has been said of incidents and situations. It follows from the mutes alone, so removing them undoes it.

    Each question gives the actions that say so. A situation is asked about with its incidents.
    """

    def __init__(self, mutes: Iterable[Mute]) -> None:
        self._real, self._false = dict[str, str](), dict[str, str]()
        for mute in mutes:
            names = (mute.about, mute.incident, mute.page) if mute.below is None else (mute.about, mute.incident)
            (self._real if mute.below is None else self._false).update({name: mute.action for name in names if name})

    def acknowledging(self, name: str, incidents: Sequence[str] = ()) -> set[str]:
        """Whoever has one incident of a page in hand has the page in hand."""
        return {self._real[each] for each in (name, *incidents) if each in self._real} if self._real else set()

    def dismissing(self, name: str, incidents: Sequence[str] = ()) -> set[str]:
        """A page is false if that was said of it, or of all its incidents."""
        if name in self._false:
            return {self._false[name]}
        return {self._false[each] for each in incidents} if all(each in self._false for each in incidents) else set()


def by_action(mutes: Iterable[Mute]) -> dict[str, list[Mute]]:
    actions: dict[str, list[Mute]] = {}
    for mute in sorted(mutes, key=lambda mute: mute.start):
        actions.setdefault(mute.action, []).append(mute)
    return actions


def describe_subject(mutes: Iterable[Mute]) -> str:
    """What they are of, in a few words."""
    first, *others = dict.fromkeys(map(_subject, mutes))
    return f"{first}, and {len(others):,} more" if others else first


def _subject(mute: Mute) -> str:
    if mute.about and mute.below is None:
        return f"{mute.about} (acknowledged)"
    kind = "" if mute.kind == "*" else f"{mute.kind} alerts of "
    weak = "" if mute.below is None else f", up to a score of {mute.below:.1f}"
    return kind + (mute.key if mute.label == "*" else f"{mute.label} on {mute.key}") + weak
