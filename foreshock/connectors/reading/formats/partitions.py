"""Columns that a partitioned table keeps in its folders' names, like `key=pump-1/`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from foreshock.connectors.reading.rows import Rows, Table

_NULL = "__HIVE_DEFAULT_PARTITION__"


class _Partition:
    def __init__(self, table: Table, values: dict[str, str]) -> None:
        self._table, self._values = table, values
        self.description, self.columns = table.description, [*table.columns, *values]

    def rows(self, wanted: list[str]) -> Iterator[Rows]:
        for rows in self._table.rows([name for name in wanted if name not in self._values] or self.columns[:1]):
            size, values = len(rows.positions), self._values.items()
            more = {name: pl.repeat(value.replace(_NULL, ""), size, eager=True).alias(name) for name, value in values}
            yield replace(rows, fields=rows.fields | more)


def with_folder_columns(table: Table, path: str) -> Table:
    own = {name.casefold() for name in table.columns}
    pairs = (map(unquote, folder.split("=", 1)) for folder in PurePath(path).parent.parts if "=" in folder[1:])
    values = {name: value for name, value in pairs if name.casefold() not in own}
    return _Partition(table, values) if values and own else table
