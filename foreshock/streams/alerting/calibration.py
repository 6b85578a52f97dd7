"""Turns every detector's statistic into one score: how seldom this stream has given one as extreme.

A score of 4 means that such evidence, of whatever kind, comes by chance once in 10^4 events. It is read from the peaks
of past episodes, and from a tail that is fitted beyond them (peaks over threshold: Siffer et al., KDD 2017). What is
learned takes effect when an epoch ends, so batches change nothing.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.basics.declared import Derived, Part, Saved
from foreshock.basics.durations import NEVER
from foreshock.streams.alerting.budget import Pace
from foreshock.streams.alerting.evidence import ENOUGH, LEAST, PASSING, RUNG, Evidence
from foreshock.streams.state.columns import Columns, Table, blank

EDGES = LEAST * 1.03 ** np.arange(400)
"""Of the histogram's bins."""
_ROOTS, _CLAIMS = np.sqrt(EDGES), np.exp(-EDGES)
_WIDTHS = np.diff(_ROOTS)
_CHANCE = 0.3
"""How much of an outlier is put down to chance. The rest is taken for a real incident, which must dull nothing."""
_SHARE = 0.75
"""Of the budget, for the shards and again for the fleet stage: more than half, since both often see one trouble."""

_EPISODE = np.dtype([("start", "i8"), ("high", "i8"), ("peak", "f4"), ("habit", "f4")])


class Lessons(NamedTuple):
    """What a calibration has learned, as a model keeps it."""

    pace: Pace
    peaks: dict[str, Floats]


class Peaks(Part):
    """Of one detector. A block of time counts once, with its highest episode: many keys at once are one."""

    counts: Saved[Floats]
    _blocks: Saved[Ints]
    _peaks: Saved[Floats]
    """Of the latest blocks, which an episode that goes on may still raise."""
    beyond: Saved[Floats]
    """For each of `EDGES`, how many episodes reach it by chance."""
    typical: Saved[float]
    claim: Saved[float]
    """On the budget: 1, or less while it has had few episodes."""

    def __init__(self, counts: Floats | None = None) -> None:
        self.counts = np.zeros(len(EDGES)) if counts is None else counts
        self._blocks, self._peaks = np.zeros(0, np.int64), np.zeros(0)
        self.fit()

    def add(self, blocks: Ints, peaks: Floats) -> None:
        blocks, peaks = np.concatenate([self._blocks, blocks]), np.concatenate([self._peaks, peaks])
        order = blocks.argsort(kind="stable")
        blocks, peaks = blocks[order], peaks[order]
        firsts = np.flatnonzero(np.concatenate([[True], blocks[1:] != blocks[:-1]]))
        self._blocks, self._peaks = blocks[firsts], np.maximum.reduceat(peaks, firsts)

    def turn(self, block: int, kept: float) -> None:
        if not (self.claim or len(self._peaks)):
            return
        closed = self._blocks < block - ENOUGH
        self.counts = self.counts * kept + histogram(self._peaks[closed])
        self._blocks, self._peaks = self._blocks[~closed], self._peaks[~closed]
        self.fit()

    @property
    def all(self) -> Floats:
        return self.counts + histogram(self._peaks)

    def fit(self) -> None:
        """The highest peaks may be real incidents, so the tail is fitted below them.

        It is exponential in the statistic's root, and so a little heavier than a true chance's.
        """
        beyond = self.all[::-1].cumsum()[::-1]
        top, low = (max(int(np.count_nonzero(beyond[:-1] >= rank)) - 1, 0) for rank in (ENOUGH, 4 * ENOUGH))
        excess, ended = beyond[low + 1 : top + 1] @ _WIDTHS[low:top], beyond[low] - beyond[top + 1]
        scale = max(excess / max(ended, 1), 1 / (2 * _ROOTS[top]))
        tail = ENOUGH * np.exp(np.maximum(_ROOTS[top] - _ROOTS[top + 1 :], -200 * scale) / scale)
        self.beyond = np.maximum(beyond, ENOUGH)
        self.beyond[top + 1 :] = np.maximum(tail, _CHANCE * (beyond[top + 1 :] - 1))
        self.typical, self.claim = max(EDGES[top], 2 * LEAST), min(beyond[0] / ENOUGH, 1)


def histogram(peaks: Floats) -> Floats:
    return np.bincount(EDGES.searchsorted(peaks, "right") - 1, minlength=len(EDGES)).astype(np.float64)


