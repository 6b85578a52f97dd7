"""What delivery keeps in the store: the alerts that wait for each receiver, and the incidents that are open."""

import json
import logging
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from foreshock.connectors.store import Store
from foreshock.errors import ForeshockError
from foreshock.formats import refuse_newer

FORMAT = 1
ALERTS_A_REQUEST = 500
"""The most alerts in one stored object, and in one request."""

logger = logging.getLogger(__name__)

Alert = dict[str, Any]
"""The record of an alert, or of a situation."""


def kind_of(record: Alert) -> str:
    return "situations" if "situation" in record else "alerts"


def subject_of(record: Alert) -> str:
    """The incident or the situation."""
    return str(record.get("situation") or record["incident"])


class Outbox:
    """One receiver's queue, oldest first. What has been saved takes no memory, however long the receiver is down."""

    def __init__(self, store: Store, owner: str, receiver: str) -> None:
        self._store, self._folder = store, f"outbox/{owner}/{receiver}/"
        self._parcels = deque(name for name in store.list(self._folder) if _size(name))
        self._number = int(self._parcels[-1].split("-")[0]) if self._parcels else 0
        self._unpacked: list[Alert] = []
        """What is left of the first parcel."""
        self._unsaved: list[Alert] = []
        self.waiting = sum(map(_size, self._parcels))
        self.refused = 0
        """Those that are set aside."""

    def add(self, alerts: list[Alert]) -> None:
        self._unsaved += alerts
        self.waiting += len(alerts)

    def save(self) -> None:
        while alerts := self._unsaved[:ALERTS_A_REQUEST]:
            self._parcels.append(self._pack(alerts))
            del self._unsaved[:ALERTS_A_REQUEST]

    def peek(self, count: int) -> list[Alert]:
        return self._front()[:count]

    def drop(self, count: int) -> None:
        """Forget alerts that `peek` gave, even if they were saved in the meantime."""
        del self._front()[:count]
        self.waiting -= count
        if self._parcels and not self._unpacked:
            self._store.remove(self._folder + self._parcels.popleft())

    def set_aside(self) -> str:
        """Move the first alert out of the others' way until the next start, and say where it is."""
        name = self._pack(self.peek(1))
        self.drop(1)
        self.refused += 1
        return self._store.describe(self._folder + name)

    def _front(self) -> list[Alert]:
        while self._parcels and not self._unpacked:
            try:
                self._unpacked = _read(self._store, self._folder + self._parcels[0])
            except ForeshockError as error:
                logger.warning("Passing over waiting alerts: %s.", error)
            if not self._unpacked:
                self.waiting -= _size(self._parcels.popleft())
        return self._unpacked or self._unsaved

    def _pack(self, alerts: list[Alert]) -> str:
        self._number += 1
        # Two workers can briefly hold one shard. The random part keeps them from overwriting each other.
        name = f"{self._number:012}-{uuid.uuid4().hex[:8]}-{len(alerts)}.json"
        _write(self._store, self._folder + name, alerts)
        return name


class OpenIncidents:
    """The latest record of each open incident and situation, as of the last record added, whether delivered or not."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._name = store, _open_incidents(owner)
        self.firing = {subject_of(alert): alert for alert in _read(store, self._name)}
        self._changed = False

    def add(self, alerts: list[Alert]) -> None:
        self._changed = True
        for alert in alerts:
            if alert["status"] != "resolved":
                self.firing[subject_of(alert)] = alert
            else:
                self.firing.pop(subject_of(alert), None)

    def keep_only(self, kinds: set[str]) -> None:
        """Nothing would note that the others resolve."""
        kept = {name: record for name, record in self.firing.items() if kind_of(record) in kinds}
        self._changed, self.firing = len(kept) < len(self.firing), kept

    def save(self) -> None:
        if self._changed:
            _write(self._store, self._name, list(self.firing.values()))
            self._changed = False


def open_incidents_of(store: Store, owner: str, keep: Callable[[Alert], bool], heir: str) -> tuple[str, bytes]:
    """The object that gives some of an owner's open incidents to another: its name and content."""
    return _open_incidents(heir), _encoded(list(filter(keep, _read(store, _open_incidents(owner)))))


def forget_open_incidents(store: Store, owner: str) -> None:
    """With delivery off, nothing would note that they resolve, and they would fire for good once it is back on."""
    store.remove(_open_incidents(owner))


def _open_incidents(owner: str) -> str:
    return f"outbox/{owner}/open.json"


def _size(parcel: str) -> int:
    """0 for a file that is no parcel."""
    parts = parcel.removesuffix(".json").split("-")
    return int(parts[2]) if len(parts) == 3 and parts[0].isdecimal() and parts[2].isdecimal() else 0


def _write(store: Store, name: str, alerts: list[Alert]) -> None:
    store.write(name, _encoded(alerts))


def _encoded(alerts: list[Alert]) -> bytes:
    return json.dumps({"format": FORMAT, "alerts": alerts}).encode()


def _read(store: Store, name: str) -> list[Alert]:
    try:
        saved = store.read_json(name)
    except FileNotFoundError:
        return []
    refuse_newer(store.describe(name), saved["format"], FORMAT)
    alerts: list[Alert] = saved["alerts"]
    return alerts
