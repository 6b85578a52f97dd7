"""The command that shows a deployment from its store."""

import typer

from foreshock.cli.console import NOTES
from foreshock.cli.options import Settings, command, required_store
from foreshock.cli.signals import stop_requests

commands = typer.Typer()

_USUAL_PORT = 8750


@command(commands, "serve")
def serve(settings: Settings) -> None:
    """Serve the live page of the deployment or run in --store, at 127.0.0.1:8750 unless --serve is given."""
    from foreshock.web.server import serving

    store = required_store(settings)
    if not store.list(""):
        NOTES.note(f"There is nothing in {store.place} yet. The page fills once a run or a worker uses that store.")
    settings = settings if settings.serve else settings.changed(serve=_USUAL_PORT)
    with stop_requests() as stop, serving(store, settings, NOTES):
        stop.wait()
