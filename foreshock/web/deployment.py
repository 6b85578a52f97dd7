"""A whole deployment as the pages see it: each method gives one document of the JSON API, from the store alone."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, TypeVar

import polars as pl

from foreshock.connectors.checkpoints import Tree
from foreshock.connectors.store import Store
from foreshock.durations import NEVER, SECOND, seconds
from foreshock.errors import InputError
from foreshock.models.contract import PointProcess
from foreshock.records import Records
from foreshock.streams.state.hashing import split_by_shard
from foreshock.streams.store.overview import (
    BUCKETS,
    DETAILS,
    EVENTS_SERIES,
    MOST_OPEN,
    MOST_RESOLVED,
    STATUS,
    WIDTHS,
    add_counts,
    object_name,
    read_published,
)
from foreshock.streams.store.registry import Registry
from foreshock.web.graph import describe_graph
from foreshock.web.key_timeline import SnapshotSearch, describe_timeline

Document = dict[str, Any]
_Value = TypeVar("_Value")

STALE_AFTER = 60
"""Seconds without a word from a shard."""
_MOST_KEYS, _MOST_VERSIONS, _MOST_RANGES = 100, 30, 7
_FORECAST_FIELDS = "t", "next", "wait", "horizon", "counts"
_TOTALS = ("events", "late", "rejected", "keys", "evicted", "open", "muted")


class DeploymentView:
    """For one thread. What is read is reused for a moment, so many readers cost little more than one."""

    def __init__(self, store: Store, reuse: float = 1.0) -> None:
        self._store, self._registry, self._archives, self._reuse = store, Registry(store), SnapshotSearch(store), reuse
        self._remembered: dict[str, tuple[float, Any]] = {}
        self._load = lru_cache(maxsize=1)(self._load_model)
        self._graph = lru_cache(maxsize=1)(self._describe_graph)
        self._version = lru_cache(maxsize=_MOST_VERSIONS)(self._describe_version)

    def status(self) -> Document:
        shards = self._shards()
        health = [_health(shard) for shard in shards]
        reported = {shard["shard"] for shard in shards}
        missing = [index for index in range(shards[0]["shards"] if shards else 0) if index not in reported]
        if not shards:
            state = "empty"
        elif not missing and all(shard["finished"] for shard in shards):
            state = "finished"
        else:
            state = "running" if any(shard["model"] for shard in shards) else "warming"
        begun = [shard for shard in shards if shard["events"]]
        first, now = (min(s["first"] for s in begun), max(s["now"] for s in shards)) if begun else (None, None)
        return {
            "name": shards[0]["name"] if shards else None,
            "state": state,
            "warmup": shards[0]["warmup"] if shards else None,
            "dated": all(shard["dated"] for shard in begun),
            "first": _seconds(first),
            "now": _seconds(now),
            **{total: sum(shard[total] for shard in shards) for total in _TOTALS},
            "rate": sum(shard["rate"] for shard in health if not shard["stale"]),
            "fired": dict(sum((Counter(shard["fired"]) for shard in shards), Counter[str]()).most_common()),
            "shards": health,
            "missing": missing,
            "timelines": [] if first is None or now is None else _timelines(shards, first, now),
        }

    def incidents(self) -> Document:
        if not self._shards():
            return {"open": [], "resolved": []}
        table = self._incidents()
        resolved = table.drop_nulls("resolved")
        latest = pl.col("resolved").rank("ordinal", descending=True) <= MOST_RESOLVED
        return {
            "open": table.filter(pl.col("resolved").is_null()).head(MOST_OPEN).to_dicts(),
            "resolved": resolved.filter(latest | (pl.int_range(pl.len()) < MOST_RESOLVED)).to_dicts(),
        }

    def keys(self, containing: str = "") -> Document:
        """Those most at risk first, then those with the strongest open incident."""
        if not self._details():
            return {"matching": 0, "keys": []}
        ranked = self._recall("ranking", 3, self._rank_keys)
        ranked = ranked.filter(pl.col("key").str.to_lowercase().str.contains(containing.lower(), literal=True))
        return {"matching": ranked.height, "keys": [self._latest(row) for row in self._rows(ranked.head(_MOST_KEYS))]}

    def timelines(self, wanted: Sequence[tuple[str, float | None]]) -> list[Document]:
        """Each key's events around a time in seconds, or its latest."""
        shards, details = self._shards(), self._details()
        if not shards:
            return []
        now, model = max(shard["now"] for shard in shards), self._model()
        keys = pl.DataFrame({"key": [key for key, _ in wanted]}, {"key": pl.String})
        shard_of = {key: i for i, part in enumerate(split_by_shard(keys, shards[0]["shards"])) for key in part["key"]}
        moments = [(key, now if t is None else min(int(t * SECOND), now)) for key, t in wanted]
        found = self._archives.around(moments, shard_of, details)
        timelines = []
        for (key, t), (_, moment), events, row in zip(wanted, moments, found, self._rows(keys), strict=True):
            incidents = self._incidents().filter(key=key).to_dicts()
            timelines.append(
                self._latest(row)
                | {"t": t, "incidents": incidents}
                | describe_timeline(events, None if t is None else moment, model)
            )
        return timelines

    def graph(self) -> Document:
        return self._graph(self._serving())

    def models(self) -> Document:
        """The latest versions that served or were tried, and how they came to."""
        return self._recall("models", 3, self._list_models)

    def _recall(self, what: str, reuses: int, make: Callable[[], _Value]) -> _Value:
        if what not in self._remembered or time.monotonic() >= self._remembered[what][0]:
            made = make()
            self._remembered[what] = time.monotonic() + reuses * self._reuse, made
        value: _Value = self._remembered[what][1]
        return value

    def _shards(self) -> list[Tree]:
        def read() -> list[Tree]:
            return [tree for name in self._store.list(STATUS) if (tree := read_published(self._store, STATUS + name))]

        return self._recall("shards", 1, read)

    def _details(self) -> dict[int, Tree]:
        def read() -> dict[int, Tree]:
            indexes = [shard["shard"] for shard in self._shards()]
            return {i: tree for i in indexes if (tree := read_published(self._store, object_name(DETAILS, i)))}

        return self._recall("details", 3, read)

    def _incidents(self) -> pl.DataFrame:
        """Strongest first, but stalled sources come before all: they hide everything else."""
        table: pl.DataFrame = pl.concat(shard["incidents"] for shard in self._shards())
        return table.sort(pl.col("kind") == "source_stalled", "score", "t", "incident", descending=True)

    def _table(self, name: str) -> pl.DataFrame:
        blank: pl.DataFrame = getattr(Records(), name)
        return pl.concat([blank, *(tree[name] for tree in self._details().values())], how="diagonal")

    def _rank_keys(self) -> pl.DataFrame:
        risks = self._table("risks").select("key", "p")
        alerting = self._incidents().filter(pl.col("resolved").is_null(), pl.col("key") != "").select("key", "score")
        known = pl.concat([risks, alerting, *(tree["keys"] for tree in self._details().values())], how="diagonal")
        return known.group_by("key").max().sort("p", "score", "key", descending=[True, True, False], nulls_last=True)

    def _rows(self, keys: pl.DataFrame) -> list[Document]:
        wanted = pl.col("key").is_in(keys["key"].implode())
        tables = {
            "forecasts": self._table("forecasts"),
            "risks": self._table("risks").sort("p", descending=True),
            "open": self._incidents().filter(pl.col("resolved").is_null()).select("key", "kind"),
        }
        found = {name: table.filter(wanted).rows_by_key("key", named=True) for name, table in tables.items()}
        return [{"key": key} | {name: rows.get(key, []) for name, rows in found.items()} for key in keys["key"]]

    @staticmethod
    def _latest(row: Document) -> Document:
        return {
            "key": row["key"],
            "open": [incident["kind"] for incident in row["open"]],
            "risks": [
                {name: risk[name] for name in ("t", "target", "horizon", "p", "because")} for risk in row["risks"]
            ],
            "forecast": next(({name: f.get(name) for name in _FORECAST_FIELDS} for f in row["forecasts"]), None),
        }

    def _serving(self) -> str | None:
        serving = self._recall("serving", 3, self._registry.serving)
        return serving.version if serving else None

    def _model(self) -> PointProcess | None:
        version = self._serving()
        return loaded if version and isinstance(loaded := self._load(version), PointProcess) else None

    def _load_model(self, version: str) -> PointProcess | str:
        """Or why not: the page may be served from a host without PyTorch."""
        try:
            return self._registry.load(version).model
        except InputError as error:
            return str(error)

    def _describe_graph(self, version: str | None) -> Document:
        return {"model": version} | describe_graph(self._load(version) if version else "there is no model yet")

    def _list_models(self) -> Document:
        changes, attempts = self._registry.history()[-_MOST_VERSIONS:], self._registry.attempts(_MOST_VERSIONS)
        versions = {change.version for change in changes} | {a.version for a in attempts if a.version}
        return {
            "serving": changes[-1].version if changes else None,
            "changes": [asdict(c) | {"judged_until": _seconds(c.judged_until)} for c in reversed(changes)],
            "attempts": [asdict(attempt) | {"until": seconds(attempt.until)} for attempt in reversed(attempts)],
            "versions": {version: self._version(version) for version in sorted(versions)},
        }

    def _describe_version(self, version: str) -> Document:
        description, decision = self._registry.description(version), self._registry.decision(version)
        origin = description["origin"]
        return {
            "name": description["model"]["name"],
            "labels": len(description["model"]["labels"]),
            "events": origin["events"],
            "since": seconds(origin["since"]),
            "until": seconds(origin["until"]),
            "log_likelihood": origin["log_likelihood"],
            "graph_changes": decision["graph"] if decision else None,
        }


