"""Tables with commas, semicolons, tabs or bars."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.errors import InputError
from foreshock.connectors.reading import limits
from foreshock.connectors.reading.formats.headers import Header, likely_header, named_header
from foreshock.connectors.reading.formats.lines import has_long_line
from foreshock.connectors.reading.rows import Rows
from foreshock.settings.reading import Layout

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_OPEN_QUOTE = "a quote is opened and never closed"

csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_LENGTH))


class _Record(NamedTuple):
    start: int
    end: int
    """Its lines, as a slice."""
    cells: list[str]
    fault: str | None = None


@dataclass
class Delimited:
    separator: str
    columns: list[str]
    header_lines: int
    description: str

    def parse(self, text: str, first_line: int, wanted: list[str], final: bool) -> tuple[Rows, int, str]:
        if not has_long_line(text) and is_plainly_quoted(data := text.encode(), self.separator):
            rows = self._parse_in_bulk(data, first_line, wanted)
            return rows, len(rows.positions), ""
        lines = _split(text)
        records = list(_records(lines, self.separator, final))
        taken = records[-1].end if records else 0
        return self._gather(records, lines, first_line, wanted), taken, "".join(lines[taken:])

    def _parse_in_bulk(self, data: bytes, first_line: int, wanted: list[str]) -> Rows:
        # One column more than the header has shows the rows that have too many fields.
        width, places = len(self.columns), [self.columns.index(name) for name in wanted]
        names = [str(place) for place in range(width + 1)]
        table = (
            pl.scan_csv(
                f"{self.separator.join(names)}\n".encode() + data,
                separator=self.separator,
                quote_char='"' if b'"' in data else None,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            .select(names[place] for place in [*places, width])
            .collect()
        )
        *fields, extra = table.get_columns()
        overlong = [] if extra.null_count() == len(extra) else (extra.str.strip_chars() != "").arg_true().to_list()

        def raw(indices: list[int]) -> list[str | None]:
            lines = data.split(b"\n")
            return [self._unless_blank(lines[index].decode()) for index in indices]

        positions = range(first_line, first_line + len(table))
        return Rows(dict(zip(wanted, fields, strict=True)), positions, raw, dict.fromkeys(overlong, self._too_wide))

    def _gather(self, records: list[_Record], lines: list[str], first_line: int, wanted: list[str]) -> Rows:
        width = len(self.columns)
        fields = {
            name: pl.Series([r.cells[place] if place < len(r.cells) else None for r in records], dtype=pl.String)
            for name in wanted
            for place in [self.columns.index(name)]
        }
        faults = {
            index: record.fault or self._too_wide
            for index, record in enumerate(records)
            if record.fault or (len(record.cells) > width and record.cells[width].strip())
        }

        def raw(indices: list[int]) -> list[str | None]:
            return [self._unless_blank("".join(lines[records[i].start : records[i].end])[:-1]) for i in indices]

        return Rows(fields, [first_line + record.start for record in records], raw, faults)

    def _unless_blank(self, line: str) -> str | None:
        return line if line.strip(f'{self.separator}" \t\x00\x1a\xa0') else None

    @property
    def _too_wide(self) -> str:
        return (
            f"the row has more fields than the header's {len(self.columns)}; quote text that holds {self.separator!r}"
        )


def is_plainly_quoted(data: bytes, separator: str) -> bool:
    """Whether each line is a row, and quotes only enclose whole fields. Polars reads nothing else reliably."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, np.uint8)
    quotes, breaks = np.flatnonzero(codes == ord('"')), np.flatnonzero(codes == ord("\n"))
    if not data.endswith(b"\n") or (quotes.searchsorted(breaks) % 2).any():
        return False
    # A doubled quote closes a stretch and opens the next. Before the first byte stands the last, a line feed.
    beside = np.r_[codes[quotes[::2] - 1], codes[quotes[1::2] + 1]]
    return not beside.tobytes().translate(None, f'{separator}"\n'.encode())


def recognise_delimited(text: str, layout: Layout) -> Delimited:
    """The header is the first row that has the wanted columns. Failing that, it is what looks most like one."""
    lines = _split(text, 2 * limits.HEADER_SEARCH)
    for separator in sorted(_SEPARATORS, key=lambda mark: -sum(mark in line for line in lines)):
        records = list(_records(lines, separator))
        if header := named_header([record.cells for record in records], layout):
            return _with_header(header, records, separator)
    separator = _sniff(lines)
    records = list(_records(lines, separator))
    if header := likely_header([record.cells for record in records]):
        return _with_header(header, records, separator)
    if fault := next((record.fault for record in records if record.fault), None):
        raise InputError(fault)
    return Delimited(separator, [], 0, "empty")


def _with_header(header: Header, records: list[_Record], separator: str) -> Delimited:
    if len(header.columns) > limits.COLUMNS:
        raise InputError(f"the header has {len(header.columns):,} columns, and the limit is {limits.COLUMNS:,}")
    last = records[header.body - 1] if header.body else _Record(0, 0, [])
    description = f"a table with {_SEPARATORS[separator]}, {header.place('line', last.start + 1)}"
    return Delimited(separator, header.columns, last.end, description)


def _sniff(lines: list[str]) -> str:
    """The one that cuts the most lines into equally many fields. In a tie, a comma is likelier to be a decimal's."""

    def fit(separator: str) -> tuple[int, bool]:
        widths = Counter(len(record.cells) for record in _records(lines, separator) if len(record.cells) > 1)
        return max(widths.values(), default=0), (separator != ",") == bool(widths)

    return max(_SEPARATORS, key=fit)


def _split(text: str, most: int = -1) -> list[str]:
    return [line + "\n" for line in text.split("\n", most)[:-1]]


def _records(lines: list[str], separator: str, final: bool = True) -> Iterator[_Record]:
    """Records, which may span lines. A stray quote costs the line that it is in, and no other."""
    ends = [0, *accumulate(map(len, lines))]
    start = 0
    while start < len(lines):
        rest = (lines[index] for index in range(start, len(lines)))
        reader, origin = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True), start
        try:
            for cells in reader:
                end = origin + reader.line_num
                if ends[end] - ends[start] > limits.RECORD_LENGTH + 1:
                    break
                yield _Record(start, end, cells)
                start = end
            else:
                return
        except csv.Error as error:
            if not final and "end of data" in str(error) and ends[-1] - ends[start] <= limits.RECORD_LENGTH:
                return
        # The line where reading failed may open a good record, so it gets a fresh start.
        resume = max(start + 1, origin + reader.line_num - 1)
        yield from (_lone_record(lines[index], index, separator) for index in range(start, resume))
        start = resume


def _lone_record(line: str, index: int, separator: str) -> _Record:
    if len(line) > limits.RECORD_LENGTH + 1:
        return _Record(index, index + 1, [], limits.RECORD_TOO_LONG)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    if cells and cells[-1].endswith("\n"):
        return _Record(index, index + 1, [], _OPEN_QUOTE)
    return _Record(index, index + 1, cells)
