"""A deployment that tests drive by hand."""

from foreshock.durations import SECOND
from foreshock.records import merge
from foreshock.settings import make_settings
from foreshock.streams.state.hashing import split_by_shard
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule
from foreshock.streams.store.shard import Shard
from foreshock.web.deployment import Deployment
from tests.logs import chain_events
from tests.streaming import burst, chain_model, to_table


class Running:
    def __init__(self, store, shards=2, **options):
        settings = make_settings(**{"snapshot_every": "1h", "forecast_every": "event"} | options)
        self.store = store
        self.shards = [Shard(settings, Schedule.live(settings), store, index, shards) for index in range(shards)]

    def activate(self, fitted=None):
        fitted = fitted or chain_model()
        Registry(self.store).start_with(fitted, "given")
        for shard in self.shards:
            shard.activate(1, fitted.version)
        return self

    def feed(self, events, until=None, batch=400):
        """Take the events, move time on to `until` seconds, publish, and give the records."""
        table, parts = to_table(events), []
        for start in range(0, max(table.height, 1), batch):
            end = table["time"][-1] + 1 if until is None else round(until * SECOND)
            watermark = table["time"][start + batch] if start + batch < table.height else end
            for shard, own in zip(
                self.shards, split_by_shard(table[start : start + batch], len(self.shards)), strict=True
            ):
                parts += shard.take(own, watermark, dated=False)
        self.publish()
        return merge(parts)

    def publish(self):
        for shard in self.shards:
            shard.overview.publish(force=True)

    def seen(self):
        return Deployment(self.store, reuse=0)


def ending_in_a_burst(key="unit-1", label="tick"):
    return chain_events(seed=2) + burst(key, 20_000, label)
