"""The count feed: its accuracy on public logs beside statsforecast, and what a round and an answer cost.

python -m benchmarks.counts [accuracy] [cost]
"""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import foreshock
from benchmarks import harness
from benchmarks.harness import DATA, ROOT, chosen, cpu_seconds, measure, peer_python
from foreshock.basics.durations import HOUR, SECOND, parse_duration

LEVELS = np.array([0.1, 0.5, 0.9])
NEW_YORK = "--timezone", "America/New_York"
LOGS = [
    # The log, the horizon, the windows in its season, and options.
    ("nyc_flights", "3h", 56, NEW_YORK),
    ("montco_911", "6h", 28, NEW_YORK),
    ("lanl_system20", "1d", 7, ()),
    ("hdfs_hosts", "10m", 1, ()),
    ("pcic_18v_wireless", "6h", 4, ()),
    ("cern_converters", "7d", 1, ()),
    ("usgs_quakes_2018", "3h", 8, ()),
    ("azure_pdm", "1d", 15, ()),
]
VIEWS = {"fleet": [], "labels": ["label"], "keys": ["key"]}


def pinball(counts, quantiles):
    miss = counts[..., None] - quantiles
    return np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean()


def peer_loss(table, means, first):
    """With the intervals that did best before the scored part: negative binomial, or from each series' own errors."""
    past, (steps, places) = slice(first // 2, first), np.unique(np.round(np.log(means + 1e-3), 2), return_inverse=True)

    def negative_binomial(flat, growing):
        extra = flat + growing * (rounded := np.exp(steps)[:, None])
        return stats.nbinom.ppf(LEVELS, rounded / extra, 1 / (1 + extra))[places]

    ways = [lambda spread=spread: negative_binomial(*spread) for spread in product((0.01, 1, 5, 25), (0, 0.02, 0.2, 2))]
    errors = np.quantile((table - means)[past], LEVELS, axis=0).T
    ways.append(lambda: (means[..., None] + errors).round().clip(0))
    return pinball(table[first:], min(ways, key=lambda way: pinball(table[past], way()[past]))()[first:])


def contest(name, horizon, season, options, folder):
    """For each view: our loss over the best peer's, that peer, our bias and our coverage."""
    source, width = DATA / name / "events.csv.gz", parse_duration(horizon)
    events = foreshock.read_events(source).frame.cast({"time": pl.Int64})
    start, half = events["time"][0] // width, (events["time"][-1] - events["time"][0]) // 2
    events = events.with_columns(row=((pl.col("time") - 1) // width - start).clip(0))
    rows, first = events["row"].max(), (events["time"][0] + half) // width - start + 1
    options += "--count-over", horizon, "--warmup", f"{half // SECOND}s", "--forecast-every", "never"
    harness.foreshock("run", source, "--out", folder / "out", *options)
    made = pl.read_ndjson(folder / "out" / "counts.jsonl", infer_schema_length=None)
    made = made.with_columns(row=(pl.col("t") * SECOND / width).round().cast(pl.Int64) - start).filter(
        pl.col("row") < rows
    )
    tables, ours = {}, {}
    for view, by in VIEWS.items():
        series = events.select(*by, one=pl.lit(1)).unique(maintain_order=True).with_row_index("column")
        counted, its = (
            table.with_columns(one=pl.lit(1)).join(series, [*by, "one"])
            for table in (
                events.filter(pl.col("row") < rows),
                made.filter(
                    pl.col("label").is_null() != (view == "labels"), (pl.col("key") != "*") == (view == "keys")
                ),
            )
        )
        tables[view], ours[view] = np.zeros((rows, series.height)), np.zeros((rows, series.height, 4))
        np.add.at(tables[view], (counted["row"].to_numpy(), counted["column"].to_numpy()), 1)
        ours[view][its["row"].to_numpy(), its["column"].to_numpy()] = its.select("p10", "p50", "p90", "mean").to_numpy()
    np.savez(folder / "tables.npz", **tables)
    script = ROOT / "benchmarks" / "peers" / "statsforecast_counts.py"
    measure(peer_python("statsforecast", "statsforecast"), script, folder / "tables.npz", season, folder / "peers.npz")
    peers = np.load(folder / "peers.npz")
    for view, table in tables.items():
        theirs, peer = min((peer_loss(table, peers[each], first), each) for each in peers if each.startswith(view))
        counts, (p10, _, p90, mean) = table[first:], np.moveaxis(ours[view][first:], 2, 0)
        held = np.mean((p10 <= counts) & (counts <= p90))
        yield (
            view,
            pinball(counts, ours[view][first:, :, :3]) / theirs,
            peer.split()[1],
            mean.sum() / counts.sum(),
            held,
        )


def accuracy():
    ratios = []
    for name, horizon, season, options in LOGS if DATA else ():
        with tempfile.TemporaryDirectory() as folder:
            for view, ratio, peer, bias, held in contest(name, horizon, season, options, Path(folder)):
                print(
                    f"{name}, {horizon}, {view}: {ratio:.2f} of {peer}'s loss, bias {bias:.2f}, held {held:.0%}",
                    flush=True,
                )
                ratios.append(ratio)
    if ratios:
        print(f"Geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.2f}")


def fleet(keys, labels, labels_a_key, events_an_hour, hours, start=0):
    """Each key has its own few of the labels."""
    rng, size = np.random.default_rng(start), keys * events_an_hour * hours
    owners = rng.integers(keys, size=size)
    columns = {"key": owners, "label": (owners + rng.integers(labels_a_key, size=size)) % labels}
    times = pl.Series(np.sort(rng.integers(start * HOUR + 1, (start + hours) * HOUR, size))).cast(pl.Datetime("ns"))
    return foreshock.read_events(pl.DataFrame(columns).cast(pl.String).with_columns(time=times))


def cost(keys=10_000, labels=50, hours=12):
    """A round is what an hour of the stream costs with the feed, less what it costs without."""
    model = foreshock.fit(fleet(200, labels, labels, 10, 48), "pgem")
    foreshock.Monitor(model, count_over="1h").feed(fleet(200, labels, labels, 10, 3))  # loads the compiled code
    for labels_a_key in 5, labels:
        history, later = (fleet(keys, labels, labels_a_key, 10, *span) for span in ((hours,), (2, hours)))
        costs = {}
        for options in {}, {"count_over": "1h"}:
            monitor = foreshock.Monitor(model, history, forecast_every="never", lateness="0s", **options)
            costs[bool(options)], records = cpu_seconds(partial(monitor.feed, later))
        rounds, (track,) = records.counts["t"].n_unique(), monitor._processor.count_rounds.feed.tracks.values()
        print(
            f"{keys:,} keys, each with {labels_a_key} of {labels} labels: "
            f"a round of {records.counts.height // rounds:,} records takes {(costs[True] - costs[False]) / rounds:.2f} "
            f"CPU-seconds, beside {costs[False] / rounds:.2f} to score that hour; "
            f"the state is {(track.series.nbytes + track.heads.nbytes) / 1e6:.0f} MB"
        )
        questions = {
            "a key": ("7", "1h"),
            "the fleet": ("*", "1h"),
            "what if": ("7", "1h", ["3"]),
            "over 10m": ("7", "10m"),
        }
        for what, question in questions.items():
            taken = cpu_seconds(partial(monitor.forecast, *question), repeats=5)[0]
            print(f"  On demand, {what}: {1000 * taken:.0f} CPU-ms", flush=True)


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "cost": cost}
    for part in chosen(parts):
        parts[part]()
