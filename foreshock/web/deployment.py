"""A whole deployment as the pages see it: each method gives one document of the JSON API, from the store alone."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache

import polars as pl

from foreshock.basics.declared import Tree
from foreshock.basics.durations import FOREVER, NEVER, SECOND, seconds
from foreshock.basics.errors import InputError
from foreshock.connectors.store import Store
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.store import rejected_rows
from foreshock.streams.store.incident_history import MOST_OPEN, MOST_RESOLVED
from foreshock.streams.store.overview import (
    BUCKETS,
    EVENTS_SERIES,
    MOST_LATE,
    WIDTHS,
    add_counts,
    all_published,
)
from foreshock.streams.store.registry import KEPT, ModelChange, Registry
from foreshock.web.actions import ActionsView
from foreshock.web.count_view import CountView
from foreshock.web.fleet_view import FleetView
from foreshock.web.graph import describe_graph
from foreshock.web.key_lines import LineSearch, Stretch
from foreshock.web.key_timeline import Burst, SnapshotSearch, describe_timeline
from foreshock.web.published import Document, Published, folded, optional_seconds

STALE_AFTER = 60
"""Seconds without a word from a shard."""
_MOST_KEYS, _MOST_RANGES = 100, 7
_MOST_SORTED = 100_000
_RISK_FIELDS = "t", "target", "horizon", "p", "because"
_FORECAST_FIELDS = "t", "next", "wait", "p_end", "horizon", "counts"
_KIND = pl.concat_str("kind", pl.col("kind").str.replace("_", " "), separator=" ")
"""To be searched: as records have it, and as the page does."""
_TOTALS = ("events", "late", "rejected", "keys", "evicted", "open", "muted")
_LOSSES = "missed_bytes", "missed_files", "dropped_datagrams"


class DeploymentView:
    """For one thread. What is read is reused for a moment, so many readers cost little more than one."""

    def __init__(self, store: Store, reuse: float = 1.0) -> None:
        self.published, self._registry, self._archives = Published(store, reuse), Registry(store), SnapshotSearch(store)
        self.actions, self._lines = ActionsView(self.published), LineSearch(store)
        self.fleet = FleetView(self.published, self.actions)
        self.counts = CountView(self.published, self._model)
        self._load = lru_cache(maxsize=1)(self._load_model)
        self._graph = lru_cache(maxsize=1)(self._describe_graph)
        self._version = lru_cache(maxsize=KEPT)(self._describe_version)

    def status(self) -> Document:
        return self.published.recall("status", 1, self._status)

    def _status(self) -> Document:
        shards = self.published.shards()
        health = [_health(shard) for shard in shards]
        reported = {shard["shard"] for shard in shards}
        missing = [index for index in range(shards[0]["shards"] if shards else 0) if index not in reported]
        if not shards:
            state = "empty"
        elif not missing and all(shard["finished"] for shard in shards):
            state = "finished"
        elif all(shard["stale"] or shard["stopped"] for shard in health):
            state = "stopped"
        else:
            state = "running" if any(shard["model"] for shard in shards) else "warming"
        begun = [shard for shard in shards if shard["events"]]
        first, now = (min(s["first"] for s in begun), max(s["now"] for s in shards)) if begun else (None, None)
        return {
            "name": shards[0]["name"] if shards else None,
            "state": state,
            "warmup": shards[0]["warmup"] if shards else None,
            "dated": all(shard["dated"] for shard in begun),
            "first": optional_seconds(first),
            "now": optional_seconds(now),
            **{total: sum(shard[total] for shard in shards) for total in _TOTALS},
            **{loss: sum(shard["losses"].get(loss, 0) for shard in shards) for loss in _LOSSES},
            "wrong_clocks": sum(shard["clocks"].height for shard in shards),
            "rate": sum(shard["rate"] for shard in health if not (shard["stale"] or shard["stopped"])),
            "fired": dict(sum((Counter(shard["fired"]) for shard in shards), Counter[str]()).most_common()),
            "open_situations": self.fleet.open_situations(),
            "shards": health,
            "missing": missing,
            "timelines": [] if first is None or now is None else _timelines(shards, first, now),
        }

    def incidents(self, containing: str = "", most: int = MOST_RESOLVED) -> Document:
        """Of those resolved, the `most` strongest and as many of the latest. An exact key's come first."""
        table, wanted = self.published.incidents(), folded(pl.Series([containing]))[0]
        if wanted:
            words = pl.concat_str("key", "label", _KIND, "message", "incident", separator=" ", ignore_nulls=True)
            table = table.filter(folded(table.select(words).to_series()).str.contains(wanted, literal=True))
            table = table.sort(pl.lit(folded(table["key"]) != wanted), maintain_order=True)
        still_open, resolved = table.filter(pl.col("resolved").is_null()), table.drop_nulls("resolved")
        latest = pl.col("resolved").rank("ordinal", descending=True) <= most
        return {
            "open": self.actions.on_incidents(still_open.head(MOST_OPEN)),
            "resolved": self.actions.on_incidents(resolved.filter(latest | (pl.int_range(pl.len()) < most))),
            "matching": {"open": still_open.height, "resolved": resolved.height},
            "kept": self.published.incidents().height,
        }

    def key_names(self, containing: str = "") -> pl.Series:
        """An exact match first, then those most at risk, then those with the strongest open incident.

        The text may be in a key's name, or be the kind of one of its open incidents.
        """
        if not self.published.details():
            return pl.Series("key", [], pl.String)
        ranked, wanted = self.published.recall("ranking", 3, self._rank_keys), folded(pl.Series([containing]))[0]
        if not wanted:
            return ranked["key"]
        of_kind = self.alerting().filter(pl.col("kind") == wanted.replace(" ", "_"))["key"].implode()
        ranked = ranked.filter(pl.col("folded").str.contains(wanted, literal=True) | pl.col("key").is_in(of_kind))
        exact = ranked.filter(folded=wanted).sort(pl.col("key") != containing.strip())
        return pl.concat([exact["key"], ranked.filter(pl.col("folded") != wanted)["key"]])

    def keys(self, containing: str = "") -> Document:
        names = self.key_names(containing)
        return {"matching": len(names), "keys": self.describe_keys(names.head(_MOST_KEYS).to_list())}

    def describe_keys(self, keys: list[str]) -> list[Document]:
        """Each one's open incidents, its mutes, and its latest risks and forecast."""
        tables = self.published.table("risks").sort("p", descending=True), self.published.table("forecasts")
        risks, forecasts, alerting = (
            table.filter(pl.col("key").is_in(keys)).rows_by_key("key", named=True)
            for table in (*tables, self.alerting().select("key", "kind"))
        )
        return [
            {
                "key": key,
                "open": [incident["kind"] for incident in alerting.get(key, ())],
                "mutes": self.actions.on_key(key),
                "risks": [{name: risk[name] for name in _RISK_FIELDS} for risk in risks.get(key, ())],
                "forecast": next(({n: each.get(n) for n in _FORECAST_FIELDS} for each in forecasts.get(key, ())), None),
            }
            for key in keys
        ]

    def alerting(self) -> pl.DataFrame:
        """The open incidents of keys."""
        is_own = pl.col("key") != "", pl.col("group").is_null()
        return self.published.incidents().filter(pl.col("resolved").is_null(), *is_own)

    def timelines(
        self, wanted: Sequence[tuple[str, float | None]], window: tuple[int, int] | None = None, containing: str = ""
    ) -> list[Document]:
        """Each key's events around a time in seconds, or its latest; or those in a window. And their lines."""
        shards, details = self.published.shards(), self.published.details()
        if not shards:
            return []
        now, fitted, rows = self.published.now(), self._model(), self.describe_keys([key for key, _ in wanted])
        moments = [(key, window[1] if window else now if t is None else min(int(t * SECOND), now)) for key, t in wanted]
        found = self._archives.around(moments, shards[0]["shards"], details, window and window[0])
        timelines: list[Document] = []
        for (key, t), (_, moment), events, row in zip(wanted, moments, found, rows, strict=True):
            incidents = self.published.incidents().filter(key=key)
            nearest = incidents.filter((pl.col("t") - seconds(moment)).abs().rank("ordinal") <= MOST_RESOLVED)
            timelines.append(
                row
                | {"t": t, "incidents": self.actions.on_incidents(nearest), "total_incidents": incidents.height}
                | describe_timeline(events, None if t is None else moment, fitted, window, _bursts(nearest))
            )
        stretches = [Stretch(each["key"], *(window or _span(each)), containing) for each in timelines]
        return [
            each | {"text": text} for each, text in zip(timelines, self._lines.within(stretches, details), strict=True)
        ]

    def data_health(self) -> Document:
        trees = all_published(self.published.store, "rejected")
        rejected = [row for tree in trees for row in tree["rows"].reverse().to_dicts()]
        late = [row for shard in self.published.shards() for row in shard["late_events"].rows()]
        return {
            "rejected": rejected[: 3 * rejected_rows.MOST],
            "late": [
                {"key": key, "label": label, "t": seconds(time), "behind": seconds(watermark - time)}
                for key, label, time, watermark in sorted(late, key=lambda row: -row[3])[:MOST_LATE]
            ],
            "late_keys": self._listed("late_keys"),
            "clocks": self._listed("clocks"),
        }

    def _listed(self, table: str) -> list[Document]:
        """Of all shards, the keys seen most lately first."""
        rows = [row for shard in self.published.shards() for row in shard[table].to_dicts()]
        latest = sorted(rows, key=lambda row: -row["last"])[:MOST_LATE]
        return [{name: v if name in ("key", "events") else seconds(v) for name, v in row.items()} for row in latest]

    def graph(self) -> Document:
        return self._graph(self._serving())

    def models(self) -> Document:
        """The latest versions that served or were tried, and how they came to."""
        return self.published.recall("models", 3, self._list_models)

    def _rank_keys(self) -> pl.DataFrame:
        """Only the few that are at risk or alerting need sorting."""
        risks = self.published.table("risks").select("key", "p")
        known = pl.concat([risks, self.alerting().select("key", "score")], how="diagonal").group_by("key").max()
        first = known.sort("p", "score", "key", descending=[True, True, False], nulls_last=True)["key"]
        others = pl.concat(tree["keys"] for tree in self.published.details().values())["key"]
        others = others.filter(~others.is_in(first.implode()))
        keys = pl.concat([first, others.sort() if len(others) <= _MOST_SORTED else others])
        return pl.DataFrame({"key": keys, "folded": folded(keys)})

    def _serving(self) -> str | None:
        serving = self.published.recall("serving", 3, self._registry.serving)
        return serving.version if serving else None

    def _model(self) -> Fitted | None:
        version = self._serving()
        return loaded if version and isinstance(loaded := self._load(version), Fitted) else None

    def _load_model(self, version: str) -> Fitted | str:
        """Or why not: the page may be served from a host without PyTorch."""
        try:
            return self._registry.load(version)
        except InputError as error:
            return str(error)

    def _describe_graph(self, version: str | None) -> Document:
        loaded = self._load(version) if version else "there is no model yet"
        return {"model": version} | describe_graph(loaded.model if isinstance(loaded, Fitted) else loaded)

    def _list_models(self) -> Document:
        changes, attempts = self._registry.history()[-KEPT:], self._registry.attempts(KEPT)
        versions = {change.version for change in changes} | {a.version for a in attempts if a.version}
        began = self._began(changes)

        def described(change: ModelChange) -> Document:
            times = {"judged_until": change.judged_until, "since": began.get(change.serial)}
            return asdict(change) | {name: optional_seconds(time) for name, time in times.items()}

        return {
            "serving": changes[-1].version if changes else None,
            "changes": list(map(described, reversed(changes))),
            "attempts": [asdict(attempt) | {"until": seconds(attempt.until)} for attempt in reversed(attempts)],
            "versions": {version: self._version(version) for version in sorted(versions)},
        }

    def _began(self, changes: list[ModelChange]) -> dict[int, int | None]:
        """When each took effect, by its serial. Where an earlier release did not note that, the gate's time will do."""
        shard = next((shard for shard in self.published.shards() if shard["events"]), {})
        noted = {serial: max(time, shard["first"]) for serial, time in shard.get("served", ())}
        judged = {change.judged_until: change.serial for change in reversed(changes)}
        return {serial: time for time, serial in judged.items() if serial < min(noted, default=FOREVER)} | noted

    def _describe_version(self, version: str) -> Document:
        description, decision = self._registry.description(version), self._registry.decision(version)
        origin = description["origin"]
        return {
            "name": description["model"]["name"],
            "neural_forecasts": "network" in description,
            "labels": len(description["model"]["labels"]) - description["model"].get("context", 0),
            "events": origin["events"],
            "since": seconds(origin["since"]),
            "until": seconds(origin["until"]),
            "log_likelihood": origin["log_likelihood"],
            "passed": decision.get("passed") if decision else None,
            "graph_changes": decision["graph"] if decision else None,
        }


def _bursts(incidents: pl.DataFrame) -> list[Burst]:
    """A little wider, since their seconds are rounded."""
    return [
        Burst(int(t * SECOND) + 1_000, int(observed), FOREVER if resolved is None else int(resolved * SECOND))
        for t, observed, resolved in incidents.filter(kind="burst").select("t", "observed", "resolved").rows()
    ]


def _span(timeline: Document) -> tuple[int, int]:
    """A little wider, since its seconds are rounded."""
    if timeline["until"] is None:
        return NEVER, NEVER
    return int(timeline["since"] * SECOND) - 1_000, int(timeline["until"] * SECOND) + 1_000


def _health(shard: Tree) -> Document:
    age = max(time.time() - shard["published"], 0)
    figures = {name: shard[name] for name in ("shard", "model", "events", "late", "keys", "bytes")}
    figures["stopped"] = shard["stopped"]
    if shard["finished"]:
        return figures | {"watermark": optional_seconds(shard["watermark"]), "rate": 0, "age": None, "stale": False}
    live = {"rate": round(shard["rate"], 2), "age": round(age, 1), "stale": age > STALE_AFTER}
    return figures | {"watermark": optional_seconds(shard["watermark"])} | live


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
