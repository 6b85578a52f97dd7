"""The time that a leaf of a tree holds, and the loops that lay it over an age and split it.

A region is a table of segments `(FROM, TO]` of the axis, in order. A loop costs only as much as the
region and the events within it, so a deep or rare leaf is cheap however long the log is.
"""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints, at, kernel, step
from foreshock.basics.durations import FOREVER, HOUR
from foreshock.models.clocks.calendar import WEEK
from foreshock.models.search.phases import WEEK_SLOTS, mean_over
from foreshock.models.search.timeline import ENDING, OLDEST, SEGMENT, YOUNGEST, age_bin, cell_fit
from foreshock.models.search.trees import SLOT

# HITS counts the label's events at the segment's end. A position plus SHIFT is local time, in ticks.
FROM, TO, HITS, SHIFT = range(4)
ORIGIN = 4
"""A further column of a piece: the position from which its age counts."""
MOST_PARTS = 5
"""Into which a cycle cuts one piece."""
NO_SCALES = np.zeros(0)
_FEWEST_AT_PEAK = 3


class Ages(NamedTuple):
    """An event sets an age from its time plus a lag, until the next of its run does or its limit comes."""

    times: Ints
    limits: Ints
    rows: Ints
    """For each age: where its run begins and ends, from how many events back it counts, and the lag."""


class Cycle(NamedTuple):
    """Exposure is time multiplied by a weight, which follows the clock."""

    sums: Floats
    """Of the weights of the week's slots before each. Empty where every weight is one."""
    tick: int
    resolution: int
    """The clock's step, in ticks."""


class Pieces(NamedTuple):
    """Scratch space for the parts of a region over which one age just grows."""

    table: Ints
    weights: Floats
    lags: Ints
    """The ages at which the label's events came."""

    @classmethod
    def room_for(cls, size: int) -> "Pieces":
        return cls(np.empty((size, 5), np.int64), np.empty(size), np.empty(size, np.int64))


NO_PIECES = Pieces.room_for(0)


@step
def _mean_weight(cycle: Cycle, start: int, length: int) -> float:
    """Over a stretch of local time, in ticks."""
    return mean_over(cycle.sums, start * cycle.tick % WEEK, length * cycle.tick)


@step
def _last_up_to(times: Ints, low: int, end: int, time: int) -> int:
    """Of the events from `low` on, or else `low`. It gallops, since the answer is mostly near."""
    stride = 1
    while low + stride < end and times[at(low + stride)] <= time:
        low, stride = low + stride, 4 * stride
    while stride > 1:
        stride >>= 1
        further = min(low + stride, end - 1)
        low += (further - low) * (times[at(further)] <= time)
    return low


@kernel
def tally(region: Ints, scales: Floats, cycle: Cycle) -> tuple[float, float]:
    """Events and exposure. A segment counts as often as `scales` says, or once if that is empty."""
    events, exposure = 0.0, 0.0
    for segment in range(len(region)):
        scale, length = scales[segment] if len(scales) else 1.0, region[segment, TO] - region[segment, FROM]
        events += scale * region[segment, HITS]
        if len(cycle.sums):
            scale *= _mean_weight(cycle, region[segment, FROM] + region[segment, SHIFT], length)
        exposure += scale * length
    return events, exposure


@kernel
def thin(region: Ints, sample: Ints, scales: Floats) -> int:
    """An even sample that fits the room given, and favours segments with events and long ones. Gives its size."""
    events, length, room = 1.0, 0.0, len(sample) - 1
    for segment in range(len(region)):
        events += region[segment, HITS]
        length += region[segment, TO] - region[segment, FROM]
    for_hits = min(room / 2, events)
    each, per_hit, per_tick = (room - for_hits) / 2 / len(region), for_hits / events, (room - for_hits) / 2 / length
    size, due = 0, 0.5
    for segment in range(len(region)):
        chance = each + per_hit * region[segment, HITS] + per_tick * (region[segment, TO] - region[segment, FROM])
        due += min(chance, 1.0)
        if due >= 1:
            for column in range(4):
                sample[size, column] = region[segment, column]
            scales[size], size, due = 1 / min(chance, 1.0), size + 1, due - 1
    return size


