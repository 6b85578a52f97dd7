"""Keeps events on disk, and sorts them there in bounded memory."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import polars as pl

from foreshock.basics.errors import ForeshockError
from foreshock.basics.machine import usable_memory
from foreshock.domain.events import joined

BLOCK_ROWS = 2**15
RUN_BLOCKS = 32
"""Blocks that are sorted together in memory."""
_KEPT_IN_MEMORY = 64 * 2**20

Place = pl.DataFrame | tuple[int, int]
"""The frame itself, or its offset and size in the file."""


class SpoolBlock(NamedTuple):
    """Events in time order."""

    place: Place
    rows: int
    events: int
    first: int
    last: int


class Spool:
    """The first frames stay in memory. The rest go to a file with no name, which not even a killed process leaves."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115
        self._room = float(min(_KEPT_IN_MEMORY, usable_memory() // 64))

    def write(self, frame: pl.DataFrame) -> Place:
        self._room -= frame.estimated_size()
        if self._room >= 0:
            return frame.rechunk()
        try:
            offset = self._file.seek(0, os.SEEK_END)
            return offset, self._file.write(frame.write_ipc_stream(None).getbuffer())
        except OSError as error:
            raise ForeshockError(
                f"cannot write a temporary file: {error.strerror}; set TMPDIR to a larger disk"
            ) from None

    def read(self, place: Place) -> pl.DataFrame:
        if isinstance(place, pl.DataFrame):
            return place
        offset, size = place
        self._file.seek(offset)
        return pl.read_ipc_stream(self._file.read(size))

    def write_blocks(self, events: pl.DataFrame) -> list[SpoolBlock]:
        if not events["time"].is_sorted():
            events = events.sort("time", maintain_order=True)
        return [
            SpoolBlock(self.write(part), len(part), weight(part), part["time"][0], part["time"][-1])
            for part in events.iter_slices(BLOCK_ROWS)
        ]

    def close(self) -> None:
        self._file.close()


def weight(rows: pl.DataFrame) -> int:
    """How many events they stand for."""
    return int(rows["count"].sum()) if "count" in rows.columns else len(rows)


def in_order(blocks: Sequence[SpoolBlock]) -> bool:
    return all(before.last <= after.first for before, after in pairwise(blocks))


def runs(spool: Spool, blocks: Sequence[SpoolBlock]) -> Iterator[pl.DataFrame]:
    """Stretches to sort in memory first, so that a merge meets few blocks that overlap."""
    for start in range(0, len(blocks), RUN_BLOCKS):
        yield joined(spool.read(block.place) for block in blocks[start : start + RUN_BLOCKS])


def merge(spool: Spool, blocks: Sequence[SpoolBlock]) -> Iterator[pl.DataFrame]:
    """All events in time order, ties in the order of the blocks. It holds only blocks that overlap."""
    waiting = sorted(range(len(blocks)), key=lambda index: (blocks[index].first, index), reverse=True)
    held: dict[int, pl.DataFrame] = {}
    while waiting:
        for _ in range(min(len(waiting), max(len(held), 4))):
            index = waiting.pop()
            held[index] = spool.read(blocks[index].place)
        ready = []
        for index in sorted(held):
            count = len(held[index])
            if waiting:
                side: Literal["left", "right"] = "right" if index < waiting[-1] else "left"
                count = held[index]["time"].search_sorted(blocks[waiting[-1]].first, side)
            ready.append(held[index][:count])
            held[index] = held[index][count:]
        held = {index: rest for index, rest in held.items() if len(rest)}
        yield joined(ready).sort("time", maintain_order=True)
