"""The self-contained page that a finite run leaves: the live page, with the API's answers inside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foreshock.basics.durations import parse_duration
from foreshock.connectors.store import Store
from foreshock.web.deployment import DeploymentView
from foreshock.web.handover import handover, with_markdown
from foreshock.web.page import render

_INCIDENT_TIMELINES, _KEY_TIMELINES = 16, 8
_SITUATIONS, _GROUPS, _RESOLVED, _NAMES, _KEYS = 20, 12, 500, 50_000, 1_000
_HANDOVERS = "8h", "12h", "1d", "7d"


def write_report(out: Path, store: Store, summary: dict[str, Any], planted: Sequence[dict[str, Any]] = ()) -> None:
    """`planted` is given by the demo: each has `key`, `kind`, `label`, `t`, `what` and `caught_after`."""
    deployment = DeploymentView(store, reuse=float("inf"))
    incidents, keys = deployment.incidents(most=_RESOLVED), deployment.keys()
    situations, groups = deployment.fleet.situations(), deployment.fleet.groups()
    widest = sorted([*situations["open"], *situations["resolved"]], key=lambda situation: -situation["size"])
    strongest = sorted([*incidents["open"], *incidents["resolved"]], key=lambda incident: -incident["score"])
    moments: list[tuple[str, float | None]] = [
        (i["key"], i["t"]) for i in strongest[:_INCIDENT_TIMELINES] if i["key"] and not i["group"]
    ]
    moments += [(plant["key"], plant["t"] + (plant["caught_after"] or 0)) for plant in planted]
    moments += [(row["key"], None) for row in keys["keys"][:_KEY_TIMELINES]]
    names = deployment.key_names().head(_NAMES).to_list()
    described = dict.fromkeys([*names[:_KEYS], *deployment.alerting()["key"].head(_KEYS)])
    data = {
        "status": deployment.status(),
        "incidents": incidents,
        "keys": {"matching": keys["matching"], "keys": deployment.describe_keys(list(described))},
        "names": names,
        "situations": situations,
        "situation": [deployment.fleet.situation(each["situation"]) for each in widest[:_SITUATIONS]],
        "groups": groups,
        "group": [deployment.fleet.group(each["name"]) for each in groups["groups"][:_GROUPS]],
        **deployment.counts.for_a_report(),
        "data": deployment.data_health(),
        "actions": {"actions": deployment.actions.listed()},
        "handover": {
            over: with_markdown(handover(deployment, None, None, parse_duration(over))) for over in _HANDOVERS
        },
        "graph": deployment.graph(),
        "models": deployment.models(),
        "timelines": [timeline for timeline in deployment.timelines(list(dict.fromkeys(moments))) if timeline["lanes"]],
        "summary": summary,
        "planted": list(planted),
    }
    title = "Foreshock report: a simulated fleet" if planted else "Foreshock report"
    Store(out).write("report.html", render(title, "report", data).encode())
