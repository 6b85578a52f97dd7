"""Splits each shard of a stopped deployment into several.

A key's shard is its hash modulo their number. So with a multiple of that number, each new shard takes keys from one old
shard alone, and inherits its label numbers and its learned rates.
"""

from copy import deepcopy
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags
from foreshock.basics.declared import Tree
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts, shards_of
from foreshock.basics.text import as_json
from foreshock.connectors.checkpoints import Checkpoints, encode
from foreshock.connectors.kafka.topics import Admin, administering, own_topic
from foreshock.connectors.sinks.open_incidents import open_incidents_of
from foreshock.connectors.sinks.outbox import Alert
from foreshock.connectors.store import Store
from foreshock.domain.coded import CONTEXT, ELSEWHERE, CodedEvents
from foreshock.settings.kafka import Kafka
from foreshock.streams.alerting.detectors.rules import RuleDetector
from foreshock.streams.counts.series import ROOT
from foreshock.streams.runners.kafka.deployment import RECORD, RESHARDING
from foreshock.streams.runners.kafka.journal import Span

_STAGED = "resharding/staged/"


def reshard(store: Store, settings: Kafka, shards: int) -> None:
    """Until the plan is written nothing has changed. After that, every step can be repeated."""
    if not store.is_file(RECORD):
        raise InputError(f"{store.place} is not the store of a Kafka deployment")
    if (record := store.read_json(RECORD))["name"] != settings.name:
        raise InputError(f"{store.place} belongs to the deployment {record['name']!r}; give that --name")
    with administering(settings) as admin:
        if not store.is_file(RESHARDING) and shards != record["shards"]:
            if shards % record["shards"]:
                raise InputError(f"--shards must be a multiple of the present {record['shards']}")
            _check_stopped(admin)
            names = _stage(store, admin, settings, record["shards"], shards)
            _check_stopped(admin)
            store.write(RESHARDING, as_json({"shards": shards, "names": names}))
        if store.is_file(RESHARDING):
            plan = store.read_json(RESHARDING)
            if plan["shards"] != shards:
                raise InputError(f"a change to {plan['shards']} shards is under way; finish that first")
            admin.grow(admin.require(own_topic(settings, "journal")), shards)
            _put_in_place(store, plan["names"])
            store.write(RECORD, as_json(record | {"shards": shards}))
            store.remove(RESHARDING)
    for name in store.list(_STAGED):
        store.remove(_STAGED + name)


def _check_stopped(admin: Admin) -> None:
    if admin.has_workers():
        raise InputError("workers are running; stop them first. One that was killed counts until its session times out")


def _stage(store: Store, admin: Admin, settings: Kafka, old: int, new: int) -> list[str]:
    """The names that the staged objects are to have."""
    ends, (reports,) = (admin.ends(admin.require(own_topic(settings, kind))) for kind in ("journal", "reports"))
    names, sources = list[str](), list[Any]()
    for parent in range(old):
        saved = Checkpoints(store, f"shard-{parent}").load() or {}
        sources.append({source: Span(*span).end for source, span in saved.get("offsets", {}).get("taken", {}).items()})
        gathered = parent > 0 or (saved.get("report_offset") or 0) == reports
        if saved.get("position") != ends[parent] or sources[-1] != sources[0] or not gathered:
            raise InputError(f"shard {parent} has work left; run one worker until it holds all shards, then stop it")
        for child in range(parent, new, old):
            part = _Part(child, new, is_heir=child == parent)
            tree = part.of(saved, old)
            checkpoint = f"checkpoints/shard-{child}/{tree['position']:020}", encode(tree)
            for name, data in (
                checkpoint,
                open_incidents_of(store, f"shard-{parent}", part.has_record, f"shard-{child}"),
            ):
                store.write(f"{_STAGED}{len(names)}", data)
                names.append(name)
    return names


def _put_in_place(store: Store, names: list[str]) -> None:
    for number, name in enumerate(names):
        store.write(name, store.read(f"{_STAGED}{number}"))
        folder, _, kept = name.rpartition("/")
        # An older checkpoint would be taken if this one were damaged, and holds keys that have moved.
        for other in store.list(folder) if folder.startswith("checkpoints") else ():
            if other != kept:
                store.remove(f"{folder}/{other}")


def _recount_turns(columns: Tree, ours: Flags, turns: int) -> None:
    """A key's gaps are counted in its shard's turns. Left as they are, they would say that the others went dark."""
    if (gaps := columns.get("turns.gap")) is not None and gaps[ours].any():
        rates = np.divide(1, gaps, out=np.zeros(len(gaps)), where=gaps > 0)
        share = rates[ours].sum() / rates.sum()
        gaps *= share
        columns["turns.latest"] = turns - ((turns - columns["turns.latest"]) * share).astype(np.int64)


