"""A key's state: the few recent events that can still matter, and what a tree makes of them.

A row holds the latest instant, the number of events, and then the events, oldest first, in blocks
of four: one word of 16-bit labels and four times. Kernels unpack a row into `RecentEvents`.

Everything is asked about the moment just after `now`, and answered with the time up to which the
answer holds. So a stretch of constant rates is `(now, until]`, and sees only the strict past.
"""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Ints, at, step
from foreshock.basics.durations import FOREVER
from foreshock.models.search.trees import (
    CLOCK,
    COUNT,
    FIRST_BEFORE,
    HIGH,
    KIND,
    LABEL,
    LATEST,
    LEAF,
    LOW,
    NO,
    OTHER,
    RECENT,
    YES,
)

# The places in a head. A row's has the first two.
INSTANT, SIZE, KINDS, _BASE = range(4)
NO_CLOCK = -1


class RecentEvents(NamedTuple):
    head: Ints
    times: Ints
    codes: Ints
    """These two have one place more than the capacity."""
    older: Ints
    """The previous event of the same label, or a negative number."""
    newest: Ints
    """Each label's last event, plus the head's `_BASE`. That rises past all of them instead of their being cleared."""
    kinds: Ints
    """The labels that are present, of which there are `KINDS`. These three are as of the last `link`."""


def new_history(capacity: int, labels: int) -> RecentEvents:
    times, codes, older, kinds = np.zeros((4, capacity + 1), np.int64)
    return RecentEvents(np.array([0, 0, 0, 1]), times, codes, older, np.zeros(labels + 1, np.int64), kinds)


def row_width(capacity: int) -> int:
    return 2 + capacity + (capacity + 3) // 4


@step
def load(history: RecentEvents, state: Ints, row: int) -> None:
    packed, size = state[row], state[row, SIZE]
    history.head[INSTANT], history.head[SIZE] = packed[INSTANT], size
    for first in range(0, size, 4):
        block = 2 + first + (first >> 2)
        word = packed[at(block)]
        for i in range(min(size - first, 4)):
            history.codes[at(first + i)] = word >> (16 * i) & 0xFFFF
            history.times[at(first + i)] = packed[at(block + 1 + i)]


@step
def store(history: RecentEvents, state: Ints, row: int) -> None:
    packed, size = state[row], history.head[SIZE]
    packed[INSTANT], packed[SIZE] = history.head[INSTANT], size
    for first in range(0, size, 4):
        block, word = 2 + first + (first >> 2), 0
        for i in range(min(size - first, 4)):
            word |= history.codes[at(first + i)] << (16 * i)
            packed[at(block + 1 + i)] = history.times[at(first + i)]
        packed[at(block)] = word


@step
def forget(history: RecentEvents, event: int) -> None:
    history.head[SIZE] -= 1
    for i in range(event, history.head[SIZE]):
        history.times[at(i)], history.codes[at(i)] = history.times[at(i + 1)], history.codes[at(i + 1)]


@step
def _most_expendable(history: RecentEvents) -> int:
    """The oldest event whose label came again, or else the oldest of all."""
    for i in range(history.head[SIZE]):
        for j in range(i + 1, history.head[SIZE]):
            if history.codes[at(i)] == history.codes[at(j)]:
                return i
    return 0


@step
def remember(history: RecentEvents, needs: Ints, label: int, time: int) -> None:
    """Add an event, and drop those that no longer matter."""
    times, codes, size, same = history.times, history.codes, 0, 0
    for i in range(history.head[SIZE]):
        then, code = times[i], codes[i]
        if time - then < needs[at(code), 0] or then == time:
            times[at(size)], codes[at(size)] = then, code
            size, same = size + 1, same + (code == label)
    history.head[INSTANT], history.head[SIZE] = time, size
    if needs[label, 1] == 0:
        return
    # Sorting an instant by label makes the state independent of the order of ties.
    place = size
    while place > 0 and times[place - 1] == time and codes[place - 1] > label:
        times[place], codes[place] = time, codes[place - 1]
        place -= 1
    times[place], codes[place] = time, label
    history.head[SIZE] = size + 1
    if same >= needs[label, 1]:
        oldest = 0
        while codes[at(oldest)] != label:
            oldest += 1
        forget(history, oldest)
    elif size + 1 == len(times):
        forget(history, _most_expendable(history))


@step
def link(history: RecentEvents) -> None:
    """Chain each label's events together, as `descend` needs."""
    base, kinds = history.head[_BASE] + len(history.times), 0
    for i in range(history.head[SIZE]):
        code = history.codes[i]
        older = history.newest[at(code)] - base
        history.older[i], history.newest[at(code)], history.kinds[at(kinds)] = older, base + i, code
        kinds += older < 0
    history.head[_BASE], history.head[KINDS] = base, kinds


@step
def last_of(history: RecentEvents, label: int) -> int:
    """Negative if it has no event."""
    event: int = history.newest[at(label)] - history.head[_BASE]
    return event


@step
def _first_time(history: RecentEvents, label: int, after: int) -> int:
    i = last_of(history, label)
    while i >= 0 and history.older[i] >= 0 and history.times[history.older[i]] > after:
        i = history.older[i]
    time: int = history.times[max(i, -1)]
    return time


@step
def descend(history: RecentEvents, nodes: Ints, node: int, now: int, clock: int) -> tuple[int, int]:
    """The leaf just after `now`, and until when no answer about events changes. `NO_CLOCK` stops at a clock test."""
    times, older, until = history.times, history.older, FOREVER
    test = np.uint64(node)
    while nodes[test, KIND] != LEAF:
        kind, label, other, high = nodes[test, KIND], nodes[test, LABEL], nodes[test, OTHER], nodes[test, HIGH]
        change = FOREVER
        if kind == COUNT:
            i = last_of(history, label)
            while i >= 0 and now - times[at(i)] < nodes[test, LOW]:
                change = times[at(i)] + nodes[test, LOW]
                i = older[at(i)]
            while i >= 0 and other > 1:
                i, other = older[at(i)], other - 1
            holds = i >= 0 and now - times[at(i)] < high
            if holds:
                change = times[at(i)] + high
        elif kind == CLOCK:
            if clock == NO_CLOCK:
                break
            position, low = clock % other, nodes[test, LOW]
            holds = ((position >= low) == (position < high)) == (low < high)
        elif kind in (LATEST, RECENT):
            holds = now - history.head[INSTANT] < high
            if holds and kind == LATEST:
                i = last_of(history, label)
                holds = i >= 0 and times[at(i)] == history.head[INSTANT]
            if holds:
                change = history.head[INSTANT] + high
        else:
            after = now - high if kind == FIRST_BEFORE else now
            ours, theirs = _first_time(history, label, after), _first_time(history, other, after)
            holds = ours < theirs or (ours == theirs and label < other)
            change = min(ours, theirs) + high
        until = min(until, change)
        test = np.uint64(nodes[test, YES] if holds else nodes[test, NO])
    return int(np.int64(test)), until
