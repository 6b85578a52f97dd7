"""The documents of the JSON API about situations and groups."""

import math

import numpy as np
import polars as pl

from foreshock.basics.durations import seconds
from foreshock.basics.links import fill_link
from foreshock.domain.records import QUOTED
from foreshock.streams.store.incident_history import MOST_RESOLVED
from foreshock.streams.store.overview import NO_SITUATIONS, latest_situations, written_in
from foreshock.web.actions import ActionsView
from foreshock.web.published import Document, Published, folded

_MOST_GROUPS, _MOST_KEYS, _MOST_NEIGHBOURS, _LATELY = 100, 100, 40, 4
_SEVERITY = pl.col("severity").replace_strict({"critical": 2, "warning": 1}, default=0)
_IS_OPEN = pl.col("status") != "resolved"


class FleetView:
    def __init__(self, published: Published, actions: ActionsView) -> None:
        self._published, self._actions = published, actions

    def open_situations(self) -> int:
        return self._published.situations().filter(_IS_OPEN).height

    def situations(self) -> Document:
        """Open ones first, the worst and widest on top; then the latest to resolve; and pages against the budget."""
        table = self._published.situations()
        return {
            "open": self.briefly(table.filter(_IS_OPEN).sort(_SEVERITY, "size", "t", descending=True)),
            "resolved": self.briefly(table.filter(~_IS_OPEN).sort("t", descending=True)),
            "budget": next((shard["paging"] for shard in self._published.shards() if shard["paging"]), None),
        }

    def briefly(self, table: pl.DataFrame) -> list[Document]:
        """Situations as a list shows them."""
        onsets = self._published.incidents().select(incidents="incident", fired="t")
        began = table.select("situation", "incidents").explode("incidents").join(onsets, "incidents")
        began = began.group_by("situation").agg(since=pl.min("fired"))
        table = table.join(began, "situation", "left", maintain_order="left")
        table = table.with_columns(pl.col("keys", "labels").list.head(5), since=pl.coalesce("since", "paged", "t"))
        listed = map(self._actions.on_situation, table.to_dicts())
        return [{name: value for name, value in each.items() if name != "incidents"} for each in listed]

    def history(self, since: float) -> tuple[pl.DataFrame, float | None]:
        """Situations, with when they `ended`; and if some that ended after `since` are not at hand, until when."""
        table, published = self._published.situations(), self._published
        ends = table.filter(~_IS_OPEN)["t"].to_list()
        known_since = min(ends) if len(ends) >= MOST_RESOLVED and min(ends) > since else None
        if known_since and (written := published.recall("written", 3, self._written)).height:
            older = written.filter(~_IS_OPEN).join(table, "situation", "anti")
            table, known_since = pl.concat([older, table], how="diagonal"), None
        ended = pl.when(~_IS_OPEN).then("t")
        return table.with_columns(ended=ended, paged=pl.coalesce("paged", "t")), known_since

    def situation(self, name: str) -> Document | None:
        """With its keys, their incidents, and their part of the topology.

        The keys come as they first alerted, since an earlier onset is known of the likely origins alone.
        """
        found = self._published.situations().filter(situation=name)
        if not (found := found if found.height else self.history(-math.inf)[0].filter(situation=name)).height:
            return None
        record = self._actions.on_situation(found.row(0, named=True))
        own = pl.col("group").is_null() & (pl.col("key") != "")
        incidents = self._published.incidents().filter(pl.col("incident").is_in(record["incidents"])).sort("t")
        alerted = dict(incidents.filter(own).group_by("key").agg(pl.min("t")).rows())
        onsets = alerted | {origin["key"]: origin["t"] for origin in record["origin"]}
        keys = sorted(onsets, key=lambda key: (alerted.get(key, onsets[key]), onsets[key], key))[:_MOST_KEYS]
        links = self._published.fleet().links.filter(pl.col("key").is_in(keys))
        inner = links.filter(pl.col("other").is_in(keys), pl.col("key") < pl.col("other"))
        outer = links.filter(~pl.col("other").is_in(record["keys"] + keys)).head(_MOST_NEIGHBOURS)
        template, dated = self._published.shards()[0].get("link"), bool(record["time"])
        start = min(onsets.values(), default=record["t"])
        return record | {
            "logs": template and fill_link(template, next(iter(record["keys"]), ""), start, record["t"], dated),
            "since": incidents["t"].min() if incidents.height else record["t"],
            "members": [{"key": key, "onset": onsets[key]} for key in keys],
            "incidents": self._actions.on_incidents(incidents.filter(~own | pl.col("key").is_in(keys))),
            "links": pl.concat([inner, outer]).rows(),
        }

    def groups(self, containing: str = "") -> Document:
        """Those furthest from what is expected first, by their latest few buckets."""
        if not (lately := self._lately()):
            return {"matching": 0, "groups": [], "over": None}
        names, sizes = zip(*lately["subjects"], strict=True)
        observed, expected = lately["counts"][:, -_LATELY:].astype(np.float64).sum(axis=1).round(1).T
        table = pl.DataFrame(
            {"name": names, "keys": sizes, "observed": observed, "expected": expected}, nan_to_null=True
        )
        wanted, plain = folded(pl.Series([containing]))[0], folded(table["name"])
        table = table.with_columns(exact=plain == wanted).filter(plain.str.contains(wanted, literal=True))
        distance = ((pl.col("observed") - pl.col("expected")).abs() / (pl.col("expected") + 1).sqrt()).fill_null(0)
        ranked = table.sort("exact", pl.col("keys") == 0, distance, descending=True).drop("exact")
        return {
            "matching": table.height,
            "groups": ranked.head(_MOST_GROUPS).to_dicts(),
            "over": seconds(_LATELY * lately["width"]),
        }

    def group(self, name: str) -> Document | None:
        lately = self._lately()
        if not lately or name not in (rows := {subject[0]: row for row, subject in enumerate(lately["subjects"])}):
            return None
        observed, expected = (
            pl.Series(c, nan_to_null=True).cast(pl.Float64).round(2) for c in lately["counts"][rows[name]].T
        )
        incidents = self._published.incidents().filter(group=name)
        return {
            "name": name,
            "keys": lately["subjects"][rows[name]][1],
            "width": seconds(lately["width"]),
            "times": [seconds(bucket * lately["width"]) for bucket in lately["buckets"].tolist()],
            "observed": observed.to_list(),
            "expected": expected.to_list(),
            "incidents": self._actions.on_incidents(incidents.sort("t").tail(_MOST_KEYS)),
            "total_incidents": incidents.height,
            "mutes": self._actions.on_key(name),
        }

    def _written(self) -> pl.DataFrame:
        """Without their lines, which the file keeps whatever `--keep-lines` says."""
        records = written_in(self._published.store, "situations").drop(*QUOTED)
        records = records.with_columns(pl.col("labels").fill_null([]))
        return latest_situations(NO_SITUATIONS, records)

    def _lately(self) -> Document | None:
        lately = self._published.details().get(0, {}).get("groups")
        return lately if lately and len(lately["buckets"]) else None
