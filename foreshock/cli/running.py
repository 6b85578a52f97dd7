"""Commands that stream files."""

from pathlib import Path
from typing import Any

import typer

from foreshock.cli.console import note, results, terminal_feedback
from foreshock.cli.options import Sources, required, with_options
from foreshock.cli.signals import stop_requests
from foreshock.errors import ForeshockError
from foreshock.settings import Settings
from foreshock.settings.delivery import Delivery
from foreshock.settings.fitting import Fitting
from foreshock.settings.reading import Reading
from foreshock.settings.retraining import Retraining
from foreshock.settings.risk import Risk
from foreshock.settings.running import Running
from foreshock.settings.serving import Serving
from foreshock.text import printable

commands = typer.Typer()


@commands.command()
@with_options("out", "follow", Reading, Fitting, Running, Risk, Retraining, Delivery, Serving)
def run(sources: Sources, settings: Settings) -> None:
    """Learn from the start of a log, then stream the rest: alerts, forecasts and a report go to --out."""
    _run(sources, required(settings.out, "--out"), settings)


def _run(sources: list[str], out: Path, settings: Settings) -> None:
    from foreshock.connectors.reading import open_log
    from foreshock.connectors.store import Store
    from foreshock.streams.embedded.finite import run_finite
    from foreshock.web.report import write_report

    store = Store(settings.store or out)
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source, stop_requests() as stop:
        summary = run_finite(source, out, settings, feedback, stop)
    if summary is None:
        raise ForeshockError("stopped before the end; the same command resumes from here")
    write_report(out, store, summary)
    print(summary)
