"""Two changes to aiokafka's private parts, for which its version is pinned.

It wraps each decoded record in a dataclass of eleven fields, which costs more than all the rest of a fetch.
A consumer whose `key_deserializer` is `BARE` gets the records as they are. No other consumer is affected.

And it lets the broker create any topic that it asks about, so a deleted topic would come back empty.
"""

from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.protocol.metadata import MetadataRequest

BARE = object()


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if self._key_deserializer is BARE:
            self._consumer_record = _as_it_is

    def __iter__(self) -> Any:
        return self._records_iterator


def _as_it_is(partition: object, record: object) -> object:
    return record


fetcher.PartitionRecords = _PartitionRecords
MetadataRequest.__init__.__defaults__ = None, False
