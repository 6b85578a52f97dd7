"""What happens to a live source's events between the reader and the shards, on files, listeners and Kafka alike."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foreshock.basics.durations import HOUR
from foreshock.basics.hashing import hash_texts
from foreshock.connectors.reading import limits
from foreshock.connectors.reading.decoding import END, IN_THE_FUTURE
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import REJECTED, one_by_one
from foreshock.settings import Settings
from foreshock.streams.engine.inputs import EventBatch, Input, Watermark
from foreshock.streams.runners.clocks import Clocks
from foreshock.streams.runners.watermarks import WatermarkTracker

_WRONG_ZONE = 26 * HOUR


def furthest_written(settings: Settings) -> int:
    """For readers. How far ahead a time may be before its key's offset is taken off."""
    return settings.max_ahead + _WRONG_ZONE


class Arrivals:
    def __init__(self, settings: Settings, tracker: WatermarkTracker, clocks: Clocks) -> None:
        self._max_ahead, self._tracker, self._clocks = settings.max_ahead, tracker, clocks
        self._has_ends = any(layout.end for layout in (settings, *settings.mapping))

    def take(
        self, events: pl.DataFrame, sources: pl.Series | str, now: int, in_order: bool = True
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The events with their clocks put right, and as rejected rows those that are still in the future.

        They have the column `position`. `in_order` says that their order is that of their arrival.
        """
        keys = hash_texts(events["key"])
        # An end's time says nothing of when its row was written.
        events = self._clocks.correct(events, keys, self._tracker.mark.watermark, in_order and not self._has_ends)
        times, rejected = events["time"].to_numpy(), REJECTED.to_frame()
        starts = ~events["label"].str.ends_with(END).to_numpy() if self._has_ends else np.ones(len(keys), np.bool_)
        if (ahead := starts & (times > now + self._max_ahead)).any():
            reason = IN_THE_FUTURE
            raw = pl.struct(pl.exclude("source", "position")).struct.json_encode().str.slice(0, limits.RAW_LENGTH)
            rejected = events.select(pl.lit(sources).alias("source"), "position", reason=pl.lit(reason), raw=raw)
            rejected = rejected.filter(ahead)
            its_end = np.r_[False, ahead[:-1]] & ~starts
            events = events.filter(~(ahead | its_end))
        self._tracker.see(times[starts & ~ahead], keys[starts & ~ahead], now)
        return events, rejected


def as_inputs(coded: CodedEvents, dated: bool, watermark: Watermark) -> Iterator[list[Input]]:
    """In steps. Rows with a `count` become single events a piece at a time, since there may be very many."""
    if coded.details is not None and "count" in coded.details:
        events = coded.table().with_columns(pl.col("count").fill_null(1)).sort("time", maintain_order=True)
        while (rows := events["count"].cum_sum().search_sorted(limits.EVENTS_AT_AN_INSTANT) + 1) < events.height:
            piece, events = one_by_one(events[:rows]), events[rows:]
            so_far = watermark._replace(time=min(watermark.time, events["time"][0]))
            yield [EventBatch(CodedEvents.of(piece), dated), so_far]
        coded = CodedEvents.of(one_by_one(events))
    yield [EventBatch(coded, dated), watermark]
