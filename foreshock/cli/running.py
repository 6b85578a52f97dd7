"""Commands that stream files."""

import typer

commands = typer.Typer()
