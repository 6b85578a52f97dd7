"""Two workers and a trainer on a real broker, under steady traffic that keeps changing, with kills.

python -m benchmarks.soak [MINUTES]

One worker lives throughout, and its memory must stay flat. The other is killed and replaced every 90 seconds, and
the trainer every fourth time. It fails if an event is lost or counted twice, or if a repeated record differs.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.traffic import PARTITIONS, fleet_events, messages, send_steadily
from foreshock.connectors.store import Store
from foreshock.durations import SECOND
from foreshock.streams.store.registry import Registry
from tests.kafka.rig import Broker, Site
from tests.kafka.story import counted
from tests.services import wait_for

RATE, LABELS, KEYS = 300, 10, 300
KILL_SECONDS, DRIFT_SECONDS = 90, 240
MOST_GROWTH = 1.1
LEARNING = "--model", "pgem", "--warmup", "2h", "--retrain-every", "12h", "--retrain-window", "6h"
WORKING = *LEARNING, "--forecast-every", "event", "--session-timeout", "10s", "--checkpoint-every", "20s"


def drifting(events):
    """Every few minutes each label takes over another's part."""
    names = events["label"].unique().sort()
    turns = np.arange(events.height) // (RATE * DRIFT_SECONDS)
    return events.with_columns(label=names.gather((names.search_sorted(events["label"]) + turns) % len(names)))


def endure(site, events):
    """The lasting worker's megabytes, every five seconds, and the number of kills."""
    lasting, doomed, trainer = site.worker(*WORKING), site.worker(*WORKING), site.start("trainer", *LEARNING)
    lasting.reaches("shards", 2)
    memory, kills, started = [], 0, time.monotonic()
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send_steadily, site, map(messages, events.iter_slices(RATE)), 1)
        while not sending.done():
            time.sleep(5)
            memory.append(
                wait_for(
                    lambda: np.nan_to_num(lasting.metric("process_resident_memory_bytes")), lasting, doomed, trainer
                )
                / 2**20
            )
            if time.monotonic() - started > (kills + 1) * KILL_SECONDS:
                kills += 1
                print(f"{time.monotonic() - started:.0f} s: {memory[-1]:.0f} MB; kill {kills}", file=sys.stderr)
                doomed.kill()
                doomed = site.worker(*WORKING)
                if kills % 4 == 0:
                    trainer.kill()
                    trainer = site.start("trainer", *LEARNING)
        sending.result()
    doomed.kill()
    trainer.stop()
    lasting.reaches("shards", 4)
    # A second past the last event, the watermark has released everything.
    wait_for(lambda: time.time() - lasting.metric("watermark_delay_seconds") > events["time"][-1] / SECOND - 1, lasting)
    lasting.stop()
    return memory, kills + 1


def faults(site, events, memory):
    """What went wrong, after printing the figures."""
    registry = Registry(Store(site.store))
    changes, (taken, late) = registry.history(), counted(site)
    published = pl.DataFrame(site.published("forecasts"), infer_schema_length=None)
    forecasts = published.unique("id")
    scored = events.filter(pl.col("time") >= changes[0].judged_until).select("key", ms=pl.col("time") // 10**6)
    missing = scored.join(
        forecasts.select("key", ms=(pl.col("t") * 1000).round().cast(pl.Int64)), ["key", "ms"], "anti"
    )
    _, second, _, last = (np.median(quarter) for quarter in np.array_split(memory, 4))
    print(f"Sent {events.height:,} events; {taken:,} were counted, {late:,} of them late.")
    print(
        f"{forecasts.height:,} forecasts; {missing.height:,} missing, {published.height - forecasts.height:,} repeats."
    )
    print(f"{len(registry.attempts())} trainings; {len(changes)} models served.")
    print(f"Memory: {second:.0f} MB in the second quarter, {last:.0f} MB in the last, {max(memory):.0f} MB at most.")
    checks = {
        "events were lost or counted twice": taken != events.height,
        "forecasts are missing": missing.height > 0,
        "a repeated record differs": published.n_unique() != forecasts.height,
        "memory grew": last > MOST_GROWTH * second,
    }
    return [fault for fault, found in checks.items() if found]


def main(minutes=20):
    events = drifting(fleet_events(int(RATE * 60 * minutes), LABELS, KEYS))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch) / "broker") as broker,
        closing(Site(broker, Path(scratch))) as site,
    ):
        site.create(site.events, PARTITIONS)
        memory, kills = endure(site, events)
        print(f"{minutes:g} minutes at {RATE} events a second, with {kills} workers killed.")
        if found := faults(site, events, memory):
            sys.exit(f"Failed: {'; '.join(found)}.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
