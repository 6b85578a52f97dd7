"""What ingest keeps for each source partition that it reads."""

import json
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from foreshock.connectors.kafka.reader import Commit
from foreshock.events import Decoded
from foreshock.settings import Settings
from foreshock.streams.runners.kafka.journal import Span
from foreshock.streams.runners.watermarks import SourceProgress, WatermarkTracker


class Committed(NamedTuple):
    """What a commit says of a partition."""

    offset: int = 0
    rejected: int = 0
    mark: SourceProgress = SourceProgress()


def read_commit(commit: Commit | None, source: str) -> Committed:
    """A commit has no note if an operator set the offset. One about an earlier topic of that name is void."""
    if commit is None:
        return Committed()
    with suppress(ValueError, TypeError):
        about, rejected, *mark = json.loads(commit.note)
        return Committed(commit.offset, rejected, SourceProgress(*mark)) if about == source else Committed()
    return Committed(commit.offset)


class SourcePartition:
    def __init__(self, source: str, commit: Commit | None, oldest: int, settings: Settings) -> None:
        offset, self._rejected, mark = read_commit(commit, source)
        self.source, self.offset = source, max(offset, oldest)
        self.tracker = WatermarkTracker(settings, mark)
        self.heard = False
        """Whether an event has come since idleness was last judged."""
        self._written: Span | None = None
        self._start = self.offset
        self._ahead: deque[tuple[int, int]] = deque()
        """The watermark after each round that the slowest source has yet to reach, and that round's events."""
        self._events_ahead = 0

    @property
    def commit(self) -> Commit:
        return Commit(self.offset, json.dumps([self.source, self._rejected, *self.tracker.mark]))

    def see(self, end: int, decoded: Decoded, now: int) -> None:
        times = decoded.events["time"].to_numpy()
        self.offset, self._rejected = end, self._rejected + decoded.rejected.height
        self.tracker.see(times, now)
        if len(times):
            self.heard = True
            self._ahead.append((self.tracker.mark.watermark, len(times)))
            self._events_ahead += len(times)

    def next_span(self) -> Span | None:
        """What the shards have not been told, if there is anything."""
        mark = self.tracker.mark
        span = Span(self.source, self._start, self.offset, watermark=mark.watermark, first=mark.first)
        span = span._replace(stalled=self.tracker.stalled, rejected=self._rejected)
        unchanged = span == self._written
        self._start, self._written = self.offset, span._replace(start=self.offset)
        return None if unchanged else span

    def events_ahead(self, watermark: int) -> int:
        """How many of its events wait in the shards for slower sources."""
        while self._ahead and self._ahead[0][0] <= watermark:
            self._events_ahead -= self._ahead.popleft()[1]
        return self._events_ahead
