"""A Hawkes model's kernels and baselines, summed up for people."""

from typing import NamedTuple

import numpy as np

from foreshock.compiled import Floats

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOST = 0.8


class Kernel(NamedTuple):
    events: float
    """That each cause brings about directly."""
    onset: float
    lag: float
    """Seconds by which a fifth, and four fifths, of them have come."""
    ratio: float
    """The effect's average rate within the lag, over its average rate from all else."""


def summarise(waits: Floats, passed: Floats, cause_rate: float, effect_rate: float, baseline: float) -> Kernel | None:
    """From the events that one cause has brought about by each wait, and the two labels' mean rates."""
    if not (events := float(passed[-1])):
        return None
    onset, lag = np.interp([1 - _MOST, _MOST], passed / events, waits).tolist()
    otherwise = max(effect_rate - events * cause_rate, baseline)
    return Kernel(events, onset, lag, float(1 + _MOST * events / lag / otherwise))


def describe_cycle(hourly: Floats, timezone: str) -> str:
    by_day = hourly.reshape(7, 24)
    day, hour = divmod(int(hourly.argmax()), 24)
    cycle, when = ("daily", "") if (by_day == by_day[0]).all() else ("weekly", f"on {_DAYS[day]} ")
    peak, trough = hourly.max() / hourly.mean(), hourly.min() / hourly.mean()
    return f"A {cycle} cycle from {trough:.2g} to {peak:.2g} times that, highest {when}from {hour:02}:00 {timezone}."