@step
def _overlay(
    region: Ints, scales: Floats, ages: Ages, row: int, cycle: Cycle, pieces: Pieces, sums: Floats
) -> tuple[int, int, int]:
    """Cut the region into pieces, and add them to the bins of age. Gives how many, how many lags, and the top bin.

    A cycle cuts a young piece as its age quadruples, so each age has its own weight. Exposure up to a window is
    slope * window + constant, both summed over the bins within it.
    """
    (times, limits, rows), (table, weights, lags), ending, top = ages, pieces, 0, -1
    end, back, lag, per_step = rows[row, 1], rows[row, 2], rows[row, 3], 1 / cycle.resolution
    size, event, cyclic, hour = 0, rows[row, 0] + back, len(cycle.sums) > 0, HOUR // cycle.tick
    ahead = times[at(event)] + lag if event < end else FOREVER
    for segment in range(len(region)):
        start, stop = region[segment, FROM], region[segment, TO]
        if stop <= ahead:
            continue
        event, scale = _last_up_to(times, event, end, start - lag), scales[segment] if len(scales) else 1.0
        while True:
            following = times[at(event + 1)] + lag if event + 1 < end else FOREVER
            origin, limit = times[at(event - back)], limits[at(event)]
            now, until = max(times[at(event)] + lag, start), min(following, limit, stop)
            # Events of one sequence have one limit.
            while now < until and limits[at(event - back)] == limit:
                then, weight = until, scale
                if cyclic:
                    if now - origin < hour << 2 * (MOST_PARTS - 2):
                        then = min(until, origin + max(hour, 4 * (now - origin)))
                    weight *= _mean_weight(cycle, now + region[segment, SHIFT], then - now)
                young, old, hits = now - origin, then - origin, region[segment, HITS] * (then == stop)
                oldest = age_bin(old, per_step)
                first, last, top = at(age_bin(young, per_step)), at(oldest), max(top, oldest)
                sums[first, 1] += weight
                sums[first, 2] -= weight * young
                sums[last, 0] += scale * hits
                sums[last, 1] -= weight
                sums[last, 2] += weight * old
                if len(weights):
                    place = at(size)
                    table[place, SEGMENT], table[place, ORIGIN], table[place, ENDING] = segment, origin, hits
                    table[place, YOUNGEST], table[place, OLDEST], weights[place] = young, old, weight
                    lags[at(ending)], ending = old, ending + (hits > 0)
                size, now = size + 1, then
            if following >= stop:
                ahead = following if limit <= stop else 0
                break
            event += 1
    return size, ending, top


@kernel
def screen(
    region: Ints,
    scales: Floats,
    ages: Ages,
    cycle: Cycle,
    windows: Floats,
    totals: tuple[float, float],
    least: int,
    scratch: tuple[Pieces, Floats],
    found: Floats,
) -> tuple[int, int]:
    """For each age, find the best bin to split at: its gain, the bin, and the events and exposure up to it.

    No window is below `least`. The scratch space has [BINS + 1, 3] zeros. Unless the pieces have no room,
    they are filled in with those of the last age. Gives their number, and that of their lags.
    """
    (events, exposure), (pieces, sums), resolution, size, ending = totals, scratch, cycle.resolution, 0, 0
    unsplit, rate = cell_fit(events, exposure, resolution), events / exposure
    for row in range(len(found)):
        size, ending, top = _overlay(region, scales, ages, row, cycle, pieces, sums)
        count, slope, constant = 0.0, 0.0, 0.0
        for place in range(top + 1):
            # Between two events the likelihood is convex in the window, so only their sides can be best.
            beside_event = place == top or sums[place, 0] + sums[place + 1, 0] > 0
            count, slope, constant = count + sums[place, 0], slope + sums[place, 1], constant + sums[place, 2]
            sums[place, 0] = sums[place, 1] = sums[place, 2] = 0.0
            if not beside_event:
                continue
            inside = slope * windows[place] + constant
            # Pearson's statistic is never below the gain, and needs no logarithm.
            hopeful = (count - rate * inside) ** 2 * exposure > found[row, 0] * rate * inside * (exposure - inside)
            if hopeful and windows[place] >= least and 0 < inside < exposure * (1 - 1e-12):
                gain = cell_fit(count, inside, resolution) + cell_fit(events - count, exposure - inside, resolution)
                if gain - unsplit > found[row, 0]:
                    found[row, 0], found[row, 1], found[row, 2], found[row, 3] = gain - unsplit, place, count, inside
    return size, ending


