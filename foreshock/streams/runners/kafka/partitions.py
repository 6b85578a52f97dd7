"""What ingest keeps for each source partition that it reads."""

import json
from collections import deque
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from foreshock.basics.durations import UNITS
from foreshock.connectors.kafka.reader import Commit, Messages
from foreshock.domain.events import Decoded
from foreshock.settings import Settings
from foreshock.streams.runners.arrivals import Arrivals
from foreshock.streams.runners.clocks import Clocks
from foreshock.streams.runners.kafka.journal import LIFE, Span
from foreshock.streams.runners.kafka.landmarks import Landmark
from foreshock.streams.runners.watermarks import SourceProgress, WatermarkTracker

_MARK_LENGTH = len(SourceProgress())


class Committed(NamedTuple):
    """What a commit says of a partition."""

    offset: int | None = None
    rejected: int = 0
    mark: SourceProgress = SourceProgress()
    landmark: Landmark = Landmark()
    is_ours: bool = False


def read_commit(commit: Commit | None, source: str) -> Committed:
    """A commit has no note if an operator set the offset. One about an earlier topic of that name is void."""
    if commit is None:
        return Committed()
    with suppress(ValueError, TypeError):
        about, rejected, *rest = json.loads(commit.note)
        mark, landmark = SourceProgress(*rest[:_MARK_LENGTH]), Landmark(*rest[_MARK_LENGTH:])
        return Committed(commit.offset, rejected, mark, landmark, is_ours=True) if about == source else Committed()
    return Committed(commit.offset)


class SourcePartition:
    def __init__(
        self, source: str, committed: Committed, offset: int, landmark: Landmark, settings: Settings, most_held: int
    ) -> None:
        self.source, self.offset, self.landmark, self._rejected = source, offset, landmark, committed.rejected
        self.shift = landmark.life * LIFE
        """From the broker's offsets to the journal's."""
        self.tracker = WatermarkTracker(settings, committed.mark, most_held)
        self._arrivals = Arrivals(settings, self.tracker, Clocks(settings.lateness))
        self.heard = False
        """Whether an event has come since idleness was last judged."""
        self._written: Span | None = None
        self._start = self.offset
        self._ahead: deque[tuple[int, int]] = deque()
        """The watermark after each round that the slowest source has yet to reach, and that round's events."""
        self._events_ahead = 0

    @property
    def commit(self) -> Commit:
        return Commit(self.offset, json.dumps([self.source, self._rejected, *self.tracker.mark, *self.landmark]))

    def take(self, messages: Messages, decoded: Decoded, now: int) -> Decoded:
        """The events with their clocks put right. Each `position` is an offset."""
        events, ahead = self._arrivals.take(decoded.events, self.source, now)
        rejected = pl.concat([decoded.rejected, ahead]) if ahead.height else decoded.rejected
        self.landmark = Landmark(self.landmark.life, messages.last, messages.stamp, now // UNITS["ms"])
        self.offset, self._rejected = messages.last + 1, self._rejected + rejected.height
        if events.height:
            self.heard = True
            self._ahead.append((self.tracker.mark.watermark, events.height))
            self._events_ahead += events.height
        return Decoded(events, rejected)

    def next_span(self) -> Span | None:
        """What the shards have not been told, if there is anything."""
        mark, start, end = self.tracker.mark, self._start + self.shift, self.offset + self.shift
        span = Span(self.source, start, end, watermark=mark.watermark, first=mark.first)
        span = span._replace(stalled=self.tracker.stalled, rejected=self._rejected)
        unchanged = span == self._written
        self._start, self._written = self.offset, span._replace(start=end)
        return None if unchanged else span

    def events_ahead(self, watermark: int) -> int:
        """How many of its events wait in the shards for slower sources."""
        while self._ahead and self._ahead[0][0] <= watermark:
            self._events_ahead -= self._ahead.popleft()[1]
        return self._events_ahead
