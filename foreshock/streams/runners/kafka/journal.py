"""The journal's records. Each is a line of JSON; a block's is followed by its events, as columns of integers."""

import io
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import NamedTuple, Self

import cramjam
import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Ints
from foreshock.basics.durations import NEVER
from foreshock.basics.errors import ForeshockError
from foreshock.basics.hashing import hash_texts
from foreshock.connectors import checkpoints
from foreshock.connectors.kafka.topics import LARGEST_WRITE
from foreshock.domain.coded import CodedEvents, Names
from foreshock.domain.events import no_events
from foreshock.domain.mutes import Mute
from foreshock.domain.rules import Rule
from foreshock.migrations import FORMAT, upgrade

_FIRST_PACKED = 3
"""Earlier formats hold a block's events as one Arrow table."""
LIFE = 2**48
"""What is added to a source's offsets each time that its log goes back, so that here they only ever grow."""


class Span(NamedTuple):
    """A block has all of its shard's events from these offsets of one source partition."""

    source: str
    start: int
    end: int
    watermark: int
    first: int
    stalled: bool = False
    rejected: int = 0
    """Of all the partition's messages so far."""
    start_within: int = 0
    end_within: int = 0
    """A message may hold more events than a block can. Then a span starts or ends this many events into one."""


@dataclass(frozen=True, eq=False)
class Placed:
    """Events with the index of their span and their offset in it, sorted by those two."""

    coded: CodedEvents
    spans: Ints
    offsets: Ints

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        """From events with the columns `span` and `offset`."""
        return cls(CodedEvents.of(table.drop("span", "offset")), table["span"].to_numpy(), table["offset"].to_numpy())

    @staticmethod
    @cache
    def none() -> "Placed":
        return Placed(CodedEvents.of(no_events()), np.zeros(0, np.int64), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, chosen: Flags | slice) -> Self:
        return type(self)(self.coded.take(chosen), self.spans[chosen], self.offsets[chosen])


@dataclass(frozen=True)
class Block:
    events: Placed
    spans: list[Span]
    topics: dict[str, int]
    """Every source topic, with its number of partitions. Time waits for them all."""
    dated: bool | None
    read_at: float
    """On the wall clock, for the metric of latency alone."""


@dataclass(frozen=True)
class Control:
    """What the store says that a shard should go by."""

    serial: int
    version: str | None
    mutes: tuple[Mute, ...]
    awaits_model: bool
    """Whether time should wait at the end of the warm-up. It does not once a training has failed there."""
    fleet_serial: int = 0
    fleet: str = ""
    rules: tuple[Rule, ...] = ()


def source_name(topic: str, partition: int) -> str:
    return f"{topic}:{partition}"


def encode_control(control: Control) -> bytes:
    return _head("order", asdict(control))


def encode_block(block: Block) -> list[bytes]:
    """As many records as it takes to keep each within a broker's limit."""
    events = block.events
    body = _packed(events) if len(events) else b""
    if len(body) > LARGEST_WRITE and len(events) > 1:
        pieces = _pieces(block, min(len(body) // (LARGEST_WRITE * 7 // 8) + 1, len(events)))
        return [record for piece in pieces for record in encode_block(piece)]
    return [_head("block", {name: value for name, value in vars(block).items() if name != "events"}) + body]


def decode(record: bytes, where: str) -> Block | Control:
    head, _, body = record.partition(b"\n")
    try:
        fields = json.loads(head)
        if (written_as := fields.pop("format")) < _FIRST_PACKED and body:
            fields["events"] = pl.read_ipc_stream(io.BytesIO(body))
        upgrade("journal", fields, written_as, where)
        if fields.pop("kind") != "block":
            fields["rules"] = tuple(Rule(**rule) for rule in fields.get("rules", ()))
            return Control(**fields | {"mutes": tuple(Mute(**mute) for mute in fields["mutes"])})
        if "events" in fields:
            events = Placed.of(fields.pop("events"))
        else:
            events = _unpacked(body, where) if body else Placed.none()
        return Block(events, **fields | {"spans": [Span(*span) for span in fields["spans"]]})
    except (AttributeError, KeyError, TypeError, ValueError, cramjam.DecompressionError, pl.exceptions.PolarsError):
        raise ForeshockError(f"{where} was not written by Foreshock; nothing else may write to the journal") from None


def _head(kind: str, fields: dict[str, object]) -> bytes:
    return json.dumps({"format": FORMAT, "kind": kind, **fields}, separators=(",", ":")).encode() + b"\n"


def _packed(placed: Placed) -> bytes:
    """Each name once, and integers in the fewest bytes. Of those that mostly rise, only the steps."""
    events = placed.coded.compact()
    numbers = {"keys": events.keys, "labels": events.labels, "spans": placed.spans}
    tree = {
        "numbers": {name: column.astype(np.min_scalar_type(column.max())) for name, column in numbers.items()},
        "steps": {"times": np.diff(events.times, prepend=0), "offsets": np.diff(placed.offsets, prepend=0)},
        "kinds": events.kinds,
        "levels": events.levels,
        "names": [names.texts.to_list() for names in (events.key_names, events.label_names)],
        "details": events.details,
    }
    return bytes(cramjam.zstd.compress(checkpoints.encode(tree), level=1))


def _unpacked(body: bytes, where: str) -> Placed:
    if (tree := checkpoints.decode("events", bytes(cramjam.zstd.decompress(body)), where)) is None:
        raise ValueError
    keys, labels, spans = (tree["numbers"][name].astype(np.int64) for name in ("keys", "labels", "spans"))
    times, offsets = (tree["steps"][name].cumsum() for name in ("times", "offsets"))
    key_names, label_names = (Names(texts, hash_texts(texts)) for texts in map(pl.Series, tree["names"]))
    columns = keys, labels, times, tree["kinds"], tree["levels"], np.arange(len(keys))
    return Placed(CodedEvents(*columns, key_names, label_names, tree["details"]), spans, offsets)


def _pieces(block: Block, count: int) -> Iterator[Block]:
    """Only the last promises anything, since until then events are still to come."""
    events, spans, start = block.events, block.spans, 0
    for end in (len(events) * number // count for number in range(1, count)):
        piece, index, offset = events.take(slice(start, end)), int(events.spans[end]), int(events.offsets[end])
        before = int(((piece.spans == index) & (piece.offsets == offset)).sum())
        before += spans[index].start_within if offset == spans[index].start else 0
        cuts = [(span.end, span.end_within) for span in spans[:index]] + [(offset, before)]
        cuts += [(span.start, span.start_within) for span in spans[index + 1 :]]
        early = [s._replace(end=cut, end_within=n, watermark=NEVER) for s, (cut, n) in zip(spans, cuts, strict=True)]
        yield replace(block, events=piece, spans=early)
        spans, start = [s._replace(start=cut, start_within=n) for s, (cut, n) in zip(spans, cuts, strict=True)], end
    yield replace(block, events=events.take(slice(start, None)), spans=spans)
