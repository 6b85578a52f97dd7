"""Trouble that spans keys, planted in public logs, beside plain counting; and what the fleet stage costs.

python -m benchmarks.fleet [outage|rise|dark|taxi|sessions|cost|scale...]
"""

import json
import resource
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import DATA, chosen, cpu_seconds, foreshock, least
from foreshock.basics.durations import SECOND
from foreshock.basics.hashing import hash_texts
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import LINKS, NO_FLEET, Fleet
from foreshock.settings import make_settings
from foreshock.streams.alerting.alert_records import CHANGES
from foreshock.streams.engine.fleet_stage import NO_CHANGES, FleetStage, Report, Setup
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from foreshock.streams.volumes.profile import ALL

DAY, HOUR = 86_400, 3_600


def read(name, table="events"):
    return pl.read_csv(DATA / name / f"{table}.csv.gz", infer_schema=False)


def events_of(name):
    return read(name).select("key", "label", pl.col("time").cast(pl.Float64))


def run(events, known, *options):
    """What `score` says of a run, and its alerts and situations."""
    with tempfile.TemporaryDirectory() as place:
        out = Path(place)
        events.sort("time", maintain_order=True).write_csv(out / "log.csv")
        pl.DataFrame(known, ["start", "end"], orient="row").write_csv(out / "known.csv")
        foreshock("run", out / "log.csv", "--out", out, "--forecast-every", "never", *options)
        score = json.loads(foreshock("score", out, "--incidents", out / "known.csv", "--json").output)
        return score, *(
            pl.read_ndjson(out / f"{name}.jsonl", infer_schema_length=None) for name in ("alerts", "situations")
        )


