"""Holds a run's pages against a list of known incidents, beside the best single rule."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.durations import FOREVER, NEVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.levels import ERROR
from foreshock.domain.records import ALERTS, SITUATIONS
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.store.overview import all_published
from foreshock.streams.store.registry import Registry
from foreshock.streams.training.coincidence import pages_of, within
from foreshock.streams.training.logs import MOST_EVENTS
from foreshock.streams.training.window import Window

_EXACT_TO = 1_000
"""Nanoseconds: times in records are floats."""
_UNRANKED = "alert_on", "error", "risk", "source_stalled"
"""The kinds whose pages the threshold does not decide, so that their scores cannot be held against the others'."""


class Truth(NamedTuple):
    """Both tables are as `read_incidents` gives them."""

    incidents: pl.DataFrame
    excused: pl.DataFrame
    grace: int

    def hits(self, named: pl.DataFrame) -> pl.DataFrame:
        return self._within(named, self.incidents)

    def judged(self, named: pl.DataFrame) -> pl.DataFrame:
        """For each label: its `pages`, those that were `false`, the incidents `caught`, and the mean `delay`."""
        hits = self.hits(named)
        false = ~pl.col("page").is_in(self.not_false(named).implode())
        pages = named.group_by("label").agg(pages=pl.n_unique("page"), false=pl.col("page").filter(false).n_unique())
        first = hits.unique(["label", "window"], keep="first", maintain_order=True).group_by("label")
        counts = first.agg(caught=pl.len(), delay=(pl.col("time") - pl.col("start")).mean())
        return pages.join(counts, "label", "left").fill_null(0).cast({pl.UInt32: pl.Int64})

    def not_false(self, named: pl.DataFrame) -> pl.Series:
        return self._within(named, pl.concat([self.incidents, self.excused]))["page"]

    def _within(self, named: pl.DataFrame, windows: pl.DataFrame) -> pl.DataFrame:
        slack = self.grace + _EXACT_TO
        found = within(named, windows.with_columns(since=pl.col("start") - slack, until=pl.col("end") + slack))
        # A page that was already open is news only to an incident on the key that it now takes in.
        is_news = pl.col("fired") | windows["key"].gather(found["window"]).is_not_null()
        return found.filter(is_news)


@dataclass(frozen=True)
class Score:
    """Times and delays are in seconds."""

    incidents: int
    left_out: int
    """Incidents in the warm-up, or outside the log."""
    caught: int
    missed: int
    pages: int
    false: int
    excused: int
    delay: float | None
    """The median, of those caught."""
    delays: list[float | None]
    """Of each incident, in the order of their starts."""
    misses: list[dict[str, Any]]
    """Each has `t` and `key`, the message of its strongest `alert` if any, and whether one `joined` an open page."""
    false_pages: list[dict[str, Any]]
    fewer: list[dict[str, float]]
    """What would be `caught` and `false` in the `pages` that so many `times` the budget would about leave."""
    rule: dict[str, Any] | None
    """The best in hindsight: `label`, which is None for any error, `pages`, `caught`, `false` and `in_force`."""


def score_run(folder: Path, known: Truth, settings: TrainingSettings, store: Store) -> Score:
    """An incident is caught by a page that fires within it. If it has a key, the page must name that key then.

    A page with no keys, such as a group's, counts for any key, since a run does not record who is in a group.
    """
    alerts, situations = (_read(folder, name).with_columns(time=_time()) for name in ("alerts", "situations"))
    since, until = _watched(folder, store)
    truth = known._replace(incidents=known.incidents.filter(pl.col("end") >= since, pl.col("start") <= until))
    incidents, pages = truth.incidents.with_row_index("window"), situations.filter(status="firing")
    named = keys_named(situations)
    hits = truth.hits(named)
    delays = hits.group_by("window").agg(delay=((pl.col("time") - pl.col("start")).min() / SECOND).clip(0).round(6))
    incidents = incidents.join(delays, "window", "left", maintain_order="left")
    caught = incidents["delay"].drop_nulls()
    false = pages.filter(~pl.col("situation").is_in(truth.not_false(named).implode()))
    rule = _best_rule(truth, store, settings, since)
    return Score(
        incidents=incidents.height,
        left_out=known.incidents.height - incidents.height,
        caught=len(caught),
        missed=incidents.height - len(caught),
        pages=pages.height,
        false=false.height,
        excused=pages.filter(~pl.col("situation").is_in(hits["page"].implode())).height - false.height,
        delay=float(np.median(caught)) if len(caught) else None,
        delays=incidents["delay"].to_list(),
        misses=_misses(incidents, alerts, situations, truth),
        false_pages=false.select("t", "situation", "message").to_dicts(),
        fewer=_with_less_budget(pages, alerts, named, truth),
        rule=rule and rule | {"in_force": rule["label"] in alerts.filter(kind="alert_on")["label"].to_list()},
    )


