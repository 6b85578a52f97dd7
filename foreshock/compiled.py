"""How hot loops are compiled, and the array types that they take."""

import gc
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
    """Compile on first call and cache on disk. No fast-math: a replay must agree bit for bit.

    The cache follows only the file that defines `function`. After editing a function that is
    called from another file, delete that file's `__pycache__` entries (`make clean` does).
    """
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """For small helpers of hot loops, where passing arrays would cost more than the work."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))
