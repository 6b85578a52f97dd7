"""A key's lines in a stretch of time, from the snapshots and from what has not yet been cut into one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import polars as pl

from foreshock.basics.declared import Tree
from foreshock.basics.durations import SECOND
from foreshock.basics.errors import ForeshockError
from foreshock.basics.hashing import hash_texts, shards_of
from foreshock.connectors.snapshots import Manifest, Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.events import LINES, with_text_copied
from foreshock.web.published import Document, folded

MOST_LINES = 300
_MOST_PARTS = 48
"""That one search reads."""
_FOUND = pl.DataFrame(schema={"time": pl.Int64, **LINES})


class Stretch(NamedTuple):
    key: str
    since: int
    until: int
    containing: str = ""


class LineSearch:
    def __init__(self, store: Store) -> None:
        self._snapshots = Snapshots(store)
        self._known: dict[tuple[int, int, Stretch], pl.DataFrame] = {}
        """What the last search found in each part, since a page asks for the same again and again."""

    def within(self, stretches: Sequence[Stretch], details: Mapping[int, Tree]) -> list[Document | None]:
        """The latest lines of each, and whether those are `all` that are kept. None where no lines are kept at all."""
        kept = [tree["lines_since"] for tree in details.values() if tree.get("lines_since") is not None]
        if not kept:
            return [None] * len(stretches)
        stretches = [each._replace(since=max(each.since, min(kept))) for each in stretches]
        parts = sorted(self._snapshots.manifests(), key=lambda part: part.last or 0, reverse=True)
        cut = {(part.shard, part.sequence) for part in parts}
        uncut = [tree["events"] for shard, tree in details.items() if (shard, tree["sequence"]) not in cut]
        found = [_latest([_matching(events, stretch) for events in uncut]) for stretch in stretches]
        known, self._known, whole, left = self._known, {}, [True] * len(stretches), _MOST_PARTS
        hashes = hash_texts(pl.Series([stretch.key for stretch in stretches], dtype=pl.String))
        for part in parts:
            events, owners = None, shards_of(hashes, part.shards)
            for place, stretch in enumerate(stretches):
                if owners[place] != part.shard or not (piece := _overlap(stretch, part, found[place])):
                    continue
                name = part.shard, part.sequence, piece
                if name not in known and events is None and left > 0:
                    events, left = self._read(part), left - 1
                if name in known or events is not None:
                    self._known[name] = known[name] if events is None else _matching(events, piece)
                    found[place] = _latest([self._known[name], found[place]])
                else:
                    whole[place] = False
        return list(map(_document, found, whole))

    def _read(self, part: Manifest) -> pl.DataFrame:
        with suppress(ForeshockError):  # Retention may have removed it just now.
            return self._snapshots.with_lines(part)
        return pl.DataFrame()


def _overlap(stretch: Stretch, part: Manifest, found: pl.DataFrame) -> Stretch | None:
    """The stretch within a part, if that can add to the latest lines."""
    if part.first is None or part.last is None or (found.height > MOST_LINES and part.last < found["time"][0]):
        return None
    since, until = max(stretch.since, part.first), min(stretch.until, part.last)
    return stretch._replace(since=since, until=until) if since <= until else None


def _matching(events: pl.DataFrame, stretch: Stretch) -> pl.DataFrame:
    if "text" not in events:
        return _FOUND
    lines = events.filter(pl.col("time").is_between(stretch.since, stretch.until), key=stretch.key)
    lines = lines.select(_FOUND.columns).drop_nulls("text")
    if wanted := stretch.containing and folded(pl.Series([stretch.containing]))[0]:
        lines = lines.filter(folded(lines["text"]).str.contains(wanted, literal=True))
    return with_text_copied(_latest([lines]))


def _latest(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """One more than are shown. A line that stands for several events comes once."""
    lines = pl.concat([_FOUND, *tables]).unique(["time", "source", "position"], maintain_order=True)
    return lines.sort("time", maintain_order=True).tail(MOST_LINES + 1)


def _document(lines: pl.DataFrame, whole: bool) -> Document:
    t = pl.col("time") // SECOND + pl.col("time") % SECOND / SECOND
    shown = lines.tail(MOST_LINES).select(t.alias("t"), "text", "source", "position")
    return {"lines": shown.to_dicts(), "all": whole and lines.height <= MOST_LINES}
