"""What reading costs, beside polars reading the same file, and how time and memory grow with the log.

python -m benchmarks.reading [EVENTS]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import foreshock, measure, report
from foreshock.connectors.reading import MessageDecoder, open_log
from foreshock.settings import make_settings

PIECE = 250_000


def pieces(count):
    """10,000 keys and 50 labels, with epoch seconds to three decimals."""
    random = np.random.default_rng(0)
    for start in range(0, count, PIECE):
        size = min(PIECE, count - start)
        yield pl.select(
            key="unit-" + pl.Series(random.integers(10_000, size=size)).cast(pl.String),
            label="label_" + pl.Series(random.integers(50, size=size)).cast(pl.String),
            time=(1.7e12 + 50 * np.arange(start, start + size) + random.integers(50, size=size)) / 1000,
        )


def write(folder, count):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    folder, events = Path(folder), pl.concat(pieces(int(count)))
    instants = (pl.col("time") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
    events.write_csv(folder / "ordered.csv")
    events.head(len(events) // 10).write_csv(folder / "tenth.csv")
    events.sample(fraction=1, shuffle=True, seed=0).write_csv(folder / "shuffled.csv")
    events.with_columns(instants).write_csv(
        folder / "iso-quoted.csv", quote_style="always", datetime_format="%FT%T%.3fZ"
    )
    events.with_columns(instants).write_parquet(folder / "ordered.parquet")
    events.write_ndjson(folder / "ordered.jsonl")


def read(path):
    started = time.process_time()
    with open_log([path], make_settings()) as log:
        count = sum(len(log.slice(start, 65_536)) for start in range(0, log.count, 65_536))
    print(count / (time.process_time() - started))


def read_with_polars(path):
    """Into memory, unchecked, with a float for a time: the least that reading can cost."""
    started = time.process_time()
    readers = {".csv": lambda path: pl.read_csv(path, try_parse_dates=True), ".jsonl": pl.read_ndjson}
    events = readers.get(Path(path).suffix, pl.read_parquet)(path)
    count = len(events if events["time"].is_sorted() else events.sort("time", maintain_order=True))
    print(count / (time.process_time() - started))


def compare_messages(batch):
    values = next(pieces(100_000)).write_ndjson().encode().splitlines()
    decoder, started = MessageDecoder(make_settings()), time.process_time()
    for start in range(0, len(values), batch):
        decoder.decode(values[start : start + batch], "events", range(start, start + batch))
    ours, started = time.process_time() - started, time.process_time()
    for value in values:
        json.loads(value)
    report(
        f"messages in batches of {batch}",
        len(values) / ours,
        "json.loads",
        len(values) / (time.process_time() - started),
    )


def step(function, *arguments):
    return measure(sys.executable, "-m", "benchmarks.reading", function.__name__, *arguments)


def whole_runs(folder):
    """With one warm-up for both sizes. The first run only compiles."""
    options = "--model", "poisson", "--warmup", "2h", "--forecast-every", "never"
    for number, name in enumerate(["tenth.csv", "tenth.csv", "ordered.csv"]):
        cost = foreshock("run", Path(folder, name), "--out", Path(folder, f"out-{number}"), *options)
        if number:
            print(f"run on {name}: {cost.cpu_seconds:.1f} CPU-seconds, peak memory {cost.peak_megabytes:.0f} MB")


def main(count=5_000_000):
    with tempfile.TemporaryDirectory() as folder:
        step(write, folder, count)
        for name in ("tenth.csv", "ordered.csv", "shuffled.csv", "iso-quoted.csv", "ordered.parquet", "ordered.jsonl"):
            ours, theirs = step(read, Path(folder, name)), step(read_with_polars, Path(folder, name))
            report(name, float(ours.output), "polars", float(theirs.output))
            print(f"  peak memory {ours.peak_megabytes:.0f} MB; polars {theirs.peak_megabytes:.0f} MB")
        whole_runs(folder)
    for batch in (100, 50_000):
        compare_messages(batch)


if __name__ == "__main__":
    steps = {function.__name__: function for function in (write, read, read_with_polars)}
    if sys.argv[1:] and sys.argv[1] in steps:
        steps[sys.argv[1]](*sys.argv[2:])
    else:
        main(*map(int, sys.argv[1:]))
