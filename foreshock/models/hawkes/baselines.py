"""Baseline rates that follow the hour of the week on the user's clock."""

from typing import NamedTuple, Self

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, at, kernel, step
from foreshock.basics.durations import HOUR, SECOND
from foreshock.models.clocks.calendar import WEEK, Zone, time_of_week
from foreshock.models.clocks.weekly import HOURS
from foreshock.models.tallying import EXPOSURES, add


class BaselineRates(NamedTuple):
    """Rows are the labels, then the unknown label, then the sum of them all."""

    rates: Floats
    """Averaged over a week."""
    peaks: Floats
    cyclic: Flags
    hourly: Floats
    cumulative: Floats
    """Events expected from the week's start to each hour."""
    changes: Ints
    offsets: Ints

    @classmethod
    def of(cls, rates: Floats, shapes: Floats, zone: Zone) -> Self:
        """From a rate and a shape, of mean 1, for each label and the unknown one."""
        hourly = rates[:, None] * shapes
        hourly = np.vstack([hourly, hourly.sum(axis=0)])
        cumulative = np.pad(np.cumsum(hourly, axis=1) * (HOUR / SECOND), ((0, 0), (1, 0)))
        cyclic = np.ptp(hourly, axis=1) > 0
        means, peaks = np.r_[rates, rates.sum()], hourly.max(axis=1)
        return cls(means, peaks, cyclic, hourly, cumulative, changes=zone.changes, offsets=zone.offsets)


@step
def baseline_at(baselines: BaselineRates, row: int, time: int) -> float:
    rate: float = baselines.rates[row]
    if baselines.cyclic[row]:
        # An hour holds its end and not its start, like every stretch of time.
        rate = baselines.hourly[row, time_of_week(baselines.changes, baselines.offsets, time - 1)[0] // HOUR]
    return rate


@step
def baseline_over(baselines: BaselineRates, row: int, start: int, end: int) -> float:
    if baselines.cyclic[row]:
        return _cycle_over(baselines, row, start, end)
    expected: float = baselines.rates[row] * ((end - start) / SECOND)
    return expected


@step
def _within_week(baselines: BaselineRates, row: int, opening: int, length: int) -> float:
    """From a time of the week, while the clocks do not change."""
    hourly, cumulative, (weeks, closing) = baselines.hourly, baselines.cumulative, divmod(opening + length, WEEK)
    first, last = at(opening // HOUR), at(closing // HOUR)
    whole = weeks * cumulative[row, HOURS] + (cumulative[row, last] - cumulative[row, first])
    return float(whole + (hourly[row, last] * (closing % HOUR) - hourly[row, first] * (opening % HOUR)) / SECOND)


@kernel
def _cycle_over(baselines: BaselineRates, row: int, start: int, end: int) -> float:
    total = 0.0
    while start < end:
        opening, change = time_of_week(baselines.changes, baselines.offsets, start)
        total, start = total + _within_week(baselines, row, opening, min(change, end) - start), change
    return max(total, 0.0)


@step
def add_cycles(baselines: BaselineRates, rows: Ints, start: int, end: int, weight: float, sums: Floats) -> None:
    """Add `baseline_over` of each of these cyclic rows to its sum. The clock is read once for all."""
    while start < end:
        opening, change = time_of_week(baselines.changes, baselines.offsets, start)
        for row in rows:
            sums[row] += weight * max(_within_week(baselines, row, opening, min(change, end) - start), 0.0)
        start = change


@step
def tally_exposures(baselines: BaselineRates, labels: int, start: int, end: int, sums: Ints) -> None:
    """The seconds of a wait, weighted by each label's cycle."""
    while start < end:
        opening, change = time_of_week(baselines.changes, baselines.offsets, start)
        length, start = min(change, end) - start, change
        for label in range(labels):
            seconds = length / SECOND
            if baselines.cyclic[label]:
                seconds = max(_within_week(baselines, label, opening, length), 0.0) / baselines.rates[label]
            add(sums, EXPOSURES, label, seconds, 1)
