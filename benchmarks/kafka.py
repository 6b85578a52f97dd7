"""A worker on a real broker: its cost beside Quix Streams', and its latency beside a bare relay's.

python -m benchmarks.kafka [throughput] [scaling] [latency]
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from kafka import KafkaConsumer, TopicPartition

from benchmarks.harness import ROOT, chosen, foreshock, measure, peer_python, report
from benchmarks.traffic import PARTITIONS, fleet_events, messages, send_steadily
from foreshock.basics.durations import SECOND
from foreshock.connectors.reading import write_events
from tests.commands import FORESHOCK
from tests.kafka.rig import Broker, Site
from tests.services import wait_for

EVENTS, LABELS, KEYS = 2_000_000, 50, 10_000
LEARNED, STARTER, PEER_EVENTS = 400_000, 10_000, 300_000
RATE, TICK, SECONDS, SETTLING = 10_000, 0.01, 40, 10
PEERS = ROOT / "benchmarks" / "peers"
QUIET, PATIENT = ("--forecast-every", "never"), ("--session-timeout", "2m")


def throughput(site, model, events):
    """A backlog, by one worker with four shards. Neither its start-up nor the peer's is counted."""
    outputs = {"alerts": QUIET, "alerts and forecasts": ()}
    costs = {}
    for what, options in outputs.items():
        with closing(Site(site.broker, site.folder / what)) as own:
            own.create(own.events, PARTITIONS)
            costs[what] = backlog(own, [own.worker("--model", model, *PATIENT, *options)], 4, events)
    python, script = peer_python("quix", "quixstreams==3.28.0"), PEERS / "quix_counter.py"
    peer = float(measure(python, script, site.broker.address, own.events, PEER_EVENTS, site.folder / "quix").output)
    for what, cost in costs.items():
        what = f"{what} ({cost.to_start:.1f} CPU-seconds to start, {cost.megabytes:.0f} MB)"
        report(what, (events.height - STARTER) / cost.cpu_seconds, "Quix Streams", peer)


def scaling(site, model, events):
    """Two workers beside one. Each has one shard and one core, which it may have to share with the broker."""
    costs, count = [], events.height - STARTER
    for shards in 1, 2:
        with closing(Site(site.broker, site.folder / str(shards))) as own:
            own.create(own.events, PARTITIONS)
            cores, options = sorted(os.sched_getaffinity(0))[:shards], ("--model", model, "--shards", shards)
            programs = [("taskset", "--cpu-list", str(core), *FORESHOCK) for core in cores]
            workers = [own.worker(*options, *PATIENT, *QUIET, program=program) for program in programs]
            costs.append(backlog(own, workers, 1, events))
    one, two = costs
    report("Two shards", count / two.cpu_seconds, "one", count / one.cpu_seconds, "events per CPU-second of the busier")
    report("Two shards", count / two.wall_seconds, "one", count / one.wall_seconds, "events a second")


class Backlog(NamedTuple):
    """Each is the most of any worker."""

    to_start: float
    cpu_seconds: float
    wall_seconds: float
    megabytes: float


def backlog(site, workers, shards_each, events):
    """The workers are frozen while it is sent."""

    def metrics(name):
        return np.array([worker.metric(name) for worker in workers])

    def cpu_seconds_at(count):
        wait_for(lambda: metrics("events_total").sum() == count or time.sleep(0.1), *workers)
        return metrics("process_cpu_seconds_total")

    wait_for(lambda: (metrics("shards") == shards_each).all(), *workers)
    site.send(messages(events[:STARTER]))
    before = cpu_seconds_at(STARTER)
    for worker in workers:
        worker.process.send_signal(signal.SIGSTOP)
    for part in events[STARTER:].iter_slices(200_000):
        site.send(messages(part))
    for worker in workers:
        worker.process.send_signal(signal.SIGCONT)
    began, spent = time.perf_counter(), cpu_seconds_at(events.height) - before
    elapsed, memory = time.perf_counter() - began, metrics("process_resident_memory_bytes")
    return Backlog(before.max(), spent.max(), elapsed, memory.max() / 2**20)


def latency(site, _, events):
    """Ten times a second an event has a new label, which raises an alert. The relay passes on those events."""
    # Event time runs at the wall clock's pace. A faster replay would be taken for a backlog, and waited for.
    size, index, times = int(RATE * TICK), pl.int_range(pl.len()), events["time"]
    faster = (times[-1] - times[0]) * RATE // (len(times) * SECOND)
    events = events.with_columns(time=times[0] + (times - times[0]) // faster)
    model, events = fitted(site.folder, events[:LEARNED]), events[LEARNED:]
    probe = pl.format("probe-{}!", index // size)
    events = events.head(RATE * SECONDS).with_columns(
        label=pl.when(index % (10 * size) == 0).then(probe).otherwise("label")
    )
    batches = [messages(part) for part in events.iter_slices(size)]

    site.create(site.events, PARTITIONS)
    worker = site.worker("--model", model, "--lateness", "0s", *QUIET)
    worker.reaches("shards", 4)
    sent = send_steadily(site, batches, TICK)
    worker.stop()
    print_delays("Foreshock", site, f"{site.name}.alerts", sent, b'"firing"')

    site.create(relayed := f"{site.name}-relayed", PARTITIONS)
    relay = subprocess.Popen([sys.executable, PEERS / "relay.py", site.broker.address, site.events, relayed, "probe-"])
    try:
        sent = send_steadily(site, batches, TICK)
        time.sleep(1)
    finally:
        relay.kill()
        relay.wait()
    print_delays("Bare relay", site, relayed, sent, b"")


def print_delays(who, site, topic, sent, marker):
    """Up to the record's timestamp, which is taken as it is handed to its producer."""
    options = {"bootstrap_servers": site.broker.address, "auto_offset_reset": "earliest", "consumer_timeout_ms": 3_000}
    with closing(KafkaConsumer(**options)) as consumer:
        consumer.assign([TopicPartition(topic, index) for index in range(PARTITIONS)])
        records = [record for record in consumer if b'"probe-' in record.value and marker in record.value]
    ticks = [int(record.value.partition(b'"probe-')[2].partition(b"!")[0]) for record in records]
    delays = [r.timestamp - 1000 * sent[t] for r, t in zip(records, ticks, strict=True) if t * TICK >= SETTLING]
    p50, p99 = np.percentile(delays, [50, 99])
    rate = RATE * TICK * len(sent) / (sent[-1] - sent[0])
    print(
        f"{who} at {rate:,.0f} events a second: p50 {p50:.0f} ms, p99 {p99:.0f} ms ({len(delays)} probes)", flush=True
    )


def fitted(folder, events):
    write_events(log := folder / "log.parquet", events, dated=True)
    foreshock("fit", log, "--model", "pgem", "--out", folder / "model")
    return folder / "model"


def main():
    parts = {"throughput": throughput, "scaling": scaling, "latency": latency}
    events = fleet_events(LEARNED + EVENTS, LABELS, KEYS)
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch) / "broker") as broker:
        log, model = Path(scratch) / "start.parquet", fitted(Path(scratch), events.head(LEARNED))
        # This compiles what scoring needs, which a deployment pays for once.
        write_events(log, events.slice(LEARNED, 20_000), dated=True)
        foreshock("run", log, "--model", model, "--shards", 2, "--out", Path(scratch) / "out")
        for part in chosen(parts):
            with closing(Site(broker, Path(scratch) / part)) as site:
                parts[part](site, model, events[LEARNED:])


if __name__ == "__main__":
    main()
