"""Which earlier events set a label's rate, and a tree's answers in words."""

from collections.abc import Sequence
from functools import cmp_to_key

import numpy as np

from foreshock.compiled import Floats, Ints
from foreshock.durations import DAY, MINUTE, describe_duration
from foreshock.models.graphical.calendar import WEEK, time_of_week
from foreshock.models.graphical.forest import Layout, clock_holds
from foreshock.models.graphical.history import CODE, SIZE, TIME, History, descend, forget, kernel, link, load
from foreshock.models.graphical.trees import (
    CLOCK,
    COUNT,
    EVER,
    FIRST_BEFORE,
    LABEL,
    LAST_BEFORE,
    LATEST,
    RECENT,
    SLOT,
    Condition,
    Path,
    not_overdue,
)

MOST_CAUSES = 8
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@kernel
def find_causes(
    layout: Layout,
    cells: Floats,
    history: History,
    state: Ints,
    times: Ints,
    labels: Ints,
    leaves: Ints,
    causes: Ints,
    ratios: Floats,
) -> None:
    """Each row's leaf, and up to `MOST_CAUSES` (label, time) events with their ratios, which start as ones.

    A label's events are taken away from the oldest on. The one whose loss changes the rate is a
    cause, so of several that would each be enough, the latest is named.
    """
    for row in range(len(state)):
        now, root, found = times[row] - 1, layout.roots[labels[row]], 0
        clock = time_of_week(layout.changes, layout.offsets, now)[0]
        load(history, state, row)
        link(history)
        leaves[row] = descend(history, layout.nodes, root, now, clock)[0]
        rate = cells[layout.nodes[leaves[row], LABEL]]
        for last in range(state[row, SIZE] - 1, -1, -1):
            load(history, state, row)
            link(history)
            label = history.events[last, CODE]
            if history.newest[label] != last or found == MOST_CAUSES:
                continue
            event = 0
            while event < history.head[SIZE]:
                if history.events[event, CODE] != label:
                    event += 1
                    continue
                time = history.events[event, TIME]
                forget(history, event)
                link(history)
                without = cells[layout.nodes[descend(history, layout.nodes, root, now, clock)[0], LABEL]]
                if without != rate:
                    causes[row, found, 0], causes[row, found, 1], ratios[row, found] = label, time, rate / without
                    found += 1
                    break


def describe(path: Path, names: Sequence[str]) -> str:
    """A phrase that can follow a label: `within 5 min of load, with no door in the last 2 h`."""
    ordered = _order(path)
    # Tests of one age narrow it down to an interval: (kind, label, count, lag) -> (above, at most).
    ages: dict[Condition, tuple[int, int | None]] = {}
    for condition, holds in path:
        if holds and condition == not_overdue(condition.high):
            continue
        if condition.kind in (COUNT, LATEST, RECENT) and condition.label not in ordered:
            above, most = ages.get(subject := condition._replace(high=0), (0, None))
            window = condition.high
            ages[subject] = (above, min(window, most or window)) if holds else (max(above, window), most)
    phrases = [_age(subject, above, most, names) for subject, (above, most) in ages.items() if most]
    if ordered:
        window = next(condition.high for condition, _ in path if condition.kind in (LAST_BEFORE, FIRST_BEFORE))
        phrases.append(f"after {', then '.join(names[z] for z in ordered)}{_lately(window)}")
    latest_is_known = any(subject.kind == LATEST and most for subject, (_, most) in ages.items())
    for subject, (above, most) in ages.items():
        if not most and not (subject.kind == LATEST and latest_is_known):
            phrases.append(_absence(subject, above, names))
    return ", ".join(phrases + _clock_phrases(path))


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


def _lately(window: int) -> str:
    return f" in the last {describe_duration(window)}" if window < EVER else ""


def _between(least: int, most: int) -> str:
    if most == EVER:
        return f"over {describe_duration(least)}"
    return " to ".join(dict.fromkeys([describe_duration(least), describe_duration(most)]))


def _age(subject: Condition, above: int, most: int, names: Sequence[str]) -> str:
    what = "any event" if subject.kind == RECENT else names[subject.label]
    if subject.other > 1:
        what = f"{subject.other} of {what}"
    if subject.low:
        return f"{_between(max(subject.low, above), most)} after {what}"
    if subject.kind == LATEST:
        what += " as the latest event"
    if above:
        return f"{_between(above, most)} after {'the last ' if subject.kind == COUNT else ''}{what}"
    return f"within {describe_duration(most)} of {what}" if most < EVER else f"after {what}"


def _absence(subject: Condition, window: int, names: Sequence[str]) -> str:
    if subject.kind == RECENT:
        return f"with no event{_lately(window)}"
    name = names[subject.label]
    if subject.kind == LATEST:
        return f"with no {name} as the latest event{_lately(window)}"
    few = f"with no {name}" if subject.other == 1 else f"with fewer than {subject.other} of {name}"
    return f"{few} {_between(subject.low, window)} before" if subject.low else few + (_lately(window) or " so far")


def _clock_phrases(path: Path) -> list[str]:
    phrases = []
    for period, unit in [(DAY, SLOT), (WEEK, DAY)]:
        clocks = np.arange(0, period, unit)
        allowed = np.ones(len(clocks), np.bool_)
        for condition, holds in path:
            if condition.kind == CLOCK and condition.other == period:
                allowed &= clock_holds(np.array(condition), clocks) == holds
        runs = []
        for first in np.flatnonzero(allowed & ~np.roll(allowed, 1)):
            end = (first + np.argmin(np.roll(allowed, -first))) % len(clocks)
            if period == DAY:
                runs.append(f"from {_time_of_day(first * unit)} to {_time_of_day(end * unit)}")
            else:
                last = _DAYS[end - 1]
                runs.append(f"on {last}s" if last == _DAYS[first] else f"from {_DAYS[first]} to {last}")
        phrases += [" or ".join(runs)] if runs else []
    return phrases


def _time_of_day(clock: int) -> str:
    return "{:02}:{:02}".format(*divmod(clock // MINUTE, 60))
