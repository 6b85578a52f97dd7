"""JSON Lines files in a run's folder. Cutting them back to a checkpoint makes each record appear once."""

import os
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import polars as pl

from foreshock.basics.errors import ForeshockError
from foreshock.connectors.sinks.base import Sink
from foreshock.connectors.store import writing_to

NAMES = ("alerts", "forecasts", "risks", "counts", "situations", "rejected", "late")
_WORTH_A_THREAD = 5_000
"""So many records are written while the next events are scored."""


class FileSink(Sink):
    def __init__(self, folder: Path, sizes: Mapping[str, int]) -> None:
        """`sizes` are those at the checkpoint being resumed."""
        paths = {name: folder / f"{name}.jsonl" for name in NAMES}
        for name, path in paths.items():
            if (path.stat().st_size if path.exists() else 0) < sizes.get(name, 0):
                raise ForeshockError(f"{path} is shorter than at the last checkpoint, so the run cannot resume")
        self._files = {name: path.open("ab", buffering=0) for name, path in paths.items()}
        for name, file in self._files.items():
            file.truncate(sizes.get(name, 0))
        self._thread, self._writing = ThreadPoolExecutor(1), dict[str, Future[None]]()

    @property
    def sizes(self) -> dict[str, int]:
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}

    def add(self, name: str, table: pl.DataFrame) -> None:
        self._wait_for(name)
        if table.height >= _WORTH_A_THREAD:
            # A copy, since polars lets no other thread use a table while it writes it.
            self._writing[name] = self._thread.submit(self._write, name, table.clone())
        else:
            self._write(name, table)

    def flush(self) -> None:
        for name, file in self._files.items():
            self._wait_for(name)
            with writing_to(file.name):
                os.fsync(file.fileno())

    def close(self) -> None:
        self._thread.shutdown()
        for file in self._files.values():
            file.close()

    def _write(self, name: str, table: pl.DataFrame) -> None:
        with writing_to(self._files[name].name):
            table.write_ndjson(self._files[name])

    def _wait_for(self, name: str) -> None:
        """A write that failed fails again here each time, so no checkpoint covers it."""
        if name in self._writing:
            self._writing[name].result()
