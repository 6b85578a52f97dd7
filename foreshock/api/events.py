"""A log in memory."""

import os
from collections.abc import Sequence
from copy import copy
from datetime import date
from typing import Any, Self

import polars as pl

from foreshock.api.feedback import FEEDBACK
from foreshock.api.options import Options, settings_from, split_reading
from foreshock.basics.errors import InputError
from foreshock.connectors.reading import Clock, open_log, read_fleet, read_frame
from foreshock.connectors.reading.columns import has_columns
from foreshock.connectors.reading.decoding import ONLY_KEY
from foreshock.connectors.reading.in_memory import column_names, is_frame, zone_of
from foreshock.domain.events import EVENTS, REJECTED, Decoded, with_clock, with_level_names
from foreshock.domain.fleet import Fleet
from foreshock.models.log import EventLog
from foreshock.settings import Settings
from foreshock.settings.fleet import FleetFiles
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.training.fleet_checks import check_keys
from foreshock.streams.training.logs import build_log
from foreshock.streams.training.saved_models import check_fits

Time = str | float | date
"""Written like the log's times, as ISO 8601, or as a `datetime`."""
_Path = str | os.PathLike[str]


class Events:
    """Events in time order, with how they were read. `read_events` makes them."""

    def __init__(self, decoded: Decoded, clock: Clock, settings: Settings) -> None:
        self._table, self._rejected = decoded.events.sort("time", maintain_order=True), decoded.rejected
        self._clock, self._settings = clock, settings

    def __len__(self) -> int:
        return self._table.height

    def __repr__(self) -> str:
        return f"<Events: {len(self):,}, times as {self._clock.description}>"

    @property
    def frame(self) -> pl.DataFrame:
        """`key`, `label` and `time`, which is a UTC datetime, or a duration on the log's own clock.

        Where the log has levels, `level` gives their names.
        """
        bare = self._table.select(*EVENTS, *["level"] * ("level" in self._table))
        return with_level_names(with_clock(bare, self._clock.dated))

    @property
    def rejected(self) -> pl.DataFrame:
        """The rows that were set aside: `source`, `position`, `reason` and `raw`."""
        return self._rejected

    def split(self, time: Time) -> tuple[Self, Self]:
        """The events before this time, and those from it on."""
        position = self._table["time"].search_sorted(self._parse(time, "time"), "left")
        before, rest = copy(self), copy(self)
        before._table, rest._table = self._table[:position], self._table[position:]
        return before, rest

    @property
    def _reading(self) -> Options:
        return split_reading(self._settings.written)[0]

    def _parse(self, time: Time, argument: str) -> int:
        return self._clock.parse(time.isoformat() if isinstance(time, date) else str(time), argument)

    def _fleet(self, files: FleetFiles) -> Fleet:
        fleet = read_fleet(files, self._settings, self._clock.dated)
        if fleet.version:
            check_keys(fleet, self._table["key"].unique(), FEEDBACK)
        return fleet

    def _log(self, fleet: Fleet, settings: Settings, fitted: Fitted | None = None) -> EventLog:
        events, dated = with_context(self._table, fleet), self._clock.dated
        if fitted is None:
            return build_log(events, settings, dated)
        return build_log(events, settings, dated, fitted.model.basis, merging=fitted.merging)


Source = _Path | Sequence[_Path] | pl.DataFrame | pl.LazyFrame | Any
"""`Any` is for a pandas frame, since pandas need not be installed."""


def read_events(source: Source, **options: object) -> Events:
    """Read a path, a glob, a list of them, or a polars or pandas frame. The options are those of reading."""
    settings = settings_from(options, "read_events")
    given = source if isinstance(source, list | tuple) else [source]
    if len(paths := [os.fspath(path) for path in given if isinstance(path, str | os.PathLike)]) < len(given):
        return Events(*read_frame(source, settings, FEEDBACK), settings)
    with open_log(paths, settings, FEEDBACK) as log:
        decoded = Decoded(log.slice(0, log.count), pl.concat([REJECTED.to_frame(), *log.rejected()]))
        return Events(decoded, log.clock, settings)


def as_events(given: Events | Source, options: Options) -> tuple[Events, Options]:
    """Events to learn from, and the options that are not of reading. Cycles follow the zone of a frame's times."""
    reading, others = split_reading(options)
    if not isinstance(given, Events):
        zone = is_frame(given) and zone_of(given, settings_from(reading, "read_events"))
        given = read_events(given, **({"timezone": zone} | reading if zone else reading))
    elif reading:
        raise InputError(f"these events have been read already; give {next(iter(reading))!r} to `read_events`")
    if not given:
        raise InputError("there are no events to learn from")
    return given, others


def events_for(fitted: Fitted, given: Events | Source, reading: Options) -> Events:
    """Events that this model can take. What has yet to be read is read in the model's time zone, unless told."""
    if not isinstance(given, Events):
        reading = {"ties": fitted.origin.ties, "timezone": fitted.origin.timezone or "UTC"} | reading
        if is_frame(given) and _is_events_frame(given, reading):
            reading = {name: reading[name] for name in ("ties", "timezone", "key_ends") if name in reading}
        given = read_events(given, **reading)
        if given and fitted.model.basis.openers.sum() > 1 and "key" not in reading and _has_no_keys(given):
            FEEDBACK.warn("There is no column 'key', so all these events count as one key's. Name it with `key=`.")
    if given:
        check_fits(fitted, given._settings, given._clock.dated)
    return given


def _is_events_frame(given: Source, reading: Options) -> bool:
    """Whether it has the columns of `Events.frame`, in place of those that the events were first read from."""
    names = column_names(given)
    return set(names) - {"level"} == set(EVENTS) and not has_columns(names, settings_from(reading, "read_events"))


def _has_no_keys(events: Events) -> bool:
    return bool((events._table["key"] == ONLY_KEY).all())