class _Part:
    """One new shard. The heir keeps its parent's number, and with it all that is about no key."""

    def __init__(self, shard: int, shards: int, is_heir: bool) -> None:
        self._shard, self._shards, self._is_heir = shard, shards, is_heir

    def of(self, saved: Tree, old: int) -> Tree:
        tree = deepcopy(saved)
        shard = tree["shard"]
        processor, archive, overview = shard["processor"], shard["archive"], shard["overview"]
        keys, incidents, history = processor["states"]["keys"], processor["watch"]["incidents"], overview["history"]
        names, columns = keys["live"]
        ours = self._has(names["key"])
        _recount_turns(columns, ours, processor["scorer"].get("marks", {"turns": 0})["turns"])
        self._share_watch(processor["watch"], self._shards // old)
        if counts := processor["scorer"].get("counts"):
            self._share_feed(counts["keys"]["feed"])
        for scorecard in processor["scorer"].get("risks", {}).get("scorecards", {}).values():
            self._share_scorecard(scorecard)
        keys["live"] = names.filter(ours), {name: column[ours] for name, column in columns.items()}
        incidents["unresolved"] = list(filter(self.has_record, incidents["unresolved"]))
        processor["buffer"]["waiting"] = self._share_of(CodedEvents.of(processor["buffer"]["waiting"])).table()
        tables = [(archive, "uncut"), (overview, "forecasts"), (overview, "risks")]
        for holder, name in tables + [(overview["timeliness"], name) for name in overview.get("timeliness", ())]:
            holder[name] = holder[name].filter(self._has(holder[name]["key"]))
        listed = pl.Series(map(self.has_record, history["held"].iter_rows(named=True)), dtype=pl.Boolean)
        history["held"] = history["held"].filter(listed)
        if not self._is_heir:
            # What a checkpoint lacks starts afresh.
            for holder, fresh in [
                (tree, "report_offset gathered"),
                (shard, "stage"),
                (processor, "counts fired"),
                (keys, "totals"),
                (incidents, "muted"),
                (archive, "alerting accepted sequence stored with_lines"),
                (overview, "counts situations late"),
                (history, "parts"),
            ]:
                for name in fresh.split():
                    holder.pop(name, None)
            tree["position"] = 0
        elif stage := shard["stage"]:
            for name in ("watermarks", "reported", "reached"):
                stage[name] *= self._shards // old
            stage["switches"] = [
                (t, c, setup) for t, p, setup in stage["switches"] for c in range(p, self._shards, old)
            ]
        return tree

    def _share_watch(self, watch: Tree, parts: int) -> None:
        """A part takes so many times as long to see the events that its parent learned from."""
        if calibration := watch.get("calibration"):
            events, span = calibration["pace"]
            calibration |= {"pace": (events, span * parts), "events": calibration["events"] // parts}
        if rules := watch.get("detectors", {}).get(RuleDetector.name):
            ours = self._has(pl.Series([name.partition("\0")[2] for name in rules["recent"]], dtype=pl.String))
            rules["recent"] = dict(compress(rules["recent"].items(), ours))

    def _share_scorecard(self, scorecard: Tree) -> None:
        """The open round goes on. One begun afresh would overlap it, and count its targets again."""
        ours = shards_of(scorecard["keys"], self._shards) == self._shard
        scorecard |= {name: scorecard[name][ours] for name in ("keys", "chances", "recency")}
        if not self._is_heir:
            del scorecard["sums"], scorecard["ranks"]

    def _share_feed(self, feed: Tree) -> None:
        """The root starts afresh. It is the sum of a shard's keys, and would seem to have dropped."""
        for table in (
            feed["waiting"],
            *(track[name] for track in feed["tracks"].values() for name in ("series", "heads")),
        ):
            ours = (table["subject"] != ROOT) & (shards_of(table["subject"], self._shards) == self._shard)
            table |= {name: column[ours] for name, column in table.items()}
        for track in () if self._is_heir else feed["tracks"].values():
            del track["scores"]

    def has_record(self, record: Alert) -> bool:
        if not record.get("key") or record.get("group"):
            return self._is_heir
        return bool(self._has(pl.Series([record["key"]]))[0])

    def _share_of(self, events: CodedEvents) -> CodedEvents:
        """Any of the events that go to a sibling may be a target."""
        theirs = shards_of(events.key_hashes, self._shards) != self._shard
        copied = replace(events, kinds=np.where(theirs, ELSEWHERE, events.kinds))
        return copied.take(~theirs | (events.kinds != CONTEXT))

    def _has(self, keys: pl.Series) -> Flags:
        ours: Flags = shards_of(hash_texts(keys), self._shards) == self._shard
        return ours
