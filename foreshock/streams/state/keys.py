"""Gives each live key a row of state, and retires keys that end, go quiet or must make room."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Hashes, Ints, compiled, plain, step
from foreshock.basics.declared import Derived, Part, Rows, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.domain.coded import OWN, CodedEvents
from foreshock.streams.state.columns import Columns, Table, blank

# `chain` links the rows of a hash bucket, or the free rows. `older` and `newer` order live keys by last event.
_LINKS = [("chain", "i4"), ("older", "i4"), ("newer", "i4")]
_ENTRY = np.dtype([("hash", "u8"), ("latest", "i8"), ("retired", "i8"), *_LINKS], align=True)
_HEAD = np.dtype([(name, "i8") for name in ("free", "oldest", "newest", "live", "retiring", "admitted", "evicted")])
_NONE, _LEAST_GROWTH = -1, 64


class Admission(NamedTuple):
    rows: Ints
    times: Ints
    """Never before the key's latest event."""
    previous: Ints
    """The time of the key's previous instant, or `NEVER` at its first."""

    def take(self, chosen: Flags | Ints) -> "Admission":
        return Admission(self.rows[chosen], self.times[chosen], self.previous[chosen])


class LiveKeys(NamedTuple):
    """The quietest first."""

    keys: pl.DataFrame
    """`key`, and the `time` of its latest event."""
    columns: Mapping[str, Table | Rows]


