"""Goes through a sorted log in batches, reading the next while its caller works on this one."""

from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from foreshock.basics.durations import FOREVER
from foreshock.connectors.reading.sorted_log import SortedLog
from foreshock.domain.coded import CodedEvents


class Cursor:
    """Nothing else may read the log until this is closed."""

    def __init__(self, log: SortedLog, position: int, batch_size: int) -> None:
        self._log, self.position, self._size = log, position, batch_size
        self.next_time = log.time_at(position) if position < log.count else FOREVER
        self._thread = ThreadPoolExecutor(1)
        self._ahead: Future[tuple[pl.DataFrame, CodedEvents]] | None = None

    def take(self, before: int) -> CodedEvents:
        """The next batch, or those of its events that come before a time."""
        rows, coded = self._ahead.result() if self._ahead else (self._rows(), None)
        count = min(int(rows["time"].search_sorted(before)), self._size)
        self.position += count
        self.next_time = rows["time"][count] if count < rows.height else FOREVER
        # After a batch that was cut short the next is likely to be too, and coding all of it would be wasted.
        self._ahead = self._thread.submit(self._whole_batch) if count == self._size else None
        return coded if coded is not None and len(coded) == count else CodedEvents.of(rows.head(count))

    def close(self) -> None:
        self._thread.shutdown()

    def _rows(self) -> pl.DataFrame:
        """A batch, and the event after it."""
        return self._log.slice(self.position, self._size + 1)

    def _whole_batch(self) -> tuple[pl.DataFrame, CodedEvents]:
        return (rows := self._rows()), CodedEvents.of(rows.head(self._size))
