"""A shard's checkpoint is split without a broker."""

import numpy as np
import pytest

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import SECOND
from foreshock.basics.hashing import shards_of
from foreshock.connectors.store import Store
from foreshock.domain.rules import Rule
from foreshock.streams.engine.inputs import Rules
from foreshock.streams.runners.kafka.resharding import _Part
from tests.logs import chain_events
from tests.streaming import through_bytes
from tests.web.fleets import Running

PARTS, SPLIT = 4, 10_000
OPTIONS = {"forecast_every": "never", "target": "fire", "horizon": "20m", "risk_every": "5m"}
EVENTS = chain_events(keys=40, seconds=14_000, seed=5)


@pytest.fixture
def split(tmp_path):
    """A shard whose keys have each had the first of a rule's two events, and its parts."""
    whole = Running(Store(tmp_path), 1, **OPTIONS).activate()
    list(whole.shards[0].apply(Rules((Rule("twice", "jam", count=2, within=5_000 * SECOND),))))
    jams = [(f"unit-{number}", "jam", SPLIT - 1) for number in range(40)]
    whole.feed([event for event in EVENTS if event[2] < SPLIT - 1] + jams, SPLIT)
    whole.feed([(f"unit-{number}", "tick", SPLIT - 1) for number in range(8)], SPLIT)
    saved, parts = (
        {"shard": state_of(whole.shards[0]), "position": 1},
        Running(whole.store, PARTS, **OPTIONS),
    )
    for index, shard in enumerate(parts.shards):
        restore(shard, through_bytes(_Part(index, PARTS, index == 0).of(through_bytes(saved), 1))["shard"])
    return whole, parts


def test_the_parts_keep_the_bar_the_budget_and_what_a_rule_has_counted(split):
    (parent,), parts = split[0].shards, split[1]
    assert [shard.processor.watch.bar for shard in parts.shards] == pytest.approx([parent.processor.watch.bar] * PARTS)
    assert parts.shards[0].stage.paging == parent.stage.paging
    assert sum(len(state_of(shard.processor.watch.detectors["alert_on"])["recent"]) for shard in parts.shards) == 40
    alerts = parts.feed([(f"unit-{number}", "jam", SPLIT + 1) for number in range(40)], SPLIT + 2).alerts
    assert alerts.filter(kind="alert_on", status="firing").height == 40


def test_each_risk_is_scored_once_and_each_late_key_listed_once(split):
    def totals(running):
        running.feed([event for event in EVENTS if event[2] >= SPLIT])
        sums = [shard.processor.risk_sums[0] for shard in running.shards]
        late = sum(shard.overview.timeliness.late_keys.height for shard in running.shards)
        return sum(each["scored"] for each in sums), sum(each["observed"] for each in sums), late

    whole, parts = map(totals, split)
    assert parts == whole and 0 < whole[1] < whole[0] and whole[2] == 8


def test_no_key_seems_to_take_its_turn_sooner_in_a_smaller_shard(split):
    """That is what keys going dark together look like."""
    parts = split[1]
    before = [shard.processor.states.columns["turns"]["gap"].copy() for shard in parts.shards]
    alerts = parts.feed([event for event in EVENTS if event[2] >= SPLIT]).alerts
    assert not alerts["message"].str.contains("has not heard").any()
    for index, (shard, gaps) in enumerate(zip(parts.shards, before, strict=True)):
        keys = shard.processor.states.keys
        rows = keys.live_rows()
        assert (shards_of(keys.hashes[rows], PARTS) == index).all()
        assert np.median(gaps[rows]) == pytest.approx(len(rows), rel=0.25)
