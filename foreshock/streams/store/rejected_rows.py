"""Where and why a source last had rows rejected, for the page. Only the records hold the rows themselves."""

import hashlib
import time
from contextlib import suppress

import polars as pl

from foreshock.basics.errors import ForeshockError
from foreshock.connectors.checkpoints import encode
from foreshock.connectors.store import Store
from foreshock.streams.store.overview import read_published

FOLDER = "overview/rejected/"
MOST = 100
SHOWN = "source", "position", "reason"
"""A row may hold columns that the user never asked to have read, and a page is passed around."""
_REST_SECONDS = 5


class RejectedRows:
    def __init__(self, store: Store) -> None:
        self._store, self._due = store, 0.0
        self._new: dict[str, pl.DataFrame] = {}

    def add(self, source: str, rows: pl.DataFrame) -> None:
        rows = rows.select(SHOWN).tail(MOST)
        self._new[source] = pl.concat([self._new.get(source, rows.clear()), rows]).tail(MOST)

    def publish(self, force: bool = False) -> None:
        if self._new and (force or time.monotonic() >= self._due):
            self._due = time.monotonic() + _REST_SECONDS
            for source in list(self._new):
                with suppress(ForeshockError):  # No page is worth stopping alerts for.
                    self._append(hashlib.sha256(source.encode()).hexdigest()[:16], self._new.pop(source))

    def _append(self, name: str, rows: pl.DataFrame) -> None:
        """Another process may have read this source before, and a restart reads some of its rows again."""
        if (earlier := read_published(self._store, "rejected", name)) is not None:
            rows = pl.concat([earlier["rows"].join(rows, SHOWN, "anti", maintain_order="left"), rows])
        self._store.write(FOLDER + name, encode({"rows": rows.tail(MOST)}))
