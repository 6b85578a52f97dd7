"""Two workers and a trainer on a real broker, under traffic that keeps changing, and a fault every few seconds.

python -m benchmarks.soak [FAULTS]

One worker lives throughout, and its memory must stay level. It fails if an event is lost or counted twice, or if the
output differs from that of one unbroken pass over the journal.
"""

import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from kafka import KafkaConsumer, TopicPartition

from benchmarks.traffic import PARTITIONS, fleet_events, messages, send_steadily
from foreshock.basics.durations import SECOND
from foreshock.connectors.kafka.reader import Messages
from foreshock.connectors.kafka.topics import Topic
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.mutes import write_mute
from foreshock.connectors.store import Store
from foreshock.domain.mutes import Mute
from foreshock.domain.records import merge
from foreshock.settings import flag, make_settings
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import decode
from foreshock.streams.runners.kafka.replica import Replica
from foreshock.streams.store.registry import Registry
from foreshock.streams.training.scheduling import live_schedule
from tests.kafka.rig import Broker, Site
from tests.kafka.story import counted
from tests.services import wait_for

RATE, LABELS, KEYS = 100, 10, 300
FAULT_SECONDS, DRIFT_SECONDS = 4, 120
MOST_GROWTH = 1.15
FAULTS = {"kill": 4, "stop": 2, "freeze": 4, "long freeze": 0.5, "trainer": 1, "key table": 3, "mute": 2, "broker": 0.2}
"""With how often each comes."""
LEARNING = {"model": "pgem", "warmup": "1h", "retrain_every": "4h", "retrain_window": "3h"}
WORKING = LEARNING | {"forecast_every": "event", "session_timeout": "6s", "checkpoint_every": "10s", "group": "rack"}


def flags(options):
    return [word for name, value in options.items() for word in (flag(name), value)]


def drifting(events):
    """Every few minutes each label takes over another's part."""
    names = events["label"].unique().sort()
    turns = np.arange(events.height) // (RATE * DRIFT_SECONDS)
    return events.with_columns(label=names.gather((names.search_sorted(events["label"]) + turns) % len(names)))


