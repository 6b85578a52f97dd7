"""The documents of the JSON API about counts to come."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foreshock.basics.declared import Tree
from foreshock.basics.durations import NEVER, describe_duration, seconds
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts
from foreshock.connectors.fleets import Fleets
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.record_fields import RecordHeader
from foreshock.streams.counts.answering import Question
from foreshock.streams.counts.asking import FURTHEST, suits
from foreshock.streams.counts.excerpts import from_excerpt, pace
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.rehearsing import Walk
from foreshock.streams.counts.scores import count_scores
from foreshock.streams.counts.series import ROOT, rows_of
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.fleet_index import FleetIndex, index_of
from foreshock.streams.state.ordering import arrange
from foreshock.web.key_timeline import SnapshotSearch
from foreshock.web.published import Document, Published, folded

_MOST_NAMES, _MOST_LABELS, _MOST_CHOICES = 24, 30, 500
_FAN = 1 / 3, 2 / 3, 1, 2, 3
"""In horizons."""
_FIGURES = "mean", "p10", "p50", "p90"


class CountView:
    """Keys are answered for from their shard's feed, or else from their events in the snapshots."""

    def __init__(self, published: Published, model: Callable[[], Fitted | None]) -> None:
        self._published, self._model = published, model
        self._fleets, self._archives = Fleets(published.store), SnapshotSearch(published.store)

    def forecast(self, key: str, over: int | None, given: Sequence[str] = ()) -> Document | None:
        if over is None and not (over := next(iter(self._horizons()), None)):
            raise InputError("over is required, since the stream has no --count-over")
        return None if (found := self._answer(key, over, given)) is None else {"counts": found.to_dicts()}

    def subjects(self, containing: str = "") -> Document:
        """How the feed has done, and what it can be asked about."""
        if not self._horizons():
            return {"horizons": [], "scores": [], "names": [], "matching": 0}
        table, wanted = self._published.recall("subjects", 3, self._list_subjects), folded(pl.Series([containing]))[0]
        table = table.filter(pl.col("folded").str.contains(wanted, literal=True))
        names = table.sort(pl.col("folded") != wanted, maintain_order=True)["key"]
        return {
            "horizons": [seconds(horizon) for horizon in self._horizons()],
            "scores": count_scores(sums for shard in self._published.shards() for sums in shard.get("count_sums", ())),
            "names": names.head(_MOST_NAMES).to_list(),
            "matching": len(names),
        }

    def story(self, key: str, horizon: float | None = None, given: Sequence[str] = ()) -> Document | None:
        """One subject's past windows beside what was said of them, and what comes."""
        horizons = self._horizons()
        over = next((each for each in horizons if seconds(each) == horizon), horizons[0] if horizons else None)
        if not over or (ahead := self._answer(key, over)) is None:
            return None
        is_group, (feed, subject) = ahead["group"][0] is not None, self._source(key)
        ends, past = feed.tracks[str(over)].past(subject) if feed else (np.zeros(0, np.int64), np.zeros((0, 5)))
        table = pl.DataFrame(past.round(2), [*_FIGURES, "observed"], orient="row").fill_nan(None)
        fan = [self._answer(key, round(over * share)) for share in _FAN] if feed else [ahead]
        fitted, supposed = self._model(), self._answer(key, over, given) if given else None
        return {
            "key": key,
            "t": ahead["t"][0],
            "horizon": seconds(over),
            "past": table.with_columns(
                end=pl.Series([seconds(end) for end in ends.tolist()], dtype=pl.Float64)
            ).to_dicts(),
            "fan": [each.select("horizon", *_FIGURES).row(0, named=True) for each in fan if each is not None],
            "counts": _listed(ahead),
            "supposed": None if supposed is None else _listed(supposed),
            "labels": sorted(fitted.model.basis.names[:_MOST_CHOICES]) if fitted and not is_group else [],
        }

    def for_a_report(self) -> Document:
        outlook = self.subjects()
        stories = (self.story(name, horizon) for name in outlook["names"] for horizon in outlook["horizons"])
        return {"outlook": outlook, "counts": [story | {"labels": []} for story in stories if story]}

    def _answer(self, key: str, over: int, given: Sequence[str] = ()) -> pl.DataFrame | None:
        if not (shards := [shard for shard in self._published.shards() if shard["watermark"] != NEVER]):
            return None
        header = RecordHeader(shards[0]["name"], shards[0]["model"] or "", all(shard["dated"] for shard in shards))
        question = Question(min(shard["watermark"] for shard in shards) - 1, over, header)
        if key != WHOLE_FLEET and key not in self._index().size_of:
            return self._of_key(question, key, given)
        if given:
            raise InputError("given: events happen to one key, so name it")
        if not self._horizons():
            raise InputError("the fleet and its groups are forecast only by a stream that has --count-over")
        if not (feed := self._source(key)[0]):
            return None
        if not suits(feed, over):
            followed = " or ".join(map(describe_duration, self._horizons()))
            raise InputError(f"over: for the fleet or a group, it must be within {FURTHEST} times {followed}")
        return replace(question, now=self._excerpts("groups")[0][1]["now"]).of_groups(feed, self._index(), key)

    def _of_key(self, question: Question, key: str, given: Sequence[str]) -> pl.DataFrame | None:
        fitted, names = self._model(), np.array([key], object)
        merges = fitted.merging(fitted.model.basis.names) if fitted else None
        given = [merges.label_for(label) if merges else label for label in given]
        for feed, tree in self._excerpts("keys"):
            # While another model is taken up, the published state is not this one's.
            if key in tree["names"] and suits(feed, question.over) and (not fitted or fitted.version == tree["model"]):
                start = PathStart(*tree["start"]).take(np.array([tree["names"].index(key)]))
                return replace(question, now=tree["now"]).of_keys(
                    feed, names, start, fitted.forecaster if fitted else None, given
                )
        if not (fitted and merges):
            return None
        shards = self._published.shards()[0]["shards"]
        ((table, until),) = self._archives.around([(key, question.now)], shards, self._details(), since=NEVER)
        if (table := table.filter(pl.col("time") <= question.now)).is_empty():
            return None
        events = arrange(CodedEvents.of(table).relabelled(merges.apply), False)
        walk = Walk(fitted.forecaster, events, fitted.forecaster_shape)
        question = replace(question, now=min(question.now, until))
        feed = question.feed_of_keys(walk, fitted.volumes.zone)
        return question.of_keys(feed, names, walk.until(question.now), fitted.forecaster, given)

    def _list_subjects(self) -> pl.DataFrame:
        """The fleet, some groups, the busiest keys, and then all the rest."""
        rates = [rate for feed, tree in self._excerpts("keys") for rate in zip(-pace(feed), tree["names"], strict=True)]
        groups, keys = self._index().groups, (tree["keys"]["key"] for tree in self._details().values())
        first = [WHOLE_FLEET, *groups[: _MOST_NAMES // 2], *(name for _, name in sorted(rates)), *groups]
        names = pl.concat([pl.Series("key", first), *keys]).unique(maintain_order=True)
        return pl.DataFrame({"key": names, "folded": folded(names)})

    def _source(self, key: str) -> tuple[Feed | None, np.uint64]:
        """The feed that was published with this subject, if any."""
        subject = np.array([ROOT]) if key == WHOLE_FLEET else hash_texts(pl.Series([key]))
        is_group = key == WHOLE_FLEET or key in self._index().size_of
        feeds = (feed for feed, _ in self._excerpts("groups" if is_group else "keys"))
        having = (feed for feed in feeds if len(rows_of(next(iter(feed.tracks.values())).heads, subject)[0]))
        return next(having, None), subject[0]

    def _horizons(self) -> list[int]:
        return next((tree["horizons"] for _, tree in self._excerpts("groups")), [])

    def _excerpts(self, of: str) -> list[tuple[Feed, Tree]]:
        def read() -> list[tuple[Feed, Tree]]:
            trees = (tree.get("feeds", {}).get(of) for tree in self._details().values())
            return [(from_excerpt(tree), tree) for tree in trees if tree]

        return self._published.recall(f"feeds of {of}", 3, read)

    def _details(self) -> dict[int, Tree]:
        return self._published.details()

    def _index(self) -> FleetIndex:
        return index_of(self._published.recall("fleet", 3, self._fleets.in_force))


def _listed(counts: pl.DataFrame) -> list[Document]:
    return counts.select("label", *_FIGURES).head(1 + _MOST_LABELS).to_dicts()
