"""Possible futures of keys, drawn from any model's intensities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Hashes, Ints
from foreshock.durations import FOREVER
from foreshock.models.contract import Model, State
from foreshock.models.log import Batch
from foreshock.models.lookahead import after
from foreshock.streams.hashing import uniforms

PATHS = 100
MOST_EVENTS = 1000
"""On one path. What lies beyond them is extrapolated."""
_CELLS_AT_ONCE = 2_000_000


class Outset(NamedTuple):
    """Where some keys stand, a row for each."""

    state: State
    factors: Floats
    keys: Hashes
    times: Ints


class Futures(NamedTuple):
    """`PATHS` for each key of a part of the outset."""

    keys: slice
    counts: Floats
    """[keys, paths, labels]."""
    hazards: Floats
    """[keys, paths]: minus the logarithm of the chance that none of the avoided labels came."""


def futures(model: Model, outset: Outset, horizon: int, seed: int, avoided: Flags | None = None) -> Iterator[Futures]:
    """A key's paths depend on the seed, its own row and nothing else.

    Paths steer round the avoided labels and add up the chances that they had, which measures a
    small risk far better than counting hits does.
    """
    size = max(_CELLS_AT_ONCE // (PATHS * max(model.basis.unknown, model.width)), 1)
    avoided = np.zeros(model.basis.unknown, np.bool_) if avoided is None else avoided
    for first in range(0, len(outset.state), size):
        some = slice(first, first + size)
        counts, hazards = _draw(model, Outset(*(column[some] for column in outset)), horizon, seed, avoided)
        yield Futures(some, counts.reshape(-1, PATHS, len(avoided)), hazards.reshape(-1, PATHS))


def _draw(model: Model, outset: Outset, horizon: int, seed: int, avoided: Flags) -> tuple[Floats, Floats]:
    # Nothing came between a key's latest event and now, so its first wait starts this far along.
    waited = model.integral(outset.state, np.maximum(outset.times, outset.state[:, 0]))
    state, factors, keys, starts, waited = (np.repeat(column, PATHS, axis=0) for column in (*outset, waited))
    ends, paths = np.minimum(starts + horizon, FOREVER - 1), np.arange(len(state))
    counts, hazards = np.zeros((len(state), len(avoided))), np.zeros(len(state))
    for step in range(MOST_EVENTS):
        draws = [uniforms(seed, keys[paths], starts[paths], (2 * step + use) * PATHS + paths % PATHS) for use in (0, 1)]
        if step == 0:
            # One first wait from each hundredth of their range steadies the estimates.
            draws[0] = (paths % PATHS + draws[0]) / PATHS
        levels = waited[paths] * (step == 0) - np.log1p(-draws[0]) / factors[paths]
        times = after(state[paths, 0], model.waits(state[paths], levels[:, None])[:, 0])
        inside = times <= ends[paths]
        paths, times, picks = paths[inside], times[inside], draws[1][inside]
        if len(paths) == 0:
            return counts, hazards
        rates = model.intensities(state[paths], times)[:, :-1]
        allowed = np.cumsum(np.where(avoided, 0, rates), axis=1)
        going = allowed[:, -1] > 0
        with np.errstate(divide="ignore"):
            hazards[paths] += np.log1p(np.where(avoided, rates, 0).sum(axis=1) / allowed[:, -1])
        labels = (allowed <= picks[:, None] * allowed[:, -1:]).sum(axis=1)
        paths, labels, times = paths[going], labels[going], times[going]
        model.advance(state, Batch(paths, labels, times))
        counts[paths, labels] += 1
    stretch = horizon / np.maximum(state[paths, 0] - starts[paths], 1)
    counts[paths] *= stretch[:, None]
    hazards[paths] *= stretch
    return counts, hazards