def keys_named(situations: pl.DataFrame) -> pl.DataFrame:
    """When each `page` first named each key, and whether that was as it `fired`."""
    named = situations.filter(pl.col("joined").is_null()).select(
        time=_time(), page="situation", key="keys", label=pl.lit(""), fired=pl.col("status") == "firing"
    )
    return named.explode("key", empty_as_null=True).unique(["page", "key"], keep="first", maintain_order=True)


def has_dates(folder: Path) -> bool | None:
    """Whether the run's times are dates. None if it has no alert to tell by."""
    times = _read(folder, "alerts")["time"]
    return bool(times.count()) if len(times) else None


def _watched(folder: Path, store: Store) -> tuple[int, int]:
    """From the end of the warm-up to the end of the log. A live run has no summary yet, so its store must tell."""
    summary = Store(folder).read_json("summary.json") if (folder / "summary.json").is_file() else {}
    shards = [shard for shard in all_published(store, "status") if shard["events"]]
    since, until = min((s["first"] for s in shards), default=NEVER), max((s["now"] for s in shards), default=FOREVER)
    if (first := Registry(store).serving(0)) and first.reason == "warm-up":
        since = first.judged_until or Registry(store).description(first.version)["origin"]["until"]
    return (round(summary["warmup_end"] * SECOND) if "warmup_end" in summary else since), until


def _misses(
    incidents: pl.DataFrame, alerts: pl.DataFrame, situations: pl.DataFrame, truth: Truth
) -> list[dict[str, Any]]:
    joined = pl.col("incident").is_in(situations["incidents"].explode(empty_as_null=True).implode())
    fired = alerts.filter(status="firing").select("key", "time", "score", alert="message", joined=joined, fired=True)
    strongest = truth.hits(fired).sort("joined", "score", maintain_order=True).unique("window", keep="last")
    missed = incidents.filter(pl.col("delay").is_null())
    missed = missed.join(strongest.select("window", "alert", "joined"), "window", "left", maintain_order="left")
    return missed.select(
        (pl.col("start") / SECOND).alias("t"), "key", "alert", pl.col("joined").fill_null(False)
    ).to_dicts()


def _with_less_budget(
    pages: pl.DataFrame, alerts: pl.DataFrame, named: pl.DataFrame, truth: Truth
) -> list[dict[str, float]]:
    """The strongest pages stay, and so do those that the threshold does not decide."""
    strengths = alerts.group_by(incidents="incident").agg(pl.max("score"), free=pl.col("kind").is_in(_UNRANKED).any())
    ranked = (
        pages.select("situation", "incidents").explode("incidents", empty_as_null=True).join(strengths, "incidents")
    )
    ranked = ranked.group_by("situation").agg(pl.max("score"), pl.any("free")).filter(~pl.col("free"))
    weakest, found = ranked.sort("score", "situation")["situation"], []
    for kept in filter(None, dict.fromkeys(len(weakest) >> halvings for halvings in range(1, 4))):
        left = truth.judged(named.filter(~pl.col("page").is_in(weakest[:-kept].implode())))
        found.append(left.select("pages", "caught", "false").row(0, named=True) | {"times": kept / len(weakest)})
    return found


def _best_rule(truth: Truth, store: Store, settings: TrainingSettings, since: int) -> dict[str, Any] | None:
    """By `merit` and then speed, of rules on one label or any error. None without all events, or if none catches."""
    registry, snapshots = Registry(store), Snapshots(store)
    if not (serving := registry.serving()) or not any(manifest.last for manifest in snapshots.manifests()):
        return None
    window, fitted = Window.read(snapshots, since, FOREVER), registry.load(serving.version)
    if window.coverage < 1 or len(window.events) >= MOST_EVENTS:
        return None
    coded = window.as_seen_by(fitted, settings).events
    events = pl.DataFrame({"key": coded.key_names.texts.gather(coded.keys), "time": coded.times})
    errors = events.filter(coded.levels >= ERROR).with_columns(label=pl.lit(""))
    named = pages_of(
        pl.concat([events.with_columns(label=coded.label_names.texts.gather(coded.labels)), errors]), 1, fitted.close
    )
    tried = truth.judged(named.with_columns(fired=pl.col("page").is_first_distinct())).filter(pl.col("caught") > 0)
    rules = tried.sort("delay", "label").select("label", "pages", "caught", "false").to_dicts()
    best = max(rules, key=lambda rule: merit(rule["caught"], rule["false"], truth.incidents.height), default=None)
    return best and best | {"label": best["label"] or None}


def merit(caught: float, false: float, incidents: int) -> float:
    """F1, in which a miss and a false page cost the same."""
    return 2 * caught / max(caught + false + incidents, 1)


def _time() -> pl.Expr:
    return (pl.col("t") * SECOND).cast(pl.Int64)


def _read(folder: Path, name: str) -> pl.DataFrame:
    path, schema = folder / f"{name}.jsonl", ALERTS if name == "alerts" else SITUATIONS
    try:
        lines = path.read_bytes().rpartition(b"\n")[0]
        return pl.read_ndjson(lines, schema=schema) if lines else schema.to_frame()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; name the --out folder of a run") from None
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} is damaged: it is not JSON Lines of Foreshock's records") from None
