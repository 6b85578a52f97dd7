"""A shard is a function of its journal. No broker is needed to show that."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.connectors.kafka.reader import Messages
from foreshock.connectors.kafka.topics import Topic
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.mutes import Mute
from foreshock.domain.records import merge
from foreshock.settings import make_settings
from foreshock.streams.engine import risk_rounds
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, Control, Placed, Span
from foreshock.streams.runners.kafka.replica import Replica
from foreshock.streams.store.registry import Registry
from foreshock.streams.training.scheduling import live_schedule
from tests.connectors.sinks.conftest import hook  # noqa: F401
from tests.logs import chain_events
from tests.streaming import chain_model, eventful, firing, fit_on, to_table


@pytest.fixture
def load(tmp_path):
    def load(store="store", **options):
        settings, store = make_settings(**options), Store(tmp_path / store)
        Registry(store).add(chain_model())
        deployment = Deployment(settings, live_schedule(settings), store, [], {"journal": Topic("journal", "", 1)})
        return Replica(deployment, 0, StreamMetrics())

    return load


def blocks(*cuts):
    events = to_table(eventful()).with_columns(span=pl.lit(0, pl.Int32), offset=pl.int_range(pl.len()))
    for start, end in pairwise([0, *cuts, events.height]):
        span = Span("topic:0", start, end, events["time"][end - 1], events["time"][0], False, rejected=end // 1_000)
        yield Block(Placed.of(events[start:end]), [span], {"topic": 1}, False, 0.0)


def test_receivers_hear_only_of_what_is_open_when_a_topic_reaches_the_present(load, hook, monkeypatch, tmp_path):  # noqa: F811
    present, model = 13_000, fit_on(chain_events(keys=20, seconds=60_000, seed=1), dated=True)
    Registry(Store(tmp_path / "store")).add(model)
    monkeypatch.setenv("no_proxy", "*")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: present * SECOND)
        replica = load(webhook=hook.url)
    history = sum(event[2] < present for event in eventful())
    first, *_ = blocks(history + 1)
    with closing(replica):
        pieces = [
            *replica.apply(Control(1, model.version, (), False)),
            *replica.apply(replace(first, dated=True)),
        ]
        reports = [report for _, some in pieces for report in some]
        situations = replica.gather(Messages(np.arange(len(reports)), reports), "reports").situations
    over = set(situations.filter(status="resolved")["situation"])
    still_open = set(situations["situation"]) - over
    assert over and still_open and situations["t"].max() < present
    assert {name for name, status in hook.situations if status == "firing"} == still_open


def test_resuming_after_every_record_changes_nothing(load):
    mute = Mute("id", 5_000 * SECOND, 2_000 * SECOND, key="unit-1")
    first, *others = blocks(300, 720, 1_500)
    journal = [Control(1, chain_model().version, (mute,), False), first, first, *others]
    steady, resumed = load("steady"), []
    expected = merge([piece for record in journal for piece, _ in steady.apply(record)])
    for position, record in enumerate(journal):
        replica = load()
        assert replica.position == position
        resumed += [piece for piece, _ in replica.apply(record)]
        replica.checkpoint()
    assert merge(resumed).alerts.equals(expected.alerts) and merge(resumed).forecasts.equals(expected.forecasts)
    assert firing(expected, key="unit-1", kind="burst").is_empty() and firing(expected, kind="silence").height
    assert load().shard.overview.rejected == len(eventful()) // 1_000


@pytest.mark.parametrize("trained", [True, False])
def test_time_waits_at_the_end_of_the_warmup_until_its_training_has_ended(load, tmp_path, trained):
    replica = load(warmup="3000s")
    for block in blocks(100, 1_000):
        list(replica.apply(block))
    end = block.spans[0].first + 3_000 * SECOND
    assert replica.shard.processor.watermark == Snapshots(Store(tmp_path / "store")).manifests()[-1].watermark == end
    replica.checkpoint()
    replica = load(warmup="3000s")
    order = Control(1, chain_model().version, (), False) if trained else Control(0, None, (), False)
    records = merge([piece for piece, _ in replica.apply(order)])
    assert replica.shard.processor.watermark == block.spans[0].watermark
    assert firing(records, key="unit-1", kind="burst").height == trained


def test_a_long_block_gives_the_same_risks_in_bounded_pieces(load, monkeypatch):
    def risks(store):
        replica = load(store, target="fire", horizon="10m", risk_every="10m")
        journal = [Control(1, chain_model().version, (), False), *blocks()]
        return [piece.risks for record in journal for piece, _ in replica.apply(record)]

    whole = risks("whole")
    monkeypatch.setattr(risk_rounds, "_RECORDS_AT_ONCE", 200)
    pieces = risks("pieces")
    assert max(map(len, pieces)) <= 50 < max(map(len, whole)) and pl.concat(pieces).equals(pl.concat(whole))
