"""The latest rows that a source had rejected, for the page. The records have them all."""

import hashlib
import time
from contextlib import suppress

import polars as pl

from foreshock.connectors.checkpoints import encode
from foreshock.connectors.store import Store
from foreshock.errors import ForeshockError
from foreshock.events import REJECTED

FOLDER = "overview/rejected/"
MOST = 100
_REST_SECONDS, _SHOWN_LENGTH = 5, 300


class RejectedRows:
    def __init__(self, store: Store) -> None:
        self._store, self._due = store, 0.0
        self._latest: dict[str, pl.DataFrame] = {}
        self._changed: set[str] = set()

    def add(self, source: str, rows: pl.DataFrame) -> None:
        short = rows.tail(MOST).with_columns(pl.col("raw").str.slice(0, _SHOWN_LENGTH))
        self._latest[source] = pl.concat([self._latest.get(source, REJECTED.to_frame()), short]).tail(MOST)
        self._changed.add(source)

    def publish(self, force: bool = False) -> None:
        if self._changed and (force or time.monotonic() >= self._due):
            self._due = time.monotonic() + _REST_SECONDS
            while self._changed:
                source = self._changed.pop()
                name = hashlib.sha256(source.encode()).hexdigest()[:16]
                with suppress(ForeshockError):  # No page is worth stopping alerts for.
                    self._store.write(FOLDER + name, encode({"rows": self._latest[source]}))
