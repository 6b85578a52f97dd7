"""Chooses the events after which a forecast is due, and writes forecast records."""

import numpy as np
import polars as pl

from foreshock.compiled import Flags, Floats, Ints, compiled
from foreshock.durations import NEVER
from foreshock.models.contract import PointProcess, State
from foreshock.models.log import Batch
from foreshock.streams.state.columns import Columns

_TOP = 5


class Forecaster:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        columns.add("forecasted", np.array(NEVER))

    def serve(self, names: tuple[str, ...], every: int) -> None:
        self._names, self._every = pl.Series(names, dtype=pl.String), every

    def due(self, batch: Batch) -> Flags:
        """The last event of each instant that comes long enough after its key's previous forecast."""
        return _due(self._columns["forecasted"], batch.rows, batch.times, batch.instant_ends(), self._every)

    def columns(self, model: PointProcess, state: State, factors: Floats) -> pl.DataFrame:
        top = min(_TOP, len(self._names))
        labels, chances, waits = model.forecast(state, factors, top)
        # Rounding down keeps the sum of the chances at most 1.
        options = {"label": self._names.gather(labels.ravel()), "p": np.floor(chances.ravel() * 1e6) / 1e6}
        quantiles = {
            name: pl.Series(_six_figures(column), nan_to_null=True)
            for name, column in zip(("p10", "p50", "p90"), waits.T, strict=True)
        }
        following = pl.DataFrame(options).to_struct().reshape((len(state), top)).arr.to_list()
        return pl.DataFrame({"next": following, "wait": pl.DataFrame(quantiles).to_struct()})


def _six_figures(waits: Floats) -> Floats:
    """NaN where a wait is infinite."""
    waits = np.where(np.isfinite(waits), waits, np.nan)
    scale = 10.0 ** np.maximum(5 - np.floor(np.log10(np.maximum(waits, 1e-9))), 0)
    rounded: Floats = np.round(waits * scale) / scale
    return rounded


@compiled
def _due(forecasted: Ints, rows: Ints, times: Ints, instant_ends: Flags, every: int) -> Flags:
    due = np.zeros(len(rows), np.bool_)
    for event in range(len(rows)):
        if instant_ends[event] and times[event] - forecasted[rows[event]] >= every:
            due[event], forecasted[rows[event]] = True, times[event]
    return due
