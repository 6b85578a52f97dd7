"""What the pages show of a shard, published to the store, so that any process with the store can serve them.

Batches are only set aside as they pass. They are aggregated in bulk, and all that is kept is bounded.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Derived, Part, Saved, Tree
from foreshock.basics.durations import FOREVER, NEVER, SECOND, parse_duration, seconds
from foreshock.connectors.checkpoints import decode, encode
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import EVENTS, no_events
from foreshock.domain.quotes import without_lines_before
from foreshock.domain.records import Records
from foreshock.migrations import Kind
from foreshock.streams.counts.excerpts import busiest, excerpt
from foreshock.streams.engine.fleet_stage import FleetStage
from foreshock.streams.engine.processor import Processor
from foreshock.streams.store.archive import Archive
from foreshock.streams.store.incident_history import MOST_OPEN, MOST_RESOLVED, IncidentHistory
from foreshock.streams.store.registry import KEPT
from foreshock.streams.store.timeliness import Timeliness

_STATUS, _DETAILS = "overview/status/{:04}", "overview/details/{:04}"
"""Each shard has two objects: a small one that is often renewed, and a larger one about its keys."""

BUCKETS = 240
_WIDTHS = "1ms", "10ms", "100ms", "1s", "5s", "15s", "1m", "5m", "15m", "1h", "3h", "12h", "2d", "10d", "60d"
WIDTHS = np.array([parse_duration(text) for text in _WIDTHS])
"""The timeline keeps the latest `BUCKETS` at each of these widths."""
EVENTS_SERIES = "events"
COUNTS = pl.Schema({"width": pl.Int64, "bucket": pl.Int64, "series": pl.String, "count": pl.Int64})

NO_SITUATIONS = Records().situations.with_columns(paged=pl.lit(None, pl.Float64))

MOST_KEYS = 20_000
"""Of a shard, in the tables of forecasts and risks."""
MOST_LATE = 100

_MOST_WAITING_BYTES, _MOST_WAITING_BATCHES = 16_000_000, 500
_RECORD_BYTES = 300
_READINGS = 15
_REST = 100
"""Publishing rests this many times as long as it took, so that it takes at most a hundredth of the time."""

logger = logging.getLogger(__name__)


class Identity(NamedTuple):
    """What never changes in a shard's status."""

    name: str
    shard: int
    shards: int
    warmup: str | None
    link: str | None


