"""The series of one horizon, and their forecasts."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import places_in
from foreshock.models.clocks.calendar import Zone
from foreshock.streams.counts.cycles import room
from foreshock.streams.counts.experts import take_in
from foreshock.streams.counts.mixing import POOL
from foreshock.streams.counts.series import (
    HEAD,
    ROOT,
    SERIES,
    TALLY,
    TOTAL,
    TRACED,
    has_head,
    rows_of,
    table_of,
    with_rows,
)
from foreshock.streams.counts.windows import POOLS, SCORE, foretell, settle
from foreshock.streams.state.columns import Table

_FORGOTTEN = 0.3
"""A label's series goes once the slowest of its sums is this small, some 150 horizons after a lone event."""
_TIDY_EVERY, _BLIND_WINDOWS = 16, 4


class Counts(NamedTuple):
    """A row for each series, in their order."""

    subjects: Hashes
    labels: Hashes
    figures: Floats
    """The mean, p10, p50 and p90, and the variance over the mean. A quantile is the whole part of its figure."""

    def take(self, rows: Ints | Flags | slice) -> "Counts":
        return Counts(self.subjects[rows], self.labels[rows], self.figures[rows])


class Track(Part):
    """One window is open at a time, to be learned from when it closes. So the state does not grow with the horizon."""

    series: Saved[Table]
    heads: Saved[Table]
    _pools: Saved[Table]
    scores: Saved[Table]
    """Of the root, and of the other subjects."""
    closing: Saved[int]
    """When the open window ends; `NEVER` if there is none."""
    _served: Saved[bool]
    """Whether its forecast was given out."""
    _closed: Saved[int]
    _traced: Saved[Ints]
    """When each window in the heads' traces ended."""

    def __init__(self, horizon: int, grain: int) -> None:
        self.horizon, self.grain = horizon, grain
        self.series, self.heads = np.zeros(0, SERIES), np.zeros(0, HEAD)
        self._pools, self.scores = np.zeros(POOLS, POOL), np.zeros(2, SCORE)
        self.closing, self._served, self._closed, self._traced = NEVER, False, 0, np.full(TRACED, NEVER)

    def take(self, tallies: Table, until: int | Ints, zone: Zone) -> None:
        """Summed tallies, and that no more came up to this time. Or there is a time for each subject from 0 on."""
        if len(tallies):
            self.series, new = with_rows(self.series, tallies)
            if len(new):
                firsts = np.flatnonzero(np.r_[True, np.diff(tallies["subject"]) != 0])
                births = np.minimum.reduceat(tallies["time"], firsts) - self.grain
                self._add_subjects(tallies["subject"][firsts], births)
        times = np.full(len(self.heads), until) if isinstance(until, int) else until[self.heads["subject"]]
        times = np.maximum(times, self.heads["now"])
        take_in(self.series, self.heads, tallies, times, self.horizon, self.grain, self.closing, *zone, room())

    def close(self, time: int) -> None:
        """Learn from the open window, if it has ended."""
        if NEVER < self.closing <= time:
            slot, scores = self._closed % TRACED, self.scores if self._served else self.scores.copy()
            settle(self.series, self.heads, self._pools, scores, slot)
            # The first means fall short since they have hardly any past to go by. That must not raise all later ones.
            self._pools["shortfall"] *= self._closed >= _BLIND_WINDOWS
            self._traced[slot], self._closed, self.closing = self.closing, self._closed + 1, NEVER
            if self._closed % _TIDY_EVERY == 0:
                kept = (self.series["sums"][:, -1] > _FORGOTTEN) | has_head(self.series)
                self.series = self.series if kept.all() else self.series.compress(kept)

    def keep(self, subjects: Hashes, time: int) -> None:
        """Have these sorted subjects and no others. The root is one of them."""
        if not np.array_equal(self.heads["subject"][self.heads["label"] == TOTAL], subjects):
            self.series, self.heads = (t.take(rows_of(t, subjects)[0]) for t in (self.series, self.heads))
            self._add_subjects(subjects, np.full(len(subjects), time))

    def forecast(self, outside: Table, zone: Zone, over: int | None = None) -> Counts:
        """From each subject's now. News in `outside` must be of subjects that are here."""
        return self._foretell(outside, zone, over or self.horizon, opens=False)

    def open(self, outside: Table, zone: Zone, time: int, served: bool) -> Counts:
        """The forecast of a round, which opens a window unless one is open."""
        if opens := self.closing == NEVER:
            self.closing, self._served = time + self.horizon, served
        return self._foretell(outside, zone, self.horizon, opens)

    def of(self, subjects: Hashes, renamed: Hashes | None = None) -> Self:
        """A copy with these subjects alone. If they are `renamed`, in order, one may come several times."""
        part = copy(self)
        for name in "series", "heads":
            rows, owners = rows_of(table := getattr(self, name), subjects)
            setattr(part, name, chosen := table.take(rows))
            chosen["subject"] = (subjects if renamed is None else renamed)[owners]
        return part

    def past(self, subject: np.uint64) -> tuple[Ints, Floats]:
        """When the latest windows of a total ended; and for each the mean, the quantiles and what came."""
        heads = self.heads.take(rows_of(self.heads, np.array([subject]))[0][:1])
        order = np.argsort(self._traced)
        order = order[self._traced[order] > heads["born"].max(initial=NEVER)] if len(heads) else order[:0]
        return self._traced[order], heads["trace"].reshape(-1, 5)[order].astype(np.float64)

    def _foretell(self, outside: Table, zone: Zone, over: int, opens: bool) -> Counts:
        if len(news := outside.compress(outside["is_news"])):
            self.series, new = with_rows(self.series, news)
            if len(new):
                self._add_heads()
        figures = foretell(self.series, self.heads, self._pools, outside, self.horizon, over, opens, *zone, room())
        return Counts(self.series["subject"].copy(), self.series["label"].copy(), figures)

    def _add_subjects(self, subjects: Hashes, births: Ints) -> None:
        totals = table_of(TALLY, subjects, TOTAL)
        self.series = with_rows(self.series, totals)[0]
        self.heads, new = with_rows(self.heads, totals)
        rows = np.flatnonzero(self.heads["label"] == TOTAL)
        rows = rows[places_in(self.heads["subject"][rows], subjects[new])]
        self.heads["born"][rows] = self.heads["now"][rows] = births[new]
        self._add_heads()

    def _add_heads(self) -> None:
        """For the root's labels, which are as old as the root."""
        labels = self.series.take(rows_of(self.series, np.array([ROOT]))[0])
        self.heads, new = with_rows(self.heads, labels)
        for name in ("born", "now") if len(new) else ():
            self.heads[name][new] = self.heads[name][0]
