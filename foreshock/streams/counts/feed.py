"""A clock, the events since its last round, and a track for each horizon."""

import math
from collections.abc import Callable

import numpy as np

from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER, parse_duration
from foreshock.models.clocks.calendar import Zone
from foreshock.streams.counts.names import LabelNames
from foreshock.streams.counts.series import NO_TALLIES, TALLY, joined, summed, table_of
from foreshock.streams.counts.track import Counts, Track
from foreshock.streams.state.columns import Table

_GRAINS = [parse_duration(text) for text in ("1h", "15m", "5m", "1m", "15s", "5s", "1s", "100ms", "10ms", "1ms")]
_GRAINS_A_HORIZON = 24
_MOST_LOOSE, _MOST_PIECES = 200_000, 256
_PATIENCE = 1_000
"""Rounds, and longest horizons, without any event, after which the clock rests until the next."""


class Feed(Part):
    """Rounds fall at the multiples of `every`. One at `t` knows the events up to `t`, and is about those after it."""

    tracks: Saved[dict[str, Track]]
    """By horizon, the shortest first."""
    labels: Saved[LabelNames]
    next_round: Saved[int]
    _latest: Saved[int]
    """The time of the latest event that a round has taken."""

    def __init__(self, horizons: tuple[int, ...], every: int, zone: Zone) -> None:
        self.every, self.zone, self.labels = every, zone, LabelNames()
        fitting = next((grain for grain in _GRAINS if grain * _GRAINS_A_HORIZON <= min(horizons)), 1)
        self.grain = math.gcd(fitting, every, *horizons)
        """Events are told apart in time no finer than this."""
        self.tracks = {str(horizon): Track(horizon, self.grain) for horizon in sorted(set(horizons))}
        self._patience = _PATIENCE * max(every, *horizons)
        self.next_round, self._latest = FOREVER, NEVER
        self._waiting, self._loose = [NO_TALLIES], 0

    @property
    def waiting(self) -> Saved[Table]:
        """The tallies that no round has taken, summed."""
        self._gather()
        return self._waiting[0]

    @waiting.setter
    def waiting(self, tallies: Table) -> None:
        self._waiting, self._loose = [tallies], 0

    def resume(self) -> None:
        """A service may restart with another interval."""
        planned, self.next_round = self.next_round, FOREVER
        self.begin(planned)

    def waiting_of(self, subjects: Hashes) -> Table:
        return summed(joined([piece.compress(np.isin(piece["subject"], subjects)) for piece in self._waiting]))

    def tallies(self, subjects: Hashes, labels: Hashes, times: Ints) -> Table:
        return table_of(TALLY, subjects, labels, time=times + -times % self.grain, count=1)

    def begin(self, time: int) -> int:
        """Note that there are events from this time on, and give `next_round`."""
        self.next_round = min(time + -time % self.every, self.next_round)
        return self.next_round

    def add(self, tallies: Table) -> None:
        """The root's are among them. None is of a time that a round has passed."""
        if len(tallies):
            self.begin(int(tallies["time"].min()))
            self._waiting.append(tallies)
            self._loose += len(tallies)
            if self._loose > max(_MOST_LOOSE, len(self._waiting[0])) or len(self._waiting) > _MOST_PIECES:
                self._gather()

    def hold_round(self, subjects: Hashes, outside: Callable[[int], Table], served: bool) -> dict[int, Counts]:
        """Each horizon's counts for these sorted subjects, the root among them. `outside` guesses for a horizon."""
        time, waiting, found = self.next_round, self.waiting, {}
        is_due = waiting["time"] <= time
        due, self.waiting = (waiting, NO_TALLIES) if is_due.all() else map(waiting.compress, (is_due, ~is_due))
        self._latest = int(due["time"].max(initial=self._latest))
        self.next_round = min(time + self.every, FOREVER)
        if time - self._latest >= self._patience:
            self.next_round = FOREVER
            self.begin(int(self.waiting["time"].min(initial=FOREVER)))
        for track in self.tracks.values():
            track.take(due, time, self.zone)
            track.close(time)
            track.keep(subjects, time)
            found[track.horizon] = track.open(outside(track.horizon), self.zone, time, served)
        return found

    def _gather(self) -> None:
        if self._loose:
            self._waiting, self._loose = [summed(joined(self._waiting))], 0