class Overview(Part):
    _span: Saved[list[int]]
    _history: Saved[IncidentHistory]
    _late: Saved[pl.DataFrame]
    timeliness: Saved[Timeliness]
    _forecasts: Saved[pl.DataFrame]
    _risks: Saved[pl.DataFrame]
    _situations: Saved[pl.DataFrame]
    _served: Saved[list[tuple[int, int]]]
    _readings: Derived[deque[tuple[float, int]]]
    _publications: Derived[list["_Publication"]]

    def __init__(
        self, processor: Processor, stage: FleetStage | None, archive: Archive, store: Store, identity: Identity
    ) -> None:
        self._processor, self._stage, self._archive, self._identity = processor, stage, archive, identity
        self._publications = [
            _Publication(store, _STATUS.format(identity.shard), self._status, identity.shards, rest=(2, 10)),
            _Publication(store, _DETAILS.format(identity.shard), self._details, identity.shards, rest=(5, 120)),
        ]
        self.rejected = 0
        """Rows that the runner turned away. The first shard reports them all."""
        self.losses: dict[str, int] = {}
        """What a live run could not read, which the first shard reports too."""
        self.timeliness = Timeliness()
        self.finished = self.stopped = False
        """Set by a runner whose log has ended, or that was told to stop, so that the page does not wait for more."""
        self._readings = deque(maxlen=_READINGS)
        """The wall clock and the count of events, at the latest publications."""
        self._span = [FOREVER, NEVER]
        self._counts, self._history = COUNTS.to_frame(), IncidentHistory(store, identity.shard)
        self._late = no_events().with_columns(watermark=pl.lit(0, pl.Int64))
        self._forecasts, self._risks = Records().forecasts, Records().risks
        self._situations = NO_SITUATIONS
        """The latest record of each."""
        self._served = []
        """The serial of each of the registry's latest changes, and the time from which it held here."""
        self._new_times: list[Ints] = []
        self._new_alerts: list[pl.DataFrame] = []
        self._new_forecasts: list[pl.DataFrame] = []
        self._waiting_bytes = self._waiting_batches = 0

    @property
    def counts(self) -> Saved[pl.DataFrame]:
        """Asking takes in the batches that were set aside, and so brings all other state up to date."""
        self._aggregate()
        return self._counts

    @counts.setter
    def counts(self, counts: pl.DataFrame) -> None:
        self._counts = counts

    def see_events(self, events: CodedEvents) -> None:
        """Every event that the shard takes."""
        if len(events):
            self._new_times.append(events.times)
            if (late := self._new_times[-1] < self._processor.watermark).any():
                rows = events.take(late).table().select(*EVENTS, watermark=pl.lit(self._processor.watermark, pl.Int64))
                self._late = pl.concat([self._late, rows]).tail(MOST_LATE).rechunk()
                self.timeliness.see_late(rows)
            self.timeliness.see_clocks(events)
            self._wait(self._new_times[-1].nbytes)

    def see_records(self, records: Records) -> None:
        """Every record that the shard emits."""
        for waiting, table in [(self._new_alerts, records.alerts), (self._new_forecasts, records.forecasts)]:
            if table.height:
                waiting.append(table)
                self._wait(table.height * _RECORD_BYTES)
        if records.situations.height:
            latest = latest_situations(self._situations, records.situations)
            newest = pl.int_range(pl.len()).reverse().over(pl.col("status") == "resolved") < MOST_RESOLVED
            self._situations = latest.filter(newest).rechunk()
        if (risks := records.risks).height:
            last_round = risks.slice(int(risks["t"].search_sorted(risks["t"][-1], "left")))
            self._risks = last_round.top_k(MOST_KEYS, by="p") if last_round.height > MOST_KEYS else last_round

    def see_activation(self, serial: int) -> None:
        """Of a model that alerts from now on."""
        self._served = [*self._served[-KEPT:], (serial, self._processor.watermark)]

    def publish(self, force: bool = False) -> None:
        """Live runners call this several times a second; a finite run also forces it at the end."""
        for publication in self._publications:
            publication.renew(force)

    def _wait(self, size: int) -> None:
        self._waiting_bytes += size
        self._waiting_batches += 1
        if self._waiting_bytes > _MOST_WAITING_BYTES or self._waiting_batches > _MOST_WAITING_BATCHES:
            self._aggregate()

    def _aggregate(self) -> None:
        series: dict[str, Ints] = {}
        if self._new_times:
            times = np.concatenate(self._new_times)
            times = series[EVENTS_SERIES] = times if (times[1:] >= times[:-1]).all() else np.sort(times)
            self._span = [min(self._span[0], int(times[0])), max(self._span[1], int(times[-1]))]
        if self._new_alerts:
            alerts = pl.concat(self._new_alerts, rechunk=True)
            self._history.follow(alerts)
            for kind, fired in alerts.filter(status="firing").group_by("kind").agg("t").iter_rows():
                series[kind] = (np.sort(fired) * SECOND).astype(np.int64)
        self._history.held = without_lines_before(self._history.held, self._archive.lines_since)
        self._situations = without_lines_before(self._situations, self._archive.lines_since)
        if self._new_forecasts:
            forecasts = pl.concat([self._forecasts, *self._new_forecasts], how="diagonal")
            self._forecasts = forecasts.filter(pl.col("key").is_last_distinct()).tail(MOST_KEYS).rechunk()
        if series:
            recent = pl.col("bucket") > self._now() // pl.col("width") - BUCKETS
            self._counts = add_counts([self._counts, _count(series)]).filter(recent)
        self._new_times, self._new_alerts, self._new_forecasts = [], [], []
        self._waiting_bytes = self._waiting_batches = 0

    def _now(self) -> int:
        return max(self._span[1], self._processor.watermark)

    def _status(self) -> Tree:
        self._aggregate()
        processor, counts = self._processor, self._processor.counts
        parts = (processor, self._stage) if self._stage else (processor,)
        self._readings.append((time.monotonic(), counts["events"]))
        elapsed, arrived = np.subtract(self._readings[-1], self._readings[0]).tolist()
        return {
            **self._identity._asdict(),
            **{name: counts[name] for name in ("events", "late", "evicted", "muted")},
            "published": time.time(),
            "finished": self.finished,
            "stopped": self.stopped,
            "late_events": self._late,
            "late_keys": self.timeliness.late_keys,
            "clocks": self.timeliness.clocks,
            "losses": self.losses,
            "model": processor.fitted.version if processor.fitted else None,
            "served": self._served,
            "dated": self._archive.dated,
            "first": self._span[0],
            "now": self._now(),
            "watermark": processor.watermark,
            "rate": arrived / max(elapsed, 1),
            "rejected": self.rejected,
            "keys": counts["live"],
            "bytes": processor.states.nbytes,
            "open": sum(each.fired is not None for part in parts for each in part.watch.incidents.unresolved),
            "fired": dict(sum((part.fired for part in parts), Counter[str]())),
            "situations": self._situations,
            "count_sums": [sums for part in parts for sums in part.count_sums],
            "paging": self._stage.paging if self._stage else None,
            "counts": self._counts,
            "incidents": self._with_peaks_so_far(),
        }

    def _with_peaks_so_far(self) -> pl.DataFrame:
        """A firing record has the score that crossed the threshold, which says little about how bad things are now."""
        latest = islice(reversed(self._processor.incidents.unresolved), MOST_OPEN)
        rows = [(i.key, i.kind, seconds(i.fired), float(i.score)) for i in latest if i.fired is not None]
        schema = {"key": pl.String, "kind": pl.String, "t": pl.Float64, "peak": pl.Float64}
        peaks = pl.DataFrame(rows, schema, orient="row").group_by("key", "kind", "t").max()
        joined = self._history.shown.join(peaks, on=["key", "kind", "t"], how="left", maintain_order="left")
        return joined.with_columns(score=pl.coalesce(pl.col("peak").clip(0, 99).round(3), "score")).drop("peak")

    def _details(self) -> Tree:
        self._aggregate()
        keys = self._processor.states.keys
        names = keys.names[np.flatnonzero(keys.retired_at == FOREVER)]
        return {
            "keys": pl.DataFrame({"key": names.tolist()}, {"key": pl.String}),
            "forecasts": self._forecasts,
            "risks": self._risks,
            "now": self._now(),
            "sequence": self._archive.sequence,
            "events": self._archive.uncut,
            "lines_since": self._archive.lines_since if self._archive.has_lines else None,
            "incidents": self._history.held,
            "groups": self._stage.volumes.lately() if self._stage else None,
            "feeds": self._feeds(),
        }

    def _feeds(self) -> Tree:
        processor, stage, feeds = self._processor, self._stage, {}
        if processor.count_rounds:
            now = {"now": processor.watermark - 1, "model": processor.header.model}
            feeds["keys"] = processor.count_rounds.excerpt(processor.model, processor.watermark - 1) | now
        if stage and stage.counts:
            feeds["groups"] = excerpt(stage.counts.feed, busiest(stage.counts.feed)) | {"now": stage.watermark - 1}
        return feeds


