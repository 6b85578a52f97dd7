"""Finished files as one log in time order."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import accumulate
from typing import Self

import polars as pl

from foreshock.connectors.reading.clock import Clock
from foreshock.connectors.reading.sources import Source, blaming, open_files, shown
from foreshock.connectors.reading.spool import BLOCK_ROWS, Place, Spool, SpoolBlock, in_order, merge, runs
from foreshock.connectors.reading.strays import Screen, believed_span
from foreshock.connectors.reading.tables import Family, TableReader, Tally
from foreshock.errors import InputError
from foreshock.events import Decoded, no_events
from foreshock.feedback import SILENT, Feedback
from foreshock.settings.reading import Layout, Reading


class SortedLog:
    """Events sorted by time, ties in the order of files and rows. They wait on disk until it is closed."""

    def __init__(self, parts: "_Spooled", clock: Clock, fingerprint: str) -> None:
        self.clock, self.fingerprint, self.rejected_count = clock, fingerprint, parts.rejected_count
        self._parts = parts
        self._starts = [0, *accumulate(block.rows for block in parts.blocks)]
        self.count = self._starts[-1]
        self.early_strays = 0
        """Rejected rows that would have come before the first event."""
        self._latest = -1, no_events()

    def slice(self, start: int, length: int) -> pl.DataFrame:
        end, pieces = min(start + length, self.count), []
        while start < end:
            index = bisect_right(self._starts, start) - 1
            pieces.append(self._block(index).slice(start - self._starts[index], end - start))
            start += len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else pl.concat([no_events(), *pieces])

    def time_at(self, position: int) -> int:
        return int(self.slice(position, 1)["time"][0])

    def position(self, time: int) -> int:
        """The number of events before this time."""
        blocks = self._parts.blocks
        index = bisect_left(blocks, time, key=lambda block: block.last)
        if index == len(blocks) or time <= blocks[index].first:
            return self._starts[index]
        return self._starts[index] + self._block(index)["time"].search_sorted(time, "left")

    def rejected(self) -> Iterator[pl.DataFrame]:
        return map(self._parts.rejects.read, self._parts.rejected)

    def close(self) -> None:
        self._parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _block(self, index: int) -> pl.DataFrame:
        if self._latest[0] != index:
            self._latest = index, self._parts.events.read(self._parts.blocks[index].place)
        return self._latest[1]


class _Spooled:
    def __init__(self) -> None:
        self.events, self.rejects = Spool(), Spool()
        self.blocks: list[SpoolBlock] = []
        self.rejected: list[Place] = []
        self.rejected_count = 0

    def add(self, decoded: Decoded) -> None:
        self.blocks += self.events.write_blocks(decoded.events)
        if len(decoded.rejected):
            self.rejected.append(self.rejects.write(decoded.rejected))
            self.rejected_count += len(decoded.rejected)

    def sort(self, feedback: Feedback) -> None:
        for stage, step in [("Sorting", runs), ("Merging", merge)]:
            if not in_order(self.blocks):
                self._rewrite(step(self.events, self.blocks), stage, feedback)

    def close(self) -> None:
        self.events.close()
        self.rejects.close()

    def _rewrite(self, stretches: Iterable[pl.DataFrame], stage: str, feedback: Feedback) -> None:
        old, count = self.events, len(self.blocks)
        self.events, self.blocks = Spool(), []
        with closing(old):
            for events in stretches:
                self.blocks += self.events.write_blocks(events)
                feedback.progress(stage, min(len(self.blocks) / count, 1))


def open_log(sources: Sequence[str], reading: Reading, feedback: Feedback = SILENT) -> SortedLog:
    """Read files, globs, folders of Parquet files or `-` to their end."""
    with open_files(sources) as files:
        return read_files(files, reading, feedback)


def read_files(files: Sequence[Source], reading: Reading, feedback: Feedback) -> SortedLog:
    log, notes = _read(files, reading, feedback, None)
    times = (log.slice(start, BLOCK_ROWS)["time"].to_numpy() for start in range(0, log.count, BLOCK_ROWS))
    if span := believed_span(times, log.count, log.clock.dated, reading):
        # Only now is it known which rows are strays, and to reject one takes its line and its text.
        with log:
            early = log.position(span.first)
        log, notes = _read(files, reading, feedback, span.screen)
        log.early_strays = early
    for note in notes:
        feedback.note(note)
    return log


def _read(
    files: Sequence[Source], reading: Reading, feedback: Feedback, screen: Screen | None
) -> tuple[SortedLog, list[str]]:
    """The log, and what there is to say of it."""
    notes: list[str] = []
    parts, tally, feedback = _Spooled(), Tally(reading.max_rejected), replace(feedback, note=notes.append)
    with ExitStack() as on_failure:
        on_failure.callback(parts.close)
        readers, fruitful = _readers(files, reading, feedback), []
        for done, (file, reader) in enumerate(readers):
            blocks = len(parts.blocks)
            for decoded in _decode(reader, screen):
                parts.add(tally.add(file.name, decoded))
                feedback.progress("Reading", (done + file.share_read()) / len(readers))
            if len(parts.blocks) > blocks:
                fruitful.append(reader)
        tally.check()
        if not fruitful:
            why = f"every row was rejected:\n{tally.reasons()}" if parts.rejected else "there is a header, but no rows"
            raise InputError(f"{_several([file.name for file in files])}: {why}")
        clock = _common_clock(fruitful)
        _note_reading(fruitful, feedback)
        if parts.rejected:
            feedback.note(f"Rejected rows: {parts.rejected_count:,}\n{tally.reasons()}")
        parts.sort(feedback)
        log = SortedLog(parts, clock, _fingerprint(files, reading))
        on_failure.pop_all()
    return log, notes


def _readers(files: Sequence[Source], reading: Reading, feedback: Feedback) -> list[tuple[Source, TableReader]]:
    """Every header is checked before any file is read through."""
    readers, empty = [], []
    families: dict[tuple[Layout, tuple[str, ...]], Family] = defaultdict(Family)
    for file in files:
        for layout in reading.layouts(file.name):
            with blaming(file.name):
                if (table := file.table(layout)).columns:
                    readers.append(
                        (file, TableReader(file.name, table, layout, families[layout, tuple(table.columns)]))
                    )
                else:
                    empty.append(file.name)
    if not readers:
        raise InputError(f"{_several(empty)}: the file is empty")
    if empty:
        feedback.note(f"Skipped as empty: {_several(empty)}")
    for mapping in reading.mapping:
        if not any(mapping.applies_to(file.name) for file in files):
            feedback.note(f"The config's mapping for {mapping.match!r} matches no file")
    return readers


def _decode(reader: TableReader, screen: Screen | None) -> Iterator[Decoded]:
    with blaming(reader.source):
        yield from reader.decode(screen)


def _common_clock(readers: Sequence[TableReader]) -> Clock:
    first = readers[0]
    if other := next((reader for reader in readers if reader.clock.dated != first.clock.dated), None):
        raise InputError(
            f"the times of {first.source} are {first.clock.description}, but those of {other.source} are "
            f"{other.clock.description}. Give each its time_unit or time_format in a mapping in the config"
        )
    return first.clock


def _note_reading(readers: Sequence[TableReader], feedback: Feedback) -> None:
    sources_by_reading: dict[str, list[str]] = {}
    for reader in readers:
        how = f"{reader.table.description}; {reader.columns.description}. Times are {reader.clock.description}."
        sources_by_reading.setdefault(how, []).append(reader.source)
    for how, sources in sources_by_reading.items():
        feedback.note(f"{_several(sources)}: {how}")
    if undecided := sum(reader.zone.undecided for reader in readers):
        feedback.note(
            f"Times in an hour that the clocks repeated: {undecided:,}. The rows are not in time order, "
            "so these were taken as its first pass."
        )


def _fingerprint(files: Sequence[Source], reading: Reading) -> str:
    digest = hashlib.sha256()
    for file in files:
        with blaming(file.name):
            digest.update(file.digest())
        for layout in reading.layouts(file.name):
            digest.update(layout.model_dump_json(exclude_defaults=True).encode())
    return digest.hexdigest()


def _several(names: Sequence[str]) -> str:
    return shown(names[0]) + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
