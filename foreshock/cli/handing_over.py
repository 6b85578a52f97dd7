"""The command that sums up a shift."""

import typer

from foreshock.basics.errors import InputError
from foreshock.cli.options import Settings, command, required_store

commands = typer.Typer()


@command(commands, "handover")
def handover(settings: Settings) -> None:
    """Print what paged, what was done about it, what is still open and what else was unusual, as Markdown.

    Without --since it covers 12 hours, and without --until it ends at the stream's present time.
    """
    from foreshock.streams.training.scheduling import parse_time
    from foreshock.web import handover as handing
    from foreshock.web.deployment import DeploymentView

    given = {"--since": settings.since, "--until": settings.until}
    since, until = (parse_time(text, settings, option) if text else None for option, text in given.items())
    if (found := handing.handover(DeploymentView(required_store(settings)), since, until)) is None:
        raise InputError(f"{settings.store} has had no event; --store takes a deployment's store or a run's --out")
    print(handing.as_markdown(found, settings.timezone, settings.page_address), end="")
