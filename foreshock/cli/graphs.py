"""Commands that print and question dependency graphs."""

import typer

commands = typer.Typer()
