"""One log with incidents in it, told to a deployment a part at a time and compared with `foreshock run`."""

import json
from functools import cached_property

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.store import Store
from foreshock.streams.store.model_folders import write_model
from tests.commands import command, written
from tests.kafka.rig import keyed
from tests.services import wait_for
from tests.streaming import chain_model, eventful, write_log

PASSWORD = "a-password-for-tests"
PARTITIONS = SHARDS = 2
MID_BURST, MID_SILENCE = 6_015, 13_000
"""Times at which an incident is open."""


class Story:
    def __init__(self, site, fitted=None, events=None, options=()):
        self.site, self.events = site, events or eventful()
        write_model(fitted or chain_model(), Store(site.folder / "model"), "")
        self.options = "--model", site.folder / "model", "--shards", SHARDS, "--forecast-every", "event", *options
        site.create(site.events, PARTITIONS)
        self.told = 0

    def worker(self, *options, **how):
        """No partition ever counts as idle, so a pause between parts changes nothing, however slow the machine."""
        timing = "--lateness", "0s", "--idle-after", "1h", "--session-timeout", "5s"
        return self.site.worker(*self.options, *timing, *options, **how)

    def tell(self, until=float("inf")):
        part = [event for event in self.events[self.told :] if event[2] < until]
        self.site.send(keyed(part, PARTITIONS))
        self.told += len(part)

    @cached_property
    def expected(self):
        out, log = self.site.folder / "run", write_log(self.site.folder / "log.csv", self.events)
        command("run", log, "--out", out, "--name", self.site.name, *self.options)
        return {kind: by_id(written(out, kind)) for kind in ("alerts", "forecasts", "risks", "situations")}

    def wait(self, *workers):
        """Until every forecast and situation that the watermark allows has been published."""
        for kind in "forecasts", "situations":
            wanted = self._due(kind).keys()
            wait_for(lambda: wanted <= by_id(self.site.published(kind)).keys(), *workers)  # noqa: B023

    def finish(self, worker):
        """Tell the rest. All the output must be that of `run`, and each event must have been counted once."""
        self.tell()
        self.wait(worker)
        worker.stop()
        for kind in self.expected:
            assert by_id(self.site.published(kind)) == self._due(kind)
        assert {alert["kind"] for alert in self._due("alerts").values()} >= {"burst", "silence", "new_label"}
        assert counted(self.site) == (len(self.events), 0)

    def _due(self, kind):
        partitions = keyed(self.events[: self.told], PARTITIONS).values()
        watermark = min(json.loads(messages[-1][1])["time"] for messages in partitions)
        return {name: record for name, record in self.expected[kind].items() if record["t"] < watermark - 1e-6}


def by_id(records):
    """Without repeats, which must be exact."""
    found = {}
    for record in records:
        assert found.setdefault(record["id"], record) == record
    return found


def counted(site):
    """The events, and the late ones among them, in the latest checkpoints."""
    store = Store(site.store)
    counts = [Checkpoints(store, owner).load()["shard"]["processor"]["counts"] for owner in store.list("checkpoints")]
    return sum(count.get("events", 0) for count in counts), sum(count.get("late", 0) for count in counts)
