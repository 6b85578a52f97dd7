"""Formats 1 and 2 had a threshold for each kind of alert. Format 3 has one calibration, and pages by one threshold.

The constants here spell out format 3, so that this stays right when the engine moves on.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.durations import FOREVER, NEVER, parse_duration

_Content = dict[str, Any]
_Arrays = dict[str, NDArray[Any]]

EDGES = 3.0 * 1.03 ** np.arange(400)
_SAME_STATISTIC = "burst", "unexpected", "silence", "stall", "rare"
"""These only change from log10 to nats. The other kinds are learned afresh as the stream runs."""
_OLD_DEFAULT = [0.001, None]
_WIDTHS = [parse_duration(text) for text in ("1ms", "10ms", "100ms", "1s", "5s", "15s", "1m", "5m", "15m", "1h", "1d")]
_ALL, _OLD_FIRST_LABEL, _DAY_SLOTS, _VISITS, _MEMORY = 3, 2, 48, 10, 1_500

_FEWER = "drop", "silence", "stall"
_ASKED = "risk", "alert_on", "source_stalled"
_ABNORMAL = "burst", "unexpected", "silence", "alert_on"
_HIGHEST_SCORE = 99.0
_HIGHEST_DISMISSED = 9.0
"""Old scores had no bound, and today one of 9 comes once in a billion events. No dismissal may ask for more."""


def model(content: _Content) -> None:
    arrays, held_out = content["arrays"], content.pop("calibration")
    peaks = {name.removeprefix("peaks/"): arrays.pop(name) for name in list(arrays) if name.startswith("peaks/")}
    for kind in peaks.keys() & _SAME_STATISTIC:
        arrays[f"peaks/keys/{kind}"] = _histogram(peaks[kind] * math.log(10))
    content["calibrated"] = {"keys": [held_out["events"], held_out["span"]]} if held_out["events"] else {}
    content |= {"rules": [], "importance": {}}
    if content["budget"] == _OLD_DEFAULT:
        content["budget"] = None
    _label_counts(arrays)
    (_watched_volumes if content["volumes"] else _unwatched_volumes)(content, arrays)


def incidents(old: _Content, ending_at: int = FOREVER) -> _Content:
    """Kinds and topics stay, since an incident's id is made of them."""
    for each in old["open"]:
        del each["row"]
        each.pop("about_label", None)
        kind = each["kind"]
        each["threshold"] = 0 if kind in _ASKED else each.get("threshold") or each["score"]
        each |= {"fewer": kind in _FEWER, "abnormal": kind in _ABNORMAL, "until": min(each["until"], ending_at)}
    return {"incidents": {"unresolved": old["open"], "muted": old["muted"]}}


def stage(content: _Content) -> None:
    """Counts are laid out anew, so the series start afresh, and nothing would end the incidents of the old ones."""
    del content["volumes"]
    content["watch"] = incidents(content.pop("incidents"), ending_at=content["now"])
    content["changes"] = changes(content["changes"]).sort("time", maintain_order=True).rows()
    old, unresolved = content["situations"], defaultdict[str, list[str]](list)
    for incident, situation in old["incidents"].items():
        unresolved[situation].append(incident)
    situations = {each["id"]: _situation(each, unresolved[each["id"]], content["now"]) for each in old["open"]}
    content["situations"] = {"all": situations, "fired": old["fired"]}


def changes(old: pl.DataFrame) -> pl.DataFrame:
    """Each of these alerts was on its way to a page, and gets there."""
    kind, no_text = pl.col("kind"), pl.lit(None, pl.String)
    return old.select(
        *("status", "incident", "key", "key_hash", "kind", "label"),
        pl.lit(0, pl.Int64).alias("level"),
        *("group", "severity", "message", "time", "onset"),
        score=pl.lit(_HIGHEST_SCORE),
        fewer=kind.is_in(_FEWER),
        asked=kind.is_in(_ASKED),
        rule=no_text,
        runbook=no_text,
        quote=no_text,
    )


def dismissed_score(below: float) -> float:
    """It was 1.25 times the peak. No calibrated score is above the old one, so what was held back still is."""
    return min(below / 1.25, _HIGHEST_DISMISSED)


