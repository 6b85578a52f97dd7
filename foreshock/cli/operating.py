"""Commands that operate a deployment."""

import typer

commands = typer.Typer()
