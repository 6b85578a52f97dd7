"""Failure risk beside plain boosted trees on each label's time since last seen, and what a round costs."""

import time
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl

from benchmarks.harness import DATA
from foreshock.connectors.reading import open_log
from foreshock.demo.fleet import simulate_fleet
from foreshock.durations import DAY, HOUR, SECOND
from foreshock.events import EVENTS
from foreshock.records import merge
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, EventBatch, RiskRequest, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.risk.accuracy import Outcomes
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import matching
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log

SEPTEMBER_2015 = 1_441_065_600 * SECOND
# Log, target, horizon, interval, and where the test begins if not after 60% of the events.
PUBLIC = [
    *(("azure_pdm", "failure_*", horizon, "12h", SEPTEMBER_2015) for horizon in ("24h", "48h", "168h")),
    ("gpu_cluster_faults", "Hardware*", "7d", "1d", None),
    ("usgs_quakes_2018", "M[45]*", "24h", "6h", None),
    ("pcic_18v_wireless", "10", "24h", "6h", None),
]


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
    processor, batch = Processor(settings), EventBatch(events, fitted.model.basis.dated)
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


def plain_trees(past, targets, settings, cut):
    """LightGBM as it comes, trained on the very rounds that it is then asked about, but earlier."""
    log, (horizon,), every = past.log, settings.horizon, settings.risk_interval
    rounds = np.arange(log.times.min() // every + 1, (cut - horizon) // every) * every
    keys, times = np.repeat(np.arange(log.sequences), len(rounds)), np.tile(rounds, log.sequences)
    keys, times = keys[times >= log.starts[keys]], times[times >= log.starts[keys]]
    examples = lightgbm.Dataset(ages(past, keys, times), past.waits(targets, keys, times) <= horizon)
    return lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, examples)


def compare(name, events, dated, target, horizon, every, cut):
    # Learned risks do not depend on the model of intensities, so the quickest will do.
    settings = make_settings(model="poisson", target=target, horizon=horizon, risk_every=every, forecast_every="never")
    cut, end = cut or events["time"][int(0.6 * events.height)], events["time"][-1] - settings.horizon[0]
    fitted = train(build_log(events.filter(pl.col("time") < cut), settings, dated), settings)
    processor = warmed(fitted, settings, events, cut)
    risks, past = records(processor, Watermark(end + 1)).risks, Past.of(build_log(events, settings, dated), settings)
    (keys, times), targets = places_of(risks, events), matching(past.log.names, target)[past.log.labels]
    outcomes = Outcomes(keys, times, past.waits(targets, keys, times), settings.horizon[0])
    chances = risks["p"].to_numpy()
    theirs = plain_trees(past, targets, settings, cut).predict(ages(past, keys, times), num_threads=1)
    figures = "average precision {average_precision:.3f}, Brier {brier:.4f}"
    print(
        f"{name}, {target} within {horizon}: {figures.format(**outcomes.accuracy(chances))}; "
        f"plain trees: {figures.format(**outcomes.accuracy(theirs))}; "
        f"mean risk {chances.mean():.3f}, came true {outcomes.followed.mean():.3f}",
        flush=True,
    )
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


def check_counts(events, horizon="6h"):
    """Whether the intervals of expected counts hold what then came."""
    settings, cut = make_settings(count_over=horizon), events["time"][int(0.6 * events.height)]
    fitted = train(build_log(events.filter(pl.col("time") < cut), settings, True), settings)
    processor, past = warmed(fitted, settings, events, cut), Past.of(build_log(events, settings, True), settings)
    started = time.process_time()
    forecasts, cost = records(processor, Watermark(cut + 2 * DAY)).forecasts, time.process_time() - started
    inside, expected, came = [], 0, 0
    for (label,), its in forecasts.explode("counts").unnest("counts").group_by("label"):
        keys, times = places_of(its, events)
        counts = past.within(past.log.labels == past.log.names.index(label), keys, times, times + settings.count_over)
        inside += ((its["p10"].to_numpy() <= counts) & (counts <= its["p90"].to_numpy())).tolist()
        expected, came = expected + its["mean"].sum(), came + counts.sum()
    print(
        f"pumps, counts over {horizon}: {np.mean(inside):.1%} within p10 to p90, {expected / came:.2f} expected for "
        f"each that came, {1000 * cost / forecasts.height:.1f} CPU-ms for each of {forecasts.height:,} forecasts"
    )


def main():
    pumps = simulate_fleet()[0]
    time_a_round("pumps", pumps, *compare("pumps", pumps, True, "trip", "1h", "15m", None))
    check_counts(pumps)
    compare("wear", wearing_fleet(), False, "failure", "48h", "12h", 150 * DAY)
    for name, target, horizon, every, cut in PUBLIC if DATA else ():
        with open_log([str(DATA / name / "events.csv.gz")], make_settings()) as source:
            events, dated = source.slice(0, source.count), source.clock.dated
        learned = compare(name, events, dated, target, horizon, every, cut)
        if horizon == "48h":
            time_a_round(name, events, *learned)


if __name__ == "__main__":
    main()
