"""Waits, forecasts and simulation for any model, from its intensities and their integral alone."""

from typing import TYPE_CHECKING

import numpy as np

from foreshock.compiled import Floats, Ints
from foreshock.durations import FOREVER, SECOND
from foreshock.models.log import Batch

if TYPE_CHECKING:
    from foreshock.models.contract import Model

QUANTILES = np.array([0.1, 0.5, 0.9])
QUANTILE_LEVELS = -np.log1p(-QUANTILES)
"""The integral at which a wait reaches each quantile."""

_BISECTIONS = 30
_NODES = 32


def after(times: Ints, waits: Floats) -> Ints:
    """Times plus waits in seconds: at least a nanosecond later, and `FOREVER` at most."""
    steps = np.clip(np.ceil(waits * SECOND), 1, 2.0**62).astype(np.int64)
    later: Ints = np.minimum(times + steps, FOREVER)
    return later


def waits_by_bisection(model: "Model", state: Ints, levels: Floats) -> Floats:
    repeated, wanted = np.repeat(state, levels.shape[1], axis=0), levels.ravel()
    latest = repeated[:, 0]
    longest = np.minimum(FOREVER - latest, FOREVER) / SECOND
    low, high = np.full(len(wanted), 1 / SECOND), longest
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        reached = model.integral(repeated, after(latest, middle)) >= wanted
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(high < longest, high, np.inf).reshape(levels.shape)


def forecast_by_quadrature(model: "Model", state: Ints, factors: Floats, top: int) -> tuple[Ints, Floats, Floats]:
    """Average each label's share of the intensity over equally likely waits."""
    levels = -np.log1p(-(np.arange(_NODES) + 0.5) / _NODES)
    chances = np.zeros((len(state), model.basis.unknown))
    for waits in model.waits(state, levels / factors[:, None]).T:
        rates = model.intensities(state, after(state[:, 0], waits))
        shares = rates[:, :-1] / rates.sum(axis=1, keepdims=True)
        chances += np.where(np.isfinite(waits)[:, None], shares / _NODES, 0)
    labels = np.argsort(-chances, axis=1, kind="stable")[:, :top]
    return labels, np.take_along_axis(chances, labels, 1), model.waits(state, QUANTILE_LEVELS / factors[:, None])


def simulate_by_inversion(model: "Model", state: Ints, until: Ints, rng: np.random.Generator, limit: int) -> Batch:
    """Draw one event for every unfinished row at a time."""
    rows = np.arange(len(state))
    drawn = [Batch(rows[:0], rows[:0], rows[:0])]
    for _ in range(limit):
        times = after(state[rows, 0], model.waits(state[rows], rng.exponential(size=(len(rows), 1)))[:, 0])
        inside = times <= until[rows]
        rows, times = rows[inside], times[inside]
        if len(rows) == 0:
            break
        cumulative = np.cumsum(model.intensities(state[rows], times)[:, :-1], axis=1)
        labels = (cumulative < rng.random((len(rows), 1)) * cumulative[:, -1:]).sum(axis=1)
        drawn.append(Batch(rows, labels, times))
        model.advance(state, drawn[-1])
    return Batch(*(np.concatenate(column) for column in zip(*drawn, strict=True)))
