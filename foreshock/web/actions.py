"""What people have done, as the pages show it: in one list, and beside each key, incident and situation."""

from dataclasses import asdict

import polars as pl

from foreshock.basics.durations import FOREVER, seconds
from foreshock.connectors.mutes import read_mutes
from foreshock.domain.mutes import Mute, Verdicts, by_action, describe_subject
from foreshock.web.published import Document, Published, optional_seconds

_STATES = "in force", "to come", "over"


class ActionsView:
    def __init__(self, published: Published) -> None:
        self._published = published

    def mutes(self) -> Document:
        return {"mutes": [asdict(mute) | _times(mute) for mute in self._mutes()]}

    def listed(self) -> list[Document]:
        """Those in force first, and the latest on top."""
        if not (actions := list(by_action(self._mutes()).values())):
            return []
        about = [mutes[0].about for mutes in actions if mutes[0].about]
        messages: dict[str | None, str] = {}
        for table, name in (self._published.incidents(), "incident"), (self._published.situations(), "situation"):
            messages |= dict(table.filter(pl.col(name).is_in(about)).select(name, "message").rows())
        described = [self._describe(mutes) | {"message": messages.get(mutes[0].about)} for mutes in actions]
        return sorted(described, key=lambda each: (_STATES.index(each["state"]), -(each["made"] or 0), each["start"]))

    def touching(self, since: int, until: int) -> set[str]:
        """The ids of the mutes that have a window in this time."""
        return {mute.id for mute in self._mutes() if not mute.about and any(mute.windows(since, until))}

    def on_key(self, name: str) -> list[Document]:
        """The mutes that hold for a key or a group at present."""
        holding = self._published.recall("holding", 1, self._holding)
        return [self._describe([mute]) for mute in holding if mute.matches_key(name, self._published.fleet())]

    def on_situation(self, situation: Document) -> Document:
        """The fleet stage may know of more incidents than it has listed, so only it can say that all are dismissed."""
        name, incidents, verdicts = situation["situation"], situation["incidents"], self._verdicts()
        return situation | {
            "acknowledged_by": sorted(verdicts.acknowledging(name, incidents)),
            "dismissed_by": sorted(verdicts.dismissing(name, incidents if situation["status"] == "resolved" else ())),
        }

    def on_incidents(self, incidents: pl.DataFrame) -> list[Document]:
        """Each with its `situation`, with which it is acknowledged."""
        verdicts, pages = self._verdicts(), self._published.recall("pages", 1, self._pages)
        documents = incidents.to_dicts()
        for each in documents:
            each["situation"], in_hand = pages.get(each["incident"], (None, []))
            each["acknowledged_by"] = in_hand or sorted(verdicts.acknowledging(each["incident"]))
            each["dismissed_by"] = sorted(verdicts.dismissing(each["incident"]))
        return documents

    def _pages(self) -> dict[str, tuple[str, list[str]]]:
        """For each incident, its situation and what acknowledges that."""
        listed = self._published.situations().filter(pl.col("joined").is_null()).select("situation", "incidents")
        pages: dict[str, tuple[str, list[str]]] = {}
        for name, incidents in listed.rows():
            pages |= dict.fromkeys(incidents, (name, sorted(self._verdicts().acknowledging(name, incidents))))
        return pages

    def _mutes(self) -> tuple[Mute, ...]:
        return self._published.recall("mutes", 1, lambda: read_mutes(self._published.store))

    def _verdicts(self) -> Verdicts:
        return self._published.recall("verdicts", 1, lambda: Verdicts(self._mutes()))

    def _holding(self) -> list[Mute]:
        now = self._published.now()
        return [mute for mute in self._mutes() if not mute.about and any(mute.windows(now, now))]

    def _describe(self, mutes: list[Mute]) -> Document:
        mute, now = mutes[0], self._published.now()
        window = next(mute.windows(now, now if mute.every else FOREVER), None)
        holds = mute.about or (window and window[0] <= now)
        return {
            "id": mute.action,
            "action": "muted" if not mute.about else "acknowledged" if mute.below is None else "dismissed",
            "state": "in force" if holds else "to come" if window or mute.every else "over",
            "subject": describe_subject(mutes),
            **{name: getattr(mute, name) for name in ("key", "label", "kind", "about", "page", "reason")},
            **{name: getattr(mute, name) for name in ("stops_alerts", "stops_learning")},
            **_times(mute),
            "until": optional_seconds(window and window[1]),
        }


def _times(mute: Mute) -> Document:
    later = {"every": optional_seconds(mute.every), "made": optional_seconds(mute.made)}
    return {"start": seconds(mute.start), "length": seconds(mute.length), **later}