class Calibration(Part):
    pace: Saved[Pace]
    events: Saved[int]
    """Since the epoch began."""
    peaks: Saved[dict[str, Peaks]]
    _scores: Derived[dict[str, Floats]]

    def __init__(self, names: Iterable[str], keys: Columns | None) -> None:
        """Keys are judged at each event. Without any it is of sums, which are judged once in a block."""
        self._keys, self.pace, self.events, self.peaks = keys, Pace(), 0, {name: Peaks() for name in names}
        if keys:
            for name in self.peaks:
                keys.add(f"episodes of {name}", blank(_EPISODE, high=NEVER))
        self.block, self.hold, self.learning = 1, 1, True
        self.resume()

    @property
    def lessons(self) -> Lessons:
        return Lessons(self.pace, {name: peaks.all for name, peaks in self.peaks.items()})

    def start_from(self, lessons: Lessons, shards: int) -> None:
        """A shard takes so many times as long to see as many events."""
        self.pace = Pace(lessons.pace.events, lessons.pace.span * shards)
        self.peaks = {name: Peaks(lessons.peaks.get(name)) for name in self.peaks}

    def resume(self) -> None:
        """The kinds that this stream gives share alike. None is taken for rarer than its own statistic claims."""
        share = _SHARE / max(sum(peaks.claim for peaks in self.peaks.values()), 1)
        events = max(self.pace.events, 1)
        trials = events if self._keys else min(max(self.pace.span / self.block, 1), events)
        claimed = trials * _CLAIMS
        self._scores = {
            name: math.log10(events * share) - np.log10(np.maximum(peaks.beyond, claimed))
            for name, peaks in self.peaks.items()
        }

    def statistic(self, name: str, score: float) -> float:
        """The least that earns this score."""
        return float(EDGES[min(int(self._scores[name].searchsorted(score)), len(EDGES) - 1)])

    def count(self, events: int) -> None:
        self.events += events * self.learning

    def judge(self, name: str, evidence: Evidence, floor: float, whole: bool) -> tuple[Evidence, Flags, Flags]:
        """With scores for its statistics; which entries are stronger than their episode was; and which show, now and
        then, that it goes on. Unless it is wanted `whole`, a key's passing evidence that is neither is left out.
        """
        peaks, (rows, times, own, *_), remembered = self.peaks[name], evidence, ENOUGH * self.block
        if self._keys:
            entries = rows, times, evidence.spans, own, whole | (evidence.phases != PASSING)
            limits = self.hold, self.block, floor, peaks.typical
            kept, own, stronger, again, blocks, highs = _follow(self._keys[f"episodes of {name}"], *entries, *limits)
            evidence = evidence if len(kept) == len(rows) else evidence.take(kept)
        else:
            # A sum's episode is its run. One that began long ago may only now have become evidence.
            starts = np.where(evidence.spans < remembered, times - evidence.spans, times - times % remembered)
            blocks, highs = starts // self.block, own
            stronger = again = np.zeros(len(rows), np.bool_)
        if self.learning and len(blocks):
            peaks.add(blocks, highs)
        scores = self._scores[name][np.maximum(EDGES.searchsorted(own, "right") - 1, 0)]
        return evidence._replace(statistics=scores), stronger, again

    def turn(self, time: int, elapsed: int, half_lives: float) -> None:
        if self.learning:
            kept = 0.5**half_lives
            self.pace, self.events = Pace(self.pace.events * kept + self.events, self.pace.span * kept + elapsed), 0
            for name, peaks in self.peaks.items():
                peaks.turn(time // self.block, kept)
                if self._keys:
                    self._keys[f"episodes of {name}"]["habit"] *= kept
            self.resume()


@compiled
def _follow(
    episodes: Table,
    rows: Ints,
    times: Ints,
    spans: Ints,
    statistics: Floats,
    wanted: Flags,
    hold: int,
    block: int,
    floor: float,
    typical: float,
) -> tuple[Ints, Floats, Flags, Flags, Ints, Floats]:
    """The entries that `judge` keeps, each statistic less its subject's habit, and its flags. Then the new peaks of
    episodes, by the block in which those began.

    An outlier dulls its own subject, so that a noisy key sets nobody else's bar.
    """
    (kept, blocks), (own, highs) = np.empty((2, len(rows)), np.int64), np.empty((2, len(rows)))
    (stronger, again), size, peaks = np.empty((2, len(rows)), np.bool_), 0, 0
    for index in range(len(rows)):
        episode, time, statistic = episodes[rows[index]], times[index], 0.0
        stronger[size] = again[size] = False
        if statistics[index] >= LEAST:
            if time - spans[index] - hold > episode["high"]:
                episode["habit"] += _CHANCE * math.log(episode["peak"] / typical) if episode["peak"] > typical else 0.0
                episode["peak"], episode["start"] = 0, time
            statistic = statistics[index] * math.exp(-episode["habit"])
        peak = np.float64(episode["peak"])
        if statistic >= max(LEAST, min(peak, floor) / RUNG**2):
            if statistic >= floor:
                stronger[size] = peak < floor * RUNG ** (math.log(statistic / floor) // math.log(RUNG))
            again[size] = peak >= floor and 2 * time // hold != 2 * episode["high"] // hold
            episode["high"], episode["peak"] = time, max(statistic, peak)
            if statistic > peak and episode["start"] > time - ENOUGH * block:
                if not (peaks and blocks[peaks - 1] == episode["start"] // block):
                    blocks[peaks], highs[peaks], peaks = episode["start"] // block, 0.0, peaks + 1
                highs[peaks - 1] = max(highs[peaks - 1], statistic)
        kept[size], own[size] = index, statistic
        size += stronger[size] or again[size] or wanted[index]
    return kept[:size], own[:size], stronger[:size], again[:size], blocks[:peaks], highs[:peaks]
