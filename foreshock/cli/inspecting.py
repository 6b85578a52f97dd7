"""Commands that look at a source."""

import typer

commands = typer.Typer()
