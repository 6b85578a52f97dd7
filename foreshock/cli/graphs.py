"""Commands that print and question dependency graphs."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from foreshock.cli.graph_formats import Drawing, write_graph
from foreshock.cli.options import SavedModel, with_options
from foreshock.errors import InputError
from foreshock.settings import Settings

if TYPE_CHECKING:
    from foreshock.models.contract import Edge

commands = typer.Typer()


@commands.command()
@with_options("format", "all")
def graph(model: SavedModel, settings: Settings) -> None:
    """Print which labels change the rate of which, as a saved model has learned it."""
    _print_edges(*_saved_edges(model), settings)


def _saved_edges(folder: str) -> tuple[Sequence[str], list["Edge"]]:
    from foreshock.streams.fitted import load_model

    model = load_model(folder).model
    if (edges := model.edges()) is None:
        raise InputError(f"the model {model.name} has no graph; use `foreshock discover`, or fit with --model auto")
    return model.basis.names, edges


def _print_edges(labels: Sequence[str], edges: list["Edge"], settings: Settings) -> None:
    from foreshock.models.contract import Edge

    shown = sorted((e for e in edges if e.selected or settings.all), key=lambda e: (not e.selected, -e.score))
    write_graph(Drawing(labels, Edge._fields[2:], shown), settings.format, sys.stdout)
