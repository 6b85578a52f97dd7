"""Format 3 stores declared state, and gives an event's kind a column.

An outbox used to be named for a place among the options, as in `webhook-1`, and nothing recorded the address. Any guess
could send a backlog to the wrong people. So such a folder stays as it is, and waits for `foreshock outbox move`.
"""

from typing import Any

import polars as pl

from foreshock.basics.durations import NEVER
from foreshock.migrations import alerting

_Content = dict[str, Any]


def model(content: _Content) -> None:
    content["origin"]["former_templates"] = any("<*>" in z or "<word>" in z for z in content["model"]["labels"])
    for _, risk in content["risks"]:
        slope, intercept = risk.pop("calibration")
        shifts = [shift + intercept for shift in risk["shifts"]]
        risk["members"] = [[*member, 1] for member in risk["members"]]
        risk |= {"threshold": None, "weights": [slope, slope, 0, 0], "shifts": shifts}
    alerting.model(content)


def checkpoint(content: _Content) -> None:
    for shard in content.get("shards") or [content["shard"]]:
        _shard(shard)
    if file := content.get("place", {}).pop("file", None):
        content["place"] |= _followed(file)
    if sources := content.pop("sources", None):
        content["offsets"] = sources | {"taken": {span[0]: span for span in sources["taken"]}}


def journal(content: _Content) -> None:
    if "events" in content:
        content["events"] = _with_kinds(content["events"])


def report(content: _Content) -> None:
    """Its counts are of series that the fleet stage no longer has."""
    content.pop("counts", None)
    if "changes" in content:
        content["changes"] = alerting.changes(content["changes"])


def mute(content: _Content) -> None:
    if content.get("below") is not None:
        content["below"] = alerting.dismissed_score(content["below"])


def status(content: _Content) -> None:
    content |= {"late_keys": pl.DataFrame(), "clocks": pl.DataFrame(), "losses": {}, "paging": None}


def rejected(content: _Content) -> None:
    content["rows"] = content["rows"].drop("raw")


def delivery(content: _Content) -> None:
    """Nothing was held back, so whatever happened during the upgrade is news."""
    content |= {"began": NEVER, "held": []}


def _followed(file: _Content) -> _Content:
    """One file was followed, and known by its inode and the bytes before its offset."""
    place = {name: value for name, value in file["place"].items() if name != "has_rows"}
    reading = {"clock": file["clock"], "latest": file["latest"]}
    if "separator" in (file["format"] or ()):
        reading["table"] = file["format"]
    places = [place | {"size": place["offset"], "reading": reading}] if place["inode"] else []
    return {"follower": {"files": {"places": places}}, "dated": not file["clock"] or file["clock"]["dated"]}


def _shard(shard: _Content) -> None:
    processor, archive, overview = shard["processor"], shard["archive"], shard["overview"]
    keyed, scorer, (shard["fleet_serial"], fleet) = processor.pop("fleet"), processor["scorer"], shard.pop("fleet")
    shard["setup"] = [(shard["versions"] or [""])[-1], fleet, scorer.pop("quiet", True), shard.pop("mutes")]
    processor["buffer"] = {"watermark": processor.pop("watermark"), "waiting": _with_kinds(processor.pop("waiting"))}
    processor["states"] = {"labels": {"seen": keyed["labels"]}, "keys": _keys(keyed["keys"])}
    processor["watch"] = alerting.incidents(keyed["incidents"])
    for name, recent in scorer.get("risks", {}).get("recent", {}).items():
        scorer["risks"]["recent"][name] = {field.lstrip("_"): value for field, value in recent.items()}
    archive["uncut"] = archive.pop("events")
    overview["history"] = {"held": overview.pop("incidents"), "parts": overview.pop("parts", 0)}
    if stage := shard["stage"]:
        stage["reported"], stage["reached"], (stage["setup"],) = stage.pop("setups")
        alerting.stage(stage)


def _keys(keys: _Content) -> _Content:
    live = keys["names"].with_columns(time=keys["latest"]), keys["columns"]
    return {"live": live, "totals": [keys["counts"]["admitted"], keys["counts"]["evicted"]]}


def _with_kinds(events: pl.DataFrame) -> pl.DataFrame:
    """The end of its label used to say that an event was context, or another shard's target."""
    label, context, elsewhere = pl.col("label"), " on a linked key ", "  "
    kind = label.str.ends_with(context).cast(pl.Int8) + 2 * label.str.ends_with(elsewhere).cast(pl.Int8)
    return events.with_columns(label.str.strip_suffix(context).str.strip_suffix(elsewhere), kind=kind)