def _seconds(nanoseconds: int | None) -> float | None:
    return None if nanoseconds is None or nanoseconds == NEVER else seconds(nanoseconds)


def _health(shard: Tree) -> Document:
    age = max(time.time() - shard["published"], 0)
    figures = {name: shard[name] for name in ("shard", "model", "events", "late", "keys", "bytes")}
    if shard["finished"]:
        return figures | {"watermark": _seconds(shard["watermark"]), "rate": 0, "age": None, "stale": False}
    live = {"rate": round(shard["rate"], 2), "age": round(age, 1), "stale": age > STALE_AFTER}
    return figures | {"watermark": _seconds(shard["watermark"])} | live


def _timelines(shards: list[Tree], first: int, now: int) -> list[Document]:
    """The finest that covers everything, then the latest found in ever more detail, while there is enough to see."""
    counts, widths = add_counts([shard["counts"] for shard in shards]), WIDTHS.tolist()
    whole = next((width for width in widths if now // width - first // width < BUCKETS), widths[-1])
    timelines: list[Document] = []
    for width in [width for width in reversed(widths) if width <= whole][:_MOST_RANGES]:
        start, stop = max(first // width, now // width + 1 - BUCKETS), now // width + 1
        series = {EVENTS_SERIES: [0] * (stop - start)}
        for _, bucket, name, count in counts.filter(pl.col("bucket").is_between(start, stop - 1), width=width).rows():
            series.setdefault(name, [0] * (stop - start))[bucket - start] = count
        if timelines and sum(series[EVENTS_SERIES]) < 2 * BUCKETS:
            break
        place = {"start": seconds(start * width), "width": seconds(width)}
        timelines.append(place | {"events": series.pop(EVENTS_SERIES), "incidents": dict(sorted(series.items()))})
    return timelines
