"""The whole `foreshock run` process with a saved pgem model, beside River's HalfSpaceTrees.

python -m benchmarks.scoring [speed] [limits] [cores] [scaling] [archiving] [pauses]
"""

import json
import os
import shutil
from contextlib import closing
from functools import partial

import numpy as np
import polars as pl

from benchmarks.graphical import draw, true_model
from benchmarks.harness import cpu_seconds, foreshock, least, measure, peer_python, report, run_in_a_folder
from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import FOREVER
from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.reading import Cursor, open_log, write_events
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.models.log import Batch
from foreshock.models.tallying import Tallying, new_sums
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation, EventBatch, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.store.model_folders import load_model, save_model
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard
from foreshock.streams.training.fitting import train
from foreshock.streams.training.scheduling import finite_schedule

EVENTS = 5_000_000
QUIET = "--forecast-every", "never"


def table(log):
    names = pl.Series(log.names).gather(log.labels)
    events = pl.DataFrame({"key": log.rows, "label": names, "time": log.times})
    return events.with_columns(key="unit-" + pl.col("key").cast(pl.String)).sort("time")


def inputs(events):
    for part in events.iter_slices(65_536):
        yield from (EventBatch(CodedEvents.of(part), dated=True), Watermark(part["time"][-1]))


def workload(folder, labels=50, keys=10_000, events=EVENTS):
    """A CSV file, and a model fitted on other events of the same world."""
    log, model, world = folder / f"{labels}-{keys}-{events}.csv", folder / f"model-{labels}", true_model(labels)[0]
    if not model.exists():
        save_model(train(draw(world, 1_000_000, 2_000), make_settings(model="pgem")), model)
    if not log.exists():
        write_events(log, table(draw(world, events, keys)), dated=False)  # as seconds since the epoch
    return log, model


def run(folder, log, model, *options):
    shutil.rmtree(folder / "out", ignore_errors=True)
    return foreshock("run", log, "--model", model, "--out", folder / "out", *options)


def river_seconds(events):
    """What River takes for so many."""
    peer = peer_python("river", "river"), "benchmarks/peers/river_trees.py", "speed"
    return events / json.loads(measure(*peer).output)


def speed(folder):
    run(folder, *workload(folder, keys=100, events=2_000), "--forecast-every", "event")  # compiles
    job = folder, *workload(folder)
    river, alerts, forecasts = least(
        lambda: river_seconds(EVENTS),
        lambda: run(*job, *QUIET).cpu_seconds,
        lambda: run(*job, "--forecast-every", "event").cpu_seconds,
    )
    report("Alerts only", EVENTS / alerts, "River", EVENTS / river)
    report("With a forecast for each event", EVENTS / forecasts, "River", EVENTS / river)


def limits(folder, events=1_000_000):
    """Parts that no run can do without, each alone and as it is written today."""
    (log, saved), sample = workload(folder), table(draw(true_model(50)[0], events, 10_000))
    fitted, settings = load_model(saved), make_settings(forecast_every="event")
    model, coded = fitted.model, CodedEvents.of(sample)
    codes = np.array([model.basis.names.index(name) for name in coded.label_names.texts])
    batch, everything = Batch(coded.keys, codes[coded.labels], coded.times).plain(), np.ones(len(coded), np.bool_)
    states = model.advance(model.new_state(10_000), batch, everything).kept
    outputs = Processor(settings).apply(Activation(fitted), *inputs(sample))
    forecasts = [each.records.forecasts for each in outputs]

    def read():
        with open_log([str(log)], settings) as source, closing(Cursor(source, 0, settings.batch_size)) as cursor:
            while cursor.position < source.count:
                cursor.take(before=FOREVER)

    def score():
        model.advance(model.new_state(10_000), batch, None, Tallying(everything, 0, new_sums(model.tallies)))

    def hand_over():
        for _ in range(0, len(coded), settings.batch_size):
            np.ones((3, settings.batch_size)).sum()

    def write():
        with (folder / "forecasts.jsonl").open("wb", buffering=0) as file:
            for each in forecasts:
                each.write_ndjson(file)

    tiny = folder, *workload(folder, keys=100, events=2_000), *QUIET
    ways = {
        "River": lambda: river_seconds(1),
        "Starting": lambda: run(*tiny).cpu_seconds / EVENTS,
        "Reading the CSV": lambda: cpu_seconds(read)[0] / EVENTS,
        "Scoring and learning": lambda: cpu_seconds(score)[0] / len(coded),
        "Writing the scores down and reading them": lambda: cpu_seconds(hand_over)[0] / len(coded),
        "Forecasting": lambda: cpu_seconds(lambda: model.forecast(states, np.ones(len(states)), 5))[0] / len(coded),
        "Writing forecasts as JSON": lambda: cpu_seconds(write)[0] / len(coded),
    }
    for name, cost in zip(ways, costs := least(*ways.values()), strict=True):
        print(f"{name}: {cost * 1e9:,.0f} ns an event, {cost / costs[0]:.2%} of River's time", flush=True)


