"""Every use of aiokafka's and Faust's private names, for which their versions are pinned.

Importing this changes aiokafka in three ways. The first two hold only for a consumer whose `key_deserializer` is
`BARE`, which must read with `getmany` and a `max_records`.

- It runs Python for each record, and wraps it in a dataclass of eleven fields, which costs many times the rest of a
  fetch. Now records come a batch at a time, as its compiled decoder gives them.
- It fails on a transaction's marker that compaction has emptied (KAFKA-7467). Now it steps over one, as Java's does.
- It lets the broker create any topic that it asks about, so a deleted topic would come back empty. Now it does not.

`tests/connectors/kafka/test_internals.py` names what a new version has moved.
"""

from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

BARE = object()


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    next_fetch_offset: int

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.is_bare, self._unpacked_to = self._key_deserializer is BARE, self.next_fetch_offset
        self._left: list[Any] = []
        if self.is_bare:
            del self._records_iterator  # Its cycle would hold the fetched bytes until a collection.

    def take(self, most: int) -> list[Any]:
        taken = self._left
        while len(taken) < most and self._records.has_next():
            batch = self._records.next_batch()
            if not batch.validate_crc():
                raise CorruptRecordException(f"Invalid CRC - {self._tp}")
            if not (self._is_aborted(batch) or batch.is_control_batch):
                taken.extend(batch)
            if taken and taken[0].offset < self.next_fetch_offset:  # A broker gives whole batches.
                taken = [record for record in taken if record.offset >= self.next_fetch_offset]
            self._unpacked_to = batch.next_offset
        taken, self._left = taken[:most], taken[most:]
        self.next_fetch_offset = self._left[0].offset if self._left else self._unpacked_to
        return taken

    def _is_aborted(self, batch: Any) -> bool:
        if batch.producer_id is None or not batch.is_transactional:
            return False
        self._consume_aborted_up_to(batch.base_offset)
        marker = next(iter(batch), None) if batch.is_control_batch else None
        if marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER:
            self._aborted_producers.discard(batch.producer_id)
        return batch.producer_id in self._aborted_producers


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    _partition_records: Any

    def getall(self, max_records: int) -> Any:
        if not (self.has_more() and self._partition_records.is_bare):
            return super().getall(max_records)
        if not self.check_assignment(self._topic_partition):
            return []
        records = self._partition_records.take(max_records)
        self._update_position()
        if len(records) < max_records:
            self._partition_records = None
        return records


fetcher.PartitionRecords, fetcher.FetchResult = _PartitionRecords, _FetchResult
MetadataRequest.__init__.__defaults__ = None, False


def keep_off_the_disk(app: Any) -> None:
    """A Faust app makes folders for its tables, even if it has none."""
    app._create_directories = lambda: None


def raise_group_error(app: Any) -> None:
    """A member that cannot join its group is told so only when it fetches, and without partitions Faust never does."""
    if (consumer := app.consumer._thread._consumer) and consumer._coordinator:
        consumer._coordinator.check_errors()
