"""Finds a table's header among its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from foreshock.connectors.reading import limits
from foreshock.connectors.reading.columns import has_columns
from foreshock.settings.reading import Layout

_VALUE = re.compile(r"[-+0-9][-+0-9.,:/ TZ]*|.*[0-9]:[0-9]{2}\b.*|.*[0-9][-/.][0-9]{1,2}[-/.][0-9].*")
"""A number, a date or a time."""

Row = Sequence[str]


class Header(NamedTuple):
    body: int
    """The first row after it."""
    columns: list[str]
    """One that has no name is called like `column_3`."""
    written: bool = True

    def place(self, unit: str, number: int) -> str:
        return f"header in {unit} {number}" if self.written else "no header"


def named_header(rows: Sequence[Row], layout: Layout) -> Header | None:
    """The first row that has the wanted columns."""
    found = (index for index, row in enumerate(rows[: limits.HEADER_SEARCH]) if has_columns(row, layout))
    return None if (index := next(found, None)) is None else _header(rows, index)


def likely_header(rows: Sequence[Row]) -> Header | None:
    """The first row that is as full as the table's rows usually are. Titles and notes above it are shorter.

    If that row holds values as the next one does, the header is the row before, with a name left out, or there is none.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    counts = Counter(filter(None, filled))
    if (usual := max(counts, key=lambda size: (counts[size], size), default=None)) is None:
        return None
    first = next(index for index, size in enumerate(filled) if size >= usual)
    row, following = rows[first], rows[min(first + 1, len(rows) - 1)]
    # Numbers from 0 up are what pandas writes for columns that have no names.
    if not _values(row) & _values(following) or [*row] == [str(place) for place in range(len(row))]:
        return _header(rows, first)
    before = next((index for index in reversed(range(first)) if filled[index]), None)
    if before is not None and filled[before] >= max(2, usual - 2) and not _values(rows[before]):
        return _header(rows, before)
    return Header(first, _names([""] * len(row)), written=False)


def _header(rows: Sequence[Row], index: int) -> Header:
    names, body = [cell.strip() for cell in rows[index]], [row for row in rows[index + 1 :] if any(row)]
    longer = [row for row in body if len(row) == len(names) + 1 and row[-1].strip()]
    if len(longer) > max(len(body) / 2, 1):
        if [row[0] for row in longer[:2]] in (["1", "2"], ["0", "1"]):
            names.insert(0, "")  # R gives its row numbers no cell in the header.
        elif not all(row[-1].strip().isdecimal() for row in longer):
            names.append("")  # Digits alone would be what follows a decimal comma.
    return Header(index + 1, _names(names))


def _names(cells: Row) -> list[str]:
    return [cell or f"column_{place}" for place, cell in enumerate(cells, 1)]


def _values(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if _VALUE.fullmatch(cell.strip()[:64])}
