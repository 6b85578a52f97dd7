"""Finds the labels that come with the start of known incidents, and the rules that would have paged on them.

Events are tables of `key`, `label` and `time`, in time order. Incidents are as `read_incidents` gives them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
import scipy

from foreshock.domain.rules import Rule

COUNTS = 1, 3, 10
"""The `count`s that are tried."""
_LUCK = 0.01
"""The chance that any of all that are tried passes by luck."""
_CLEARED = 0.8
"""The share of a rule's alerts that a label must clear before the next, or an open alert would hide that one."""


def pages_of(events: pl.DataFrame, count: int, close: int) -> pl.DataFrame:
    """For a rule on each label: when each `page` first names each key. What is `close` together is one page."""
    events = events.sort("label", maintain_order=True)
    if count > 1:
        events = events.filter(pl.col("time").diff(count - 1).over("label", "key") <= close)
    begins = (pl.col("time").diff() > close) | pl.col("label").ne_missing(pl.col("label").shift())
    return events.with_columns(page=begins.cum_sum()).unique(["page", "key"], keep="first", maintain_order=True)


def within(named: pl.DataFrame, windows: pl.DataFrame) -> pl.DataFrame:
    """Each row of `named` whose `time` is in a window, `since` to `until`, joined to it. A null key fits any."""
    named = named.sort("time", maintain_order=True)
    times, keys, found = named["time"].to_numpy(), named["key"], [np.zeros((0, 2), np.int64)]
    for window, (since, until, key) in enumerate(windows.select("since", "until", "key").iter_rows()):
        rows = np.arange(first := times.searchsorted(since), times.searchsorted(until, "right"))
        if key is not None:
            rows = rows[(keys.slice(first, len(rows)) == key).fill_null(True).to_numpy()]
        found.append(np.c_[rows, np.full(len(rows), window)])
    rows, places = np.concatenate(found).T
    return named.select(pl.all().gather(rows)).hstack(windows.drop("key").with_row_index("window")[places])


@dataclass(frozen=True)
class Record:
    """A stretch of a log's past, `since` to `until`, with the incidents that began in it."""

    events: pl.DataFrame
    incidents: pl.DataFrame
    since: int
    until: int
    near: int
    """An event this near to an incident's start comes with it."""
    close: int

    @classmethod
    def of(cls, events: pl.DataFrame, incidents: pl.DataFrame, since: int, until: int, close: int) -> Self:
        """Near is as long as incidents last, but neither next to nothing nor much of the time between them."""
        apart = (until - since) // max(incidents.height, 1)
        lasting = int(np.median(incidents["end"] - incidents["start"])) if incidents.height else 0
        return cls(events, incidents, since, until, min(max(lasting, apart // 100), apart // 4), close).between(
            since, until
        )

    def between(self, since: int, until: int) -> Self:
        events = self.events.filter(pl.col("time").is_between(since - self.near, until))
        incidents = self.incidents.filter(pl.col("start").is_between(since, until))
        return replace(self, events=events, incidents=incidents, since=since, until=until)

    def hits(self, pages: pl.DataFrame) -> pl.DataFrame:
        start = pl.col("start")
        return within(pages, self.incidents.with_columns(since=start - self.near, until=start + self.near))

    def chances(self, pages: pl.DataFrame) -> pl.DataFrame:
        """For each page, the `chance` that one at a random time on its keys would come with an incident."""
        keys = self.incidents["key"]
        on_key = pages["key"].replace_strict(dict(keys.drop_nulls().value_counts().rows()) or {"": 0}, default=0)
        incidents = pl.when(pl.col("key").is_null()).then(len(keys)).otherwise(on_key + keys.null_count())
        chances = pages.with_columns(chance=incidents * (2 * self.near / max(self.until - self.since, 1)))
        return chances.group_by("label", "page", maintain_order=True).agg(pl.sum("chance").clip(0, 1))

    def tally(self, pages: pl.DataFrame, hits: pl.DataFrame) -> pl.DataFrame:
        """For each label that does better than chance: its `pages`, how many would be true by `chance`, and were."""
        tried = self.chances(pages).group_by("label").agg(pages=pl.len().cast(pl.Int64), chance=pl.sum("chance"))
        true = pl.min_horizontal(pl.n_unique("page"), pl.n_unique("window")).cast(pl.Int64)
        found = tried.join(hits.group_by("label").agg(true=true), "label").sort("label")
        chance = (found["chance"] / found["pages"]).clip(0, 1)
        luck = scipy.special.bdtrc(found["true"] - 1, found["pages"].to_numpy(), chance)
        return found.filter(np.asarray(luck) * tried.height * len(COUNTS) < _LUCK)

    def rules(self) -> Iterator[Rule]:
        """The best first. Each is right at least half of the time on the incidents that those before it leave."""
        tried = {count: (pages := pages_of(self.events, count, self.close), self.hits(pages)) for count in COUNTS}
        # A label that marks the end comes with every incident too, but a page is worth less by then.
        elapsed = (pl.col("time") - pl.col("start")) / (pl.col("end") - pl.col("start") + 1)
        while True:
            options = pl.concat(
                hits.unique(["label", "window"], keep="first", maintain_order=True)
                .group_by("label")
                .agg(worth=(2 - elapsed.clip(0, 1)).sum().round(6), delay=(pl.col("time") - pl.col("start")).median())
                .join(self.tally(pages, hits).filter(2 * pl.col("true") >= pl.col("pages")), "label")
                .with_columns(count=count, loss=pl.col("pages") - pl.col("true") - pl.col("worth"))
                for count, (pages, hits) in tried.items()
            )
            if options.is_empty():
                return
            label, count = options.sort("loss", "delay", "count", "label").select("label", "count").row(0)
            pages, hits = (table.filter(label=label) for table in tried[count])
            until = self._recovery(pages, hits)
            yield Rule(label, label, count=count, within=self.close if count > 1 else None, until=until)
            left = ~pl.col("window").is_in(hits["window"].implode()) & pl.col("label").ne_missing(until)
            tried = {count: (pages, hits.filter(left)) for count, (pages, hits) in tried.items()}

    def _recovery(self, pages: pl.DataFrame, hits: pl.DataFrame) -> str | None:
        """The label whose next event on the key is nearest to the incidents' ends, if that is nearer than none."""
        others = self.events.filter(pl.col("label") != pages["label"][0])
        alerts = pages.select("key", fired="time").with_row_index("alert")
        clearing = others.join_asof(
            alerts, left_on="time", right_on="fired", by="key", allow_exact_matches=False, check_sortedness=False
        )
        clearing = clearing.drop_nulls("alert").unique(["label", "alert"], keep="first", maintain_order=True)
        ends = hits.filter(pl.col("end").is_between(pl.col("time"), self.until, "right")).select(
            "key", "end", fired="time"
        )
        miss = ((pl.col("time") - pl.col("end")).abs() / (pl.col("end") - pl.col("fired"))).median()
        found = clearing.filter(pl.len().over("label") >= _CLEARED * alerts.height).join(ends, ["key", "fired"])
        found = found.group_by("label").agg(miss=miss).filter(pl.col("miss") < 0.5).sort("miss", "label")
        return found["label"][0] if found.height else None
