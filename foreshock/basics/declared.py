"""A part declares its state with annotations, and this module saves and restores all of it.

    class Tally(Part):
        _counts: Saved[Counter[str]]
        _largest: Derived[str]

`Saved` takes JSON's values, arrays, tables, and dataclasses or named tuples of those. It also takes other parts, alone
or in a list or a dict. A property whose result is `Saved` is stored too, for state that is held in another form.
"""

from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

Tree = dict[str, Any]
_Value = TypeVar("_Value")

Saved = Annotated[_Value, "saved"]
Derived = Annotated[_Value, "derived"]
"""State that a checkpoint leaves out: `resume` rebuilds it, or no record depends on it."""


class Rows:
    """Some rows of an array. A checkpoint copies them a few at a time, since all at once would double the memory."""

    def __init__(self, array: NDArray[Any], rows: NDArray[np.int64]) -> None:
        self._array, self._rows = array, rows
        self.dtype, self.shape = array.dtype, (len(rows), *array.shape[1:])

    def __getitem__(self, some: slice) -> NDArray[Any]:
        return self._array[self._rows[some]]


class Part:
    def resume(self) -> None:
        """Called once this part's saved state is back."""


def state_of(part: Part) -> Tree:
    """It may share memory with the part."""
    return {name.lstrip("_"): _dumped(getattr(part, name), hint) for name, hint in declared(part, Saved).items()}


def restore(part: Part, tree: Tree) -> None:
    """Into a new part: properties first, then the rest in the order declared. What the tree lacks stays fresh.

    A table or an array of records gets blanks for the fields that it lacks.
    """
    for name, hint in declared(part, Saved).items():
        if (saved := tree.get(name.lstrip("_"), tree)) is tree:
            continue
        fresh = getattr(part, name)
        if _holds_parts(hint):
            _restore_parts(fresh, saved)
        elif isinstance(fresh, np.ndarray) and fresh.dtype.names:
            setattr(part, name, _table(fresh, saved))
        elif isinstance(fresh, pl.DataFrame):
            setattr(part, name, pl.concat([fresh.clear(), saved], how="diagonal"))
        else:
            setattr(part, name, _adapter(hint).validate_python([saved])[0])
    part.resume()


def declared(part: object, how: Any) -> dict[str, Any]:
    """Its attributes that are `Saved`, or those that are `Derived`, with their types."""
    return _declared_by(type(part), how)  # type: ignore[arg-type]


@cache
def _declared_by(kind: type, how: Any) -> dict[str, Any]:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    getters = {name: member.fget for name, member in members.items() if isinstance(member, property)}
    hints = {name: get_type_hints(getter, include_extras=True).get("return") for name, getter in getters.items()}
    hints |= get_type_hints(kind, include_extras=True)
    return {name: get_args(hint)[0] for name, hint in hints.items() if get_args(hint)[1:2] == how.__metadata__}


def fields_of(table: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """A view of each field of an array of records. They are stored apart, so that a later version can add one."""
    return {name: table[name] for name in table.dtype.names or ()}


def _dumped(value: Any, hint: Any) -> Any:
    if isinstance(value, np.ndarray):
        return fields_of(value) if value.dtype.names else value
    if value is None or isinstance(value, int | float | str | pl.DataFrame):
        return value
    if not _holds_parts(hint):
        return _adapter(hint).dump_python([value], warnings=False)[0]
    if isinstance(value, dict):
        return {name: state_of(each) for name, each in value.items()}
    return [state_of(each) for each in value] if isinstance(value, list) else state_of(value)


def _restore_parts(fresh: Any, saved: Any) -> None:
    if isinstance(fresh, dict):
        pairs = [(part, saved.get(name)) for name, part in fresh.items()]
    else:
        pairs = list(zip(fresh, saved, strict=False)) if isinstance(fresh, list) else [(fresh, saved)]
    for part, tree in pairs:
        if part is not None and tree is not None:
            restore(part, tree)


def _table(fresh: NDArray[Any], fields: dict[str, NDArray[Any]]) -> NDArray[Any]:
    table = np.zeros(next(iter(fields.values())).shape[: fresh.ndim], fresh.dtype)
    for name, view in fields_of(table).items():
        view[...] = fields.get(name, 0)
    return table


@cache
def _holds_parts(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    return (isinstance(kind, type) and issubclass(kind, Part)) or any(map(_holds_parts, get_args(hint)))


@cache
def _adapter(hint: Any) -> TypeAdapter[list[Any]]:
    # In a list, since a dataclass alone would not take the configuration.
    return TypeAdapter(list[hint], config=ConfigDict(arbitrary_types_allowed=True))
