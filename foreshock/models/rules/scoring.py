"""Walks a key through time: tree by tree to score and count its events, and stretch by stretch to look ahead."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, at, kernel, prefetch, step
from foreshock.basics.durations import FOREVER, NEVER, SECOND
from foreshock.models.clocks.calendar import WEEK, time_of_week
from foreshock.models.log import Batch, instant_end
from foreshock.models.rules.forest import Forest, Rates
from foreshock.models.search.history import (
    INSTANT,
    KINDS,
    NO_CLOCK,
    RecentEvents,
    descend,
    last_of,
    link,
    load,
    remember,
    store,
)
from foreshock.models.search.phases import WEEK_SLOTS, mean_over
from foreshock.models.search.trees import SLOT
from foreshock.models.tallying import COUNTS, EXPOSURES, Tallying, add

SECONDS = 1 / SECOND
_LONG_SILENCE = 52 * WEEK
"""Beyond this, whole weeks pass without a stop at each clock change, which errs by an hour's rates at most."""
_USUAL_BYTES = 128
"""Of a row, what a few recent events take."""
# The columns of `ActiveTrees.trees`: which, its situation, until when that holds, and when it is at rest for good.
TREE, SITUATION, UNTIL, LAPSE = range(4)


class ActiveTrees(NamedTuple):
    """The trees that a key's recent events bear on."""

    size: Ints
    trees: Ints
    places: Ints
    """Where each tree is in `trees`. Never cleared: it counts only if that place holds the tree."""
    excesses: Floats
    """By place, as in the latest `stretch`."""


class Walk(NamedTuple):
    """What every kernel takes: the model's tables, and scratch space for one key at a time."""

    forest: Forest
    rates: Rates
    history: RecentEvents
    active: ActiveTrees


def new_active(trees: int) -> ActiveTrees:
    size, places = np.zeros(1, np.int64), np.zeros(trees, np.int64)
    return ActiveTrees(size, np.zeros((trees, 4), np.int64), places, np.zeros(trees))


@step
def place_of(active: ActiveTrees, tree: int) -> int:
    place: int = active.places[at(tree)]
    return place if place < active.size[0] and active.trees[at(place), TREE] == tree else -1


@step
def activate(forest: Forest, history: RecentEvents, active: ActiveTrees, now: int) -> None:
    """Begin a walk from `now`."""
    link(history)
    active.size[0] = 0
    for kind in range(history.head[KINDS] + 1):
        label, time = len(forest.roots), history.head[INSTANT]
        if kind < history.head[KINDS]:
            label = history.kinds[kind]
            time = history.times[at(last_of(history, label))]
        for watcher in range(forest.watched[at(label)], forest.watched[at(label + 1)]):
            tree, lapse = forest.watchers[at(watcher), 0], time + forest.watchers[at(watcher), 1]
            if lapse > now:
                place = place_of(active, tree)
                if place < 0:
                    place = active.places[at(tree)] = active.size[0]
                    active.size[0] += 1
                    new = active.trees[at(place)]
                    new[TREE], new[UNTIL], new[LAPSE] = tree, now, now
                active.trees[at(place), LAPSE] = max(active.trees[at(place), LAPSE], lapse)


@step
def _situation_after(walk: Walk, place: int, now: int) -> tuple[int, int]:
    """Of an active tree, and until when that holds."""
    forest, _, history, active = walk
    tree = active.trees[place, TREE]
    if active.trees[place, LAPSE] <= now:
        return forest.rest[at(tree)], FOREVER
    node, until = descend(history, forest.nodes, forest.roots[at(tree)], now, NO_CLOCK)
    return forest.situations[at(node)], until