def counting(events, width, cut, known, keys=False):
    """Page when a bin has more events than any in the warm-up, or fewer keys than 3 in 4 of the hour before had."""
    bins = events.group_by(bin=pl.col("time") // width).agg(n=pl.col("key").n_unique() if keys else pl.len())
    counts = np.bincount((bins["bin"] - (first := bins["bin"].min())).cast(pl.Int64), bins["n"])
    ends = (first + np.arange(len(counts)) + 1) * width
    usual = pl.Series(counts).rolling_median(HOUR // width).shift(1).fill_null(0).to_numpy()
    odd = counts < 0.75 * usual if keys else counts > counts[ends <= cut].max()
    pages = ends[odd & ~np.roll(odd, 1) & (ends > cut)]
    inside = pages[(pages >= known[0]) & (pages <= known[1])]
    delay = minutes(inside[0] - known[0] if len(inside) else None)
    return f"{len(inside)} pages, after {delay}; {len(pages) - len(inside)} others"


def minutes(seconds):
    return "never" if seconds is None else f"{seconds / 60:.1f} min"


def compare(what, events, cut, known, baseline, *options):
    score, alerts, situations = run(events, [known], "--warmup", int(cut), *options)
    pages = situations.filter(pl.col("t").is_between(*known), status="firing").height
    print(
        f"{what}: {pages} pages, after {minutes(score['delay'])}; {score['pages'] - pages} others. Counting: {baseline}"
    )
    return alerts, situations


def outage():
    for seed in range(3):
        _outage(np.random.default_rng(seed))


def _outage(rng):
    events, links = events_of("pcic_24v_microwave"), defaultdict(set)
    for a, b in read("pcic_24v_microwave", "topology").iter_rows():
        links[a].add(b)
        links[b].add(a)
    origin, start = (
        rng.choice(sorted(sorted(links), key=lambda key: len(links[key]))[-10:]),
        rng.integers(4 * DAY, 5 * DAY),
    )
    hops, queue = {origin: 0}, [origin]
    for key in queue:
        for other in sorted(links[key] - hops.keys()):
            hops[other] = hops[key] + 1
            queue.append(other)
    labels = [label for label, _ in Counter(events["label"]).most_common()][6:9]
    planted = [
        (key, labels[n % 3], start + 15.0 * hops[key] + (n and rng.integers(300)))
        for key in queue[:60]
        for n in range(18)
    ]
    events, known = pl.concat([events, pl.DataFrame(planted, events.schema, orient="row")]), (start, start + 900)
    topology = "--topology", DATA / "pcic_24v_microwave" / "topology.csv.gz"
    _, situations = compare(
        "An outage over 60 devices", events, 3 * DAY, known, counting(events, 300, 3 * DAY, known), *topology
    )
    largest = situations.filter(pl.col("t").is_between(start, start + 1_800)).sort("size").row(-1, named=True)
    print(f"  The largest has {largest['size']} keys, and names {largest['origin'][0]['key']}; it began at {origin}.")


def rise():
    events, rng, known = events_of("pcic_24v_microwave"), np.random.default_rng(0), (5 * DAY + 1_000, 5 * DAY + 2_800)
    keys, label = events["key"].unique().sort(), events["label"].mode()[0]
    planted = pl.DataFrame({"key": keys, "label": label, "time": rng.integers(*known, len(keys)).astype(np.float64)})
    events = pl.concat([events, planted])
    baseline = counting(events.filter(label=label), 600, 3 * DAY, known)
    compare("One alarm more on every device", events, 3 * DAY, known, baseline)


def dark():
    events, start = events_of("hdfs_hosts"), 1_226_379_600
    hosts, cut = events["key"].unique().sort().sample(60, seed=0), events["time"].median()
    events = events.filter(~(pl.col("key").is_in(hosts.implode()) & pl.col("time").is_between(start, start + HOUR)))
    known = start, start + HOUR
    alerts, _ = compare("60 of 203 hosts go dark", events, cut, known, counting(events, 900, cut, known, keys=True))
    drops = alerts.filter(pl.col("t").is_between(*known), kind="drop", group="*", status="firing")["t"]
    print(f"  The fleet's drop comes after {minutes(drops[0] - start if len(drops) else None)}.")


def taxi():
    rng, counts = np.random.default_rng(0), read("nab_taxi", "counts").cast(pl.Int64)
    rides = rng.binomial(counts["count"], 0.001)
    times = np.repeat(counts["time"].to_numpy(), rides) + rng.uniform(0, 1_800, rides.sum()).round(3)
    known = read("nab_taxi", "incidents").select("start", "end").cast(pl.Int64).rows()
    for budget in "0.1/d", "0.03/d":
        score, *_ = run(pl.DataFrame({"key": "city", "label": "ride", "time": times}), known, "--false-alarms", budget)
        print(f"Taxi rides at {budget}: {score['caught']} of {len(known)}, with {score['false']} false pages")
    hours = np.bincount(((times - times.min()) // HOUR).astype(np.int64))
    cut, ends = int(0.3 * len(hours)), times.min() + HOUR * (np.arange(len(hours)) + 1)
    usual = np.array([np.median(hours[:cut][hour::168]) for hour in range(168)])[np.arange(len(hours)) % 168]
    for deviations in 3.5, 4, 4.5:
        odd = np.abs(hours - usual) > deviations * np.sqrt(usual + 1)
        pages = ends[cut:][(odd & ~np.roll(odd, 1))[cut:]]
        inside = [(pages >= start) & (pages <= end) for start, end in known]
        print(
            f"  Each hour's median, at {deviations}: {sum(map(any, inside))}, with {(~np.any(inside, 0)).sum()} false"
        )


def sessions():
    for warmup in 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7:
        _sessions(warmup)


def _sessions(warmup):
    events = read("hdfs_2pct").select("key", "label", "time")
    past, bad = events.head(int(warmup * events.height)), set(read("hdfs_2pct", "anomalies").filter(anomaly="1")["key"])
    later = events.filter(~pl.col("key").is_in(past["key"].implode()))
    _, alerts, _ = run(events, [(2e9, 2e9)], "--ties", "ordered", "--warmup", f"{warmup:.0%}", "--false-alarms", 0.005)
    had = dict(past.group_by("label").agg(pl.col("key").n_unique() / past["key"].n_unique()).rows())
    ended, seen = Counter(past.group_by("key").agg(pl.last("label"))["label"]), Counter(past["label"])
    tables = {
        key: -min(*(had.get(label, 0) for label in labels), ended[labels[-1]] / max(seen[labels[-1]], 1))
        for key, labels in later.group_by("key").agg("label").rows()
    }
    ours = dict.fromkeys(tables, 0.0) | dict(alerts.group_by("key").agg(pl.max("score")).rows())
    for name, scores in ("Foreshock", ours), ("two count tables", tables):
        found = ({key for key in tables if scores[key] >= level} for level in set(scores.values()))
        best = max(2 * len(keys & bad) / (len(keys) + len(bad & tables.keys())) for keys in found)
        print(f"HDFS blocks after {warmup:.0%}, {name}: best F1 {best:.3f}")


def simulated(keys, count, seed):
    rng = np.random.default_rng(seed)
    columns = {"key": rng.integers(keys, size=count), "label": rng.integers(30, size=count)}
    times = np.sort(rng.integers(0, 7 * DAY * 1_000, count)) * (SECOND // 1_000)
    return pl.DataFrame(columns).cast(pl.String).with_columns(time=pl.Series(times))


def cost():
    settings, past, events = make_settings(model="pgem"), simulated(5_000, 600_000, 1), simulated(5_000, 600_000, 2)
    storm = simulated(5_000, 2_000_000, 3).head(600_000)
    pairs = [(str(key), str((key + step) % 5_000)) for key in range(5_000) for step in (-1, 1)]
    ring = Fleet(NO_FLEET.keys, pl.DataFrame(pairs, LINKS, orient="row"))
    alone, linked = (train(build_log(with_context(past, f), settings, False), settings) for f in (NO_FLEET, ring))

    def stream(fitted, fleet, with_stage=True, events=events):
        processor, stage = Processor(settings), FleetStage(settings, 1, lambda _: fitted, lambda _: fleet)
        inputs = [FleetChange(fleet), Activation(fitted)]
        for part in events.iter_slices(65_536):
            inputs += EventBatch(with_context(part, fleet), False), Watermark(part["time"][-1])
        return [with_stage and stage.apply(output.report) for output in processor.apply(*inputs)]

    ways = [(alone, NO_FLEET, False), (alone, NO_FLEET), (linked, ring)]
    ways += [(*ways[0], storm), (*ways[1], True, storm)]
    costs = least(*(lambda way=way: cpu_seconds(lambda: stream(*way))[0] for way in ways))
    bare, whole, context, bare_in_storm, in_storm = costs
    print(
        f"The fleet stage: {whole / bare:.2f} times the CPU without it ({1e6 * bare / events.height:.2f} µs an event)"
    )
    print(f"While every key runs at over three times its rate: {in_storm / bare_in_storm:.2f} times")
    print(f"With two context events for each event: {context / whole:.2f} times the CPU without them")


def scale():
    settings, keys = make_settings(model="poisson"), pl.int_range(1_000_000, eager=True).cast(pl.String)
    groups = "rack=" + (pl.int_range(1_000_000, eager=True) // 100).cast(pl.String)
    fleet = Fleet(pl.DataFrame({"key": keys, "since": 0, "until": 2**61, "rack": groups}), NO_FLEET.links)
    fitted = train(build_log(CodedEvents.of(simulated(2_000, 100_000, 1)), settings, False), settings)
    stage, setup = (
        FleetStage(settings, 1, lambda _: fitted, lambda _: fleet),
        Setup(fitted.version, fleet.version, False),
    )
    width, columns, rng = fitted.volumes.width, fitted.volumes.columns, np.random.default_rng(0)

    def bucket(number):
        """A quarter of the keys have an event."""
        subjects = np.r_[np.zeros(250_000, np.int64), 1 + rng.integers(10_000, size=250_000)]
        cells, counts = np.unique(
            2 * np.r_[subjects * columns + ALL, subjects * columns + rng.integers(ALL + 1, columns, len(subjects))],
            return_counts=True,
        )
        return Report(0, (number + 1) * width + 1, setup, NO_CHANGES, np.c_[np.full(len(cells), number), cells, counts])

    for number in range(20):
        stage.apply(bucket(number))
    reports = [bucket(number) for number in range(20, 30)]
    seconds, _ = cpu_seconds(lambda: [stage.apply(report) for report in reports])
    print(f"A million keys in 10,000 groups: {seconds / 2.5:.2f} µs an event")
    struck, now = keys[:100_000], 30 * width + 2
    same = dict.fromkeys(CHANGES) | {"status": "firing", "kind": "silence", "severity": "warning", "message": "-"}
    same |= {"level": 0, "score": 20.0, "fewer": True, "asked": False}
    changes = pl.DataFrame(
        same | {"incident": struck, "key": struck, "key_hash": hash_texts(struck), "time": now, "onset": now}
    )
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report = Report(0, now + 1, setup, changes.select(CHANGES.names()).cast(CHANGES), reports[0].counts[:0])
    seconds, records = cpu_seconds(lambda: stage.apply(report))
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    held = records.situations.group_by("situation").agg(pl.max("size"))["size"].to_list()
    print(f"100,000 keys at once: situations of {held} keys, {seconds:.1f} s, {grown:.0f} MB more")


def main():
    parts = {"cost": cost, "scale": scale}
    parts |= {part.__name__: part for part in (outage, rise, dark, taxi, sessions)} if DATA else {}
    for name in chosen(parts):
        parts[name]()


if __name__ == "__main__":
    main()
