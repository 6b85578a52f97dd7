"""Per-key state: named arrays that grow, clear and are stored together."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Rows, fields_of

Table = NDArray[Any]
"""An array with one row for each key, often of records."""
_ROWS_AT_ONCE = 4096
_RESERVED = 3
"""Times the rows in use. The rest take addresses but no memory, and spare most of the copying as a fleet grows."""


def blank(dtype: DTypeLike, **values: object) -> Table:
    """One record of zeros, except for the fields given."""
    record = np.zeros((), dtype)
    for name, value in values.items():
        record[name] = value
    return record


def in_groups(rows: Ints) -> Iterator[Ints]:
    """Few enough that a copy of their state stays in the processor's cache."""
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


class Columns:
    """Arrays are replaced when they grow, so look one up each time instead of holding it."""

    def __init__(self, capacity: int = 64) -> None:
        self.capacity = capacity
        self._blanks: dict[str, Table] = {}
        self._arrays: dict[str, Table] = {}
        self._reserves: dict[str, Table] = {}
        self._unstored: set[str] = set()

    def __getitem__(self, name: str) -> Table:
        return self._arrays[name]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    @property
    def row_bytes(self) -> int:
        return sum(fresh.nbytes for fresh in self._blanks.values())

    def add(self, name: str, fresh: Table, stored: bool = True) -> None:
        """Add a column, or start one anew. `fresh` is its row for a key never seen."""
        self._unstored |= set() if stored else {name}
        self._blanks[name] = fresh
        self._arrays[name] = self._reserves[name] = np.empty((self.capacity, *fresh.shape), fresh.dtype)
        _bytes(self._arrays[name])[:] = _bytes(fresh[None])

    def remove(self, name: str) -> Table:
        del self._blanks[name], self._reserves[name]
        return self._arrays.pop(name)

    def grow(self, capacity: int) -> None:
        for name, old in self._arrays.items():
            if len(self._reserves[name]) < capacity:
                self._reserves[name] = np.empty((_RESERVED * capacity, *old.shape[1:]), old.dtype)
                _bytes(self._reserves[name])[: len(old)] = _bytes(old)
            new = self._arrays[name] = self._reserves[name][:capacity]
            _bytes(new)[len(old) :] = _bytes(self._blanks[name][None])
        self.capacity = capacity

    def clear(self, rows: Ints) -> None:
        for name, array in self._arrays.items():
            array[rows] = self._blanks[name]

    def read(self, rows: Ints) -> dict[str, Rows]:
        return {name: Rows(array, rows) for name, array in self._plain().items()}

    def write(self, rows: Ints, saved: Mapping[str, Table | Rows]) -> None:
        """A column may be new, or belong to an option that is no longer given."""
        for name, array in self._plain().items():
            if name in saved:
                array[rows] = saved[name][:]

    def _plain(self) -> dict[str, Table]:
        plain: dict[str, Table] = {}
        for name, array in self._arrays.items():
            if name not in self._unstored:
                plain |= {f"{name}.{field}": view for field, view in fields_of(array).items()} or {name: array}
        return plain


def _bytes(table: Table) -> Table:
    """Copying bytes is far quicker than copying records field by field."""
    return table.view(np.uint8).reshape(len(table), table.itemsize * math.prod(table.shape[1:]))
