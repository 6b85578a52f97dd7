"""The journal's format, and the ledger that reads it. Neither needs a broker."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.kafka.topics import LARGEST_WRITE
from foreshock.domain.events import EVENTS
from foreshock.domain.mutes import Mute
from foreshock.streams.runners.kafka.journal import (
    Block,
    Control,
    Placed,
    Span,
    decode,
    encode_block,
    encode_control,
)
from foreshock.streams.runners.kafka.source_offsets import SourceOffsets
from tests.streaming import through_bytes


def placed(rows):
    return Placed.of(pl.DataFrame(rows, {**EVENTS, "span": pl.Int32, "offset": pl.Int64}, orient="row"))


def block(ranges, key=lambda offset: "a", stalled=False):
    """From {partition: (start, end)}. An event's label is its partition, and its time its offset."""
    spans = [Span(f"topic:{partition}", start, end, end, 0, stalled, 0) for partition, (start, end) in ranges.items()]
    rows = [(key(n), span.source, n, index, n) for index, span in enumerate(spans) for n in range(span.start, span.end)]
    return Block(placed(rows), spans, {"topic": 2}, False, 0.0)


def test_records_of_format_1_stay_readable():
    order = b'{"format":1,"kind":"order","serial":2,"version":"ab","mutes":[{"id":"m","start":1,"length":2}],'
    assert decode(order + b'"awaits_model":false}\n', "") == Control(2, "ab", (Mute("m", 1, 2),), False)
    head = b'{"format":1,"kind":"block","spans":[["t:0",3,9,7,1,true,2]],"topics":{"t":1},"dated":null,"read_at":5.0}\n'
    assert decode(head, "").spans == [Span("t:0", start=3, end=9, watermark=7, first=1, stalled=True, rejected=2)]


def test_an_order_comes_back_the_same():
    order = Control(3, "abc", (Mute("id", 5, 10, key="line\nbreak"),), False)
    assert decode(encode_control(order), "") == order


@pytest.mark.parametrize(
    ("record", "complaint"),
    [(b'{"format": 99}\n', "upgrade Foreshock"), *((junk, "not written by") for junk in (b"", b"[]", b'{"key": 1}'))],
)
def test_a_record_that_cannot_be_read_is_an_error(record, complaint):
    with pytest.raises(ForeshockError, match=complaint):
        decode(record, "offset 7")


def test_a_block_too_large_is_split_and_time_moves_only_with_its_last_piece():
    rng = np.random.default_rng(0)
    whole = block({0: (5, 405), 1: (0, 300)}, key=lambda offset: rng.bytes(2_000).hex())
    records, ledger, taken = encode_block(whole), SourceOffsets(FOREVER), []
    assert len(records) > 2 and max(map(len, records)) < LARGEST_WRITE + 1_000
    for piece in (decode(record, "") for record in records):
        assert ledger.overall().watermark == NEVER and not ledger.missed(piece)
        taken.append(ledger.take(piece).table())
    assert pl.concat(taken).equals(whole.events.coded.table()) and ledger.overall().watermark == 300


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.dictionaries(st.integers(0, 1), st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1)))
def test_each_offset_is_taken_once_however_blocks_overlap(steps):
    ledger, ends, taken = SourceOffsets(FOREVER), {0: 0, 1: 0}, []
    for step in steps:
        ranges = {p: (start := max(ends[p] - back, 0), start + length) for p, (back, length) in step.items()}
        ends |= {p: max(ends[p], end) for p, (_, end) in ranges.items()}
        taken += ledger.take(block(ranges)).table().select("label", "time").rows()
        saved, ledger = through_bytes(state_of(ledger)), SourceOffsets(FOREVER)
        restore(ledger, saved)
    assert sorted(taken) == [(f"topic:{p}", offset) for p, end in ends.items() for offset in range(end)]


def test_time_waits_for_the_slowest_partition_and_for_one_not_yet_heard():
    ledger = SourceOffsets(FOREVER)
    ledger.take(block({0: (0, 50)}))
    assert ledger.overall().watermark == NEVER
    ledger.take(block({1: (0, 20)}))
    assert ledger.overall().watermark == 20
    assert ledger.missed(block({0: (53, 60), 1: (20, 21)})) == {"topic:0": range(50, 53)}


def test_a_stall_takes_all_sources_and_a_repeat_neither_begins_nor_ends_one():
    ledger, seen = SourceOffsets(FOREVER), []
    for ranges, stalled in [
        ({0: (0, 5), 1: (0, 5)}, False),
        ({0: (5, 5), 1: (3, 3)}, True),
        ({1: (5, 5)}, True),
        ({0: (2, 5)}, False),
        ({0: (5, 6)}, False),
    ]:
        ledger.take(block(ranges, stalled=stalled))
        seen.append(ledger.overall().stalled)
    assert seen == [False, False, True, True, False]


def test_one_message_may_fill_several_blocks_and_counts_once_if_its_writer_dies_between_them():
    rng, whole = np.random.default_rng(0), block({0: (5, 7)})
    rows = [(rng.bytes(2_000).hex(), "x", n, 0, 5 + (n >= 10)) for n in range(700)]
    events = placed(rows)
    first = encode_block(replace(whole, events=events))
    again = encode_block(replace(whole, events=placed(rows[10:]), spans=[whole.spans[0]._replace(start=6)]))
    assert len(first) > 2 and max(map(len, first)) < LARGEST_WRITE + 1_000
    for written in range(1, len(first) + 1):
        ledger = SourceOffsets(FOREVER)
        taken = [ledger.take(decode(record, "")).table() for record in first[:written] + again + first]
        assert pl.concat(taken)["time"].to_list() == list(range(700))