@step
def stretch(walk: Walk, now: int, unseen: int, by_clock: bool) -> tuple[int, float, int]:
    """The end, total rate and phase of the stretch that follows `now`.

    Whole weeks that end by `unseen`, with no change of situation, pass as one stretch at their mean rates.
    Unless `by_clock`, any time does.
    """
    forest, rates, history, active = walk
    trees, until, place, size = active.trees, FOREVER, 0, active.size[0]
    while place < size:
        tree = trees[place, TREE]
        if trees[place, UNTIL] <= now:
            situation, end = _situation_after(walk, place, now)
            if end == FOREVER and situation == forest.rest[at(tree)]:
                size -= 1
                for column in range(4):
                    trees[place, column] = trees[size, column]
                active.places[trees[place, TREE]] = place
                continue
            trees[place, SITUATION], trees[place, UNTIL] = situation, end
        until = min(until, trees[place, UNTIL])
        place += 1
    active.size[0], phase = size, 0 if by_clock else len(forest.shares)
    if by_clock and len(forest.shares) > 1:
        clock, change = time_of_week(forest.changes, forest.offsets, now)
        steady = min(until, unseen, change if now - history.head[INSTANT] < _LONG_SILENCE else FOREVER) - now
        if steady >= WEEK:
            until, phase = now + steady // WEEK * WEEK, len(forest.shares)
        else:
            phase = forest.slots[clock // SLOT, 0]
            until = min(until, change, now + forest.slots[clock // SLOT, 1] - clock)
    total = rates.totals[phase]
    for place in range(size):
        active.excesses[place] = excess(walk, phase, place)
        total += active.excesses[place]
    return until, total, phase


@step
def rate_of(walk: Walk, phase: int, situation: int) -> float:
    rate: float = walk.rates.cells[walk.forest.cells[at(situation), at(phase)]]
    return rate


@step
def excess(walk: Walk, phase: int, place: int) -> float:
    """The rate of a tree that is active, less its rate at rest."""
    trees = walk.active.trees
    rate: float = rate_of(walk, phase, trees[place, SITUATION]) - walk.rates.resting[at(phase), at(trees[place, TREE])]
    return rate


@step
def situation_of(forest: Forest, active: ActiveTrees, label: int) -> int:
    place = place_of(active, label)
    situation: int = forest.rest[label] if place < 0 else active.trees[place, SITUATION]
    return situation


@step
def _mean_rate(walk: Walk, situation: int, clock: int, span: int) -> float:
    """Over a span from a time of the week."""
    forest, cells = walk.forest, walk.rates.cells
    first, end = forest.visits[at(situation)], forest.visits[at(situation + 1)]
    rate: float = cells[forest.cells[at(situation), 0]] if first == end else 0.0
    for visit in range(first, end):
        rate += mean_over(forest.stays[visit], clock, span) * cells[forest.visited[visit]]
    return rate


@step
def _tally_stay(forest: Forest, situation: int, clock: int, span: int, sign: int, sums: Ints) -> None:
    first, end = forest.visits[at(situation)], forest.visits[at(situation + 1)]
    if first == end:
        add(sums, EXPOSURES, forest.cells[at(situation), 0], span * SECONDS, sign)
    for visit in range(first, end):
        add(sums, EXPOSURES, forest.visited[visit], mean_over(forest.stays[visit], clock, span) * span * SECONDS, sign)


@step
def mean_total(walk: Walk, clock: int, span: int) -> float:
    """The mean of the total rate over a span from a time of the week, in which no situation changes."""
    forest, rates, _, active = walk
    total = mean_over(rates.running, clock, span)
    for place in range(active.size[0]):
        situation, rest = active.trees[place, SITUATION], forest.rest[active.trees[place, TREE]]
        if situation != rest:
            total += _mean_rate(walk, situation, clock, span) - _mean_rate(walk, rest, clock, span)
    return total


@step
def _tally_phases(forest: Forest, clock: int, span: int, sums: Ints) -> None:
    """Time goes to each phase's column, which stands for every resting cell; an active tree takes its own back."""
    columns, weeks = sums.shape[1] - len(forest.shares), 0
    if len(forest.shares) > 1:
        weeks, span = divmod(span, WEEK)
    for phase in range(len(forest.shares) if weeks else 0):
        add(sums, EXPOSURES, columns + phase, weeks * WEEK * SECONDS * forest.shares[phase], 1)
    slot = clock // SLOT
    part = (slot + 1) * SLOT - clock if len(forest.shares) > 1 else span
    while span > 0:
        add(sums, EXPOSURES, columns + forest.slots[slot, 0], min(part, span) * SECONDS, 1)
        slot, span, part = slot + 1 if slot + 1 < WEEK_SLOTS else 0, span - part, SLOT


@step
def _pass(walk: Walk, now: int, end: int, clock: int, tallied: bool, sums: Ints) -> float:
    """Take each active tree through `(now, end]`, in which the clocks do not change. Gives rate times nanoseconds."""
    forest, rates, _, active = walk
    integral: float = mean_over(rates.running, clock, end - now) * (end - now)
    if tallied:
        _tally_phases(forest, clock, end - now, sums)
    for place in range(active.size[0]):
        start, rest = now, forest.rest[active.trees[place, TREE]]
        while start < end:
            situation, until = _situation_after(walk, place, start)
            span = min(until, end) - start
            if situation != rest:
                begins = (clock + (start - now)) % WEEK
                integral += (_mean_rate(walk, situation, begins, span) - _mean_rate(walk, rest, begins, span)) * span
                if tallied:
                    _tally_stay(forest, situation, begins, span, 1, sums)
                    _tally_stay(forest, rest, begins, span, -1, sums)
            active.trees[place, SITUATION], start = situation, until
    return integral


@step
def _integrate(walk: Walk, now: int, end: int, since: int, sums: Ints) -> tuple[float, float, int]:
    """The integral over `(now, end]`, and the total rate and phase at its end. The time after `since` is tallied."""
    forest, rates, history, active = walk
    integral, phase, active.size[0] = 0.0, 0, 0
    if now < end:
        activate(forest, history, active, now)
    while now < end:
        clock, until = 0, min(since, end) if now < since else end
        if len(forest.shares) > 1:
            clock, change = time_of_week(forest.changes, forest.offsets, now)
            until = min(until, change)
            phase = forest.slots[(clock + (until - now - 1)) % WEEK // SLOT, 0]
        integral += _pass(walk, now, until, clock, now >= since, sums)
        now = until
    total = rates.totals[phase]
    for place in range(active.size[0]):
        total += excess(walk, phase, place)
    return integral * SECONDS, total, phase


@kernel
def advance(walk: Walk, state: Ints, batch: Batch, keep: Flags, tallying: Tallying, scores: Floats, kept: Ints) -> None:
    """Fill in `scores` (own, total, integral) and `kept`, which starts as zeros. `keep` may be empty."""
    (forest, _, history, active), (counted, since, sums) = walk, tallying
    first, copies, unknown = 0, 0, len(forest.roots) - 1
    while first < len(batch.rows):
        row, time, end = batch.rows[first], batch.times[first], instant_end(batch, first)
        prefetch(state, batch.rows, first, _USUAL_BYTES)
        if first == 0 or batch.rows[first - 1] != row:
            load(history, state, row)
        start = time if history.head[INSTANT] == NEVER else history.head[INSTANT]
        wanted = False
        for event in range(first, min(end, len(counted))):
            wanted |= counted[event] and start < time
        integral, total, phase = _integrate(walk, start, time, since if wanted else FOREVER, sums)
        for event in range(first, end):
            label = batch.labels[event]
            situation = situation_of(forest, active, label)
            scores[0, event] = rate_of(walk, phase, situation)
            scores[1, event], scores[2, event], integral = total, integral, 0.0
            if wanted and counted[event] and label != unknown:
                add(sums, COUNTS, forest.cells[at(situation), at(phase)], 1.0, 1)
            remember(history, forest.needs, label, time)
        # Always, or what lies in the unused part of a row would depend on how the stream was cut.
        store(history, state, row)
        for event in range(first, min(end, len(keep))):
            if keep[event]:
                store(history, kept, copies)
                copies += 1
        first = end


@kernel
def look_ahead(
    walk: Walk, state: Ints, starts: Ints, times: Ints, tallying: Tallying, found: tuple[Floats, Floats]
) -> None:
    """Each row's integral over `(start, time]`, and at `time` as many labels' intensities as there are columns."""
    (_, rates, history, active), (counted, since, sums), (integrals, intensities) = walk, tallying, found
    for row in range(len(state)):
        load(history, state, row)
        begun = since if len(counted) and counted[row] else FOREVER
        integrals[row], _, phase = _integrate(walk, starts[row], times[row], begun, sums)
        for label in range(intensities.shape[1]):
            intensities[row, label] = rates.resting[phase, label]
        for place in range(min(active.size[0], intensities.shape[1])):
            intensities[row, active.trees[place, TREE]] = rate_of(walk, phase, active.trees[place, SITUATION])
