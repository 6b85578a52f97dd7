"""Counts between rounds. They are worked out on a copy of the subjects' series, so asking changes nothing."""

import math

import numpy as np

from foreshock.basics.compiled import Flags, Hashes, Ints, compiled
from foreshock.basics.durations import NEVER
from foreshock.models.contract import PointProcess
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.outlook import outlook
from foreshock.streams.counts.series import NO_GUESSES, ROOT, TALLY, joined, rows_of, summed
from foreshock.streams.counts.track import Counts, Track
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import Table

_ASKED_AT_ONCE, FURTHEST = 256, 3


def suits(feed: Feed, over: int) -> bool:
    """Whether what it has learned at one of its horizons holds for this one."""
    horizon = _nearest(feed, over).horizon
    return horizon // FURTHEST <= over <= horizon * FURTHEST


def from_now(feed: Feed, subjects: Hashes, now: int, over: int, outside: Table = NO_GUESSES) -> Counts:
    """Of the root and these sorted subjects."""
    subjects = np.union1d(subjects, [ROOT])
    part = _nearest(feed, over).of(subjects)
    part.take(feed.waiting_of(subjects), now, feed.zone)
    part.keep(subjects, now)
    return part.forecast(outside, feed.zone, over)


def after_events(feed: Feed, track: Track, model: PointProcess, start: PathStart, events: Table, due: Flags) -> Counts:
    """From each of the events that is due, whose rows `start` has. They are tallies of one, which the feed lacks yet.

    The subjects are numbered from 1.
    """
    parts, ends, first = [], np.flatnonzero(due) + 1, 0
    cells = feed.waiting_of(np.unique(start.keys))
    for asked in range(0, len(ends), _ASKED_AT_ONCE):
        some, last = start.take(slice(asked, asked + _ASKED_AT_ONCE)), ends[: asked + _ASKED_AT_ONCE][-1]
        blanks = events[first:last].copy()
        blanks["count"] = 0
        cells = summed(joined([cells, blanks]))
        tallies = _so_far(cells, events[first:last], due[first:last], *rows_of(cells, some.keys))
        numbers = np.arange(len(some.keys) + 1, dtype=np.uint64)
        part = track.of(np.r_[ROOT, some.keys], numbers)
        # The root stays at the last round, which is the same wherever a batch begins.
        part.take(tallies, np.r_[NEVER, some.times], feed.zone)
        counts = part.forecast(outlook(model, some._replace(keys=numbers[1:]), track.horizon), feed.zone)
        counts = counts.take(counts.subjects != ROOT)
        parts.append(counts._replace(subjects=counts.subjects + np.uint64(asked)))
        first = last
    return Counts(*map(np.concatenate, zip(*parts, strict=True)))


def _nearest(feed: Feed, over: int) -> Track:
    return min(feed.tracks.values(), key=lambda track: abs(math.log(over / track.horizon)))


@compiled
def _so_far(cells: Table, events: Table, due: Flags, rows: Ints, owners: Ints) -> Table:
    """Count the events into the cells. At each that is due, copy its `rows` of them, with its number as the subject.

    That event itself is left to the model. The other experts have learned at times of the clock, when an event that has
    only just come tells of a burst. Here there always is one.
    """
    found, size, place, asked = np.empty(len(rows), TALLY), 0, 0, 0
    for event in range(len(events)):
        low, high = 0, len(cells)
        wanted = events[event]["subject"], events[event]["label"], events[event]["time"]
        while low < high:
            middle = (low + high) >> 1
            if (cells[middle]["subject"], cells[middle]["label"], cells[middle]["time"]) < wanted:
                low = middle + 1
            else:
                high = middle
        while due[event] and place < len(rows) and owners[place] == asked:
            if cells[rows[place]]["count"] or rows[place] == low:
                found[size] = cells[rows[place]]
                found[size]["subject"] = asked + 1
                size += 1
            place += 1
        cells[low]["count"] += 1
        asked += due[event]
    return found[:size]
