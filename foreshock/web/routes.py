"""What each route of the JSON API does. None is an unknown subject."""

import glob
from collections.abc import Callable, Mapping
from secrets import token_hex
from typing import Any

from foreshock.basics.durations import FOREVER, NEVER, SECOND, parse_duration
from foreshock.basics.errors import InputError
from foreshock.connectors.mutes import add_mutes
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.mutes import Mute
from foreshock.streams.store import feedback
from foreshock.web.deployment import DeploymentView
from foreshock.web.handover import SHIFT, handover, with_markdown
from foreshock.web.published import Document

Route = Callable[[DeploymentView, Mapping[str, Any]], Document | None]


_LONGEST_REASON = 1_000
"""Every shard is sent it, with each of its mutes."""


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


def _duration(given: Mapping[str, Any], name: str) -> int:
    try:
        if (length := parse_duration(_text(given, name))) <= 0:
            raise ValueError("it must be longer than nothing")
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    return length


def _reason(body: Mapping[str, Any]) -> str:
    if len(reason := _text(body, "reason", "").strip()) > _LONGEST_REASON:
        raise InputError(f"a reason can have {_LONGEST_REASON:,} characters")
    return reason


def _key(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    name, (t, since, until) = _text(query, "name"), (_time(query, each) for each in ("t", "since", "until"))
    window = None if since is None or until is None else (round(since * SECOND), round(until * SECOND))
    if (since is None) != (until is None) or (window and not 0 < window[1] - window[0] < FOREVER):
        raise InputError("since and until go together, and since comes first")
    found = deployment.timelines([(name, t)], window, query.get("q", ""))
    parts = "lanes", "incidents", "risks", "forecast", "until"
    return next((story for story in found if any(story[part] for part in parts)), None)


def _handover(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    since, until = (None if t is None else round(t * SECOND) for t in (_time(query, "since"), _time(query, "until")))
    return with_markdown(handover(deployment, since, until, _duration(query, "over") if "over" in query else SHIFT))


def _given(query: Mapping[str, str]) -> list[str]:
    """It can be repeated, or hold a label on each line."""
    return [label for name, text in query.items() if name == "given" for label in text.split("\n") if label]


def _forecast(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    over = _duration(query, "over") if query.get("over") else None
    return deployment.counts.forecast(query.get("key") or WHOLE_FLEET, over, _given(query))


def _counts(deployment: DeploymentView, query: Mapping[str, str]) -> Document | None:
    return deployment.counts.story(query.get("key") or WHOLE_FLEET, _time(query, "horizon"), _given(query))


def _done(mutes: list[Mute]) -> Document:
    return {"action": mutes[0].action, "mutes": [mute.id for mute in mutes]}


def _acknowledge(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    message, mutes = feedback.acknowledge(deployment.published.store, _text(body, "id"), _reason(body))
    return {"message": message} | _done(mutes)


def _dismiss(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    return _done(feedback.dismiss(deployment.published.store, _text(body, "id"), _reason(body)).mutes)


def _mute(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    """From the stream's present time, or from where a shard that lags is."""
    key, length, now = _text(body, "key"), _duration(body, "lasting"), deployment.published.now()
    if now == NEVER:
        raise InputError("no event has come yet, so the stream has no present time; use `foreshock mute add`")
    start = min([now, *(shard["watermark"] for shard in deployment.published.shards() if shard["watermark"] != NEVER)])
    pattern = key if key == WHOLE_FLEET else glob.escape(key)
    mutes = [Mute(token_hex(4), start, now - start + length, pattern, reason=_reason(body))]
    add_mutes(deployment.published.store, mutes)
    return _done(mutes)


def _undo(deployment: DeploymentView, body: Mapping[str, Any]) -> Document:
    return _done(feedback.undo(deployment.published.store, _text(body, "id")))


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
    "mutes": lambda deployment, _: deployment.actions.mutes(),
    "actions": lambda deployment, _: {"actions": deployment.actions.listed()},
    "handover": _handover,
    "forecast": _forecast,
    "counts": _counts,
    "outlook": lambda deployment, query: deployment.counts.subjects(query.get("q", "")),
}
ACTIONS: dict[str, Route] = {"ack": _acknowledge, "dismiss": _dismiss, "mute": _mute, "undo": _undo}
