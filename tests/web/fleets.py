"""A deployment that tests drive by hand."""

import numpy as np
import polars as pl

from foreshock.connectors.fleets import Fleets
from foreshock.connectors.mutes import read_mutes
from foreshock.connectors.store import Store
from foreshock.domain.fleet import NO_FLEET
from foreshock.domain.records import merge
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, FleetChange, Mutes
from foreshock.streams.state.fleet_index import index_of, route
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard
from foreshock.streams.training.scheduling import live_schedule
from foreshock.web.deployment import DeploymentView
from tests.logs import chain_events
from tests.streaming import batches, burst, chain_model, fleet_of

SITES = fleet_of(site={f"unit-{number}": "north" if number < 4 else "south" for number in range(8)})
CALM, START = chain_events(seed=2), 15_000


class Running:
    def __init__(self, store, shards=2, fleet=NO_FLEET, **options):
        settings = make_settings(**{"snapshot_every": "1h", "forecast_every": "event"} | options)
        self.store, self.fleet, self._targets = store, fleet, settings.target
        self.shards = [Shard(settings, live_schedule(settings), store, index, shards) for index in range(shards)]

    def activate(self, fitted=None):
        fitted = fitted or chain_model()
        Registry(self.store).start_with(fitted, "given")
        Fleets(self.store).put_in_force(self.fleet)
        for shard in self.shards:
            list(shard.apply(FleetChange(self.fleet), Activation(fitted, 1)))
        return self

    def take_mutes(self):
        """As a live run does every few seconds. Gives the records."""
        outputs = [output for shard in self.shards for output in shard.apply(Mutes(read_mutes(self.store)))]
        parts = [part for records, report in outputs for part in (records, self.shards[0].gather(report))]
        self.publish()
        return merge(parts)

    def feed(self, events, until=None, batch=400):
        """Take the events, move time on to `until` seconds, publish, and give the records."""
        inputs, parts = batches(events, range(batch, len(events), batch), until), []
        for whole, watermark in zip(inputs[::2], inputs[1::2], strict=True):
            shares = route(whole.events, index_of(self.fleet), len(self.shards), self._targets)
            for shard, own in zip(self.shards, shares, strict=True):
                for records, report in shard.apply(whole._replace(events=own), watermark):
                    parts += records, self.shards[0].gather(report)
        self.publish()
        return merge(parts)

    def publish(self):
        for shard in self.shards:
            shard.overview.publish(force=True)

    def seen(self):
        return DeploymentView(self.store, reuse=0)


def ending_in_a_burst(key="unit-1", label="tick"):
    return chain_events(seed=2) + burst(key, 20_000, label)


class Shift(Running):
    """A log that is played a stretch at a time."""

    def __init__(self, folder, events, **options):
        super().__init__(Store(folder), fleet=SITES, forecast_every="never", **options)
        self.activate()
        self._events, self._now = events, 0

    def until(self, time):
        taken, due = self.take_mutes(), [event for event in self._events if self._now <= event[2] < time]
        self._now = time
        return merge([taken, self.feed(due, time, batch=200)])

    def page(self):
        """The latest record, a minute after trouble has begun."""
        return self.until(START + 60).situations.filter(pl.col("t") >= START).row(-1, named=True)


def flood(key="unit-1", labels=("tick",), gap=2, lasting=3_000):
    rng = np.random.default_rng(0)
    return [(key, rng.choice(labels), t) for t in START + rng.exponential(gap, int(lasting / gap)).cumsum()]
