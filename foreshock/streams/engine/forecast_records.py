"""Writes forecasts as records. A table costs much however small it is, so many epochs' forecasts make one."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.domain.record_fields import RecordHeader
from foreshock.domain.records import Records


class Foreseen(NamedTuple):
    """As in `Forecast`, with the chance of no next event: NaN where that is not known."""

    labels: Ints
    chances: Floats
    waits: Floats
    ends: Floats


class Forecasts(NamedTuple):
    label_names: list[str]
    foreseen: Foreseen
    names: NDArray[Any]
    keys: Hashes
    times: Ints
    counts: pl.DataFrame | None


def forecast_records(pieces: list[Forecasts], header: RecordHeader) -> pl.DataFrame:
    tables = [_table(list(alike), header) for _, alike in groupby(pieces, lambda piece: piece.label_names)]
    return pl.concat(tables) if tables else Records().forecasts


def _table(pieces: list[Forecasts], header: RecordHeader) -> pl.DataFrame:
    columns = zip(*((*each.foreseen, each.names, each.keys, each.times) for each in pieces), strict=True)
    labels, chances, waits, ends, names, keys, times = map(np.concatenate, columns)
    # Rounding down keeps the sum of the chances at most 1.
    options = {
        "label": pl.Series(pieces[0].label_names, dtype=pl.String).gather(labels.ravel()),
        "p": np.floor(chances.ravel() * 1e6) / 1e6,
    }
    quantiles = {
        name: pl.Series(_six_figures(column), nan_to_null=True)
        for name, column in zip(("p10", "p50", "p90"), waits.T, strict=True)
    }
    own = {
        "next": pl.DataFrame(options).to_struct().reshape(labels.shape).arr.to_list(),
        "wait": pl.DataFrame(quantiles).to_struct(),
        "p_end": pl.Series(ends, nan_to_null=True),
    }
    table = header.columns(["forecast"], names.tolist(), keys, times).hstack(pl.DataFrame(own))
    counts = [each.counts for each in pieces if each.counts is not None]
    return table.hstack(pl.concat(counts)) if counts else table


def _six_figures(waits: Floats) -> Floats:
    """NaN where a wait is infinite."""
    waits = np.where(np.isfinite(waits), waits, np.nan)
    scale = 10.0 ** np.maximum(5 - np.floor(np.log10(np.maximum(waits, 1e-9))), 0)
    rounded: Floats = np.round(waits * scale) / scale
    return rounded
