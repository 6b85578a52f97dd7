"""What the pages cost: the share of a run that goes to feeding them, and how quickly the API answers."""

import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from threading import Event
from unittest.mock import patch

import numpy as np
import polars as pl

from foreshock.basics.durations import DAY, SECOND
from foreshock.basics.progress import SILENT
from foreshock.connectors.reading import open_log, write_events
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.settings import make_settings
from foreshock.streams.runners.embedded.finite import run_finite
from foreshock.streams.store.model_folders import save_model
from foreshock.streams.store.overview import Overview
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from foreshock.web.deployment import DeploymentView
from foreshock.web.report import write_report
from foreshock.web.routes import QUESTIONS

EVENTS, LABELS = 4_000_000, 50


def simulate(events: int, keys: int, days: float) -> pl.DataFrame:
    """Half the events come at random, and each is followed within a minute by the next label."""
    rng, half = np.random.default_rng(0), events // 2
    owners, labels = rng.integers(keys, size=half), 2 * rng.integers(LABELS // 2, size=half)
    times = 20_000 * DAY + rng.integers(int(days * DAY), size=half)
    later = times + rng.integers(60 * SECOND, size=half)
    table = pl.DataFrame(
        {"key": np.r_[owners, owners], "label": np.r_[labels, labels + 1], "time": np.r_[times, later]}
    )
    return table.with_columns(key=pl.format("unit-{}", "key"), label=pl.format("code-{}", "label")).sort("time")


def run(folder: Path, model: Path, events: int, keys: int) -> Counter[str]:
    """CPU-seconds of the whole run, and of the parts that are for the pages."""
    spent: Counter[str] = Counter()

    def timed(name, function):
        def call(*arguments, **named):
            # One timed call may make another, which must not count twice.
            started, before = time.process_time(), spent[name]
            result = function(*arguments, **named)
            spent[name] = before + time.process_time() - started
            return result

        return call

    def whole():
        settings = make_settings(model=str(model), forecast_every="never", alert_on="code-0")
        with open_log([str(folder / "log.parquet")], settings, SILENT) as source:
            summary = run_finite(source, folder / "out", settings, SILENT, lambda: nullcontext(Event()))
        spent["incidents"] = summary["alerts"]
        timed("report", write_report)(folder / "out", Store(folder / "out"), summary)

    folder.mkdir()
    write_events(folder / "log.parquet", simulate(events, keys, days=events / keys / 100), dated=True)
    methods = "see_events", "see_records", "publish", "_aggregate"
    with patch.multiple(Overview, **{name: timed("overview", getattr(Overview, name)) for name in methods}):
        timed("whole", whole)()
    return spent


def answer_times(store: Store) -> str:
    """With nothing reused but the model."""
    deployment, spent = DeploymentView(store, reuse=0), {}
    deployment.graph()
    situations = deployment.fleet.situations()
    widest = max(situations["open"] + situations["resolved"], key=lambda situation: situation["size"])
    queries = {"key": {"name": "unit-7"}, "situation": {"id": widest["situation"]}, "group": {"name": "*"}}
    asked = [(route, queries.get(route, {})) for route in QUESTIONS]
    for route, query in [*asked, ("keys", {"q": "Unit-77"}), ("incidents", {"q": "unit-77"})]:
        deployment.published.forget()
        started = time.process_time()
        QUESTIONS[route](deployment, query)
        spent[route + " searched" * ("q" in query)] = time.process_time() - started
    return ", ".join(f"{route} {1000 * seconds:.0f}" for route, seconds in spent.items())


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, settings = Path(name), make_settings(model="pgem")
        save_model(
            train(build_log(CodedEvents.of(simulate(100_000, 200, days=5)), settings, dated=True), settings),
            folder / "model",
        )
        run(folder / "compiling", folder / "model", 20_000, 40)
        keys = 1_000_000
        spent = run(folder / str(keys), folder / "model", EVENTS, keys)
        shares = (f"{part} {spent[part]:.2f} ({spent[part] / spent['whole']:.1%})" for part in ("overview", "report"))
        print(f"{keys:,} keys and {spent['incidents']:,} incidents")
        print(f"  CPU-seconds: run {spent['whole']:.1f}, of which {', '.join(shares)}")
        print(f"  API, CPU-milliseconds: {answer_times(Store(folder / str(keys) / 'out'))}", flush=True)


if __name__ == "__main__":
    main()
