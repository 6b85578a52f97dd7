"""A log's sequences laid end to end, so that any stretch of any key's time is one interval of integers."""

import threading
from collections.abc import Sequence

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import FOREVER
from foreshock.models.clocks.calendar import Zone
from foreshock.models.log import EventLog
from foreshock.models.search.regions import FROM, HITS, MOST_PARTS, NO_PIECES, TO, Ages, Pieces
from foreshock.models.search.timeline import bin_windows
from foreshock.models.search.trees import LATEST, RECENT, Condition


class Axis:
    """Positions and ages count in ticks: nanoseconds, or tens of them and so on if the log would not fit otherwise."""

    def __init__(self, log: EventLog, zone: Zone) -> None:
        self._log, self.events, firsts = log, len(log.times), log.times[log.offsets[:-1]]
        self.tick, total = 1, (log.ends - firsts).sum(dtype=np.float64)
        while total / self.tick > FOREVER / 2:
            self.tick *= 10
        self.span = int(log.ends.max() - log.starts.min()) // self.tick
        self.resolution = max(log.resolution // self.tick, 1)
        self.windows = bin_windows(self.resolution)
        self._scratch = threading.local()
        lengths = log.ends // self.tick - firsts // self.tick + 1
        self._moves = np.cumsum(lengths) - lengths - firsts // self.tick
        self._observed = self._observed_time(zone)

        # A run of events for each label, the same again for `LATEST` tests, and one of all instants.
        positions = self._position(log.rows, log.times)
        closes, lasts = self._position(log.rows, log.ends[log.rows]), log.batch.instant_ends()
        following = np.minimum(np.append(positions[lasts], FOREVER)[np.cumsum(lasts) - lasts + 1], closes)
        order = np.argsort(log.labels.astype(np.min_scalar_type(len(log.names))), kind="stable")
        ends = np.cumsum(np.bincount(log.labels, minlength=len(log.names) + 1))
        self._runs: list[int] = np.r_[0, ends, ends[-1] + ends, 2 * ends[-1] + lasts.sum()].tolist()
        self._times = np.concatenate([positions[order], positions[order], positions[lasts]])
        self._limits = np.concatenate([closes[order], following[order], closes[lasts]])

    def whole(self, label: int) -> Ints:
        """The region of all the time observed, cut at the label's events."""
        observed, times = self._observed, self._times[self._run(label) if label < self._log.own else slice(0)]
        if len(observed) == 0:
            return observed
        owners = np.minimum(np.searchsorted(observed[:, TO], times), len(observed) - 1)
        hits = times[(observed[owners, FROM] < times) & (times <= observed[owners, TO])]
        ends = np.sort(np.concatenate([hits, observed[:, TO]]), kind="stable")
        firsts = np.flatnonzero(np.diff(ends, prepend=-1))
        region = observed[np.searchsorted(observed[:, TO], ends[firsts])]
        region[:, HITS] = np.diff(firsts, append=len(ends)) - (region[:, TO] == ends[firsts])
        region[:, TO] = ends[firsts]
        region[1:, FROM] = np.maximum(region[1:, FROM], region[:-1, TO])
        return region

    def ages(self, subjects: Sequence[Condition]) -> Ages:
        """What these tests compare with their windows."""
        rows = np.array([self._row(subject) for subject in subjects], np.int64).reshape(-1, 4)
        return Ages(self._times, self._limits, rows)

    def order(self, earlier: int, later: int) -> Ages:
        """The age of one label's last event, until the other comes. At one instant, the lower code is the earlier."""
        run, others = self._run(later), np.append(self._times[self._run(earlier)], FOREVER)
        times = self._times[run]
        overtaken = others[np.searchsorted(others, times, "right" if earlier < later else "left")]
        return Ages(times, np.minimum(self._limits[run], overtaken), np.array([[0, len(times), 0, 0]]))

    def room(self, region: Ints) -> Pieces:
        """Scratch space for laying a region over any age. A thread reuses its own, since fresh memory is slow."""
        needed, own = MOST_PARTS * (len(region) + self.events + 1), vars(self._scratch)
        if needed > len(own.get("room", NO_PIECES).lags):
            own["room"] = Pieces.room_for(2 * needed)
        room: Pieces = own["room"]
        return room

    def _row(self, subject: Condition) -> tuple[int, int, int, int]:
        labels = len(self._log.names) + 1
        run = 2 * labels if subject.kind == RECENT else subject.label + labels * (subject.kind == LATEST)
        return self._runs[run], self._runs[run + 1], subject.other - 1, subject.low // self.tick

    def _run(self, label: int) -> slice:
        return slice(self._runs[label], self._runs[label + 1])

    def _position(self, rows: Ints, times: Ints) -> Ints:
        positions: Ints = times // self.tick + self._moves[rows]
        return positions

    def _observed_time(self, zone: Zone) -> Ints:
        """Each sequence's, cut where the clocks change."""
        log = self._log
        first, last = (np.searchsorted(zone.changes[:-1], times, "right") - 1 for times in (log.starts, log.ends))
        rows = np.repeat(np.arange(log.sequences), last - first + 1)
        periods = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        starts = np.maximum(log.starts[rows], zone.changes[periods])
        begins = self._position(rows, starts)
        ends = self._position(rows, np.minimum(log.ends[rows], zone.changes[periods + 1]))
        return np.column_stack([begins, ends, 0 * rows, zone.local(starts) // self.tick - begins])[begins < ends]
