"""A worker on a real broker: its cost beside Quix Streams', and its latency beside a bare relay's.

python -m benchmarks.kafka [throughput] [latency]
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import polars as pl
from kafka import KafkaConsumer, TopicPartition

from benchmarks.harness import ROOT, chosen, foreshock, measure, peer_python, report
from benchmarks.traffic import PARTITIONS, fleet_events, messages, send_steadily
from foreshock.connectors.reading import write_events
from tests.kafka.rig import Broker, Site

EVENTS, LABELS, KEYS = 2_000_000, 50, 10_000
LEARNED, STARTER, PEER_EVENTS = 400_000, 10_000, 300_000
RATE, TICK, SECONDS, SETTLING = 10_000, 0.01, 40, 10
PEERS = ROOT / "benchmarks" / "peers"


def throughput(site, model, events):
    """A backlog, by one worker with four shards. Neither its start-up nor the peer's is counted."""
    outputs = {"alerts": ("--forecast-every", "never"), "alerts and forecasts": ()}
    with ExitStack() as stack:
        sites = [stack.enter_context(closing(Site(site.broker, site.folder / what))) for what in outputs]
        source = "--topic", site.events, "--model", model
        workers = [own.worker(*source, *options) for own, options in zip(sites, outputs.values(), strict=True)]
        site.send(messages(events[:STARTER]))
        before = [cpu_seconds_at(worker, STARTER) for worker in workers]
        for part in events[STARTER:].iter_slices(200_000):
            site.send(messages(part))
        with ThreadPoolExecutor() as threads:
            after = list(threads.map(lambda worker: cpu_seconds_at(worker, events.height), workers))
        memory = [worker.metric("process_resident_memory_bytes") / 2**20 for worker in workers]
    python, script = peer_python("quix", "quixstreams==3.28.0"), PEERS / "quix_counter.py"
    peer = float(measure(python, script, site.broker.address, site.events, PEER_EVENTS, site.folder / "quix").output)
    for what, started, ended, megabytes in zip(outputs, before, after, memory, strict=True):
        what = f"{what} ({started:.1f} CPU-seconds to start, {megabytes:.0f} MB)"
        report(what, (events.height - STARTER) / (ended - started), "Quix Streams", peer)


def cpu_seconds_at(worker, events):
    while worker.metric("events_total") != events:
        assert worker.process.poll() is None, worker.log
        time.sleep(1)
    return worker.metric("process_cpu_seconds_total")


def latency(site, model, events):
    """Ten times a second an event has a new label, which raises an alert. The relay passes on those events."""
    size = int(RATE * TICK)
    index = pl.int_range(pl.len())
    probe = pl.format("probe-{}!", index // size)
    events = events.head(RATE * SECONDS).with_columns(
        label=pl.when(index % (10 * size) == 0).then(probe).otherwise("label")
    )
    batches = [messages(part) for part in events.iter_slices(size)]

    worker = site.worker("--model", model, "--lateness", "0s", "--forecast-every", "never")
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


def main():
    parts = {"throughput": throughput, "latency": latency}
    events = fleet_events(LEARNED + EVENTS, LABELS, KEYS)
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch) / "broker") as broker:
        log, model = Path(scratch) / "log.parquet", Path(scratch) / "model"
        write_events(log, events.head(LEARNED), dated=True)
        foreshock("fit", log, "--model", "pgem", "--out", model)
        # This compiles what scoring needs, which a deployment pays for once.
        write_events(log, events.slice(LEARNED, 20_000), dated=True)
        foreshock("run", log, "--model", model, "--shards", 2, "--out", Path(scratch) / "out")
        for part in chosen(parts):
            with closing(Site(broker, Path(scratch) / part)) as site:
                site.create(site.events, PARTITIONS)
                parts[part](site, model, events[LEARNED:])


if __name__ == "__main__":
    main()
