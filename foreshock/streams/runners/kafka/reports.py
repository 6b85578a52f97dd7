"""Shards' reports on their way to the fleet stage, through a topic of one partition.

A shard that resumes from a checkpoint sends the same reports again, so each says where in the journal it was made.
"""

import io
import json
from collections.abc import Iterator

import numpy as np
import polars as pl

from foreshock.basics.durations import NEVER
from foreshock.basics.errors import ForeshockError
from foreshock.migrations import FORMAT, upgrade
from foreshock.streams.counts.subjects import NO_SHARES
from foreshock.streams.engine.fleet_stage import NO_CHANGES, Report, Setup
from foreshock.streams.lines.tables import NO_LINES
from foreshock.streams.volumes.counting import NO_COUNTS

Place = tuple[int, int, int]
"""The offset of the journal's record, the number of the report that it gave, and the part of that."""
_COUNTS_A_PART, _BYTES_A_PART = 10_000, 200_000


def encode_report(report: Report, position: int, number: int) -> list[bytes]:
    """In parts that a broker takes. Only the last moves the watermark."""
    counts = pl.DataFrame(report.counts, ["bucket", "cell", "count"], orient="row")
    tables = [
        *(("changes", part) for part in _parts(report.changes)),
        *(("lines", part) for part in _parts(report.lines)),
        *(("counts", part) for part in counts.iter_slices(_COUNTS_A_PART)),
        *(("shares", part) for part in _parts(report.shares)),
    ]
    messages, bodies = [], [(kind, part.write_ipc_stream(None, compression="lz4").getvalue()) for kind, part in tables]
    for part, (kind, body) in enumerate(bodies or [("", b"")]):
        watermark = report.watermark if part >= len(bodies) - 1 else NEVER
        head = FORMAT, report.shard, (position, number, part), watermark, report.setup.to_json(), kind
        messages.append(json.dumps(head, separators=(",", ":")).encode() + b"\n" + body)
    return messages


def decode_report(message: bytes, where: str) -> tuple[Place, Report]:
    head, _, body = message.partition(b"\n")
    try:
        written_as, shard, place, watermark, setup, kind = json.loads(head)
        tables = upgrade("report", {kind: pl.read_ipc_stream(io.BytesIO(body))} if kind else {}, written_as, where)
        counts = np.ascontiguousarray(tables["counts"].to_numpy()) if "counts" in tables else NO_COUNTS
        changes, lines = tables.get("changes", NO_CHANGES), tables.get("lines", NO_LINES)
        shares = tables.get("shares", NO_SHARES)
        return tuple(place), Report(shard, watermark, Setup.from_json(setup), changes, counts, lines, shares)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        raise ForeshockError(f"{where} was not written by Foreshock; nothing else may write to that topic") from None


def _parts(changes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if (
        changes.height > 1
        and changes.select(pl.col(pl.String).str.len_bytes().sum()).sum_horizontal()[0] + 200 * changes.height
        > _BYTES_A_PART
    ):
        yield from _parts(changes[: changes.height // 2])
        yield from _parts(changes[changes.height // 2 :])
    elif changes.height:
        yield changes