class Keys(Part):
    """A key that returns after retiring gets a new row. The old one is held until `release`."""

    _columns: Derived[Columns]
    _head: Derived[Table]
    _entries: Derived[Table]
    _buckets: Derived[Table]
    _retiring: Derived[Ints]
    names: Derived[Table]

    def __init__(self, columns: Columns, limit: Callable[[], int], time_to_live: int | None) -> None:
        self._columns, self._limit, self._time_to_live = columns, limit, time_to_live or FOREVER
        self._head = blank(_HEAD, free=_NONE, oldest=_NONE, newest=_NONE).reshape(1)
        self._entries = np.zeros(0, _ENTRY)
        self._retiring = np.zeros(0, np.int64)
        self.names = np.zeros(0, object)
        self._grow(columns.capacity)

    @property
    def live(self) -> Saved[LiveKeys]:
        rows = _by_age(self._head, self._entries)
        keys = pl.DataFrame(
            [pl.Series("key", self.names[rows].tolist(), pl.String), pl.Series("time", self.latest[rows])]
        )
        return LiveKeys(keys, self._columns.read(rows))

    @live.setter
    def live(self, live: LiveKeys) -> None:
        limits, self._limit, self._time_to_live = (self._limit, self._time_to_live), lambda: FOREVER, FOREVER
        self._grow(max(live.keys.height, self._columns.capacity))
        returning = CodedEvents.of(live.keys.with_columns(label=pl.lit("")))
        self._columns.write(self.admit(returning, np.zeros(len(returning), np.bool_)).rows, live.columns)
        self._limit, self._time_to_live = limits

    @property
    def totals(self) -> Saved[tuple[int, int]]:
        return self.count("admitted"), self.count("evicted")

    @totals.setter
    def totals(self, totals: tuple[int, int]) -> None:
        self._head["admitted"], self._head["evicted"] = totals

    def count(self, what: str) -> int:
        """How many keys are `live`, were ever `admitted`, or were `evicted` to make room."""
        return int(self._head[what][0])

    @property
    def hashes(self) -> Hashes:
        return self._entries["hash"]

    @property
    def retired_at(self) -> Ints:
        """`FOREVER` for a live key, `NEVER` for a free row."""
        return self._entries["retired"]

    @property
    def latest(self) -> Ints:
        """The time of each key's latest event."""
        return self._entries["latest"]

    @property
    def nbytes(self) -> int:
        return self._entries.nbytes + self._buckets.nbytes + self._retiring.nbytes + self.names.nbytes

    def live_rows(self) -> Ints:
        """In an order that does not depend on which rows the keys happened to get."""
        rows = np.flatnonzero(self.retired_at == FOREVER)
        return rows[np.argsort(self.hashes[rows])]

    def admit(self, arrivals: CodedEvents, ends: Flags) -> Admission:
        """Find or make each event's row. An event marked in `ends` retires its key after that instant.

        Context makes no row and keeps none live. Where its key has none, its row is negative.
        """
        rows, times, previous = (np.empty(len(ends), np.int64) for _ in range(3))
        done, events = 0, (arrivals.key_hashes, plain(arrivals.times), arrivals.kinds != OWN, ends)
        while True:
            table = self._head, self._entries, self._buckets, self._retiring
            done = _admit(*table, self._limit(), self._time_to_live, *events, done, rows, times, previous)
            if done == len(ends):
                break
            self._grow(self._columns.capacity + max(self._columns.capacity // 8, _LEAST_GROWTH))
        firsts = np.flatnonzero(previous == NEVER)
        if len(firsts):
            self.names[rows[firsts]] = arrivals.key_names.texts.gather(arrivals.keys[firsts]).to_list()
        return Admission(rows, times, previous)

    def rows_of(self, keys: Hashes) -> Ints:
        """Negative for a key that is not live."""
        return _rows_of(self._entries, self._buckets, keys)

    def retire(self, row: int, time: int) -> None:
        _retire_one(self._head, self._entries, self._retiring, row, time)

    def expire(self, time: int) -> Ints:
        """Retire the keys whose time to live ended before `time`, and list all that await `release`."""
        _expire_all(self._head, self._entries, self._retiring, time, self._time_to_live)
        return self._retiring[: self.count("retiring")].copy()

    def release(self, rows: Ints) -> None:
        """Free the rows that `expire` listed."""
        _release(self._head, self._entries, self._buckets, rows)
        self._columns.clear(rows)
        self.names[rows] = None

    def _grow(self, capacity: int) -> None:
        added = np.full(capacity - len(self._entries), blank(_ENTRY, retired=NEVER))
        if len(added):
            added["chain"] = np.r_[np.arange(len(self._entries) + 1, capacity), self._head["free"]]
            self._head["free"] = len(self._entries)
        self._entries = np.concatenate([self._entries, added], dtype=_ENTRY)
        self._retiring = np.resize(self._retiring, capacity)
        self.names = np.concatenate([self.names, np.full(len(added), None)])
        self._buckets = np.full(1 << capacity.bit_length(), _NONE, np.int32)
        _rehash(self._entries, self._buckets)
        self._columns.grow(capacity)


@step
def _bucket(key: np.uint64, buckets: int) -> int:
    return int(np.int64(key & np.uint64(buckets - 1)))


@step
def _find(entries: Table, buckets: Table, key: np.uint64, time: int) -> int:
    row = int(np.int64(buckets[_bucket(key, len(buckets))]))
    while row != _NONE and (entries[row]["hash"] != key or entries[row]["retired"] < time):
        row = int(np.int64(entries[row]["chain"]))
    return row


@compiled
def _rows_of(entries: Table, buckets: Table, keys: Hashes) -> Ints:
    rows = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        rows[index] = _find(entries, buckets, keys[index], FOREVER)
    return rows


@step
def _unlink(head: Any, entries: Table, row: int) -> None:
    older, newer = entries[row]["older"], entries[row]["newer"]
    if older == _NONE:
        head["oldest"] = newer
    else:
        entries[older]["newer"] = newer
    if newer == _NONE:
        head["newest"] = older
    else:
        entries[newer]["older"] = older


@step
def _append(head: Any, entries: Table, row: int) -> None:
    entries[row]["older"], entries[row]["newer"] = head["newest"], _NONE
    if head["newest"] == _NONE:
        head["oldest"] = row
    else:
        entries[head["newest"]]["newer"] = row
    head["newest"] = row


@compiled
def _retire_one(heads: Table, entries: Table, retiring: Ints, row: int, time: int) -> None:
    head = heads[0]
    _unlink(head, entries, row)
    entries[row]["retired"] = time
    retiring[head["retiring"]] = row
    head["retiring"] += 1
    head["live"] -= 1


@compiled
def _expire_all(heads: Table, entries: Table, retiring: Ints, time: int, time_to_live: int) -> None:
    head = heads[0]
    while head["oldest"] != _NONE and time - entries[head["oldest"]]["latest"] > time_to_live:
        _retire_one(heads, entries, retiring, head["oldest"], entries[head["oldest"]]["latest"] + time_to_live)


@compiled
def _admit(
    heads: Table,
    entries: Table,
    buckets: Table,
    retiring: Ints,
    limit: int,
    time_to_live: int,
    keys: Hashes,
    arrived: Ints,
    linked: Flags,
    ends: Flags,
    start: int,
    rows: Ints,
    times: Ints,
    previous: Ints,
) -> int:
    """Admit events from `start` until the rows run out; return where it stopped."""
    head = heads[0]
    for event in range(start, len(keys)):
        key, time = keys[event], arrived[event]
        if time_to_live < FOREVER:
            _expire_all(heads, entries, retiring, time, time_to_live)
        row = _find(entries, buckets, key, time)
        if linked[event]:
            rows[event], times[event], previous[event] = row, time, time if row == _NONE else entries[row]["latest"]
            continue
        if row == _NONE:
            if head["free"] == _NONE:
                return event
            while head["live"] >= limit:
                head["evicted"] += 1
                _retire_one(heads, entries, retiring, head["oldest"], max(time - 1, entries[head["oldest"]]["latest"]))
            row, bucket = head["free"], _bucket(key, len(buckets))
            entry = entries[row]
            head["free"], entry["chain"], buckets[bucket] = entry["chain"], buckets[bucket], row
            entry["hash"], entry["latest"], entry["retired"] = key, NEVER, FOREVER
            head["live"] += 1
            head["admitted"] += 1
            _append(head, entries, row)
        entry = entries[row]
        time = max(time, entry["latest"])
        same_instant = event > 0 and rows[event - 1] == row and times[event - 1] == time
        previous[event] = previous[event - 1] if same_instant else entry["latest"]
        rows[event], times[event], entry["latest"] = row, time, time
        if entry["retired"] == FOREVER:
            _unlink(head, entries, row)
            _append(head, entries, row)
            if ends[event]:
                _retire_one(heads, entries, retiring, row, time)
    return len(keys)


@compiled
def _release(heads: Table, entries: Table, buckets: Table, rows: Ints) -> None:
    head = heads[0]
    for row in rows:
        entry = entries[row]
        bucket = _bucket(entry["hash"], len(buckets))
        if buckets[bucket] == row:
            buckets[bucket] = entry["chain"]
        else:
            before = buckets[bucket]
            while entries[before]["chain"] != row:
                before = entries[before]["chain"]
            entries[before]["chain"] = entry["chain"]
        entry["retired"], entry["chain"], head["free"] = NEVER, head["free"], row
    head["retiring"] = 0


@compiled
def _rehash(entries: Table, buckets: Table) -> None:
    for row in range(len(entries)):
        if entries[row]["retired"] != NEVER:
            bucket = _bucket(entries[row]["hash"], len(buckets))
            entries[row]["chain"], buckets[bucket] = buckets[bucket], row


@compiled
def _by_age(heads: Table, entries: Table) -> Ints:
    rows = np.empty(heads[0]["live"], np.int64)
    row = heads[0]["oldest"]
    for rank in range(len(rows)):
        rows[rank] = row
        row = entries[row]["newer"]
    return rows
