"""What the pages show of a shard, published to the store."""

from typing import Any

import polars as pl

from foreshock.connectors.store import Store
from foreshock.records import Records
from foreshock.settings import Settings
from foreshock.streams.processor import Processor


class Overview:
    def __init__(self, processor: Processor, store: Store, settings: Settings, index: int, shards: int) -> None:
        self._processor = processor

    def see_events(self, events: pl.DataFrame) -> None:
        """Every event that the shard takes."""

    def see_records(self, records: Records) -> None:
        """Every record that the shard emits."""

    def publish(self, force: bool = False) -> None:
        """Live runners call this several times a second; a finite run also forces it at the end."""

    def save(self) -> dict[str, Any]:
        return {}

    def restore(self, saved: dict[str, Any]) -> None:
        pass
