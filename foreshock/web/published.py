"""What the shards have published, read from the store and reused for a moment. For one thread."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import polars as pl

from foreshock.basics.declared import Tree
from foreshock.basics.durations import NEVER, seconds
from foreshock.connectors.fleets import Fleets
from foreshock.connectors.store import Store
from foreshock.domain.fleet import Fleet
from foreshock.domain.records import Records
from foreshock.streams.store.incident_history import HISTORY, NO_INCIDENTS
from foreshock.streams.store.overview import NO_SITUATIONS, all_published, read_published

Document = dict[str, Any]
_Value = TypeVar("_Value")

_LETTERS = dict(zip("ßłøđðħıŧþæœ", ("ss", "l", "o", "d", "d", "h", "i", "t", "th", "ae", "oe"), strict=True))
"""Those that Unicode does not take apart into a plain letter and an accent. `static/format.js` has them too."""


class Published:
    def __init__(self, store: Store, reuse: float) -> None:
        self.store, self._reuse, self._fleets = store, reuse, Fleets(store)
        self._remembered: dict[int, tuple[float, dict[str, Any]]] = {}
        self._parts: dict[str, pl.DataFrame] = {}

    def recall(self, what: str, reuses: int, make: Callable[[], _Value]) -> _Value:
        """All that has as many `reuses` is forgotten together, so nothing outlasts what it was worked out from."""
        if reuses not in self._remembered:
            self._remembered[reuses] = time.monotonic() + reuses * self._reuse, {}
        values = self._remembered[reuses][1]
        if what not in values:
            values[what] = make()
        value: _Value = values[what]
        return value

    def turn(self) -> None:
        """Forget what is old. This comes between answers, so that each is of one moment."""
        self._remembered = {reuses: each for reuses, each in self._remembered.items() if time.monotonic() < each[0]}

    def forget(self) -> None:
        self._remembered = {}

    def shards(self) -> list[Tree]:
        return self.recall("shards", 1, lambda: all_published(self.store, "status"))

    def now(self) -> int:
        """The stream's present time, which on a replay is not the wall clock's."""
        return max((shard["now"] for shard in self.shards()), default=NEVER)

    def fleet(self) -> Fleet:
        return self.recall("fleet", 3, self._fleets.in_force)

    def details(self) -> dict[int, Tree]:
        def read() -> dict[int, Tree]:
            indexes = [shard["shard"] for shard in self.shards()]
            return {i: tree for i in indexes if (tree := read_published(self.store, "details", f"{i:04}"))}

        return self.recall("details", 3, read)

    def situations(self) -> pl.DataFrame:
        """The latest record of each. Those of an earlier release have no labels, and do not say when they paged."""

        def read() -> pl.DataFrame:
            tables = NO_SITUATIONS, *(shard["situations"] for shard in self.shards())
            return pl.concat(tables, how="diagonal").with_columns(pl.col("labels").fill_null([]))

        return self.recall("situations", 1, read)

    def incidents(self) -> pl.DataFrame:
        """Strongest first, but stalled sources come before all: they hide everything else."""

        def read() -> pl.DataFrame:
            self._parts = {name: self._part(name) for name in self.store.list(HISTORY)}
            held = (tree["incidents"] for tree in (*self.shards(), *self.details().values()))
            table = pl.concat([NO_INCIDENTS, *held, *self._parts.values()], how="diagonal")
            # The same incident may be there from several moments, and its end is the latest news.
            ended = pl.col("resolved").is_not_null()
            table = table.filter(ended | ~pl.col("incident").is_in(table.filter(ended)["incident"].implode()))
            table = table.filter(pl.col("incident").is_first_distinct())
            return table.sort(pl.col("kind") == "source_stalled", "score", "t", "incident", descending=True)

        return self.recall("incidents", 1, read)

    def table(self, name: str) -> pl.DataFrame:
        """The latest forecasts or risks."""
        blank: pl.DataFrame = getattr(Records(), name)
        return pl.concat([blank, *(tree[name] for tree in self.details().values())], how="diagonal")

    def _part(self, name: str) -> pl.DataFrame:
        if name in self._parts:
            return self._parts[name]
        return tree["incidents"] if (tree := read_published(self.store, "incidents", name)) else NO_INCIDENTS


def optional_seconds(nanoseconds: int | None) -> float | None:
    return None if nanoseconds is None or nanoseconds == NEVER else seconds(nanoseconds)


def folded(texts: pl.Series) -> pl.Series:
    """For searching: without letter case, accents, or spaces at the ends."""
    plain = texts.str.strip_chars().str.to_lowercase()
    if (rows := (plain.str.len_bytes() != plain.str.len_chars()).arg_true()).is_empty():
        return plain
    bare = plain.gather(rows).str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.replace_many(_LETTERS)
    return plain.scatter(rows, bare)
