"""Commands that find, print and question dependency graphs."""

import json
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foreshock.basics.errors import InputError
from foreshock.cli.console import note, print_lines, terminal_feedback
from foreshock.cli.graph_formats import Drawing, write_graph
from foreshock.cli.options import Settings, Sources, command

if TYPE_CHECKING:
    from foreshock.models.discovery.mixed import Graph

commands = typer.Typer()

SavedGraph = Annotated[
    str, typer.Argument(metavar="GRAPH", help="A saved model, a run's folder, or a file written by --format json.")
]


@command(commands, "discover")
def discover(sources: Sources, settings: Settings) -> None:
    """Find which labels change the rate of which, straight from a log."""
    from foreshock.connectors.reading import open_log
    from foreshock.models.discovery import discovery
    from foreshock.streams.training.fitting import fit_options
    from foreshock.streams.training.fleet_checks import fleet_of
    from foreshock.streams.training.logs import read_log

    plan = discovery.Plan(**{field.name: getattr(settings, field.name) for field in fields(discovery.Plan)})
    with terminal_feedback() as feedback, open_log(sources, settings, feedback) as source:
        log = read_log(source, settings, None, feedback, fleet_of(source, settings, feedback))
        found = discovery.discover(log, fit_options(settings, log.names, feedback), plan)
    edges = len(found.directed) + len(found.bidirected)
    note(f"Edges found: {edges:,}. Each says that a label helps to predict another, which does not prove a cause.")
    _print_graph(found, settings)


@command(commands, "graph")
def graph(saved: SavedGraph, settings: Settings) -> None:
    """Print which labels change the rate of which, as a saved model has learned it."""
    from foreshock.cli.graph_files import read_graph

    found = read_graph(saved)
    found = found.hide(settings.hide) if settings.hide else found
    _print_graph(found.maximal() if settings.maximal else found, settings)


@command(commands, "independent")
def independent(
    saved: SavedGraph,
    cause: Annotated[str, typer.Argument(metavar="CAUSE", help="A label.")],
    effect: Annotated[str, typer.Argument(metavar="EFFECT", help="A label.")],
    settings: Settings,
) -> None:
    """Ask a graph whether EFFECT's rate is independent of CAUSE's past, once the past of --given labels is known."""
    from foreshock.cli.graph_files import read_graph

    walk = read_graph(saved).connection(cause, effect, settings.given)
    given = f", given {', '.join(settings.given)}" if settings.given else ""
    if settings.as_json:
        print(json.dumps({"independent": walk is None, "walk": walk}))
    elif walk is None:
        print_lines([f"Yes: {effect} is independent of {cause}{given}."])
    else:
        print_lines([f"No: {effect} can depend on {cause}{given}, through {' '.join(walk)}"])


@command(commands, "equivalent")
def equivalent(first: SavedGraph, second: SavedGraph, settings: Settings) -> None:
    """Ask whether two graphs imply the same independences, so that no test could tell them apart."""
    from foreshock.cli.graph_files import read_graph

    graphs = read_graph(first), read_graph(second)
    if unknown := set(settings.hide).difference(*(each.labels for each in graphs)):
        raise InputError(f"neither graph has a label {min(unknown)!r}")
    one, other = (each.hide(set(settings.hide) & set(each.labels)) for each in graphs)
    same = one.equivalent(other)
    sentence = "Yes: they imply the same independences." if same else "No: a test could tell them apart."
    print(json.dumps({"equivalent": same}) if settings.as_json else sentence)


def _print_graph(found: "Graph", settings: Settings) -> None:
    from foreshock.models.causes import Edge

    evidence, blank = found.edges, (None, True, None, None, None, None)
    unscored = sorted(set(found.directed) - {(edge.cause, edge.effect) for edge in evidence})
    rows: list[tuple[Any, ...]] = [(*edge, "directed") for edge in evidence if edge.selected]
    rows += [(*pair, *blank, "directed") for pair in unscored]
    rows += [(*pair, *blank, "bidirected") for pair in found.bidirected]
    rows += [(*edge, "directed") for edge in evidence if settings.all and not edge.selected]
    write_graph(Drawing(found.labels, (*Edge._fields[2:], "kind"), rows), settings.format, sys.stdout)
