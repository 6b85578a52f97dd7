"""Times and durations are int64 nanoseconds; only differences become floats."""

import re
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, overload
from zoneinfo import ZoneInfo

from foreshock.basics.errors import InputError

if TYPE_CHECKING:
    from foreshock.basics.compiled import Floats, Ints

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNITS = {"ns": 1, "us": 1_000, "ms": 1_000_000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}

# Every time lies strictly between these (1824 to 2116), so any difference of two fits in int64.
FOREVER = 2**62 - 1
NEVER = -FOREVER

_DURATION = re.compile(rf"(\d+(?:\.\d+)?)\s*({'|'.join(UNITS)})")


@overload
def seconds(time: int) -> float: ...
@overload
def seconds(time: "Ints") -> "Floats": ...
def seconds(time: Any) -> Any:
    return time // SECOND + time % SECOND / SECOND


def is_duration(text: str) -> bool:
    return _DURATION.fullmatch(text.strip()) is not None


def parse_duration(text: str) -> int:
    """Nanoseconds in a duration such as `250ms` or `48h`."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a duration; write a number and a unit, like 250ms, 90s, 15m, 48h or 30d")
    nanoseconds = int(Decimal(match[1]) * UNITS[match[2]])
    if nanoseconds >= FOREVER:
        raise InputError(f"{text!r} is too long; the limit is {FOREVER // DAY}d")
    return nanoseconds


@lru_cache(maxsize=1024)
def describe_duration(nanoseconds: float) -> str:
    """A duration for people, to three figures: `45 s`, `2.5 h`."""
    scales = [(2 * DAY, DAY, "d"), (2 * HOUR, HOUR, "h"), (2 * MINUTE, MINUTE, "min"), (SECOND, SECOND, "s")]
    unit, name = next(((unit, name) for least, unit, name in scales if nanoseconds >= least), (UNITS["ms"], "ms"))
    amount = nanoseconds / unit
    return f"{amount:.0f} {name}" if amount >= 100 else f"{amount:.3g} {name}"


def describe_time(time: int, dated: bool = True, timezone: str = "UTC") -> str:
    """A time for people, to the second."""
    if not dated:
        return f"{time / SECOND:,.0f} s"
    return datetime.fromtimestamp(time // SECOND, ZoneInfo(timezone)).strftime("%Y-%m-%d %H:%M:%S %Z")


def describe_events(events: list[tuple[str, float]]) -> str:
    """Labels with their ages, for people: `load 5 min ago, heat just now`."""
    return ", ".join(
        f"{label} {describe_duration(age)} ago" if age > 0 else f"{label} just now" for label, age in events
    )
