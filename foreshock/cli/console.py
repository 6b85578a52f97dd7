"""Progress and notes on standard error."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Column, Table

from foreshock.basics.progress import SILENT, Feedback
from foreshock.basics.text import printable

# Markup is off because keys and labels pass through here.
errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
results = Console(markup=False, emoji=False, highlight=False)


def note(text: str) -> None:
    logging.getLogger("foreshock").info("%s", text)


NOTES = Feedback(SILENT.progress, note)
"""For services, which have no progress to show."""


def print_lines(lines: Iterable[str]) -> None:
    results.print("\n".join(map(printable, lines)), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    results.print(table)


@contextmanager
def terminal_feedback() -> Iterator[Feedback]:
    """One progress bar that names the current stage, drawn only on a terminal."""
    if not errors.is_terminal:
        yield NOTES
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield Feedback(lambda stage, share: bar.update(task, description=printable(stage), completed=share), note)
