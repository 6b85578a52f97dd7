"""Finds the window at which an age best splits a region, and splits it there."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.models.search import regions
from foreshock.models.search.axis import Axis
from foreshock.models.search.phases import WEEK_SLOTS, running_sums
from foreshock.models.search.regions import HITS, NO_PIECES, NO_SCALES, Ages, Cycle, Pieces
from foreshock.models.search.timeline import BINS
from foreshock.models.search.trees import EVER, LAST_BEFORE, Condition, Split, Tree

SAMPLE = 512
"""Ages are ranked on about this many of a region's segments."""
_LEAST_EPISODES = 50
"""That the log's span is cut into, however long the window."""
_LAGS = 256
"""Of a leaf's events, this many are searched for a lag that recurs exactly."""
_GLANCE = 32
"""Segments that mostly show enough episodes."""
GAIN, BIN, EVENTS, EXPOSURE = range(4)
"""The columns of what `screen` finds."""


Tally = tuple[float, float]
"""Events and exposure."""


class Window(NamedTuple):
    """The best window for one split, and the best peak: a lag that is worth fencing off with two."""

    window: int
    gain: float
    inside: Tally
    peak: int
    peak_gain: float


class Cut(NamedTuple):
    """A test with its window, and the two sides of the region."""

    test: Condition
    yes: Ints
    no: Ints


class Cutter:
    """For one label, and one thread. Exposures are in ticks, and weighted by the label's cycle if it has one."""

    def __init__(self, axis: Axis, label: int) -> None:
        self.axis, self.whole = axis, axis.whole(label)
        self._flat = self._cycle = Cycle(NO_SCALES, axis.tick, axis.resolution)
        self._sums = np.zeros((BINS + 1, 3))
        self._ages: dict[Condition, Ages] = {}

    def follow(self, weights: Floats | None) -> None:
        """Weigh time by a weight for each slot of the week, or not at all."""
        self._cycle = self._flat if weights is None else self._flat._replace(sums=running_sums(weights))

    def tally(self, region: Ints, weighted: bool = True) -> Tally:
        return regions.tally(region, NO_SCALES, self._cycle if weighted else self._flat)

    def by_local_time(self, region: Ints) -> Floats:
        """[2, slots of a fortnight]: events and nanoseconds."""
        found = np.zeros((3, 2 * WEEK_SLOTS))
        regions.by_local_time(region, self.axis.tick, found)
        return found[:2]

    def rank(self, region: Ints, ages: Ages) -> Floats:
        """[ages, 4]: the best of a grid of windows for each, judged on a sample of a large region."""
        scales = NO_SCALES
        if len(region) > SAMPLE:
            sample, scales = np.empty((SAMPLE + 1, 4), np.int64), np.empty(SAMPLE + 1)
            size = regions.thin(region, sample, scales)
            region, scales = sample[:size], scales[:size]
        totals = regions.tally(region, scales, self._cycle)
        return self._screen(region, scales, ages, self._cycle, totals, 0, NO_PIECES)[0]

    def screen(self, region: Ints, totals: Tally, subject: Condition, least: int = 0) -> tuple[Floats, Pieces]:
        """The same for one age, on the whole region. Also its pieces, until the next call."""
        ages, room = self._ages_of(subject), self.axis.room(region)
        found, pieces = self._screen(region, NO_SCALES, ages, self._cycle, totals, least, room)
        return found[0], pieces

    def window(self, place: float) -> int:
        """Of a bin, in nanoseconds."""
        return min(int(self.axis.windows[int(place)]) * self.axis.tick, EVER)

    def best_window(self, pieces: Pieces, place: float, totals: Tally, least: int, slack: float) -> Window:
        """The exact best near the bin that `screen` found: an event's lag, or one step of the clock before it.

        If the longest age is within `slack` of the best, the cause is taken never to wear off, as in `windows`.
        """
        grid, resolution = self.axis.windows, self.axis.resolution
        low, high = grid[max(int(place) - 2, 0)], grid[min(int(place) + 1, BINS - 1)] + resolution
        lags = pieces.lags
        some = np.sort(lags[:: len(lags) // _LAGS + 1])
        repeated = some[2:][some[2:] == some[:-2]]
        lags = np.concatenate([lags[(low < lags) & (lags <= high)], repeated])
        windows = np.concatenate([lags, lags - resolution, [min(int(grid[int(place)]), EVER), EVER]])
        windows = np.maximum(windows, max(least, resolution))
        windows.sort()
        sums = np.zeros((len(windows) + 1, 3))
        best, gain, peak, promise = regions.best_of(pieces, windows, totals, resolution, slack, sums)
        if sums[peak, 1] >= sums[-2, 1] * (1 - 1e-9):
            promise = 0.0  # No key got past this age, so one that does must stay overdue.
        return Window(
            min(int(windows[best]) * self.axis.tick, EVER),
            gain,
            (sums[best, 0], sums[best, 1]),
            int(windows[peak]) * self.axis.tick if promise else 0,
            promise,
        )

    def episodes(self, region: Ints, window: int, enough: int) -> int:
        """In how many stretches of time as long as the window, on any key, the region has events; or else `enough`."""
        width = max(min(window // self.axis.tick, self.axis.span // _LEAST_EPISODES), 1)

        def among(segments: Ints, most: int) -> int:
            some = segments[:: len(segments) // most + 1].tolist()
            return len({(end + shift) // width for _, end, hits, shift in some if hits})

        return enough if among(region, _GLANCE) >= enough else min(among(region[region[:, HITS] > 0], _LAGS), enough)

    def pieces(self, region: Ints, subject: Condition) -> Ints:
        """Unweighted, and valid until the next call."""
        ages, room = self._ages_of(subject), self.axis.room(region)
        return self._screen(region, NO_SCALES, ages, self._flat, (0.0, 0.0), 0, room)[1].table

    def cut(self, region: Ints, test: Condition, pieces: Ints | None = None) -> Cut:
        pieces = self.pieces(region, test) if pieces is None else pieces
        yes, no = np.empty((len(pieces), 4), np.int64), np.empty((len(region) + len(pieces), 4), np.int64)
        inside, outside = regions.split(region, pieces, test.high // self.axis.tick, yes, no)
        return Cut(test, yes[:inside], no[:outside])

    def leaves(self, tree: Tree, region: Ints) -> list[Ints]:
        """The region of each leaf, from left to right."""
        if not isinstance(tree, Split):
            return [region]
        _, yes, no = self.cut(region, tree.condition)
        return self.leaves(tree.yes, yes) + self.leaves(tree.no, no)

    def _ages_of(self, subject: Condition) -> Ages:
        if (subject := subject._replace(high=0)) not in self._ages:
            ordered = subject.kind == LAST_BEFORE
            self._ages[subject] = self.axis.order(*subject[1:3]) if ordered else self.axis.ages([subject])
        return self._ages[subject]

    def _screen(
        self, region: Ints, scales: Floats, ages: Ages, cycle: Cycle, totals: Tally, least: int, room: Pieces
    ) -> tuple[Floats, Pieces]:
        found, least, scratch = np.zeros((len(ages.rows), 4)), max(least, cycle.resolution), (room, self._sums)
        size, lags = regions.screen(region, scales, ages, cycle, self.axis.windows, totals, least, scratch, found)
        return found, Pieces(room.table[:size], room.weights[:size], room.lags[:lags])
