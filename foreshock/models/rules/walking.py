"""Walks a key through time, one stretch of constant rates after another, to score and count its events."""

from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, kernel, prefetch, step
from foreshock.durations import FOREVER, NEVER, SECOND
from foreshock.models.clocks.calendar import WEEK, time_of_week
from foreshock.models.log import Batch, instant_end
from foreshock.models.rules.forest import Layout, Rates
from foreshock.models.rules.history import (
    CODE,
    INSTANT,
    NO_CLOCK,
    SIZE,
    TIME,
    History,
    descend,
    link,
    load,
    remember,
    store,
)
from foreshock.models.rules.trees import SLOT
from foreshock.models.tallying import COUNTS, EXPOSURES, Tallying, add

SECONDS = 1 / SECOND
_LONG_SILENCE = 52 * WEEK
"""Beyond this, whole weeks pass without a stop at each clock change, which errs by an hour's rates at most."""
_USUAL_BYTES = 128
"""Of a row, what a few recent events take."""
# The columns of `Awake.trees`: which, its situation, until when that holds, and when it is at rest for good.
TREE, SITUATION, UNTIL, LAPSE = range(4)


class Awake(NamedTuple):
    """The trees that a key's recent events bear on."""

    size: Ints
    trees: Ints
    places: Ints
    """Where each tree is in `trees`. Never cleared: it counts only if that place holds the tree."""


def new_awake(trees: int) -> Awake:
    return Awake(np.zeros(1, np.int64), np.zeros((trees, 4), np.int64), np.zeros(trees, np.int64))


@step
def place_of(awake: Awake, tree: int) -> int:
    place: int = awake.places[tree]
    return place if place < awake.size[0] and awake.trees[place, TREE] == tree else -1


@step
def wake(layout: Layout, history: History, awake: Awake, now: int) -> None:
    """Begin a walk from `now`."""
    link(history)
    awake.size[0] = 0
    for i in range(history.head[SIZE] + 1):
        label, time = len(layout.roots), history.head[INSTANT]
        if i < history.head[SIZE]:
            label, time = history.events[i, CODE], history.events[i, TIME]
        for watcher in range(layout.watched[label], layout.watched[label + 1]):
            tree, lapse = layout.watchers[watcher, 0], time + layout.watchers[watcher, 1]
            if lapse > now:
                place = place_of(awake, tree)
                if place < 0:
                    place = awake.places[tree] = awake.size[0]
                    awake.size[0] += 1
                    awake.trees[place, TREE], awake.trees[place, UNTIL], awake.trees[place, LAPSE] = tree, now, now
                awake.trees[place, LAPSE] = max(awake.trees[place, LAPSE], lapse)


