"""Local time, also for compiled code: a time zone as a table, which is stored with the model that uses it."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from foreshock.basics.compiled import Ints, step
from foreshock.basics.durations import DAY, FOREVER, NEVER, SECOND
from foreshock.basics.errors import InputError

WEEK = 7 * DAY
DAY_NAMES = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_SATURDAY = 5
_MONDAY = 3 * DAY  # the epoch was a Thursday


class Zone(NamedTuple):
    """`offsets[i]` is local time less UTC over `[changes[i], changes[i + 1])`. Changes span `NEVER` to `FOREVER`."""

    changes: Ints
    offsets: Ints

    def local(self, times: Ints) -> Ints:
        """Nanoseconds on the wall clock since a Monday's midnight; take `% WEEK` or `% DAY`."""
        return times + self.offsets[np.searchsorted(self.changes[:-1], times, side="right") - 1] + _MONDAY


@lru_cache(maxsize=8)
def zone_table(name: str, holidays: tuple[date, ...] = ()) -> Zone:
    """On a holiday the clock is put forward to Sunday, so that whatever follows a weekly cycle takes it for one."""
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone; write a name like Europe/Berlin") from None

    def offset(second: int) -> int:
        return (datetime.fromtimestamp(second, zone).utcoffset() or timedelta()) // timedelta(seconds=1) * SECOND

    changes, offsets, step = [NEVER], [offset(0)], WEEK // SECOND
    # Only a zone whose clocks have never changed can give its offset without a date.
    for high in range(step, FOREVER // SECOND, step) if zone.utcoffset(None) is None else ():
        if offset(high) != offsets[-1]:
            low = high - step
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if offset(middle) == offsets[-1] else (low, middle)
            changes.append(high * SECOND)
            offsets.append(offset(high))
    plain = Zone(np.array([*changes, FOREVER]), np.array(offsets))
    days = sorted({day for day in holidays if day.weekday() < _SATURDAY})
    if not days:
        return plain
    starts, ends = (
        np.array(
            [
                int(datetime.combine(day + timedelta(later), datetime.min.time(), zone).timestamp()) * SECOND
                for day in days
            ]
        )
        for later in (0, 1)
    )
    points = np.union1d(plain.changes[:-1], np.r_[starts, ends])
    latest = np.maximum(starts.searchsorted(points, "right") - 1, 0)
    skipped = np.array([_SATURDAY + 1 - day.weekday() for day in days])[latest] * DAY
    within = (starts[latest] <= points) & (points < ends[latest])
    return Zone(np.r_[points, FOREVER], plain.local(points) - points - _MONDAY + within * skipped)


@step
def time_of_week(changes: Ints, offsets: Ints, time: int) -> tuple[int, int]:
    """Nanoseconds on the wall clock since Monday's midnight, and the instant at which the clocks next change.

    A boundary `b` of the local week is next met at `min(time + b - clock, change)`; ask again from there.
    """
    low, high = 0, len(offsets)
    while high - low > 1:
        middle = (low + high) >> 1
        if changes[middle] <= time:
            low = middle
        else:
            high = middle
    return (time + offsets[low] + _MONDAY) % WEEK, changes[high]
