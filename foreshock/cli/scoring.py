"""The command that holds a run against known incidents."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foreshock.basics.durations import SECOND, describe_duration, describe_time
from foreshock.basics.text import counted, in_sentence
from foreshock.cli.console import print_lines, print_table
from foreshock.cli.options import Settings, command, required

if TYPE_CHECKING:
    from foreshock.streams.training.scoring import Score

commands = typer.Typer()

_MOST_LISTED = 15
_ENOUGH = 0.9
"""The share of incidents from which a few more are not worth advice, and which a lower budget must keep."""


@command(commands, "score")
def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of a run.")], settings: Settings
) -> None:
    """Hold a run's pages against your own list of incidents, beside the best single rule."""
    from foreshock.connectors.reading import read_incidents
    from foreshock.connectors.store import Store
    from foreshock.streams.training.scoring import Truth, has_dates, score_run

    known = read_incidents(required(settings.incidents, "--incidents"), settings, dated := has_dates(folder))
    excused = read_incidents(settings.excuse, settings, dated) if settings.excuse else known.clear()
    found = score_run(folder, Truth(known, excused, settings.grace), settings, Store(settings.store or folder))
    if settings.as_json:
        print(json.dumps(asdict(found)))
        return

    def when(t: float) -> str:
        return describe_time(round(t * SECOND), dated is not False, settings.timezone)

    misses = [
        (when(each["t"]), each["key"] or "any", "In an open page: " * each["joined"] + (each["alert"] or "none"))
        for each in found.misses
    ]
    _list(("Missed", "Key", "Strongest alert in it"), misses)
    _list(("False page", "What it said"), [(when(each["t"]), each["message"]) for each in found.false_pages])
    print_lines([*_totals(found), *_advice(found, settings)])


def _list(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print_table(header, rows[-_MOST_LISTED:])
        print_lines(
            [f"These are the latest of {len(rows):,}; --json has them all."] * (len(rows) > _MOST_LISTED) + [""]
        )


def _totals(found: "Score") -> Iterator[str]:
    delay = "" if found.delay is None else f" The median delay is {describe_duration(found.delay * SECOND)}."
    yield f"Caught {found.caught:,} of {counted(found.incidents, 'incident')}, and missed {found.missed:,}.{delay}"
    if found.left_out:
        yield f"Left out {counted(found.left_out, 'incident')} in the warm-up or outside the log."
    yield f"False pages: {found.false:,} of {found.pages:,}." + f" Excused: {found.excused:,}." * bool(found.excused)
    if rule := found.rule:
        what = in_sentence(rule["label"]) if rule["label"] else "any error"
        yield (
            f"The best single rule, chosen in hindsight, is to page on {what}: {rule['caught']:,} caught, and "
            f"{rule['false']:,} of {counted(rule['pages'], 'page')} false."
        )


def _advice(found: "Score", settings: Settings) -> Iterator[str]:
    """Misses come first: a lower budget is suggested only where most incidents are caught, and stay so."""
    from foreshock.streams.training.scoring import merit

    rule, total = found.rule, found.incidents
    if not total:
        yield "No incident is left to score. Check the table's time zone, or give the run a shorter --warmup."
        return
    is_new = rule and rule["label"] and not rule["in_force"] and rule["caught"] > found.caught
    if rule and is_new and merit(rule["caught"], rule["false"], total) > merit(found.caught, found.false, total):
        yield "That rule does better. Add it to --rules, or give the run --incidents to learn such rules."
    if found.caught < _ENOUGH * total:
        if joined := sum(miss["joined"] for miss in found.misses):
            yield f"Misses whose alert joined a page that was open already: {joined:,}."
        if alerted := sum(bool(miss["alert"]) for miss in found.misses) - joined:
            yield f"Misses that had an alert but no page: {alerted:,}. A higher --false-alarms would page on more."
        if unseen := found.missed - alerted - joined:
            late = "" if settings.grace else " If tickets are opened late, give --grace."
            yield f"Misses with no alert at all: {unseen:,}. Look in the log at those times for a rule.{late}"
    keeping = [each for each in found.fewer if each["caught"] >= _ENOUGH * found.caught and each["false"] < found.false]
    if keeping and 2 * found.caught >= total:
        least = keeping[-1]
        yield (
            f"With {least['times']:.2g} times the --false-alarms, about {least['caught']:,} would be caught, and "
            f"{least['false']:,} false."
        )
