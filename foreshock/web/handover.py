"""A stretch of time for whoever takes over: what paged, what was done, what is open, and what else was unusual."""

import re

import polars as pl

from foreshock.basics.durations import HOUR, SECOND, describe_duration, describe_time, seconds
from foreshock.basics.errors import InputError
from foreshock.basics.text import counted
from foreshock.connectors.sinks.links import link_to
from foreshock.connectors.sinks.wording import as_plain_text
from foreshock.streams.alerting.situations.situation import MOST_LISTED
from foreshock.web.deployment import DeploymentView
from foreshock.web.published import Document

SHIFT = 12 * HOUR
_MOST_PAGES, _MOST_UNPAGED, _MOST_MUTES = 100, 10, 50
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&#$]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore within a word is only that."""


def handover(deployment: DeploymentView, since: int | None, until: int | None, over: int = SHIFT) -> Document | None:
    """From `since`, or for `over` before `until`, which is at most the stream's present. None before any event."""
    status = deployment.status()
    if status["now"] is None:
        return None
    now = deployment.published.now()
    until = now if until is None else min(until, now)
    if (since := until - over if since is None else since) >= until:
        raise InputError(f"a handover must begin before it ends, at {describe_time(until, status['dated'])}")
    start, end = seconds(since), seconds(until)
    situations, known_since = deployment.fleet.history(start)
    situations = situations.filter(pl.col("paged") <= end, pl.col("ended").fill_null(end) >= start)
    incidents = deployment.published.incidents().filter(pl.col("t").is_between(max(start, known_since or start), end))
    unpaged = _outside(incidents, situations)
    actions, muting = deployment.actions.listed(), deployment.actions.touching(since, until)

    def part(table: pl.DataFrame) -> Document:
        chosen = table.sort(pl.col("severity") != "critical", -pl.col("size")).head(_MOST_PAGES).sort("paged")
        listed = deployment.fleet.briefly(chosen)
        return {"total": table.height, "situations": [each | {"done": _done(each, actions)} for each in listed]}

    is_open, mutes = pl.col("ended").fill_null(float("inf")) > end, [each for each in actions if each["id"] in muting]
    return {
        "name": status["name"],
        "dated": status["dated"],
        "since": start,
        "until": end,
        "known_since": known_since,
        "pages": situations.filter(pl.col("paged") >= start).height,
        "open": part(situations.filter(is_open)),
        "ended": part(situations.filter(~is_open)),
        "unpaged": {"total": unpaged.height, "incidents": deployment.actions.on_incidents(unpaged.head(_MOST_UNPAGED))},
        "mutes": {"total": len(mutes), "actions": mutes[:_MOST_MUTES]},
    }


def _outside(incidents: pl.DataFrame, situations: pl.DataFrame) -> pl.DataFrame:
    """A situation's record may not list all its incidents: not those past a limit, nor those since it was written."""
    incidents = incidents.filter(~pl.col("incident").is_in(situations["incidents"].explode().implode()))
    unfinished = situations.filter(pl.col("ended").is_null() | (pl.col("incidents").list.len() >= MOST_LISTED))
    for paged, ended, keys, kinds in unfinished.select("paged", "ended", "keys", "kinds").rows():
        during = pl.col("t").is_between(paged, float("inf") if ended is None else ended)
        theirs = pl.col("kind").is_in(kinds) & (pl.col("key").is_in(keys) | (len(keys) >= MOST_LISTED))
        incidents = incidents.filter(~(during & theirs))
    return incidents


def _done(situation: Document, actions: list[Document]) -> list[Document]:
    """What was said of it or of one of its incidents, in that order."""
    ids = {*situation["acknowledged_by"], *situation["dismissed_by"]}
    done = [each for each in actions if each["id"] in ids or each["page"] == situation["situation"]]
    return sorted(done, key=lambda each: each["made"] or 0)


def as_markdown(handover: Document, timezone: str = "UTC", page: str | None = None) -> str:
    """With `page`, the address of the live page, each id is a link."""

    def at(time: float, dated: bool = handover["dated"]) -> str:
        return describe_time(round(time * SECOND), dated, timezone)

    def named(record: Document, name: str) -> str:
        short, link = f"`{record[name][:8]}`", link_to(record, page)
        return f"[{short}](<{link}>)" if link else short

    def done(action: Document, what: str) -> str:
        when = f" at {at(action['made'], True)}" if action["made"] else ""
        return f"{what}{when}{': ' + _text(action['reason']) if action['reason'] else '.'}"

    def situation(each: Document) -> str:
        lines = [f"- **{each['severity']}**, paged at {at(each['paged'])}. {_text(each['message'])}"]
        lines[0] += f" {named(each, 'situation')}"
        for action in each["done"]:
            part = "" if action["about"] == each["situation"] else f" its incident `{action['about'][:8]}`"
            lines.append(f"  - {done(action, action['action'].capitalize() + part)}")
        return "\n".join(lines if each["done"] else [*lines, "  - Not acknowledged."])

    def incident(each: Document) -> str:
        is_open = each["resolved"] is None or each["resolved"] > handover["until"]
        remarks = " Still open." * is_open + " Dismissed." * bool(each["dismissed_by"])
        record = {name: value for name, value in each.items() if name != "situation"}
        return f"- {at(each['t'])}: {_text(each['message'])}{remarks} {named(record, 'incident')}"

    def mute(each: Document) -> str:
        again = f", every {describe_duration(each['every'] * SECOND)}" if each["every"] else ""
        window = f"{describe_duration(each['length'] * SECOND)} from {at(each['start'])}{again}"
        return f"- {_text(each['subject'])}, for {window}. {done(each, 'Muted')} `{each['id']}`"

    def section(title: str, total: int, lines: list[str]) -> list[str]:
        more = [f"- And {total - len(lines):,} more."] * (total > len(lines))
        return [f"## {title}", "\n".join(lines + more) or "None."]

    still_open, ended, unpaged, mutes = (handover[name] for name in ("open", "ended", "unpaged", "mutes"))
    totals = f"{counted(handover['pages'], 'page')} in this time, and {still_open['total']:,} open at its end."
    if handover["known_since"]:
        totals += f" The store no longer holds the pages that ended before {at(handover['known_since'])}."
    blocks = [
        f"# Handover of {_text(handover['name'])}",
        f"From {at(handover['since'])} to {at(handover['until'])}. {totals}",
        *section("Still open", still_open["total"], list(map(situation, still_open["situations"]))),
        *section("Paged, and ended", ended["total"], list(map(situation, ended["situations"]))),
        *section("Muted", mutes["total"], list(map(mute, mutes["actions"]))),
        *section("Unusual, but did not page", unpaged["total"], list(map(incident, unpaged["incidents"]))),
    ]
    return "\n\n".join(blocks) + "\n"


def with_markdown(handover: Document | None) -> Document | None:
    return handover and handover | {"markdown": as_markdown(handover)}


def _text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", as_plain_text(text))