def _situation(old: _Content, unresolved: list[str], now: int) -> _Content:
    """It holds its keys and groups until now, so that trouble which spans the upgrade does not page again."""
    ways, alerts = ("more", "fewer"), old["group_alerts"]
    things = [f"{ways[fewer]} on {key_hash}" for key_hash, _, _, fewer in old["members"].values()]
    things += [f"{ways[fewer]} {at} {group}: {label}" for group, fewer, label, *_ in alerts for at in ("in", "on")]
    kept = "id severity lead opened incidents acknowledged records announced update_at escalate_at"
    return {name: old[name] for name in kept.split()} | {
        "linger": 0,
        "peak": _HIGHEST_SCORE,
        "members": {key: member[:2] for key, member in old["members"].items()},
        "groups": {group: message for group, *_, message in reversed(alerts)},
        "kinds": dict.fromkeys(old["kinds"], 1),
        "labels": dict.fromkeys(old["new_labels"], 1),
        "unresolved": dict.fromkeys(unresolved, True),
        "keeping": len(unresolved),
        "things": {} if old["kinds"].keys() <= set(_ASKED) else dict.fromkeys(things, now),
    }


def _histogram(peaks: NDArray[Any]) -> NDArray[Any]:
    return np.bincount(EDGES.searchsorted(peaks[peaks >= EDGES[0]], "right") - 1, minlength=len(EDGES)).astype(float)


def _label_counts(arrays: _Arrays) -> None:
    """Levels were not read, so any label may prove to be an error, with as many spells as events."""
    events = np.r_[arrays["model/counts"], 0]
    none = np.zeros_like(events)
    blank = {"totals": np.array([1, events.sum()]), "keys": none, "steps": none[:0], "waits": none + FOREVER}
    for name, array in (blank | {"stops": none, "went_on": none, "spells": events}).items():
        arrays.setdefault(f"counts/{name}", array)
    # Only the usual steps were kept.
    arrays["counts/taken"] = np.full_like(arrays["counts/steps"], events.sum())


def _unwatched_volumes(content: _Content, arrays: _Arrays) -> None:
    """A bucket's width now also says what happens at once, so every model has one: of about a dozen events."""
    origin, span = content["origin"], content["origin"]["until"] - content["origin"]["since"]
    wanted = max(span / np.clip(origin["events"] / 12, 100, 10_000), content["model"]["resolution"], _WIDTHS[0])
    width = max(each for each in _WIDTHS if each <= wanted)
    content["volumes"] = {"width": width, "cap": 0, "keys": 0, "labels": [], "levels": [], "busy": []}
    arrays |= {"volumes/zone_changes": np.array([NEVER, FOREVER]), "volumes/zone_offsets": np.zeros(1, np.int64)}


def _watched_volumes(content: _Content, arrays: _Arrays) -> None:
    """The old profile had shapes and no rates. A series' level makes up for a rate that is too high, so they err so."""
    profile, origin = content["volumes"], content["origin"]
    shapes, of_labels, variances, _ = (
        arrays.pop(f"volumes/{name}") for name in ("cycles", "label_cycles", "variances", "heard")
    )
    del profile["heard_every"]
    profile["levels"] = [0] * len(labels := profile["labels"])
    buckets, counts = (origin["until"] - origin["since"]) / profile["width"], arrays["model/counts"]
    shares = dict(zip(content["model"]["labels"], counts / max(counts.sum(), 1), strict=True))
    flat = np.zeros((1, shapes.shape[1]))
    by_label = shapes[0] * of_labels[_OLD_FIRST_LABEL:] * np.array([shares.get(label, 0) for label in labels])[:, None]
    weeks = np.vstack([*[flat] * _ALL, shapes[0], by_label, flat, shapes[1:]]) * origin["events"] / buckets
    remembered = min(buckets, _MEMORY)
    arrays |= {f"volumes/cycles.{name}": array for name, array in _cycles(weeks, remembered).items()}
    squares = np.zeros((len(shapes), _ALL + len(labels) + 2, *variances.shape[2:], 2), np.float32)
    counted = np.delete(variances, 1, axis=1)
    squares[:, _ALL:-1] = np.stack([counted, np.ones_like(counted)], axis=-1) * remembered / 2
    arrays["volumes/series.squares"] = squares.sum(axis=-2)


def _cycles(weeks: NDArray[Any], buckets: float) -> _Arrays:
    """From each series' rate in every slot of the week. One that is flat has nothing to hand on."""
    days = weeks.reshape(len(weeks), -1, _DAY_SLOTS)
    cyclic, weekly = np.ptp(weeks, axis=1)[:, None] > 0, np.ptp(days, axis=1).any(axis=1)[:, None]
    seen = np.c_[cyclic.repeat(_DAY_SLOTS, axis=1), weekly.repeat(weeks.shape[1], axis=1)]
    return {
        "flat": np.c_[weeks.mean(axis=1), np.ones(len(weeks))] * buckets * cyclic,
        "rates": np.c_[days.mean(axis=1), weeks] * seen,
        "visits": (_VISITS * seen).astype(np.int8),
        "losses": np.where(weekly, [3.0, 2.0, 1.0], [3.0, 1.0, 1.0]) * cyclic,
    }
