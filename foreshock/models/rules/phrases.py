"""A tree's answers in words."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cmp_to_key, lru_cache

import numpy as np

from foreshock.basics.durations import DAY, MINUTE, describe_duration
from foreshock.models.clocks.calendar import DAY_NAMES, WEEK
from foreshock.models.search.phases import clock_holds
from foreshock.models.search.trees import (
    CLOCK,
    COUNT,
    EVER,
    FIRST_BEFORE,
    LAST_BEFORE,
    LATEST,
    RECENT,
    SLOT,
    Condition,
    Path,
    not_overdue,
    within,
)

_LISTED_SITUATIONS = 3


def describe(path: Path, names: Sequence[str]) -> str:
    """A phrase that can follow a label: `within 5 min of load, with no door in the last 2 h`."""
    ordered = _order(path)
    shared = next((test.high for test, _ in path if test.kind in (LAST_BEFORE, FIRST_BEFORE)), EVER)
    implied = {(within(label, shared), True) for label in ordered}
    # Tests of one age narrow it down to an interval: (kind, label, count, lag) -> (above, at most).
    ages: dict[Condition, tuple[int, int | None]] = {}
    for condition, holds in path:
        if holds and condition == not_overdue(condition.high):
            continue
        if condition.kind in (COUNT, LATEST, RECENT) and (condition, holds) not in implied:
            above, most = ages.get(subject := condition._replace(high=0), (0, None))
            window = condition.high
            ages[subject] = (above, min(window, most or window)) if holds else (max(above, window), most)
    phrases = [_age(subject, above, most, names) for subject, (above, most) in ages.items() if most]
    if ordered:
        phrases.append(f"after {', then '.join(names[z] for z in ordered)}{_within(shared)}")
    latest_is_known = any(subject.kind == LATEST and most for subject, (_, most) in ages.items())
    absent = defaultdict(list)
    for subject, (above, most) in ages.items():
        if not most and not (subject.kind == LATEST and latest_is_known):
            absent[subject._replace(label=-1, high=above)].append(_name(subject, names))
    phrases += [_absence(test, " or ".join(group)) for test, group in absent.items()]
    return ", ".join([*phrases, *_clock_phrases(tuple(answer for answer in path if answer[0].kind == CLOCK))])


def describe_any(situations: Sequence[str]) -> str:
    """The situations that share a rate, as the end of a sentence about it."""
    listed, more = list(situations[:_LISTED_SITUATIONS]), len(situations) - _LISTED_SITUATIONS
    if more > 0:
        listed.append(f"in {more} more order{'s' if more > 1 else ''}")
    return f", {'; or '.join(listed)}" if any(listed) else ""


def _name(subject: Condition, names: Sequence[str]) -> str:
    return "any event" if subject.kind == RECENT else names[subject.label]


def _order(path: Path) -> list[int]:
    before = {
        (condition.label, condition.other) if holds else (condition.other, condition.label)
        for condition, holds in path
        if condition.kind in (LAST_BEFORE, FIRST_BEFORE)
    }
    labels = sorted({label for pair in before for label in pair})
    for middle in labels:
        before |= {(a, b) for a in labels for b in labels if (a, middle) in before and (middle, b) in before}
    return sorted(labels, key=cmp_to_key(lambda a, b: -1 if (a, b) in before else 1))


def _within(window: int) -> str:
    return f" in the last {describe_duration(window)}" if window < EVER else ""


def _between(least: int, most: int) -> str:
    if most == EVER:
        return f"over {describe_duration(least)}"
    return " to ".join(dict.fromkeys([describe_duration(least), describe_duration(most)]))


def _age(subject: Condition, above: int, most: int, names: Sequence[str]) -> str:
    what = _name(subject, names)
    if subject.other > 1:
        what = f"{subject.other} of {what}"
    if subject.low:
        return f"{_between(max(subject.low, above), most)} after {what}"
    if subject.kind == LATEST:
        what += " as the latest event"
    if above:
        return f"{_between(above, most)} after {'the last ' if subject.kind == COUNT else ''}{what}"
    return f"within {describe_duration(most)} of {what}" if most < EVER else f"after {what}"


def _absence(subject: Condition, name: str) -> str:
    window = subject.high
    if subject.kind == RECENT:
        return f"with no event{_within(window)}"
    if subject.kind == LATEST:
        return f"with no {name} as the latest event{_within(window)}"
    few = f"with no {name}" if subject.other == 1 else f"with fewer than {subject.other} of {name}"
    return f"{few} {_between(subject.low, window)} before" if subject.low else few + (_within(window) or " so far")


@lru_cache(maxsize=1024)
def _clock_phrases(path: Path) -> tuple[str, ...]:
    """Of a path of clock tests."""
    phrases = []
    for period, unit in [(DAY, SLOT), (WEEK, DAY)]:
        clocks = np.arange(0, period, unit)
        allowed = np.ones(len(clocks), np.bool_)
        for condition, holds in path:
            if condition.other == period:
                allowed &= clock_holds(np.array(condition), clocks) == holds
        runs = []
        for first in np.flatnonzero(allowed & ~np.roll(allowed, 1)):
            end = (first + np.argmin(np.roll(allowed, -first))) % len(clocks)
            if period == DAY:
                runs.append(f"from {_time_of_day(clocks[first])} to {_time_of_day(clocks[end])}")
            else:
                last = DAY_NAMES[end - 1]
                runs.append(f"on {last}s" if last == DAY_NAMES[first] else f"from {DAY_NAMES[first]} to {last}")
        phrases += [" or ".join(runs)] if runs else []
    return tuple(phrases)


def _time_of_day(clock: int) -> str:
    return "{:02}:{:02}".format(*divmod(clock // MINUTE, 60))
