"""Between trainings, the level of risks follows what comes true: in the fleet, and on each key.

Both go by counts that every shard has alike, and leave a risk alone while chance explains the difference.
"""

from typing import Any

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.streams.risk.surroundings import WINDOWS, FleetTargets
from foreshock.streams.state.fleet_index import FleetIndex

MOST_TARGETS = 1_000_000
"""Remembered for each question."""
_EXPECTED = 20, 80, 320
"""The fleet's rate is taken over the times in which so many episodes were usual."""
_STANDARD_ERRORS, _FLEET_STANDARD_ERRORS = 1.5, 2.5
"""The fleet's rate is tried over several times, for two kinds of key, so chance has more ways to stand out."""
_MOST_TALLIES, _TALLIES_A_HORIZON = 100_000, 4
_KEY_MEMORY = 100
"""In horizons."""


class RecentTargets(Part):
    """The fleet's targets over the longest window, and a tally of its episodes since the first."""

    began: Saved[int]
    _keys: Saved[Hashes]
    _times: Saved[Ints]
    _steps: Saved[Ints]
    _tallies: Saved[Ints]

    def __init__(self, horizon: int) -> None:
        self._horizon, self._step, self.began = horizon, max(horizon // _TALLIES_A_HORIZON, 1), FOREVER
        self._longest = min(int(WINDOWS[-1]) * horizon, FOREVER // 2)
        self._keys, self._times = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        self._steps, self._tallies = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
        """Each step that had an episode, and how many: those that were a key's first, and the others."""

    def add(self, keys: Hashes, times: Ints) -> None:
        """They are later than all before. An episode begins with a key's first target in a stretch of one horizon."""
        new, held = pl.DataFrame({"time": times, "key": keys}).unique().sort("time", "key"), len(self._times)
        self.began = min(self.began, new["time"][0])
        self._keys, self._times = np.r_[self._keys, new["key"].to_numpy()], np.r_[self._times, new["time"].to_numpy()]
        same = pl.DataFrame({"key": self._keys, "time": self._times}).filter(pl.col("key").is_in(new["key"].implode()))
        before = same.select(pl.col("time").shift(1).over("key").fill_null(NEVER)).to_numpy()[-len(new) :, 0]
        times = self._times[held:]
        starts = (before == NEVER) | (before // self._horizon < times // self._horizon)
        repeats = ((before != NEVER) & (times - before < self._longest)).astype(np.int64)
        self._steps, places = np.unique(np.r_[self._steps, times[starts] // self._step], return_inverse=True)
        tallies, self._tallies = (
            np.r_[self._tallies, np.eye(2, dtype=np.int64)[repeats[starts]]],
            np.zeros((len(self._steps), 2), np.int64),
        )
        np.add.at(self._tallies, places, tallies)

    def forget(self, now: int) -> None:
        """What no round at or after this time would use."""
        oldest, upto = self._times.searchsorted([max(now - self._longest, -FOREVER), now], "right")
        first = max(oldest, upto - MOST_TARGETS)
        self._keys, self._times = self._keys[first:], self._times[first:]
        if (excess := int(self._steps.searchsorted(now // self._step)) - _MOST_TALLIES) > 0:
            self._steps, self._tallies = self._steps[excess:], self._tallies[excess:]
            self.began = int(self._steps[0]) * self._step

    def at(self, now: int, index: FleetIndex) -> FleetTargets:
        self.forget(now)
        upto = self._times.searchsorted(now, "right")
        return FleetTargets(self._keys[:upto], self._times[:upto], index)

    def shifts(self, now: int, calibrated: tuple[int, int], index: FleetIndex) -> Floats:
        """For first episodes and for further ones: the logarithm of their rate lately, over that while calibrating.

        A stream that did not see that time goes by as long a stretch from its own start.
        """
        start, end = (max(time, self.began + time - calibrated[0]) // self._step for time in calibrated)
        if (last := now // self._step) <= end or end <= start:
            return np.zeros(2)
        remembered = len(np.unique(self.at(now, index).keys))
        counts, exposures = self._between(start, end, index, remembered)
        found = [np.zeros(2)]
        for expected in _EXPECTED if counts.sum() else ():
            length = max(_TALLIES_A_HORIZON, expected * (end - start) // int(counts.sum()))
            came, watched = self._between(max(last - length, start), last, index, remembered)
            due = counts * watched / exposures
            overall = _significant(came.sum(), due.sum(), counts.sum())
            found.append(overall + _significant(came, due * np.exp(overall), counts))
        strongest: Floats = np.take_along_axis(np.array(found), np.abs(found).argmax(axis=0)[None], 0)[0]
        return strongest

    def _between(self, start: int, end: int, index: FleetIndex, remembered: int) -> tuple[Ints, Floats]:
        """The two kinds of episode in these steps, and for how long keys could have had each.

        Each first episode adds a key that has failed, up to those `remembered`. Without a key table the fleet's
        size is not known, and is taken not to change.
        """
        steps, totals = np.linspace(start, end, 9).astype(np.int64), np.r_[[[0, 0]], self._tallies.cumsum(axis=0)]
        upto, sizes = totals[self._steps.searchsorted(steps)], index.size_at(steps * self._step)
        failed = np.minimum(upto[:, 0], remembered)
        return upto[-1] - upto[0], (end - start) * np.maximum([(sizes - failed).mean(), failed.mean()], 1)


def _significant(came: Any, due: Any, reference: Any) -> Any:
    """The logarithm of the ratio, or less as far as chance explains it."""
    shift, variance = np.log((came + 0.5) / (due + 0.5)), 1 / (np.maximum(came, due) + 0.5) + 1 / (reference + 0.5)
    return shift * np.maximum(1 - _FLEET_STANDARD_ERRORS**2 * variance / (shift**2 + 1e-12), 0)


def follow_keys(sums: Floats, chances: Floats, came: Floats, share: float, level: float) -> Floats:
    """Correct the chances of keys whose risks have kept being wrong, and add this round to their `sums`.

    Those are [keys, 2]: for how many horizons a target was expected, and came. A round is `share` of a horizon.
    The lower the fleet's `level`, the less it takes.
    """
    sums *= np.exp(-share / _KEY_MEMORY)
    sums[:, 1] += came
    expected, observed = sums.T
    doubt = 2 * min(level, 1) + _STANDARD_ERRORS * np.sqrt(observed)
    factors = np.clip(1, (observed - doubt) / np.maximum(expected, 1), (observed + doubt) / np.maximum(expected, 1e-9))
    sums[:, 0] += chances * share
    corrected: Floats = np.where(factors < 1, chances * factors, 1 - (1 - chances) ** factors)
    return corrected
