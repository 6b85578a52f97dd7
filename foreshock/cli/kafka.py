"""Commands that run on Kafka."""

import typer

commands = typer.Typer()
