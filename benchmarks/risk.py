"""Failure risk beside an analyst's boosted trees, and what a round costs.

python -m benchmarks.risk [real_failures|public|simulated|large_fleet...]
"""

import time
import tracemalloc
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl

import foreshock
from benchmarks.harness import DATA, chosen, cpu_seconds
from foreshock.basics.durations import DAY, HOUR, SECOND
from foreshock.basics.progress import SILENT
from foreshock.connectors.reading import open_log
from foreshock.demo.fleet import simulate_fleet
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import EVENTS
from foreshock.domain.fleet import SERVICE, Fleet
from foreshock.domain.records import merge
from foreshock.models.log import Batch
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, RiskRequest, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.risk.accuracy import Outcomes, average_precision
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import matching
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from foreshock.streams.training.risk_fitting import with_risks

SEPTEMBER_2015 = 1_441_065_600 * SECOND
# Log, target, horizon, interval, and where the test begins if not after 60% of the events.
PUBLIC = [
    *(("azure_pdm", "failure_*", horizon, "12h", SEPTEMBER_2015) for horizon in ("24h", "48h", "168h")),
    ("gpu_cluster_faults", "Hardware*", "7d", "1d", None),
    ("usgs_quakes_2018", "M[45]*", "24h", "6h", None),
    ("pcic_18v_wireless", "10", "24h", "6h", None),
]
FLEETS = {
    "titan_gpus": ("2018-01-01", "90d", "30d", ["blade", "cabinet"]),
    "alibaba_ssds": ("2019-05-01", "14d", "7d", ["rack", "room"]),
}


