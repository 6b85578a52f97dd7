"""The lines that alerts and situations quote."""

import re
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import SECOND
from foreshock.basics.hashing import hash_texts
from foreshock.domain.coded import CodedEvents
from foreshock.domain.levels import ERROR, INFO
from foreshock.domain.records import merge
from foreshock.streams.alerting.incidents import FIRING, Incident, Transition
from foreshock.streams.engine.fleet_stage import NO_CHANGES, Report, Setup
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.lines import memory
from foreshock.streams.lines.finding import Lines
from foreshock.streams.lines.memory import LineMemory
from foreshock.streams.lines.standing_out import what_stands_out
from foreshock.streams.lines.tables import lines_of
from foreshock.streams.runners.kafka.reports import decode_report, encode_report
from foreshock.streams.volumes.counting import NO_COUNTS
from foreshock.templates import mask
from tests.streaming import Both, firing, fit_on, fleet_of, play, through_bytes

KEYS = [f"m{i:02}" for i in range(24)]
FLEET = fleet_of(rack={key: i // 12 for i, key in enumerate(KEYS)})
AT, END = 30_000, 50_000


def table_of(lines):
    """From (key, text, seconds), and a level where that is not info."""
    rows = [
        (key, text, round(t * SECOND), *(level or [INFO])) for key, text, t, *level in sorted(lines, key=lambda x: x[2])
    ]
    table = pl.DataFrame(rows, {"key": pl.String, "text": pl.String, "time": pl.Int64, "level": pl.Int8}, orient="row")
    return table.with_columns(
        label=mask(table["text"]), source=pl.lit("app.log"), position=pl.int_range(1, pl.len() + 1)
    )


def routine(seed):
    rng = np.random.default_rng(seed)
    texts = "Served order {}", "Wrote {} blocks to /dev/sd{}1", "Cache miss for item {}"
    return [
        (key, texts[rng.integers(3)].format(rng.integers(10**6), rng.choice(list("acdefghi"))), round(t, 3))
        for key in KEYS
        for t in rng.uniform(0, END, 500)
    ]


@cache
def fitted():
    events = table_of(routine(1)).select("key", "label", pl.col("time") / SECOND).rows()
    return fit_on(events, "poisson", FLEET)


@cache
def troubled():
    """A flood on one key, a silent key, and later a rise that is spread over one rack."""
    flood = [("m01", f"Wrote {i} blocks to /dev/sd{'c' if i in (7, 9) else 'b'}1", AT + i / 2) for i in range(40)]
    error = [("m01", "Controller reset\n\tat Disk.write(Disk.java:41)", AT + 0.7, ERROR)]
    spread = [(KEYS[12 + i % 12], f"Cache miss for item {i}", AT + 10_000 + 9 * i) for i in range(150)]
    usual = [line for line in routine(2) if not (line[0] == "m02" and line[2] > AT)]
    return table_of([*usual, *flood, *error, *spread])


def records_of(cuts=(), shards=1, restarts=False):
    both, table, parts = Both(fitted(), FLEET, shards), troubled(), []
    for start, stop in pairwise([0, *cuts, table.height]):
        watermark = Watermark(table["time"][stop] if stop < table.height else END * SECOND)
        parts.append(play(both, EventBatch(CodedEvents.of(table[start:stop]), False), watermark))
        if restarts:
            old, both = both, Both(fitted(), FLEET, shards)
            for former, fresh in zip([*old.processors, old.stage], [*both.processors, both.stage], strict=True):
                restore(fresh, through_bytes(state_of(former)))
    return merge(parts)


@pytest.fixture(scope="module")
def records():
    return records_of()


def texts(record):
    return [line["text"] for line in record["lines"]]


def test_each_quoted_line_is_at_its_position_and_no_later_than_its_record(records):
    for record in [*records.alerts.to_dicts(), *records.situations.to_dicts()]:
        assert 1 <= len(record["lines"]) <= 5
        for line in record["lines"]:
            assert (line["source"], line["text"]) == ("app.log", troubled()["text"][line["position"] - 1])
            assert line["t"] <= record["t"]


def test_a_flood_is_quoted_with_its_error_first_and_says_what_stands_out(records):
    its = records.alerts.filter(pl.col("t") > AT, key="m01", status="resolved").sort("score").row(-1, named=True)
    assert texts(its)[0] == "Controller reset\n\tat Disk.write(Disk.java:41)"
    assert any("/dev/sdb1" in text for text in texts(its))
    page = records.situations.filter(pl.col("keys").list.contains("m01"), pl.col("t") > AT).row(-1, named=True)
    assert texts(page)[0].startswith("Controller reset")
    having, among = map(int, re.fullmatch(r"(\d+) of (\d+) have /dev/sdb1", page["stands_out"]).groups())
    assert having == among - 2 >= 20


def test_a_silence_quotes_the_last_lines_before_it(records):
    silence = firing(records, key="m02", kind="silence").row(-1, named=True)
    assert texts(silence) == troubled().filter(key="m02")["text"].tail(5).to_list()


def test_a_surge_of_a_group_quotes_lines_of_its_keys(records):
    surges = firing(records, group="rack=1", label="Cache miss for item <*>")
    assert surges.height
    for line in surges["lines"].explode():
        key, label = troubled().select("key", "label").row(line["position"] - 1)
        assert key >= "m12" and label == "Cache miss for item <*>"


@pytest.mark.parametrize("shards", [1, 2])
def test_batches_and_restarts_change_no_quote_even_where_lines_are_thinned(shards, monkeypatch):
    for name, value in {"THIN_EVERY": 97, "LATEST": 10, "MOST_BYTES": 20_000}.items():
        monkeypatch.setattr(memory, name, value)
    flood = int(troubled()["time"].search_sorted(AT * SECOND))
    cuts = sorted({*range(400, troubled().height, 911), *range(flood, flood + 50, 7)})
    whole, cut = records_of(shards=shards), records_of(cuts, shards, restarts=True)
    assert whole.alerts.equals(cut.alerts) and whole.situations.equals(cut.situations)


def remembering(lines, **options):
    events, held = CodedEvents.of(table_of(lines)), LineMemory(**options)
    held.add(lines_of(events, events.label_names))
    return held


def quote(held, key, t, **about):
    key_hash, time = int(hash_texts(pl.Series([key]))[0]), t * SECOND
    incident = Incident(**{"kind": "burst", "key": key, "key_hash": key_hash, "opened": time} | about)
    return [line.text for line in held.quote([Transition(FIRING, time, incident)], time + 1)[0].quote.lines]


def test_old_lines_are_bounded_for_a_key_and_a_rare_label_keeps_its_last(monkeypatch):
    monkeypatch.setattr(memory, "THIN_EVERY", 1_000)
    monkeypatch.setattr(memory, "LATEST", 50)
    words = [f"Step {first}{second} took 3 ms" for first in "ghijklmn" for second in "opqrstuv"]
    held = remembering([("m", "Backup 17 is done", 0), *(("m", words[i % 64], 1 + i) for i in range(4_999))])
    assert quote(held, "m", 6_000, kind="drop", label="Backup <*> is done", fewer=True) == ["Backup 17 is done"]
    assert held.lines.height == memory.MOST_OF_A_KEY + 50


def test_a_line_that_stands_for_many_events_is_quoted_once():
    events, held = CodedEvents.of(table_of([("m", "Disk 1 is full", 5)])[[0] * 300]), LineMemory()
    held.add(lines_of(events, events.label_names))
    assert quote(held, "m", 5) == ["Disk 1 is full"]


def test_a_line_that_is_no_longer_kept_is_neither_quoted_nor_saved():
    held = remembering([("m", "Old 1", 0), ("m", "New 2", 90)], keep=60 * SECOND)
    assert quote(held, "m", 100, kind="silence", fewer=True) == ["New 2"]
    assert state_of(held)["lines"]["text"].to_list() == ["New 2"]


@pytest.mark.parametrize(
    "trouble, own, others, said",
    [
        ("Write {} failed: errno 28", "Write {} failed: errno 5", None, "9 of 9 have errno 28"),
        ("Login {} of root", None, "Login {} of ana", "9 of 9 have root"),
        ("订单{}来自10.0.0.7", "订单{}来自10.0.0.8", None, "9 of 9 have 10.0.0.7"),
        ("Disk /dev/sdb1 failed at {}", None, None, "9 of 9 have /dev/sdb1"),
        ("Lease {} of m17 is lost", None, "Lease {} of m18 is lost", None),
        ("Sent {} from 10.0.0.7", "Sent {} from 10.0.0.7", "Sent {} from 10.0.0.8", None),
        ("Sent {} to 10.0.0.7", "Sent {} to 10.0.0.8", "Sent {} to 10.0.0.7", None),
        ("Job {} due 2024-06-02T10:00:00", "Job {} due 2024-06-01T09:30:00", None, None),
    ],
)
def test_what_stands_out(trouble, own, others, said):
    samples = ([text.format(1000 + i) for i in range(9)] if text else [] for text in (trouble, own, others))
    assert what_stands_out("m17", *samples) == said


def test_sampled_lines_cross_the_reports_topic_whole():
    events = CodedEvents.of(troubled())
    report = Report(0, 5, Setup(), NO_CHANGES, NO_COUNTS, lines := lines_of(events, events.label_names))
    parts = [decode_report(message, "here")[1] for message in encode_report(report, 0, 0)]
    assert len(parts) > 1 and pl.concat(part.lines for part in parts).equals(lines)


def test_a_quoted_line_keeps_the_time_of_its_own_clock():
    table = table_of([("m00", "Jam 1", 10), ("m00", "Jam 2", 20)]).with_columns(written=pl.Series([None, 320 * SECOND]))
    events = CodedEvents.of(table)
    assert [line.t for line in Lines(lines_of(events, events.label_names), None).quoted(np.arange(2))] == [10, 320]
