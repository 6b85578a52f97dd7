"""How hot loops are compiled, and the array types that they take."""

import gc
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from foreshock.basics import numba_shortcuts as shortcuts
from foreshock.basics.kernel_cache import KernelCache

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Item = TypeVar("_Item", bound=np.generic)
# Counting references to the arrays that helpers take would cost more than all their work.
_BARE = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
EVENTS_AHEAD, _CACHE_LINE = 3, 64


class _Compiling(event.Listener):  # type: ignore[misc]
    """Compiling takes a minute or so in all, which would look like a hang. A sixth of it would be the collector's."""

    said, depth, collecting = False, 0, True

    def on_start(self, compiling: Any) -> None:
        if not self.said and compiling.data["dispatcher"].stats.cache_path:
            self.said = True
            logging.getLogger(__name__).info("Compiling for this machine. That is done once; later runs start quickly.")
        # Numba holds a global lock here, so threads cannot interleave.
        if self.depth == 0:
            self.collecting = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, compiling: Any) -> None:
        self.depth -= 1
        if self.depth == 0 and self.collecting:
            gc.enable()


event.register("numba:compile", _Compiling())


def compiled(function: _Function) -> _Function:
    """Compile on first call and cache on disk. No fast-math: a replay must agree bit for bit."""
    return _cached(function, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: _Function) -> _Function:
    """Like `compiled`, for a function that neither makes nor returns an array."""
    return _cached(function, **_BARE)


def step(function: _Function) -> _Function:
    """A part of a compiled function or a kernel, which Python cannot call. It is typed once, and inlined by LLVM."""
    compiler = {"pipeline_class": shortcuts.StepCompiler} if shortcuts.ARE_SAFE else {}
    return cast(_Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **compiler, **_BARE)(function))


def for_each(method: str, then: Callable[[Any, int, Any], None]) -> Callable[[tuple[Any, ...], Any, Any], None]:
    """A step over `NamedTuple`s of any types, each with this method as a step: `then(it(argument), place, given)`."""

    def over(items: tuple[Any, ...], argument: Any, given: Any, place: int = 0) -> None:
        raise TypeError("only compiled code can call this")

    @overload(over, jit_options={"forceinline": True, **_BARE}, strict=False)  # type: ignore[untyped-decorator]
    def unrolled(items: Any, argument: Any, given: Any, place: Any = 0) -> Any:
        if len(items) == 0:
            return lambda items, argument, given, place=0: None
        first = getattr(items[0].instance_class, method)

        def first_and_rest(items: Any, argument: Any, given: Any, place: int = 0) -> None:
            then(first(items[0], argument), place, given)
            over(items[1:], argument, given, place + 1)

        return first_and_rest

    return over


def _cached(function: _Function, **options: Any) -> _Function:
    dispatcher = numba.njit(nogil=True, **options)(function)
    dispatcher._cache = (shortcuts.QuickCache if shortcuts.ARE_SAFE else KernelCache)(function)
    return cast(_Function, dispatcher)


def plain(array: NDArray[_Item]) -> NDArray[_Item]:
    """In the one form that kernels are compiled for. A strided or read-only array would compile them again."""
    return np.require(array, requirements=("C", "W"))


@step
def at(index: int) -> np.uint64:
    """An index that needs no test for counting from the end."""
    return np.uint64(index)


@step
def prefetch(table: NDArray[Any], rows: Ints, index: int, size: int) -> None:
    """Ask for the first `size` bytes of the row of an event a little later. Waiting for memory is most of the cost."""
    if index + EVENTS_AHEAD < len(rows):
        prefetch_row(table, rows[index + EVENTS_AHEAD], size)


@step
def prefetch_row(table: NDArray[Any], row: int, size: int) -> None:
    start = table.ctypes.data + row * table.strides[0]
    for offset in range(0, min(size, table.strides[0]) + _CACHE_LINE - 1, _CACHE_LINE):
        _prefetch_line(start + offset)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for_writing, into_every_cache, of_data = map(cgutils.int32_t, (1, 3, 1))
        given = builder.inttoptr(arguments[0], cgutils.voidptr_t), for_writing, into_every_cache, of_data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given)

    return numba.void(address), generate
