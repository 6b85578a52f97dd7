"""Walks a live shard beside one that was restored from its checkpoint. Any difference is state that nobody declared."""

from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import polars as pl
import pytest

from foreshock.basics.declared import Derived, Part, Rows, Saved, declared, restore, state_of
from foreshock.basics.durations import SECOND
from foreshock.connectors.fleets import Fleets
from foreshock.connectors.store import Store
from foreshock.domain.fleet import Fleet
from foreshock.domain.mutes import Mute
from foreshock.models.contract import PointProcess
from foreshock.settings import Settings, make_settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Mutes, Watermark
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.fleet_index import FleetIndex, with_context
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard
from foreshock.streams.training.scheduling import live_schedule
from tests.networks import RING, outage, ring_events
from tests.streaming import fit_on, through_bytes, to_table, without

RISK = {"target": "down", "horizon": "1h"}
UNCHANGING = Settings, Fitted, PointProcess, Fleet, FleetIndex, Registry, Fleets, Store


def differences(ours, theirs, path="shard", seen=None):
    seen = set() if seen is None else seen
    if id(ours) in seen or isinstance(ours, (*UNCHANGING, Columns)) or callable(ours):
        return
    if isinstance(ours, Rows):
        ours, theirs = ours[:], theirs[:]
    if isinstance(ours, pl.DataFrame | pl.Series):
        same = ours.equals(theirs)
    elif isinstance(ours, np.ndarray):
        same = ours.shape == theirs.shape and ours.tobytes() == theirs.tobytes()
    elif (parts := members(ours)) is None:
        same = ours == theirs
    else:
        seen |= {id(ours)} if isinstance(ours, Part) else set()
        others = members(theirs) or {}
        same = parts.keys() == others.keys()
        for name in parts if same else ():
            yield from differences(parts[name], others[name], f"{path}.{name}", seen)
    if not same:
        yield path


def members(value):
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if is_dataclass(value):
        # A key's row is only a place in memory, and is another after a restore.
        return {field.name: getattr(value, field.name) for field in fields(value) if field.name != "row"}
    if type(value).__module__.startswith("foreshock"):
        names = (vars(value).keys() | declared(value, Saved).keys()) - declared(value, Derived).keys()
        return {name: getattr(value, name) for name in names}
    return None


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """In the middle of an outage, with a silent key, a new label, a mute, risks and events that wait."""
    store, settings = Store(tmp_path_factory.mktemp("store")), make_settings(**RISK, risk_every="2h", count_over="3h")
    Registry(store).add(fitted := fit_on(ring_events(1, 100_000), "pgem", RING, **RISK))
    Fleets(store).put_in_force(RING)
    live, restored = (Shard(settings, live_schedule(settings), store, 0, 1) for _ in range(2))
    events = [*without(ring_events(2, 60_100), "n30", 20_000), *outage(7, 59_900), ("n01", "novel", 50_000)]
    setup = Mutes((Mute("id", 0, 100 * SECOND),)), FleetChange(RING, 1), Activation(fitted, 1)
    for _, report in live.apply(
        *setup, EventBatch(with_context(to_table(events), RING), False), Watermark(60_000 * SECOND)
    ):
        live.gather(report)
    restore(restored, through_bytes(state_of(live)))
    return live, restored


def test_all_that_a_shard_holds_is_declared(shards):
    assert sorted(differences(*shards)) == []


def test_the_walk_finds_state_that_is_not_declared(shards, monkeypatch):
    live, restored = shards
    for shard, count in (live, 7), (restored, 0):
        monkeypatch.setattr(shard.processor.states.history, "forgotten", count, raising=False)
    assert [path.rpartition(".")[2] for path in differences(live, restored)] == ["forgotten"]


def test_a_part_that_a_checkpoint_lacks_starts_afresh():
    class Inner(Part):
        seen: Saved[dict[int, tuple[str, float]]]

        def __init__(self, **seen):
            self.seen = dict(enumerate(seen.items(), 1))

    class Outer(Part):
        parts: Saved[dict[str, Inner]]

        def __init__(self, **parts):
            self.parts = parts

    restore(later := Outer(old=Inner(), new=Inner(b=0.0)), through_bytes(state_of(Outer(old=Inner(a=np.inf)))))
    assert {name: part.seen for name, part in later.parts.items()} == {"old": {1: ("a", np.inf)}, "new": {1: ("b", 0)}}
