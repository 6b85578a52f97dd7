"""Stores a kernel under all that went into it.

Numba follows only the defining file, so after an upgrade a kernel would keep the former steps of other files.
"""

import hashlib
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher


class KernelCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        ingredients = " ".join(_ingredients(_parts(self._py_func), signature))
        return *super()._index_key(signature, codegen), hashlib.sha256(ingredients.encode()).hexdigest()


def _ingredients(*roots: Any) -> Iterator[str]:
    """Of functions and types: the code, constants and fields that they name, however indirectly."""
    waiting, seen = list(roots), set[Any]()
    for value in waiting:
        if isinstance(value, int | float | str):
            yield repr(value)
        elif isinstance(value, tuple):
            waiting += value
        elif isinstance(value, CodeType):
            waiting += value.co_code.hex(), value.co_names, value.co_consts
        elif isinstance(value, numba.types.BaseTuple):
            waiting += getattr(value, "instance_class", None), value.types
        elif isinstance(value, type) and issubclass(value, tuple):
            waiting += (each for name, each in vars(value).items() if name == "_fields" or isinstance(each, Dispatcher))
        elif isinstance(value, Dispatcher) and value not in seen:
            seen.add(value)
            waiting += _parts(value.py_func)


def _parts(function: Any) -> tuple[Any, ...]:
    return function.__code__, *(function.__globals__.get(name) for name in function.__code__.co_names)
