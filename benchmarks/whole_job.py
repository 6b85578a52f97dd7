"""`foreshock run` as a user meets it: with defaults on real logs beside River, from a cold start, and as logs grow.

python -m benchmarks.whole_job [real] [start] [growth]
"""

import json
import os
import shutil
from statistics import geometric_mean
from unittest.mock import patch

from benchmarks.graphical import WARM_UPS, fleet
from benchmarks.harness import DATA, foreshock, least, run_in_a_folder
from benchmarks.scoring import river_seconds, table, workload
from foreshock.connectors.reading import write_events
from foreshock.settings import flag

USUAL = {"events": 200_000, "keys": 500, "labels": 20}


def run(out, log, *options):
    shutil.rmtree(out, ignore_errors=True)
    return foreshock("run", log, "--out", out, *options).cpu_seconds


def real(folder):
    """The saved model is the one that the default run has just learned."""
    print("| Log | Events | Defaults | Ratio to River | Saved model | Ratio to River |\n|---|--:|--:|--:|--:|--:|")
    learning, saved = zip(*(_against_river(folder / name, name) for name in WARM_UPS), strict=True)
    print(f"| Geometric mean | | | {geometric_mean(learning):.2f} | | {geometric_mean(saved):.2f} |")


def _against_river(folder, name):
    job = DATA / name / "events.csv.gz", *(part for key, value in WARM_UPS[name].items() for part in (flag(key), value))
    river, learning, saved = least(
        lambda: river_seconds(1),
        lambda: run(folder / "learned", *job),
        lambda: run(folder / "saved", *job, "--model", next((folder / "learned/models").iterdir())),
        rounds=2,
    )
    events = json.loads((folder / "saved/summary.json").read_text())["events"]
    ratios = events * river / learning, events * river / saved
    print(f"| `{name}` | {events:,} | {learning:.1f} | {ratios[0]:.2f} | {saved:.1f} | {ratios[1]:.2f} |", flush=True)
    shutil.rmtree(folder)
    return ratios


def start(folder):
    log, model = workload(folder, keys=100, events=2_000)
    helping, running = least(
        lambda: foreshock("--help").cpu_seconds, lambda: run(folder / "out", log, "--model", model)
    )
    print(f"--help: {helping:.2f} CPU-seconds; a run of 2,000 events with a saved model: {running:.1f}", flush=True)
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "compiled")):
        demos = [foreshock("demo", "--out", folder / name) for name in ("first", "later")]
    for unit, field in ("CPU-seconds", "cpu_seconds"), ("seconds", "wall_seconds"):
        first, later = (getattr(demo, field) for demo in demos)
        print(f"The first demo: {first:.0f} {unit}; a later one: {later:.0f}; ratio {first / later:.1f}")


def growth(folder):
    def cost(**size):
        write_events(log := folder / "log.csv", table(fleet(**USUAL | size)[0]), dated=False)
        return run(folder / "out", log)

    usual = min(cost(), cost())  # The first may compile.
    print(f"{USUAL}: {usual:.1f} CPU-seconds", flush=True)
    for what, size in USUAL.items():
        print(f"Ten times the {what}: {cost(**{what: 10 * size}) / usual:.1f} times that", flush=True)


PARTS = ({"real": real} if DATA else {}) | {"start": start, "growth": growth}


if __name__ == "__main__":
    run_in_a_folder(PARTS)