class Soak:
    def __init__(self, site, events):
        self.site, self.events, self.rng, self.done = site, events, random.Random(0), Counter()
        self.options = WORKING | {"key_table": site.folder / "keys.csv"}
        self.change_table()
        self.lasting, self.doomed, self.trainer = self.worker(), self.worker(), self.new_trainer()
        self.lasting.reaches("shards", 2)

    def worker(self):
        return self.site.worker(*flags(self.options))

    def new_trainer(self):
        return self.site.start("trainer", *flags(LEARNING))

    def change_table(self):
        keys = self.events["key"].unique().sort()
        racks = pl.DataFrame({"key": keys, "rack": np.arange(len(keys)) % self.rng.randint(5, 9)})
        racks.write_csv(draft := self.site.folder / "draft.csv")
        draft.replace(self.options["key_table"])

    def strike(self, fault):
        self.done[fault] += 1
        if fault in ("kill", "stop"):
            self.doomed.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            self.doomed = self.worker()
        elif "freeze" in fault:
            (frozen := self.rng.choice([self.lasting, self.doomed]).process).send_signal(signal.SIGSTOP)
            time.sleep(8 if "long" in fault else 1)
            frozen.send_signal(signal.SIGCONT)
        elif fault == "trainer":
            self.trainer.kill()
            self.trainer = self.new_trainer()
        elif fault == "key table":
            self.change_table()
        elif fault == "mute":
            key = self.rng.choice(self.events["key"])
            write_mute(Store(self.site.store), Mute(f"{self.done[fault]}", 0, 2**61, key, stops_learning=False))
        else:
            self.site.broker.stop()
            self.site.broker.start()

    def endure(self, faults):
        """The lasting worker's megabytes after each fault."""
        memory, began = [], time.monotonic()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(send_steadily, self.site, map(messages, self.events.iter_slices(RATE)), 1)
            for number, fault in enumerate(self.rng.choices(list(FAULTS), list(FAULTS.values()), k=faults), 1):
                time.sleep(max(began + number * FAULT_SECONDS - time.monotonic(), 0))
                if self.doomed.process.poll() is not None:
                    self.done["exits of its own"] += 1
                    print(self.doomed.log, file=sys.stderr)
                    self.doomed = self.worker()
                self.strike(fault)
                held = wait_for(
                    lambda: np.nan_to_num(self.lasting.metric("process_resident_memory_bytes")), self.lasting
                )
                memory.append(held / 2**20)
            sending.result()
        self.doomed.kill()
        self.trainer.kill()
        self.lasting.reaches("shards", 4)
        end = self.events["time"][-1] / SECOND - 1
        wait_for(lambda: time.time() - self.lasting.metric("watermark_delay_seconds") > end, self.lasting)
        self.lasting.stop()
        return memory

    def unbroken(self):
        """The records of one pass over the journal, by fresh shards that take models and tables from the store."""
        site, store = self.site, self.site.folder / "unbroken"
        for folder in "models", "fleet":
            shutil.copytree(site.store / folder, store / folder)
        settings = make_settings(name=site.name, brokers=site.broker.address, **self.options)
        journal = Topic(f"{site.name}.journal", "", 4)
        deployment = Deployment(settings, live_schedule(settings), Store(store), [], {"journal": journal})
        replicas, found, reports = [Replica(deployment, n, StreamMetrics()) for n in range(4)], [], []
        with closing(KafkaConsumer(bootstrap_servers=site.broker.address, auto_offset_reset="earliest")) as consumer:
            consumer.assign(partitions := [TopicPartition(journal.name, n) for n in range(4)])
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(each) < ends[each] for each in partitions):
                for message in chain.from_iterable(consumer.poll(200).values()):
                    for records, its_reports in replicas[message.partition].apply(decode(message.value, "")):
                        found.append(records)
                        reports += its_reports
        found.append(replicas[0].gather(Messages(np.arange(len(reports)), reports), ""))
        return merge(found)

    def check(self, memory):
        """What went wrong, after printing the figures."""
        registry, (taken, late), unbroken = Registry(Store(self.site.store)), counted(self.site), self.unbroken()
        _, second, _, last = (np.median(quarter) for quarter in np.array_split(memory, 4))
        print(f"Faults: {dict(self.done)}. Sent {self.events.height:,} events; {taken:,} counted, {late:,} late.")
        print(f"{len(registry.attempts())} trainings; {len(registry.history())} models served.")
        print(f"Memory: {second:.0f} MB in the second quarter, {last:.0f} MB in the last, {max(memory):.0f} at most.")
        checks = {
            "events were lost or counted twice": taken != self.events.height,
            "memory grew": last > MOST_GROWTH * second,
        }
        for kind in "forecasts", "alerts", "situations":
            published = [json.dumps(record, sort_keys=True) for record in self.site.published(kind)]
            wanted = {json.dumps(record, sort_keys=True) for record in json.loads(getattr(unbroken, kind).write_json())}
            differing = wanted ^ set(published)
            print(
                f"{len(wanted):,} {kind}; {len(published) - len(set(published)):,} repeats, {len(differing):,} differ."
            )
            print(*sorted(differing)[:2], sep="\n", end="", file=sys.stderr)
            checks[f"{kind} differ"] = bool(differing)
        return [fault for fault, found in checks.items() if found]


def main(faults=200):
    events = drifting(fleet_events(RATE * FAULT_SECONDS * faults, LABELS, KEYS))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch) / "broker") as broker,
        closing(Site(broker, Path(scratch))) as site,
    ):
        site.create(site.events, PARTITIONS)
        soak = Soak(site, events)
        if found := soak.check(soak.endure(faults)):
            sys.exit(f"Failed: {'; '.join(found)}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
