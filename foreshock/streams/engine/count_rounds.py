"""Joins the count feed to a shard's keys, and to the model that serves them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Hashes, Ints
from foreshock.basics.declared import Derived, Part, Saved, Tree
from foreshock.basics.durations import FOREVER
from foreshock.models.clocks.calendar import zone_table
from foreshock.models.contract import PointProcess
from foreshock.models.log import Batch
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.counts.asking import after_events
from foreshock.streams.counts.excerpts import busiest, excerpt
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.records import forecast_columns
from foreshock.streams.counts.series import HEAD, SERIES
from foreshock.streams.counts.subjects import KeyCounts
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.in_service import InService
from foreshock.streams.engine.network_states import start_of
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.key_states import KeyStates

_RECORDS_AT_ONCE, _ROUNDS_AT_ONCE = 200_000, 64
_SERIES_A_KEY = 8
"""Taken for usual, to tell how many keys fit in memory."""


def new_feed(settings: ProcessorSettings) -> Feed:
    """A model brings its own clock, with its holidays. Until then the time zone will do."""
    return Feed(settings.count_over, settings.count_interval, zone_table(settings.timezone))


class CountRounds(Part):
    """It learns from the first event on, also while no model serves."""

    keys: Saved[KeyCounts]
    _hashes: Derived[Hashes]
    """By label number."""

    def __init__(self, states: KeyStates, in_service: InService, settings: ProcessorSettings) -> None:
        self._states, self._in_service, self._first = states, in_service, settings.count_over[0]
        self.keys, self._hashes = KeyCounts(new_feed(settings)), np.zeros(0, np.uint64)
        self.feed = self.keys.feed
        states.bytes_elsewhere += len(self.feed.tracks) * (HEAD.itemsize + _SERIES_A_KEY * SERIES.itemsize)

    def serve(self, fitted: Fitted) -> None:
        basis = fitted.model.basis
        self.feed.zone = fitted.volumes.zone
        self.feed.labels.add(pl.Series(basis.names[: basis.own], dtype=pl.String))

    def stride(self, next_event: Callable[[], int]) -> int:
        """The time by which a batch's worth of records is due."""
        if self.feed.next_round == FOREVER:
            return min(next_event() + 1, FOREVER)
        rounds = _RECORDS_AT_ONCE // (sum(len(track.series) for track in self.feed.tracks.values()) + 1)
        return min(self.feed.next_round + min(rounds, _ROUNDS_AT_ONCE) * self.feed.every + 1, FOREVER)

    def see(self, keys: Hashes, labels: Ints, times: Ints, late_at: int | None) -> None:
        """Keys' own events, with their labels' numbers."""
        if late_at is not None:
            # Past windows are closed. An event that is only a little late belongs as well to the present one.
            recent = times > late_at - min(track.horizon for track in self.feed.tracks.values())
            keys, labels, times = keys[recent], labels[recent], np.full(np.count_nonzero(recent), late_at)
        if len(keys):
            self.keys.see(keys, self._hashes_of(labels), times, self._in_service.index)

    def run(self, model: PointProcess | None, served: bool) -> None:
        """Hold the round that is due."""
        rows = self._states.keys.live_rows()
        (model, start), names = start_of(self._states, rows, self.feed.next_round, model), self._states.keys.names[rows]
        self.keys.hold_round(model, start, names if served else None, self._in_service.index)

    def excerpt(self, model: PointProcess | None, now: int) -> Tree:
        """Of the busiest keys, with their names and where they stand."""
        rows = self._states.keys.rows_of(busiest(self.feed))
        start, names = start_of(self._states, rows[rows >= 0], now, model)[1], self._states.keys.names[rows[rows >= 0]]
        return excerpt(self.feed, start.keys) | {"names": names.tolist(), "start": start}

    def columns(self, model: PointProcess, start: PathStart, events: Batch, due: Flags) -> pl.DataFrame:
        """The further fields of the forecasts that are due among these events, which it has yet to see."""
        tallies = self.feed.tallies(self._states.keys.hashes[events.rows], self._hashes_of(events.labels), events.times)
        counts = after_events(self.feed, self.feed.tracks[str(self._first)], model, start, tallies, due)
        return forecast_columns(counts, self.feed.labels, self._first)

    def _hashes_of(self, labels: Ints) -> Hashes:
        if added := self._states.labels.names[len(self._hashes) :]:
            self._hashes = np.r_[self._hashes, self.feed.labels.add(pl.Series(added, dtype=pl.String))]
        return self._hashes[labels]
