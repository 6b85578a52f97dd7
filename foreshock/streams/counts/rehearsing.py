"""Runs a feed over past events: for a horizon that the stream does not follow, or to try a model."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from foreshock.basics.durations import FOREVER, NEVER
from foreshock.domain.coded import OWN, CodedEvents
from foreshock.models.contract import PointProcess
from foreshock.models.log import LINKED, Batch
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.outlook import outlook
from foreshock.streams.counts.series import NO_GUESSES, ROOT, joined, of_subject
from foreshock.streams.counts.subjects import groups_of, shares_of
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import Table
from foreshock.streams.state.fleet_index import FleetIndex


class Walk:
    """Takes a model through arranged events. `shape` is that of the keys' factors."""

    def __init__(self, model: PointProcess, events: CodedEvents, shape: float) -> None:
        self.model, self.events, basis = model, events, model.basis
        self._keys, rows = np.unique(events.key_hashes, return_inverse=True)
        code_of = {name: code for code, name in enumerate(basis.names)}
        own, linked = (
            np.array([code_of.get(name + ending, other) for name in events.label_names.texts], np.int64)[events.labels]
            for ending, other in (("", basis.unknown), (LINKED, -1))
        )
        is_own, firsts = events.kinds == OWN, np.full(len(self._keys), FOREVER)
        np.minimum.at(firsts, rows[is_own], events.times[is_own])
        heard = is_own | ((linked >= 0) & (events.times > firsts[rows]))
        self._batch, self._is_own = Batch(rows, np.where(is_own, own, linked), events.times).take(heard), is_own[heard]
        self._state, self._taken = model.new_state(len(self._keys)), 0
        self._observed, self._expected = np.full((2, len(self._keys)), shape)

    def until(self, time: int) -> PathStart:
        """Where the keys that have had an event by then stand. It only goes forward."""
        some = slice(self._taken, int(self._batch.times.searchsorted(time, "right")))
        if len((due := self._batch.take(some)).rows):
            self._observed += np.bincount(due.rows, self._is_own[some], len(self._keys))
            self._expected += np.bincount(
                due.rows, self.model.advance(self._state, due.plain()).integral, len(self._keys)
            )
        self._taken, live = some.stop, np.flatnonzero(self._state[:, 0] != NEVER)
        factors = self._observed[live] / self._expected[live]
        return PathStart(self._state[live], factors, self._keys[live], np.full(len(live), time))


def rehearse_keys(feed: Feed, walk: Walk, times: range) -> Iterator[int]:
    """Hold a round at each of these times, and give it. Later events are left waiting."""
    basis, tallies = walk.model.basis, _tallies(feed, walk.events.own)
    feed.labels.add(pl.Series(basis.names[: basis.own], dtype=pl.String))
    for time in _rounds(feed, joined([tallies, of_subject(tallies, ROOT)]), times):
        start = walk.until(time)
        feed.hold_round(np.concatenate([[ROOT], start.keys]), partial(outlook, walk.model, start), served=True)
        yield time


def rehearse_groups(feed: Feed, events: CodedEvents, times: range, index: FleetIndex) -> None:
    for _ in _rounds(feed, joined(shares_of(_tallies(feed, events.own), index)), times):
        feed.hold_round(groups_of(index)[1], lambda _: NO_GUESSES, served=True)


def last_rounds(events: CodedEvents, every: int, until: int, most: int) -> range:
    """The first of them takes in all that came before it."""
    last, first = until - until % every, int(events.times.min(initial=until))
    return range(max(last - (most - 1) * every, first + -first % every), last + 1, every)


def _tallies(feed: Feed, events: CodedEvents) -> Table:
    return feed.tallies(events.key_hashes, feed.labels.add(events.label_names.texts)[events.labels], events.times)


def _rounds(feed: Feed, tallies: Table, times: range) -> Iterator[int]:
    tallies = tallies.take(np.argsort(tallies["time"], kind="stable"))
    *pieces, rest = np.split(tallies, tallies["time"].searchsorted(np.array(times, np.int64), "right"))
    for time, piece in zip(times, pieces, strict=True):
        feed.add(piece)
        feed.next_round = time
        yield time
    feed.add(rest)
