"""Counts as records. Rounds are set aside as they pass and written in bulk, since many may be small."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Hashes
from foreshock.basics.durations import SECOND
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.record_fields import RecordHeader
from foreshock.domain.records import COUNT_RECORDS, COUNTS, Records
from foreshock.streams.counts.names import LabelNames
from foreshock.streams.counts.series import ROOT, TOTAL
from foreshock.streams.counts.track import Counts
from foreshock.streams.state.columns import Table

_LEAST_MEAN, _LEAST_OF_FLEET = 0.05, 0.001
"""Of a label that is given out."""
_MOST_IN_A_FORECAST = 20


class Round(NamedTuple):
    time: int
    horizon: int
    names: Table
    """Of the subjects, in their order."""
    counts: Counts


def count_records(rounds: list[Round], labels: LabelNames, header: RecordHeader, of_groups: bool) -> pl.DataFrame:
    if not rounds:
        return Records().counts
    counts = Counts(*map(np.concatenate, zip(*(each.counts for each in rounds), strict=True)))
    least = np.where(counts.subjects == ROOT, _LEAST_OF_FLEET, _LEAST_MEAN)
    given = (counts.labels == TOTAL) | (counts.figures[:, 0] >= least)
    which = np.repeat(np.arange(len(rounds)), [len(each.counts.labels) for each in rounds])[given]
    counts = counts.take(given)
    times, horizons = np.array([each.time for each in rounds]), np.array([each.horizon for each in rounds])
    names = pl.Series("key", np.concatenate([each.names for each in rounds]).tolist(), pl.String)
    keys = names.gather(np.cumsum(counts.labels == TOTAL) - 1)
    about = _about(counts, horizons[which].view(np.uint64))
    stamps: pl.DataFrame = pl.DataFrame(header.stamps(times))[which]
    table = stamps.with_columns(
        header.ids(["group count" if of_groups else "count"], about, times[which]),
        keys,
        labels.texts(counts.labels),
        *_figures(counts.figures),
        model=pl.lit(header.model),
        group=keys if of_groups else pl.lit(None, pl.String),
        horizon=horizons[which] / SECOND,
    )
    return table.select(COUNT_RECORDS.names())


def group_names(names: list[str]) -> Table:
    return np.array([WHOLE_FLEET, *names], object)


def forecast_columns(counts: Counts, labels: LabelNames, horizon: int) -> pl.DataFrame:
    """For each subject, its likeliest labels."""
    table = pl.DataFrame([labels.texts(counts.labels), *_figures(counts.figures)]).with_columns(subject=counts.subjects)
    table = table.sort("subject", -pl.col("mean"), "label")
    likeliest = pl.struct(pl.exclude("subject")).filter(pl.col("label").is_not_null()).head(_MOST_IN_A_FORECAST)
    lists = table.group_by("subject", maintain_order=True).agg(counts=likeliest)
    return pl.DataFrame({"horizon": np.full(lists.height, horizon / SECOND), "counts": lists["counts"]}, COUNTS)


def _about(counts: Counts, horizons: Hashes) -> Hashes:
    """Odd multipliers keep a subject apart from a label of the same name."""
    about: Hashes = counts.subjects + counts.labels * np.uint64(0x9E3779B97F4A7C15) + horizons * np.uint64(3)
    return about


def _figures(figures: Floats) -> list[pl.Series]:
    bounds = (pl.Series(name, figures[:, 1 + at].astype(np.int64)) for at, name in enumerate(("p10", "p50", "p90")))
    return [pl.Series("mean", figures[:, 0].round(3)), *bounds]
