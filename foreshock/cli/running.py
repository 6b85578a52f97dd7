"""Commands that stream files."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from foreshock.basics.durations import MINUTE
from foreshock.basics.errors import ForeshockError, InputError
from foreshock.cli.console import NOTES, note, terminal_feedback
from foreshock.cli.options import Settings, command, required
from foreshock.cli.signals import stop_requests
from foreshock.cli.summaries import print_planted, print_summary

commands = typer.Typer()

_MOST_IMPORTS = "foreshock.streams.runners.embedded.pipeline"
_Watched = tuple[int, int, int] | None
_Planted = Sequence[dict[str, Any]]
_Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SOURCE]...", help="Files, globs, or - for standard input. For a listener, its history."),
]


@command(commands, "demo")
def demo(settings: Settings) -> None:
    """Run the whole job on a simulated fleet with planted incidents. Results go to --out, or foreshock-demo."""
    from foreshock.connectors.reading import write_events
    from foreshock.demo.fleet import DAYS, OUTAGE, PUMPS, WARMUP_DAYS, describe_fleet, simulate_fleet
    from foreshock.demo.marking import mark
    from foreshock.settings import make_settings
    from foreshock.settings.serving import Serving
    from foreshock.streams.runners.embedded.folder import make_folder

    out = settings.out or Path("foreshock-demo")
    events, planted = simulate_fleet(settings.seed)
    note(f"A simulated fleet: {PUMPS} pumps for {DAYS} days, with {len(planted)} incidents planted in it.")
    # The demo's options are its own: only those of the page come from the user.
    serving = {name: value for name, value in settings.written.items() if name in Serving.model_fields}
    files = {"key_table": out / "simulated-pumps.csv", "topology": out / "simulated-pipes.csv"}
    job = make_settings(warmup=f"{WARMUP_DAYS}d", false_alarms="1/d", target="trip", horizon="1h", **serving)
    job = job.changed(group="site", **files)
    make_folder(out)
    for table, path in zip(describe_fleet(), files.values(), strict=True):
        table.write_csv(path)
    log = out / f"simulated-fleet-{settings.seed}.csv"
    if not log.exists():
        write_events(log, events, dated=True)
    outage = next(plant for plant in planted if plant.kind == OUTAGE)
    watched = outage.time - 45 * MINUTE, outage.time + outage.length + 90 * MINUTE, 2 * MINUTE
    if settings.serve:
        note("Open the page now. Once the model is learned, an outage plays at two minutes a second.")
    _run([str(log)], out, job, lambda: mark(planted, out), watched if settings.serve else None)


@command(commands, "run")
def run(settings: Settings, sources: _Sources = None) -> None:
    """Learn from the start of a log, then stream the rest. Alerts, forecasts and a report go to --out."""
    if not sources and (settings.follow or not settings.listens):
        raise InputError("name a file to read" + ("" if settings.follow else ", or give --listen or --listen-syslog"))
    _run(sources or [], required(settings.out, "--out"), settings, lambda: ())


def _run(
    sources: list[str], out: Path, settings: Settings, find_planted: Callable[[], _Planted], watched: _Watched = None
) -> None:
    _import_libraries()
    from foreshock.cli.compiling_ahead import compiling_ahead
    from foreshock.connectors.sinks.parquet import write_parquet
    from foreshock.connectors.store import Store
    from foreshock.web.report import write_report
    from foreshock.web.server import serving

    store, live = Store(settings.store or out), settings.follow or settings.listens
    with compiling_ahead(), serving(store, settings, NOTES) as served:
        summary = _go_live(sources, out, settings) if live else _finish(sources, out, settings, watched)
        planted = find_planted()
        write_report(out, store, summary, planted)
        if settings.parquet:
            write_parquet(out)
        print_planted(planted)
        print_summary(summary, out)
        if served and not live:
            note("The page is still being served. Press Ctrl-C to stop.")
            with stop_requests() as stop:
                stop.wait()


def _import_libraries() -> None:
    """What imports make lasts, so the collector need never look at it. That is a tenth of the time to start."""
    if _MOST_IMPORTS not in sys.modules:
        gc.disable()
        import_module(_MOST_IMPORTS)
        gc.freeze()
        gc.enable()


def _finish(sources: list[str], out: Path, settings: Settings, watched: _Watched) -> dict[str, Any]:
    from foreshock.connectors.reading import open_log
    from foreshock.connectors.sinks import RECEIVERS
    from foreshock.streams.runners.embedded.finite import AT_ONCE, Playback, run_finite

    if not settings.deliver_old and any(getattr(settings, kind) for kind in RECEIVERS):
        note("Nothing is sent from a finished log. To send it all, give --deliver-old and a new --out.")
        settings = settings.changed(**dict.fromkeys(RECEIVERS, ()))
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source:
        summary = run_finite(source, out, settings, feedback, stop_requests, Playback(*watched) if watched else AT_ONCE)
    if summary is None:
        raise ForeshockError("stopped before the end; the same command resumes from here")
    return summary


def _go_live(sources: list[str], out: Path, settings: Settings) -> dict[str, Any]:
    from foreshock.streams.runners.embedded.live import run_live

    with stop_requests() as stop:
        return run_live(sources, out, settings, NOTES, stop)
