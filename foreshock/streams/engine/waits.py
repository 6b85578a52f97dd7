"""Corrects forecast waits by how earlier ones turned out, and learns how often no next event comes.

A wait is measured as its *level*: the integral that the model's three quantiles imply for it. If the model is right,
levels are Exp(1). Two corrections work on that scale, so neither needs to ask the model again.

- A life table for each label gives the hazard of a next event at each level. It counts the keys that are still
  waiting, so it sees keys that end: its survival then levels off above zero.
- Each key moves its own quantiles after every wait, up if it was longer and down if not (quantile tracking). This
  follows a change of pace at once, where the table waits for the end of an epoch.
"""

import math

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled, kernel, prefetch, step
from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import NEVER, SECOND
from foreshock.models.contract import QUANTILE_LEVELS, QUANTILES
from foreshock.models.log import Batch
from foreshock.streams.state.columns import Columns, Table, blank
from foreshock.streams.state.labels import OTHER

_KNOTS = np.log(QUANTILE_LEVELS)
_INNER = np.interp(np.arange(0, 2, 0.25), range(3), _KNOTS)
_EDGES = np.r_[0, np.exp(np.r_[_KNOTS[0] + np.arange(-10, 0), _INNER, _KNOTS[2] + np.arange(0, 14, 0.5)])]
"""Of the table's bins, in levels. They are finest between the quantiles, and reach far to each side."""
_PRIOR_HAZARDS = np.minimum(np.diff(_EDGES), 1)
"""The model's own in each bin, but so bounded that a few keys which outlast a bin are believed."""
_PRIOR_EVENTS, _MOST_REMEMBERED = 2.0, 1_000
_MOST_LABELS = 1_024
"""Labels first seen after so many others share a table."""
_STEPS, _KEPT = 0.05 / np.sqrt(QUANTILES * (1 - QUANTILES)), 0.7
"""How far a wait moves a key's quantiles, and the share of those moves that outlasts an epoch."""
_UNIT = 1 << 20
"""Sums are whole numbers of this part of one, so that their order changes nothing."""
_EVENTS, _EXPOSURE = range(2)
_ROW = np.dtype(
    [
        ("since", "i8"),  # when the forecast that is still open was made
        ("label", "i4"),
        ("counted", "f4"),  # the level up to which its wait is in the table
        ("model", "f4", 3),  # its quantiles in log seconds, before and after correction
        ("corrected", "f4", 3),
        ("shifts", "f4", 3),
    ],
    align=True,
)


class WaitCalibration(Part):
    _settled: Saved[Floats]
    _fresh: Saved[Ints]
    """[labels, 2, bins]: events and exposure, of earlier epochs and of this one."""
    _levels: Derived[Floats]
    """[labels, 3]: the logarithm of the level at each quantile; infinite where that is never reached."""
    _ends: Derived[Floats]

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._settled = np.zeros((0, 2, len(_PRIOR_HAZARDS)))
        self._fresh = self._settled.astype(np.int64)
        columns.add("waits", blank(_ROW, since=NEVER))
        self._make_room(OTHER + 1)

    def resume(self) -> None:
        self._levels, self._ends = _read_tables(self._settled)

    def correct(self, events: Batch, learnable: Flags, made: Ints, waits: Floats) -> tuple[Floats, Floats]:
        """Learn from the waits that these events end, and correct the `waits` forecast after those that are `made`.

        Gives those, and for each the chance that nothing more comes. The waits must be finite.
        """
        events = events._replace(labels=np.where(events.labels < _MOST_LABELS, events.labels, OTHER)).plain()
        labels = events.labels[made]
        self._make_room(int(labels.max(initial=OTHER)) + 1)
        quantiles = np.log(np.maximum(waits, 1 / SECOND))
        _follow(self._columns["waits"], self._fresh, self._levels, events, learnable, made, quantiles)
        # They may cross. Each still learns from its own value, or it could be pushed away without bound.
        return np.exp(np.sort(quantiles)), self._ends[labels]

    def still_waiting(self, rows: Ints, times: Ints) -> None:
        """These keys have had no event up to these times."""
        _count_waiting(self._columns["waits"], self._fresh, rows, times)

    def drop(self, rows: Ints) -> None:
        """Learn no more from these keys' latest forecasts."""
        self._columns["waits"]["since"][rows] = NEVER

    def serve_new_model(self) -> None:
        """A key's shifts made up for the old one. The tables stay, since keys that end take long to see."""
        self._columns["waits"]["shifts"] = 0

    def turn(self, half_lives: float) -> None:
        """A bin forgets with time, and faster where it has plenty that is new. It takes over from the keys' shifts."""
        self._columns["waits"]["shifts"] *= _KEPT
        fresh = self._fresh / _UNIT
        kept = 0.5**half_lives * _MOST_REMEMBERED / (_MOST_REMEMBERED + fresh[:, [_EXPOSURE]])
        self._settled, self._fresh = self._settled * kept + fresh, np.zeros_like(self._fresh)
        self.resume()

    def _make_room(self, labels: int) -> None:
        if labels > len(self._settled):
            more = (0, labels - len(self._settled)), (0, 0), (0, 0)
            self._settled, self._fresh = np.pad(self._settled, more), np.pad(self._fresh, more)
            self.resume()


