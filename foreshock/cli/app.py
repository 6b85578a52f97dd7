"""The `foreshock` command: its subcommands, and how errors become exit statuses."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from foreshock.basics.errors import ForeshockError, InputError
from foreshock.cli.logs import start_logging

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)

for module in (
    "running",
    "modelling",
    "backtesting",
    "inspecting",
    "graphs",
    "kafka",
    "serving",
    "operating",
    "muting",
    "handing_over",
    "outboxes",
    "scoring",
):
    app.add_typer(import_module(f"foreshock.cli.{module}").commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"foreshock {version('foreshock')}")
        raise typer.Exit


@app.callback()
def _foreshock(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Alerts, forecasts, failure risk and dependency graphs from logs of (key, label, time) events."""


def main() -> None:
    # Imports make a million lasting objects, which the default threshold would scan again and again.
    gc.set_threshold(50_000)
    # So would the interpreter as it ends, several times, only to free what the system is about to.
    atexit.register(gc.freeze)
    # Our matrices are small, and on a busy machine spinning threads make them ten times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_logging("text")
    try:
        app(prog_name="foreshock")
    except ForeshockError as error:
        logging.getLogger("foreshock").error("%s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        logging.getLogger("foreshock").error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        sys.exit(1)
