"""The feed's tables. A series is the events of one subject with one label, or with any.

Subjects and labels go by their hashes, and every table is sorted by subject and then by label. So a subject's total
comes before its labels, the root before all other subjects, and sums over series are always made in the same order.
"""

from typing import Any

import numpy as np

from foreshock.basics.compiled import Flags, Hashes, Ints, compiled, step
from foreshock.streams.state.columns import Table

ROOT = TOTAL = np.uint64(0)
"""The subject that has the events of all the others, and the label that stands for every label."""

MEMORIES = np.array([1 / 8, 1 / 2, 2, 8, 32, 128])
"""In horizons: of the smoothed rates."""
SPEEDS = len(MEMORIES)
TYPICAL, DAILY, WEEKLY, LEVELLED, SHARE, OUTSIDE, EXPERTS = (SPEEDS + place for place in (0, 2, 4, 6, 9, 12, 13))
"""Where each kind of expert begins, after the smoothed rates."""
HOURS, TRACED = 168, 60

_NAME = [("subject", "u8"), ("label", "u8")]
TALLY = np.dtype([*_NAME, ("time", "i8"), ("count", "i8")])
"""So many events, in the grain of time that ends then."""
GUESS = np.dtype([*_NAME, ("mean", "f8"), ("usual", "f8"), ("is_news", "i8")])
"""An outside expert's, and what it takes for usual. News begins a series, though it has had no event."""
SERIES = np.dtype(
    [
        *_NAME,
        ("came", "f8"),  # in the window that is open
        ("sums", "f4", SPEEDS),  # of events, fading
        ("typical", "f4", (2, 2)),  # fading sums of the roots of windows' counts, and of the windows
        ("regrets", "f4", EXPERTS),
        ("errors", "f4", (2, 2)),  # of late and for long: their sum, and their number
        ("level", "f4"),  # the sum of the forecasts that made those errors
        ("guesses", "f4", EXPERTS),  # from here on: what was said of the open window
        ("pool", "i4"),
        ("mean", "f4"),  # before it was topped up
        ("slow", "f4"),  # or that mean, if it is higher
        ("centre", "f4"),
        ("bounds", "f4", 3),
        ("usual_error", "f4"),  # 0 if nothing was said
    ],
    align=True,
)
HEAD = np.dtype(
    [
        *_NAME,
        ("born", "i8"),
        ("now", "i8"),  # up to when its subject's events have been taken in
        ("days", "f4", (2, 24)),  # fading sums of events by the hour, of late and for long
        ("weeks", "f4", (2, HOURS)),
        ("usual", "f4", 3),  # fading sums of what the week's cycle expected
        ("said", "f4", 4),  # mean and quantiles, of the open window
        ("plain", "f4", 4),  # the baseline's sums of counts, windows, means and squared errors
        ("trace", "f4", (TRACED, 5)),  # a ring of past windows: what was said, and what came
    ],
    align=True,
)
"""What only totals and the root's labels keep. Other series borrow their cycles."""
NO_TALLIES, NO_GUESSES = np.zeros(0, TALLY), np.zeros(0, GUESS)


def table_of(dtype: np.dtype[Any], subjects: Hashes, labels: Hashes | np.uint64, **fields: Any) -> Table:
    table = np.zeros(len(subjects), dtype)
    for name, values in {"subject": subjects, "label": labels, **fields}.items():
        table[name] = values
    return table


def joined(tables: list[Table]) -> Table:
    """As bytes, which is far quicker than field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def summed(tallies: Table) -> Table:
    """In order, with one row for each series and time. So it is the same however the events were cut or sharded."""
    return _add_up(tallies, np.argsort(tallies["subject"]))


def of_subject(tallies: Table, subjects: Hashes | np.uint64) -> Table:
    """The same events as those of other subjects."""
    found = tallies.copy()
    found["subject"] = subjects
    return found


def has_head(series: Table) -> Flags:
    chosen: Flags = (series["label"] == TOTAL) | (series["subject"] == ROOT)
    return chosen


def rows_of(table: Table, subjects: Hashes) -> tuple[Ints, Ints]:
    """The rows of each of these subjects in turn, and which of them each row belongs to."""
    starts, stops = _ranges(table, subjects)
    owners = np.repeat(np.arange(len(subjects)), stops - starts)
    return np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners], owners


def with_rows(table: Table, wanted: Table) -> tuple[Table, Ints]:
    """With a blank row for each series of the sorted `wanted` that it lacks; and which of those rows brought one."""
    new, places = _lacking(table["subject"], table["label"], wanted["subject"], wanted["label"])
    if len(new) == 0:
        return table, new
    added, whole = table_of(table.dtype, wanted["subject"][new], wanted["label"][new]), f"V{table.itemsize}"
    return np.insert(table.view(whole), places, added.view(whole)).view(table.dtype), new


@step
def is_before(one: Any, other: Any) -> bool:
    if one["subject"] != other["subject"]:
        return bool(one["subject"] < other["subject"])
    return bool(one["label"] < other["label"])


@compiled
def _add_up(tallies: Table, order: Ints) -> Table:
    found, size, start = np.empty_like(tallies), 0, 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and tallies[order[stop]]["subject"] == tallies[order[start]]["subject"]:
            stop += 1
        first = size
        cells = [(tallies[row]["label"], tallies[row]["time"], row) for row in order[start:stop]]
        cells.sort()
        for label, time, row in cells:
            if size > first and found[size - 1]["label"] == label and found[size - 1]["time"] == time:
                found[size - 1]["count"] += tallies[row]["count"]
            else:
                found[size] = tallies[row]
                size += 1
        start = stop
    return found[:size].copy()


@step
def _first_from(table: Table, subject: np.uint64, inclusive: bool) -> int:
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        if table[middle]["subject"] < subject or (not inclusive and table[middle]["subject"] == subject):
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def _ranges(table: Table, subjects: Hashes) -> tuple[Ints, Ints]:
    starts, stops = np.empty(len(subjects), np.int64), np.empty(len(subjects), np.int64)
    for place in range(len(subjects)):
        starts[place] = _first_from(table, subjects[place], True)
        stops[place] = _first_from(table, subjects[place], False)
    return starts, stops


@compiled
def _lacking(subjects: Hashes, labels: Hashes, their_subjects: Hashes, their_labels: Hashes) -> tuple[Ints, Ints]:
    new, places = np.empty(len(their_labels), np.int64), np.empty(len(their_labels), np.int64)
    size = row = 0
    for theirs in range(len(their_labels)):
        wanted = their_subjects[theirs], their_labels[theirs]
        if theirs and wanted == (their_subjects[theirs - 1], their_labels[theirs - 1]):
            continue
        while row < len(labels) and (subjects[row], labels[row]) < wanted:
            row += 1
        if row == len(labels) or (subjects[row], labels[row]) != wanted:
            new[size], places[size] = theirs, row
            size += 1
    return new[:size], places[:size]