def cores(folder):
    """By the wall clock, so the machine must be idle."""
    job, usable = (folder, *workload(folder)), os.sched_getaffinity(0)

    def wall(count, *options):
        os.sched_setaffinity(0, sorted(usable)[:count])  # The run inherits it.
        try:
            return run(*job, *options).wall_seconds
        finally:
            os.sched_setaffinity(0, usable)

    for what, options in {"Alerts only": QUIET, "With forecasts": ("--forecast-every", "event")}.items():
        ways = partial(wall, 1, *options), partial(wall, 2, *options), partial(wall, 2, *options, "--shards", 2)
        one, two, sharded = (EVENTS / seconds for seconds in least(*ways))
        report(f"{what}, two cores", two, "one core", one, "events a second")
        report(f"{what}, two shards on two cores", sharded, "one shard on two cores", two, "events a second")
        report(f"{what}, two shards on two cores", sharded, "one shard on one core", one, "events a second")


def scaling(folder):
    def cost(**world):
        return run(folder, *workload(folder, **world), *QUIET).cpu_seconds / EVENTS * 1e9

    usual, wide, many = least(cost, partial(cost, labels=1_000), partial(cost, keys=1_000_000))
    report("1,000 labels", wide, "50 labels", usual, "ns an event")
    report("A million keys", many, "10,000 keys", usual, "ns an event")


def archiving(folder):
    """One shard on events in memory, so that reading does not dilute the share."""
    fitted, events = (
        load_model(workload(folder, keys=100, events=2_000)[1]),
        table(draw(true_model(50)[0], 2_000_000, 10_000)),
    )
    store = Store(folder / "archived")
    Registry(store).add(fitted)

    def stream(**options):
        settings = make_settings(forecast_every="never", **options)
        shard = Shard(settings, finite_schedule(settings), store, 0, 1)
        list(shard.apply(Activation(fitted), *inputs(events)))
        shard.archive.cut()

    unarchived = partial(stream, snapshot_every="never")
    archived, plain = least(lambda: cpu_seconds(stream)[0], lambda: cpu_seconds(unarchived)[0])
    report("Scoring and archiving", events.height / archived, "scoring alone", events.height / plain)


def pauses(folder, keys=100_000):
    model, settings = workload(folder, keys=100, events=2_000)[1], make_settings(forecast_every="never")
    fitted, events = load_model(model), table(draw(true_model(50)[0], 40 * keys, keys))
    other = train(draw(true_model(50)[0], 100_000, 200), make_settings(model="pgem"))
    processor, checkpoints = Processor(settings), Checkpoints(Store(folder), "benchmark")
    list(processor.apply(Activation(fitted), *inputs(events)))
    print(f"State: {processor.states.nbytes / processor.states.columns.capacity:,.0f} bytes a key")

    def recover():
        list((fresh := Processor(settings)).apply(Activation(fitted)))
        restore(fresh, checkpoints.load())

    steps = {
        "Checkpoint": lambda: checkpoints.save(1, state_of(processor)),
        "Recovery": recover,
        "Swap": lambda: list(processor.apply(Activation(other))),
    }
    for name, step in steps.items():
        print(f"{name} of {keys:,} keys: {cpu_seconds(step)[0]:.2f} CPU-seconds")


PARTS = {"speed": speed, "limits": limits, "cores": cores, "scaling": scaling, "archiving": archiving, "pauses": pauses}


if __name__ == "__main__":
    run_in_a_folder(PARTS)
