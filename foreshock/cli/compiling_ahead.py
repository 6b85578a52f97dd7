"""Shares the first run's compiling between two cores.

Numba compiles one function at a time, at its first call. So while a run reads and searches for a model, a second
process streams a small log, which leaves the stream's kernels in the cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from numba.core import event

import foreshock
from foreshock.basics.machine import usable_cores, usable_memory

_LEAST_MEMORY = 2**31
"""The compiler takes half a gigabyte in each process."""


class _Helper(event.Listener):  # type: ignore[misc]
    process: subprocess.Popen[bytes] | None = None

    def on_start(self, compiling: Any) -> None:
        if not self.process and usable_cores() > 1 and usable_memory() >= _LEAST_MEMORY:
            # Whatever goes wrong there, the run compiles for itself.
            command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            self.process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)

    def on_end(self, compiling: Any) -> None:
        pass


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The second process starts only if something has to be compiled."""
    helper = _Helper()
    try:
        with event.install_listener("numba:compile", helper):
            yield
    finally:
        if helper.process:
            helper.process.kill()
            helper.process.wait()


def rehearse() -> "foreshock.Records":
    """With a model that needs no search, and a flood, so that an alert is explained."""
    rng, size = np.random.default_rng(0), 2_000
    names = {"key": rng.choice(list("abcd"), size), "label": rng.choice(list("xy"), size)}
    calm = pl.DataFrame(names | {"time": rng.exponential(60, size).cumsum()})
    flood = pl.DataFrame({"key": "a", "label": "x", "time": calm["time"][-1] + np.arange(1.0, 100)})
    monitor = foreshock.Monitor(foreshock.fit(calm, "poisson"), forecast_every="event")
    return monitor.feed(pl.concat([calm, flood]))


if __name__ == "__main__":
    rehearse()
