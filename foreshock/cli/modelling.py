"""Commands that make and use a saved model."""

import typer

commands = typer.Typer()
