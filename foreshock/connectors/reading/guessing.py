"""Suggests which columns hold the key, the label and the time. Only `inspect` guesses; a job never does."""

import math
import re
from collections import Counter

import polars as pl

from foreshock.connectors.reading import dates
from foreshock.connectors.reading.rows import Table
from foreshock.connectors.reading.settling import AmbiguousDatesError, count_dates, settle_clock
from foreshock.errors import InputError
from foreshock.settings.reading import Layout

_MOST_COLUMNS = 200
_SAMPLE_ROWS = 5000
_TIME_OF_DAY = r"(?i)^[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?([AP]M)?$"
_WORDS = {
    "time": "time timestamp datetime date ts t when at start created occurred",
    "end": "end stop closed cleared finished updated",
    "label": "label event activity action alarm alert error failure fault type code kind category template signal",
    "key": "key machine device host hostname asset unit case user node server sensor serial vehicle site session place",
}


def guess_columns(table: Table, layout: Layout) -> dict[str, tuple[str, ...]]:
    """Columns for those of `key`, `label` and `time` that the options leave open and the default name does not find."""
    uses = Counter(table.columns)
    names = [name for name in table.columns if name and uses[name] == 1][:_MOST_COLUMNS]
    rows = next((rows for rows in table.rows(names) if len(rows.positions)), None) if names else None
    taken = {name.casefold() for name in layout.key + layout.label + layout.time}
    free = {
        name: column.gather_every(len(column) // _SAMPLE_ROWS + 1)
        for name, column in (rows.fields.items() if rows else ())
        if name.casefold() not in taken and not column.dtype.is_nested() and column.dtype != pl.Binary
    }
    guesses = {}
    for part in ("time", "label", "key"):
        if getattr(layout, part):
            continue
        chosen = _time_columns(free, layout) if part == "time" else _name_column(free, part)
        free = {name: column for name, column in free.items() if name not in chosen}
        if chosen and [name.casefold() for name in chosen] != [part]:
            guesses[part] = chosen
    return guesses


def _time_columns(free: dict[str, pl.Series], layout: Layout) -> tuple[str, ...]:
    times_of_day = [name for name, column in free.items() if _share(column, _TIME_OF_DAY) > 0.9]
    scores = {name: _time_score(name, column, layout) for name, column in free.items() if name not in times_of_day}
    if not any(scores.values()):
        return ()
    best = max(scores, key=scores.__getitem__)
    is_day = _share(free[best], r"^[^:]*[-/. ][^:]*(00:00:00)?$") > 0.9
    return (best, times_of_day[0]) if times_of_day and is_day else (best,)


def _time_score(name: str, column: pl.Series, layout: Layout) -> float:
    if name.casefold() == "time":
        return math.inf
    if _share(column, dates.UNORDERED_DATE) > 0.5:
        return 3 + _named_like(name, "time")
    try:
        clock = settle_clock(column, layout, lambda: count_dates(column))
    except AmbiguousDatesError:
        return 1 + _named_like(name, "time")
    except InputError:
        return 0
    times = clock.read(column)
    if times.count() <= len(column) / 2:
        return 0
    return 2 * clock.dated + _named_like(name, "time") - _named_like(name, "end") / 2 + times.n_unique() / len(column)


def _name_column(free: dict[str, pl.Series], part: str) -> tuple[str, ...]:
    other = "key" if part == "label" else "label"
    scores = {name: _name_score(name, column, part) for name, column in free.items() if name.casefold() != other}
    best = max(scores, key=scores.__getitem__, default=None)
    # A log can do without a key, so a column that only repeats is not enough for one.
    return (best,) if best is not None and scores[best] > (1 if part == "key" else 0) else ()


def _name_score(name: str, column: pl.Series, part: str) -> float:
    """Keys and labels are always there and repeat. Labels tend to be fewer."""
    if name.casefold() == part:
        return math.inf
    if column.count() < 0.9 * len(column) or column.dtype.is_temporal() or _share(column, r"^-?[0-9]+\.[0-9]") > 0.5:
        return 0
    distinct = column.n_unique()
    usual = 20 if part == "label" else 200
    shape = 1 / (1 + abs(math.log10(distinct / usual)))
    unlikely = (distinct == 1 and len(column) > usual) or distinct > max(0.9 * len(column), usual)
    hint = _named_like(name, part) - _named_like(name, "key" if part == "label" else "label") / 2
    hint += part == "key" and "id" in _words(name)
    return max(shape + hint, 0.1) / (10 if unlikely else 1)


def _named_like(name: str, part: str) -> float:
    return 2 * bool(_words(name) & set(_WORDS[part].split()))


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def _share(column: pl.Series, pattern: str) -> float:
    return int(column.cast(pl.String).str.strip_chars().str.contains(pattern).sum()) / len(column)
