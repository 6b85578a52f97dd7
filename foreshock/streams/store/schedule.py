"""When a stream's warm-up ends, and how often it is archived and retrained."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from foreshock.connectors.reading import read_frame
from foreshock.durations import DAY, FOREVER, is_duration, parse_duration
from foreshock.errors import InputError
from foreshock.models.registry import MODELS
from foreshock.settings import Settings
from foreshock.settings.reading import Reading

_SNAPSHOTS_PER_RETRAINING = 8


def names_saved_model(settings: Settings) -> bool:
    """Whether `--model` is a folder. One that is named like a model must be written `./pgem`."""
    return settings.model not in MODELS


@dataclass(frozen=True)
class Schedule:
    """All in event time; `FOREVER` stands for never."""

    retrain_every: int
    snapshot_every: int | None
    """None turns snapshots off. With `FOREVER` they are cut by size alone."""
    retention: int
    warmup_length: int | None = None
    warmup_end: int | None = None
    """A live stream with no saved model has one of these two."""

    @classmethod
    def finite(cls, settings: Settings) -> Self:
        return cls(*_intervals(settings, FOREVER), settings.snapshot_retention or FOREVER)

    @classmethod
    def live(cls, settings: Settings) -> Self:
        intervals = *_intervals(settings, DAY), settings.snapshot_retention or 90 * DAY
        if settings.warmup is None or names_saved_model(settings):
            return cls(*intervals)
        if settings.warmup.endswith("%"):
            raise InputError("a live source has no end, so --warmup must be a duration or a time, not a share")
        if intervals[1] is None:
            raise InputError("a live warm-up learns from snapshots, so it cannot go with --snapshot-every never")
        if is_duration(settings.warmup):
            return cls(*intervals, warmup_length=parse_duration(settings.warmup))
        return cls(*intervals, warmup_end=parse_time(settings.warmup, settings, "--warmup"))

    def require_start(self) -> None:
        """For a live stream whose store has no model yet."""
        if self.warmup_length is None and self.warmup_end is None:
            raise InputError("a live source needs a saved --model, or a --warmup that is a duration or a time")

    def end_of_warmup(self, first: int) -> int:
        """Of a live stream whose first event had this time."""
        if self.warmup_length is not None:
            return min(first + self.warmup_length, FOREVER)
        return FOREVER if self.warmup_end is None else self.warmup_end

    def next_snapshot(self, time: int, warming: bool) -> int:
        """The first cut after this time. Cuts are closer while warming, since the first model waits for one."""
        every = self.snapshot_every or FOREVER
        if warming and self.warmup_length:
            every = min(every, max(self.warmup_length // _SNAPSHOTS_PER_RETRAINING, 1))
        cut = FOREVER if every == FOREVER else time + every - time % every
        return min(cut, self.warmup_end) if self.warmup_end is not None and time < self.warmup_end else cut


def parse_time(text: str, settings: Settings, option: str) -> int:
    """A time where no log shows how times are written: it is read as a log of one row would be."""
    reading = Reading(time_unit=settings.time_unit, time_format=settings.time_format, timezone=settings.timezone)
    try:
        events = read_frame(pl.DataFrame({"key": ["-"], "label": ["-"], "time": [text]}), reading)[0].events
    except InputError:
        events = None
    if events is None or events.is_empty():
        raise InputError(f"{option}: {text!r} is not a time; write it as ISO 8601, like 2025-03-01T08:00:00Z")
    return int(events["time"][0])


def _intervals(settings: Settings, default: int) -> tuple[int, int | None]:
    retrain = FOREVER if settings.retrain_every == "never" else settings.retrain_every or default
    if settings.snapshot_every != "never":
        usual = default if retrain == FOREVER else retrain
        return retrain, settings.snapshot_every or (usual if usual == FOREVER else usual // _SNAPSHOTS_PER_RETRAINING)
    if isinstance(settings.retrain_every, int):
        raise InputError("retraining learns from snapshots, so --retrain-every cannot go with --snapshot-every never")
    return FOREVER, None