@step
def _convert(value: float, knots: Floats, others: Floats) -> float:
    """Between log seconds and log levels: by lines through the quantiles, and in proportion beyond them."""
    if value <= knots[0] or value >= knots[2]:
        outer = 0 if value <= knots[0] else 2
        return float(others[outer] + value - knots[outer])
    low = 0 if value < knots[1] else 1
    return float(others[low] + (value - knots[low]) / (knots[low + 1] - knots[low]) * (others[low + 1] - others[low]))


@step
def _count(keys: Table, row: int, tables: Ints, log_wait: float, ended: bool) -> None:
    """Add what is new of a key's wait to its label's table."""
    key = keys[row]
    label, start = key["label"], np.float64(key["counted"])
    level = max(math.exp(_convert(log_wait, key["model"], _KNOTS)), start)
    for place in range(len(_EDGES) - 1):
        low, high = _EDGES[place], _EDGES[place + 1]
        if start < high:
            tables[label, _EXPOSURE, place] += int(_UNIT * (min(high, level) - max(low, start)) / (high - low))
        if level < high:
            tables[label, _EVENTS, place] += _UNIT * ended
            break
    key["counted"] = level


@kernel
def _count_waiting(keys: Table, tables: Ints, rows: Ints, times: Ints) -> None:
    for index in range(len(rows)):
        since = keys[rows[index]]["since"]
        if NEVER < since < times[index]:
            _count(keys, rows[index], tables, math.log((times[index] - since) / SECOND), False)


@kernel
def _follow(
    keys: Table, tables: Ints, levels: Floats, events: Batch, learnable: Flags, made: Ints, quantiles: Floats
) -> None:
    """`quantiles` are in log seconds, and are corrected in place."""
    forecast = 0
    for event in range(len(events.rows)):
        prefetch(keys, events.rows, event, keys.itemsize)
        row, time = events.rows[event], events.times[event]
        key = keys[row]
        model, corrected, shifts = key["model"], key["corrected"], key["shifts"]
        if NEVER < key["since"] < time and learnable[event]:
            log_wait = math.log((time - key["since"]) / SECOND)
            _count(keys, row, tables, log_wait, True)
            for i in range(3):
                if corrected[i] < np.inf:
                    shifts[i] += _STEPS[i] * (QUANTILES[i] - (log_wait <= corrected[i]))
        key["since"] = NEVER
        if forecast < len(made) and made[forecast] == event:
            label = events.labels[event]
            key["since"], key["label"], key["counted"] = time if learnable[event] else NEVER, label, 0
            for i in range(3):
                model[i] = quantiles[forecast, i]
            for i in range(3):
                corrected[i] = quantiles[forecast, i] = _convert(levels[label, i] + shifts[i], _KNOTS, model)
            forecast += 1


@step
def _estimate(table: Floats, usual: Floats, hazards: Floats) -> None:
    """Where a bin has few events, its hazard stands to the usual one as in the bin before."""
    ratio = 1.0
    for place in range(len(usual)):
        expected = table[_EXPOSURE, place] * usual[place]
        ratio = (table[_EVENTS, place] + _PRIOR_EVENTS * ratio) / (expected + _PRIOR_EVENTS)
        hazards[place] = ratio * usual[place]


@compiled
def _read_tables(tables: Floats) -> tuple[Floats, Floats]:
    """Each label's log levels at the quantiles, and its survival past the last bin. The pooled table is its prior."""
    levels, ends = np.full((len(tables), 3), np.inf), np.empty(len(tables))
    pooled, hazards = np.empty(tables.shape[2]), np.empty(tables.shape[2])
    _estimate(tables.sum(axis=0), _PRIOR_HAZARDS.copy(), pooled)
    for label in range(len(tables)):
        _estimate(tables[label], pooled, hazards)
        total = 0.0
        for place in range(len(hazards)):
            for i in range(3):
                if total < QUANTILE_LEVELS[i] <= total + hazards[place]:
                    share = (QUANTILE_LEVELS[i] - total) / hazards[place]
                    levels[label, i] = math.log(_EDGES[place] + share * (_EDGES[place + 1] - _EDGES[place]))
            total += hazards[place]
        ends[label] = math.exp(-total)
    return levels, ends
