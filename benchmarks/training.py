"""What a training costs, with its gate and calibration: the first one as a log grows, and a retraining beside it.

python -m benchmarks.training [growth] [steady] [real]
"""

import resource
import shutil
from functools import partial

from benchmarks.graphical import WARM_UPS, fleet
from benchmarks.harness import DATA, cpu_seconds, foreshock, run_in_a_folder
from benchmarks.scoring import table
from foreshock.connectors.reading import open_log, write_events
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.models.derived.likelihood import likelihood
from foreshock.settings import flag, make_settings
from foreshock.streams.store.registry import Registry
from foreshock.streams.training.attempt import Job
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import read_log
from foreshock.streams.training.scheduling import live_schedule
from foreshock.streams.training.trainer import Trainer
from foreshock.streams.training.window import Window


def simulated(folder, events):
    write_events(path := folder / "log.parquet", table(fleet(events, 50, 2_000)[0]), dated=False)
    return path


def growth(folder):
    settings = make_settings()
    train(fleet(5_000, 5, 10)[0], settings)  # compiles
    print("| Events | Reading | Training | Passes |\n|--:|--:|--:|--:|")
    for events in (250_000, 1_000_000, 2_000_000, 5_000_000):
        with open_log([str(simulated(folder, events))], settings) as source:
            reading, log = cpu_seconds(partial(read_log, source, settings))
            training, fitted = cpu_seconds(partial(train, log, settings))
            one_pass = cpu_seconds(partial(likelihood, fitted.model, log))[0] / log.coverage
            print(f"| {source.count:,} | {reading:.1f} | {training:.1f} | {training / one_pass:.0f} |", flush=True)


def compare(folder, name, path, **options):
    """The trainer's own process learns from the first 30% of a log's snapshots, and then retrains on the first 60%."""
    flags = (part for key, value in options.items() for part in (flag(key), value))
    out, quiet = folder / name, ("--forecast-every", "never")
    foreshock("run", path, "--out", out, *quiet, "--snapshot-every", "9999d", *flags)
    for part in ("models", "serving"):
        shutil.rmtree(out / part)
    settings, store = make_settings(neural_forecasts="never", **options), Store(out)
    times = Window.read(Snapshots(store), -(2**62), 2**62).events.times
    ends = [int(times[int(share * len(times))]) for share in (0.3, 0.6)]
    trainer, costs = Trainer(Registry(store), settings, live_schedule(settings)), []
    for trigger, until in zip(("warm-up", "schedule"), ends, strict=True):
        before = _children_seconds()
        trainer.start(Job(trigger, until, ends[0] - int(times[0])))
        result = trainer.wait()
        costs.append(_children_seconds() - before)
    outcome = f"{result.outcome}, {result.detail.partition(':')[0]}"
    print(f"| {name} | {costs[0]:.1f} | {costs[1]:.1f} | {costs[1] / costs[0]:.2f} | {outcome} |", flush=True)


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def steady(folder):
    for events in (300_000, 3_000_000):
        compare(folder, f"{events:,} simulated events", simulated(folder, events))


def real(folder):
    for name, options in WARM_UPS.items():
        compare(folder, name, DATA / name / "events.csv.gz", **options)


PARTS = {"growth": growth, "steady": steady} | ({"real": real} if DATA else {})


if __name__ == "__main__":
    run_in_a_folder(PARTS)
