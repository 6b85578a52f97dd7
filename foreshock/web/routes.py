"""What each route of the JSON API does. None is an unknown subject."""

import glob
from collections.abc import Callable, Mapping
from secrets import token_hex
from typing import Any

from foreshock.basics.durations import FOREVER, SECOND, parse_duration
from foreshock.basics.errors import InputError
from foreshock.connectors.mutes import write_mute
from foreshock.domain.mutes import Mute
from foreshock.streams.store import feedback
from foreshock.web.deployment import DeploymentView
from foreshock.web.published import Document

Route = Callable[[DeploymentView, Mapping[str, Any]], Document | None]


def _text(given: Mapping[str, Any], name: str, default: str | None = None) -> str:
    if not isinstance(value := given.get(name, default), str):
        raise InputError(f"{name} is required")
    return value


def _time(query: Mapping[str, str], name: str) -> float | None:
    try:
        t = float(query[name]) if name in query else None
    except ValueError:
        t = float("nan")
    if t is not None and not abs(t) < FOREVER / SECOND:
        raise InputError(f"{name} must be a time in seconds")
    return t


def _key(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    name, (t, since, until) = _text(query, "name"), (_time(query, each) for each in ("t", "since", "until"))
    window = None if since is None or until is None else (round(since * SECOND), round(until * SECOND))
    if (since is None) != (until is None) or (window and not 0 < window[1] - window[0] < FOREVER):
        raise InputError("since and until go together, and since comes first")
    found = deployment.timelines([(name, t)], window, query.get("q", ""))
    parts = "lanes", "incidents", "risks", "forecast", "until"
    return next((story for story in found if any(story[part] for part in parts)), None)


def _acknowledge(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    said = feedback.acknowledge(deployment.published.store, _text(body, "id"), _text(body, "reason", ""))
    return {"message": said.message}


def _dismiss(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    mutes = feedback.dismiss(deployment.published.store, _text(body, "id"), _text(body, "reason", "")).mutes
    return {"mutes": [mute.id for mute in mutes]}


def _mute(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    """From the stream's present time, which on a replay is not the wall clock's."""
    try:
        length = parse_duration(_text(body, "lasting"))
    except ValueError as error:
        raise InputError(f"lasting: {error}") from None
    now = max((shard["watermark"] for shard in deployment.published.shards()), default=0)
    mute = Mute(token_hex(4), now, length, glob.escape(_text(body, "key")), reason=_text(body, "reason", ""))
    write_mute(deployment.published.store, mute)
    return {"mutes": [mute.id]}


QUESTIONS: dict[str, Route] = {
    "status": lambda deployment, _: deployment.status(),
    "situations": lambda deployment, _: deployment.fleet.situations(),
    "situation": lambda deployment, query: deployment.fleet.situation(_text(query, "id")),
    "groups": lambda deployment, query: deployment.fleet.groups(query.get("q", "")),
    "group": lambda deployment, query: deployment.fleet.group(_text(query, "name")),
    "incidents": lambda deployment, query: deployment.incidents(query.get("q", "")),
    "keys": lambda deployment, query: deployment.keys(query.get("q", "")),
    "key": _key,
    "graph": lambda deployment, _: deployment.graph(),
    "models": lambda deployment, _: deployment.models(),
    "data": lambda deployment, _: deployment.data_health(),
    "mutes": lambda deployment, _: deployment.mutes(),
}
ACTIONS: dict[str, Route] = {"ack": _acknowledge, "dismiss": _dismiss, "mute": _mute}