def read_published(store: Store, kind: Kind, name: str) -> Tree | None:
    """None if it is missing or damaged; its shard will write it again."""
    try:
        return decode(kind, store.read(path := f"overview/{kind}/{name}"), store.describe(path))
    except FileNotFoundError:
        return None


def all_published(store: Store, kind: Kind) -> list[Tree]:
    return [tree for name in store.list(f"overview/{kind}") if (tree := read_published(store, kind, name))]


def written_in(store: Store, kind: Literal["alerts", "situations"]) -> pl.DataFrame:
    """All the records of a run whose folder is the store. Any other store has none."""
    blank: pl.DataFrame = getattr(Records(), kind)
    lines = store.read(f"{kind}.jsonl").rpartition(b"\n")[0] if store.is_file(f"{kind}.jsonl") else b""
    return pl.read_ndjson(lines, schema=blank.schema) if lines else blank


def latest_situations(known: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """The latest record of each, with the time at which it `paged`."""
    news = records.with_columns(paged=pl.when(pl.col("status") == "firing").then("t"))
    both = pl.concat([known, news], how="diagonal").with_columns(pl.col("paged").min().over("situation"))
    return both.filter(pl.col("situation").is_last_distinct())


def add_counts(tables: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(tables).group_by("width", "bucket", "series", maintain_order=True).sum()


class _Publication:
    """One object, renewed as often as is cheap. A process may have all the shards, so each takes its share of that."""

    def __init__(self, store: Store, name: str, make: Callable[[], Tree], shards: int, rest: tuple[int, int]) -> None:
        self._store, self._name, self._make, self._shards, self._rest = store, name, make, shards, rest
        self._due, self._failing = -np.inf, False

    def renew(self, force: bool) -> None:
        started = time.monotonic()
        if started < self._due and not force:
            return
        data = encode(self._make())
        try:
            self._store.write(self._name, data)
            self._failing = False
        except Exception as error:  # S3's client has errors of its own, and no page is worth stopping alerts for.
            if not self._failing:
                logger.warning("The page is out of date: %s", error)
            self._failing = True
        ended = time.monotonic()
        self._due = ended + np.clip((ended - started) * _REST * self._shards, *self._rest)


def _count(series: dict[str, Ints]) -> pl.DataFrame:
    """Sorted times in the latest buckets of every width, at a cost that hardly depends on how many they are."""
    widths = WIDTHS[:, None]
    buckets = max(times[-1] for times in series.values()) // widths + np.arange(1 - BUCKETS, 2)
    counts = np.diff([np.searchsorted(times, buckets * widths) for times in series.values()])
    which, level, place = np.nonzero(counts)
    names = pl.Series(list(series)).gather(which)
    return pl.DataFrame(
        [WIDTHS[level], buckets[level, place], names, counts[which, level, place]], COUNTS, orient="col"
    )