@step
def _tally_within(pieces: Pieces, windows: Ints, sums: Floats) -> None:
    """For each of the rising windows, make its row of [windows + 1, 3] zeros the events and exposure up to it."""
    table, count = pieces.table, len(windows)
    for piece in range(len(table)):
        for column in range(YOUNGEST, OLDEST + 1):
            age, sign = table[piece, column], 1.0 if column == YOUNGEST else -1.0
            # The last window is far beyond the others.
            place = 0 if age <= windows[0] else count - 1
            if windows[0] < age <= windows[count - 2]:
                place = _last_up_to(windows, 0, count, age - 1) + 1
            sums[place, 0] += table[piece, ENDING] * (column == OLDEST)
            sums[place, 1] -= sign * pieces.weights[piece] * age
            sums[place, 2] += sign * pieces.weights[piece]
    events, constant, slope = 0.0, 0.0, 0.0
    for place in range(count):
        events, constant, slope = events + sums[place, 0], constant + sums[place, 1], slope + sums[place, 2]
        sums[place, 0], sums[place, 1] = events, constant + (slope * windows[place] if place < count - 1 else 0.0)


@kernel
def best_of(
    pieces: Pieces, windows: Ints, totals: tuple[float, float], resolution: int, slack: float, sums: Floats
) -> tuple[int, float, int, float]:
    """The best window and its gain; and the window at which a step of the clock gains most on both its sides."""
    _tally_within(pieces, windows, sums)
    (events, exposure), best, highest, peak, promise, gain, below = totals, 0, -np.inf, 0, 0.0, 0.0, 0.0
    unsplit = cell_fit(events, exposure, resolution)
    for place in range(len(windows)):
        if place and windows[place] == windows[place - 1]:
            continue
        count, inside = sums[place, 0], sums[place, 1]
        fit, above = cell_fit(count, inside, resolution), cell_fit(events - count, exposure - inside, resolution)
        gain = fit + above - unsplit
        if gain > highest and (place < len(windows) - 1 or place == 0):
            best, highest = place, gain
        if (
            place
            and windows[place] - windows[place - 1] <= resolution
            and count - sums[place - 1, 0] >= _FEWEST_AT_PEAK
        ):
            fenced = below + cell_fit(count - sums[place - 1, 0], inside - sums[place - 1, 1], resolution) + above
            if fenced - unsplit > promise:
                peak, promise = place, fenced - unsplit
        below = fit
    if gain > max(highest - slack, slack):
        best, highest = len(windows) - 1, gain
    return best, highest, peak, promise


@step
def _append(to: Ints, size: int, region: Ints, segment: int, start: int, stop: int) -> int:
    """Add a part of a segment, joining it to the part before if nothing lies between."""
    if start == stop:
        return size
    if size == 0 or to[size - 1, TO] != start or start == region[segment, FROM]:
        to[size, FROM], to[size, SHIFT], size = start, region[segment, SHIFT], size + 1
    to[size - 1, TO], to[size - 1, HITS] = stop, region[segment, HITS] if stop == region[segment, TO] else 0
    return size


@kernel
def split(region: Ints, table: Ints, window: int, yes: Ints, no: Ints) -> tuple[int, int]:
    """Part the region by whether the age of its pieces is within the window. Gives the two sizes."""
    piece, inside, outside = 0, 0, 0
    for segment in range(len(region)):
        now = region[segment, FROM]
        while piece < len(table) and table[piece, SEGMENT] == segment:
            if table[piece, YOUNGEST] < window:
                start = table[piece, ORIGIN] + table[piece, YOUNGEST]
                outside = _append(no, outside, region, segment, now, start)
                now = table[piece, ORIGIN] + min(table[piece, OLDEST], window)
                inside = _append(yes, inside, region, segment, start, now)
            piece += 1
        outside = _append(no, outside, region, segment, now, region[segment, TO])
    return inside, outside


@kernel
def by_local_time(region: Ints, tick: int, found: Floats) -> None:
    """Fill in [3, slots of a fortnight] zeros: events, nanoseconds, and scratch."""
    slots, always, open_segments = 2 * WEEK_SLOTS, 0, 0.0
    for segment in range(len(region)):
        start = (region[segment, FROM] + region[segment, SHIFT]) * tick % (2 * WEEK)
        end = start + (region[segment, TO] - region[segment, FROM]) * tick
        first, last = start // SLOT, (end - 1) // SLOT
        found[0, last % slots] += region[segment, HITS]
        # Whole slots from the first up to the last, less what is missing at the start and with the rest at the end.
        found[1, first] -= start - first * SLOT
        found[1, last % slots] += end - last * SLOT
        found[2, first] += 1
        found[2, last % slots] -= 1
        always += last // slots
    for slot in range(slots):
        open_segments += found[2, slot]
        found[1, slot] = max(found[1, slot] + (always + open_segments) * SLOT, 0.0)