def wearing_fleet(keys=150, days=240):
    """Warnings come faster as a part wears, among hourly readings. Parts last from 10 to 100 days."""
    rng, rows = np.random.default_rng(0), []
    for key in range(keys):
        ends = np.cumsum(rng.uniform(10, 100, 30))
        warnings = np.r_[rng.uniform(0, days, days // 2), np.repeat(ends, 12) - rng.exponential(2, 12 * len(ends))]
        for label, times in [("reading", rng.uniform(0, days, 24 * days)), ("warning", warnings), ("failure", ends)]:
            seconds = (times[(times > 0) & (times < days)] * 86400).astype(np.int64)
            rows.append(pl.DataFrame({"key": f"unit-{key}", "label": label, "time": seconds * SECOND}, EVENTS))
    return pl.concat(rows).sort("time")


def records(processor, *inputs):
    return merge([output.records for output in processor.apply(*inputs)])


def warmed(fitted, settings, events, cut):
    processor, batch = Processor(settings), EventBatch(CodedEvents.of(events), fitted.model.basis.dated)
    records(processor, Activation(fitted, quiet=True), batch, Watermark(cut), Activation(fitted))
    return processor


def places_of(table, events):
    """The sequence and time of each record."""
    keys = events["key"].unique().sort().search_sorted(table["key"]).to_numpy().astype(np.int64)
    return keys, (table["t"] * 1000).ceil().cast(pl.Int64).to_numpy() * (SECOND // 1000)


def ages(past, keys, times):
    log, places = past.log, past.places(keys, times)
    columns = []
    for label in range(len(log.names)):
        events = np.r_[-1, np.flatnonzero(log.labels == label)]
        latest = events[np.searchsorted(events, places) - 1]
        columns.append(np.where(latest >= log.offsets[keys], (times - log.times[latest]) / SECOND, np.nan))
    return np.column_stack(columns)


def with_intensities(model):
    """As `ages`, and then the model's intensity of each label."""

    def features(past, keys, times):
        log, state = past.log, model.new_state(past.log.sequences)
        codes = np.array(
            [model.basis.names.index(n) if n in model.basis.names else model.basis.unknown for n in log.names]
        )
        kept = model.advance(
            state, Batch(log.rows, codes[log.labels], log.times), np.ones(len(log.times), np.bool_)
        ).kept
        return np.c_[ages(past, keys, times), model.intensities(kept[past.places(keys, times) - 1], times + 1)]

    return features


def plain_trees(past, targets, settings, cut, features=ages):
    """LightGBM as it comes, trained on the very rounds that it is then asked about, but earlier."""
    log, (horizon,), every = past.log, settings.horizon, settings.risk_interval
    rounds = np.arange(log.times.min() // every + 1, (cut - horizon) // every) * every
    keys, times = np.repeat(np.arange(log.sequences), len(rounds)), np.tile(rounds, log.sequences)
    keys, times = keys[times >= log.starts[keys]], times[times >= log.starts[keys]]
    examples = lightgbm.Dataset(features(past, keys, times), past.waits(targets, keys, times) <= horizon)
    return lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, examples)


def compare(name, events, dated, target, horizon, every, cut):
    # Learned risks do not depend on the model of intensities, so the quickest will do.
    settings = make_settings(model="poisson", target=target, horizon=horizon, risk_every=every, forecast_every="never")
    cut, end = cut or events["time"][int(0.6 * events.height)], events["time"][-1] - settings.horizon[0]
    fitted = train(build_log(CodedEvents.of(events.filter(pl.col("time") < cut)), settings, dated), settings)
    processor = warmed(fitted, settings, events, cut)
    risks, past = (
        records(processor, Watermark(end + 1)).risks,
        Past.of(build_log(CodedEvents.of(events), settings, dated), settings),
    )
    (keys, times), targets = places_of(risks, events), matching(past.log.names, target)[past.log.labels]
    outcomes = Outcomes(keys, times, waits := past.waits(targets, keys, times), settings.horizon[0], waits)
    chances = risks["p"].to_numpy()
    theirs = plain_trees(past, targets, settings, cut).predict(ages(past, keys, times), num_threads=1)
    figures = "average precision {average_precision:.3f}, Brier {brier:.4f}"
    print(
        f"{name}, {target} within {horizon}: {figures.format(**outcomes.accuracy(chances))}; "
        f"plain trees: {figures.format(**outcomes.accuracy(theirs))}; "
        f"mean risk {chances.mean():.3f}, came true {outcomes.followed.mean():.3f}",
        flush=True,
    )
    model = train(
        build_log(CodedEvents.of(events.filter(pl.col("time") < cut)), settings, dated), make_settings(model="pgem")
    ).model
    more = with_intensities(model)
    informed = plain_trees(past, targets, settings, cut, more).predict(more(past, keys, times), num_threads=1)
    print(f"  plain trees with pgem's intensities too: {figures.format(**outcomes.accuracy(informed))}")
    return fitted, settings, cut


def time_a_round(name, events, fitted, settings, cut, keys=10_000):
    """On copies of the log's keys, each as it stood an hour earlier than the one before."""
    copies = range(keys // events["key"].n_unique())
    fleet = pl.concat(
        events.with_columns(pl.col("key") + f"/{copy}", pl.col("time") + copy * HOUR)
        .filter(pl.col("time") < cut)
        .group_by("key")
        .tail(60)
        for copy in copies
    ).select(list(EVENTS))
    for how, model in ("learned", fitted), ("simulated", replace(fitted, risks={})):
        processor = warmed(model, settings, fleet, cut)
        costs = []
        for _ in range(2):
            started = time.process_time()
            risks = records(processor, RiskRequest(cut)).risks
            costs.append(time.process_time() - started)
        print(f"{name}, a {how} round of {risks.height:,} keys: {min(costs):.2f} CPU-seconds", flush=True)


def real_failures():
    for name, (warmup, horizon, every, groups) in FLEETS.items():
        options = {"target": "fail_*", "horizon": horizon, "risk_every": every, "warmup": warmup, "group": groups}
        events = foreshock.read_events(DATA / name / "events.csv.gz")
        options |= {"key_table": DATA / name / "keys.csv.gz", "retrain_every": "90d", "model": "poisson"}
        table = events.frame.cast({"time": pl.Int64}).with_columns(pl.col("time") / SECOND)
        # The SSDs' table lists only servers that fail sooner or later, so keys are scored from their first event.
        rows = foreshock.backtest(events, **options).rows.join(table.group_by("key").agg(first=pl.min("time")), "key")
        rows = rows.filter(pl.col("t") >= pl.col("first"))
        rows = rows.join(
            analysts_risks(table, pl.read_csv(options["key_table"]), make_settings(**options), rows), ["key", "t"]
        )
        found = {
            way: average_precision(rows["followed"].to_numpy(), rows[way].to_numpy())
            for way in ("p", "trees", "recency")
        }
        print(name, {way: round(value, 4) for way, value in found.items()}, rows.select("p", "followed").mean().row(0))


def analysts_risks(events, keys, settings, asked):
    """LightGBM on the key table, and on ages and counts for the key and its groups. It is refitted as often as ours."""
    horizon, every = settings.horizon[0] / SECOND, settings.risk_interval / SECOND
    rounds = np.arange(np.ceil(events["time"][0] / every) * every, asked["t"].max() + 1, every)
    grid, events = pl.DataFrame({"t": rounds}).join(keys, how="cross"), events.join(keys, "key", maintain_order="left")
    failures = events.filter(pl.col("label").str.starts_with("fail_"))

    def latest(some, by, ago):
        """How many there had been, and when the last was."""
        some = some.select(by, "time", n=pl.int_range(1, pl.len() + 1).over(by))
        moments = grid.select(by, then=pl.col("t") - ago)
        found = moments.join_asof(some, left_on="then", right_on="time", by=by, check_sortedness=False)
        return found["n"].fill_null(0).to_numpy(), (grid["t"] - found["time"]).fill_null(1e10).to_numpy()

    columns = []
    for by in "key", *settings.group:
        count, age = latest(failures, by, 0)
        columns += [age, count, *(count - latest(failures, by, n * horizon)[0] for n in (0.25, 1, 4, 16))]
    for _, some in events.sort("label", "time").group_by("label", maintain_order=True):
        columns += latest(some, "key", 0)
    columns += [grid[name].rank("dense").to_numpy() for name in keys.columns if keys[name].n_unique() <= 64]
    features, times = np.stack(columns, axis=1, dtype=np.float32), grid["t"].to_numpy()
    followed, risks = latest(failures, "key", -horizon)[0] > columns[1], np.zeros(len(times))
    options = {"objective": "binary", "learning_rate": 0.05, "min_data_in_leaf": 200, "lambda_l2": 10, "verbose": -1}
    for origin in np.arange(asked["t"].min(), rounds[-1] + 1, settings.retrain_every / SECOND):
        known, later = times + horizon <= origin, times >= origin
        trees = lightgbm.train(options | {"num_threads": 1}, lightgbm.Dataset(features[known], followed[known]))
        risks[later] = trees.predict(features[later], num_threads=1)
    return grid.select("key", "t", trees=risks, recency=-columns[0])


def large_fleet(keys=100_000):
    rng, names = np.random.default_rng(0), pl.int_range(keys, eager=True).cast(pl.String)
    racks = {"group rack": "rack=" + (pl.int_range(keys, eager=True) // 50).cast(pl.String)}
    table = pl.DataFrame({"key": names, "since": 0, "until": 2**61} | racks).cast(SERVICE)
    fleet = Fleet(table, attributes=pl.DataFrame({"make": rng.integers(5, size=keys).astype(str)}))
    failing = (keys * rng.random(10_000) ** 2).astype(np.int64)
    labels, times = ["start"] * keys + ["fail"] * 10_000, np.sort(rng.integers(365 * DAY, size=10_000))
    events = pl.DataFrame(
        {"key": pl.concat([names, names[failing]]), "label": labels, "time": np.r_[[0] * keys, times]}
    )
    settings = make_settings(model="poisson", target="fail", horizon="7d", risk_every="6h", forecast_every="never")
    log = build_log(CodedEvents.of(events), settings, True)
    fitted = train(log, make_settings(model="poisson"))
    tracemalloc.start()
    fitted = with_risks(fitted, log, settings, SILENT, fleet)
    peak, processor = tracemalloc.get_traced_memory()[1], Processor(settings)
    tracemalloc.stop()
    inputs = (
        FleetChange(fleet),
        Activation(fitted, quiet=True),
        EventBatch(CodedEvents.of(events), True),
        Watermark(365 * DAY),
    )
    records(processor, *inputs, Activation(fitted))
    seconds, _ = cpu_seconds(lambda: records(processor, RiskRequest(365 * DAY)), 2)
    print(
        f"A round of {keys:,} keys in groups: {seconds:.2f} CPU-seconds. Learning took {peak / 2**20:.0f} MB of arrays."
    )


def simulated():
    pumps = simulate_fleet()[0]
    time_a_round("pumps", pumps, *compare("pumps", pumps, True, "trip", "1h", "15m", None))
    compare("wear", wearing_fleet(), False, "failure", "48h", "12h", 150 * DAY)


def public():
    for name, target, horizon, every, cut in PUBLIC:
        with open_log([str(DATA / name / "events.csv.gz")], make_settings()) as source:
            events, dated = source.slice(0, source.count), source.clock.dated
        compare(name, events, dated, target, horizon, every, cut)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large_fleet, simulated, *((real_failures, public) if DATA else ()))}
    for part in chosen(parts):
        parts[part]()