@step
def stretch(
    layout: Layout, rates: Rates, history: History, awake: Awake, now: int, unseen: int
) -> tuple[int, float, int]:
    """The end, total rate and phase of the stretch that follows `now`.

    Whole weeks that end by `unseen`, with no change of situation, pass as one stretch at their mean rates.
    """
    trees, until, place, size = awake.trees, FOREVER, 0, awake.size[0]
    while place < size:
        tree = trees[place, TREE]
        if trees[place, UNTIL] <= now:
            situation, end = layout.rest[tree], FOREVER
            if trees[place, LAPSE] > now:
                node, end = descend(history, layout.nodes, layout.roots[tree], now, NO_CLOCK)
                situation = layout.situations[node]
            if end == FOREVER and situation == layout.rest[tree]:
                size -= 1
                for column in range(4):
                    trees[place, column] = trees[size, column]
                awake.places[trees[place, TREE]] = place
                continue
            trees[place, SITUATION], trees[place, UNTIL] = situation, end
        until = min(until, trees[place, UNTIL])
        place += 1
    awake.size[0], phase = size, 0
    if len(layout.shares) > 1:
        clock, change = time_of_week(layout.changes, layout.offsets, now)
        steady = min(until, unseen, change if now - history.head[INSTANT] < _LONG_SILENCE else FOREVER) - now
        if steady >= WEEK:
            until, phase = now + steady // WEEK * WEEK, len(layout.shares)
        else:
            phase = layout.slots[clock // SLOT, 0]
            until = min(until, change, now + layout.slots[clock // SLOT, 1] - clock)
    total = rates.totals[phase]
    for place in range(size):
        total += excess(rates, awake, phase, place)
    return until, total, phase


@step
def excess(rates: Rates, awake: Awake, phase: int, place: int) -> float:
    """The rate of a tree that is awake, less its rate at rest."""
    rate: float = (
        rates.situations[phase, awake.trees[place, SITUATION]] - rates.resting[phase, awake.trees[place, TREE]]
    )
    return rate


@step
def situation_of(layout: Layout, awake: Awake, label: int) -> int:
    place = place_of(awake, label)
    situation: int = layout.rest[label] if place < 0 else awake.trees[place, SITUATION]
    return situation


@step
def _spend(layout: Layout, awake: Awake, phase: int, seconds: float, sums: Ints) -> None:
    """Time goes to the phase's column, which stands for every resting cell; a tree that is awake takes its own back."""
    add(sums, EXPOSURES, sums.shape[1] - len(layout.shares) + phase, seconds, 1)
    for place in range(awake.size[0]):
        add(sums, EXPOSURES, layout.cells[phase, awake.trees[place, SITUATION]], seconds, 1)
        add(sums, EXPOSURES, layout.cells[phase, layout.rest[awake.trees[place, TREE]]], seconds, -1)


@step
def _integrate(
    layout: Layout, rates: Rates, history: History, awake: Awake, now: int, end: int, since: int, sums: Ints
) -> tuple[float, float, int]:
    """The integral over `(now, end]`, and the total rate and phase at its end. The time after `since` is tallied."""
    wake(layout, history, awake, now)
    integral, total, phase, phases = 0.0, rates.totals[0], 0, len(layout.shares)
    while now < end:
        # Weeks that pass as one stretch must not straddle `since`.
        until, total, phase = stretch(layout, rates, history, awake, now, since if now < since < end else end - 1)
        until = min(until, end)
        integral += total * (until - now)
        if until > since:
            seconds = (until - max(now, since)) * SECONDS
            for part in range(phase if phase < phases else 0, min(phase + 1, phases)):
                _spend(layout, awake, part, seconds if phase < phases else seconds * layout.shares[part], sums)
        now = until
    if integral == 0:
        awake.size[0] = 0
    return integral * SECONDS, total, phase


@kernel
def advance(
    layout: Layout,
    rates: Rates,
    history: History,
    awake: Awake,
    state: Ints,
    batch: Batch,
    keep: Flags,
    tallying: Tallying,
    scores: Floats,
    kept: Ints,
) -> None:
    """Fill in `scores` (own, total, integral) and `kept`, which starts as zeros. `keep` may be empty."""
    counted, since, sums = tallying
    first, copies, unknown = 0, 0, len(layout.roots) - 1
    while first < len(batch.rows):
        row, time, end = batch.rows[first], batch.times[first], instant_end(batch, first)
        prefetch(state, batch.rows, first, _USUAL_BYTES)
        load(history, state, row)
        start = time if history.head[INSTANT] == NEVER else history.head[INSTANT]
        wanted = False
        for event in range(first, min(end, len(counted))):
            wanted |= counted[event] and start < time
        integral, total, phase = _integrate(
            layout, rates, history, awake, start, time, since if wanted else FOREVER, sums
        )
        for event in range(first, end):
            label = batch.labels[event]
            situation = situation_of(layout, awake, label)
            scores[0, event] = rates.situations[phase, situation]
            scores[1, event], scores[2, event], integral = total, integral, 0.0
            if wanted and counted[event] and label != unknown:
                add(sums, COUNTS, layout.cells[phase, situation], 1.0, 1)
            remember(history, layout.needs, label, time)
        store(history, state, row)
        for event in range(first, min(end, len(keep))):
            if keep[event]:
                store(history, kept, copies)
                copies += 1
        first = end


@kernel
def look_ahead(
    layout: Layout,
    rates: Rates,
    history: History,
    awake: Awake,
    state: Ints,
    starts: Ints,
    times: Ints,
    tallying: Tallying,
    integrals: Floats,
    intensities: Floats,
) -> None:
    """Each row's integral over `(start, time]`, and at `time` as many labels' intensities as there are columns."""
    counted, since, sums = tallying
    for row in range(len(state)):
        load(history, state, row)
        begun = since if len(counted) and counted[row] else FOREVER
        integrals[row], _, phase = _integrate(layout, rates, history, awake, starts[row], times[row], begun, sums)
        for label in range(intensities.shape[1]):
            intensities[row, label] = rates.resting[phase, label]
        for place in range(min(awake.size[0], intensities.shape[1])):
            intensities[row, awake.trees[place, TREE]] = rates.situations[phase, awake.trees[place, SITUATION]]
