"""Events in time order, on disk."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import accumulate
from typing import Self

import numpy as np
import polars as pl

from foreshock.basics.compiled import Ints
from foreshock.basics.progress import Feedback
from foreshock.connectors.reading.spool import BLOCK_ROWS, Place, Spool, SpoolBlock, in_order, merge, runs
from foreshock.connectors.reading.times.clock import Clock
from foreshock.domain.events import EVENTS, Decoded, joined, no_events, one_by_one


class Spooled:
    """Rows as they were read. Beside an event's columns they may have `count`, and `order`."""

    def __init__(self) -> None:
        self.events, self.rejects = Spool(), Spool()
        self.blocks: list[SpoolBlock] = []
        self.rejected: list[Place] = []
        self.rejected_count, self.has_levels = 0, False

    def add(self, decoded: Decoded) -> None:
        self.has_levels |= "level" in decoded.events
        self.blocks += self.events.write_blocks(decoded.events)
        if len(decoded.rejected):
            self.rejected.append(self.rejects.write(decoded.rejected))
            self.rejected_count += len(decoded.rejected)

    def sort(self, feedback: Feedback) -> None:
        for stage, step in [("Sorting", runs), ("Merging", merge)]:
            if not in_order(self.blocks):
                self.rewrite(step(self.events, self.blocks), stage, feedback)

    def stretches(self) -> Iterator[pl.DataFrame]:
        """Once sorted: all rows, in pieces that split no instant."""
        spool, blocks = self.events, self.blocks

        def pieces() -> Iterator[pl.DataFrame]:
            held: list[pl.DataFrame] = []
            for block, following in zip(blocks, [*blocks[1:], None], strict=True):
                rows = spool.read(block.place)
                if whole := rows["time"].search_sorted(following.first, "left") if following else len(rows):
                    yield joined([*held, rows[:whole]])
                    held.clear()
                held.append(rows[whole:])

        return pieces()

    def rewrite(self, stretches: Iterable[pl.DataFrame], stage: str, feedback: Feedback) -> None:
        old, count = self.events, len(self.blocks)
        self.events, self.blocks = Spool(), []
        with closing(old):
            for events in stretches:
                self.blocks += self.events.write_blocks(events)
                feedback.progress(stage, min(len(self.blocks) / count, 1))

    def close(self) -> None:
        self.events.close()
        self.rejects.close()


class SortedLog:
    """Events sorted by time, ties in the order of files and rows. They wait on disk until it is closed."""

    def __init__(self, parts: Spooled, clock: Clock, fingerprint: str) -> None:
        self.clock, self.fingerprint, self.rejected_count = clock, fingerprint, parts.rejected_count
        self.parts = parts
        self._starts = [0, *accumulate(block.events for block in parts.blocks)]
        self.count = self._starts[-1]
        self._latest: tuple[int, pl.DataFrame, Ints | None] = -1, no_events(), None

    def slice(self, start: int, length: int) -> pl.DataFrame:
        end, pieces = min(start + length, self.count), []
        while start < end:
            index = bisect_right(self._starts, start) - 1
            (rows, ends), first = self._block(index), start - self._starts[index]
            size = min(end, self._starts[index + 1]) - start
            wanted = slice(first, first + size) if ends is None else ends.searchsorted(first + np.arange(size), "right")
            pieces.append(rows[wanted])
            start += size
        return pieces[0] if len(pieces) == 1 else joined(pieces)

    def bare(self, events: pl.DataFrame) -> pl.DataFrame:
        """Some of its events with the columns that are worth handing on, which are the same for all of them."""
        level = pl.col("level") if "level" in events else pl.lit(0, pl.Int8).alias("level")
        return events.select(*EVENTS, *[level] * self.parts.has_levels)

    def count_keys(self) -> int:
        hashes = pl.Series([], dtype=pl.UInt64)
        for block in self.parts.blocks:
            hashes = hashes.append(self.parts.events.read(block.place)["key"].unique().hash())
            hashes = hashes.unique() if hashes.n_chunks() >= 64 else hashes
        return hashes.n_unique()

    def time_at(self, position: int) -> int:
        return int(self.slice(position, 1)["time"][0])

    def position(self, time: int) -> int:
        """The number of events before this time."""
        blocks = self.parts.blocks
        index = bisect_left(blocks, time, key=lambda block: block.last)
        if index == len(blocks) or time <= blocks[index].first:
            return self._starts[index]
        rows, ends = self._block(index)
        before = rows["time"].search_sorted(time, "left")
        return self._starts[index] + (before if ends is None else int(ends[before - 1]))

    def in_source_order(self, feedback: Feedback) -> Iterator[pl.DataFrame]:
        """All events, of a log that was read with their `order`."""
        swap = {"time": "order", "order": "time"}
        with closing(Spooled()) as parts:
            for rows in self.parts.stretches():
                parts.blocks += parts.events.write_blocks(rows.rename(swap))
            parts.sort(feedback)
            for rows in parts.stretches():
                rows = rows.rename(swap)
                pieces = rows["count"].cum_sum() // BLOCK_ROWS if "count" in rows.columns else pl.lit(0)
                yield from (one_by_one(part) for _, part in rows.group_by(pieces.alias("piece"), maintain_order=True))

    def rejected(self) -> Iterator[pl.DataFrame]:
        return map(self.parts.rejects.read, self.parts.rejected)

    def close(self) -> None:
        self.parts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _block(self, index: int) -> tuple[pl.DataFrame, Ints | None]:
        """Its rows, and where they stand for several events each, how many up to each row's end."""
        if self._latest[0] != index:
            rows = self.parts.events.read(self.parts.blocks[index].place)
            ends = rows["count"].cum_sum().to_numpy() if "count" in rows.columns else None
            self._latest = index, rows.drop("count", "order", strict=False), ends
        return self._latest[1:]
