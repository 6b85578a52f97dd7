"""What one neural challenge leaves for the next: how it went, and the weights, even those that lost."""

from dataclasses import asdict, dataclass

from foreshock.basics.durations import NEVER
from foreshock.basics.text import as_json
from foreshock.connectors.store import Store
from foreshock.models.contract import PointProcess
from foreshock.streams.engine.fitted import DESCRIPTION, Fitted
from foreshock.streams.store.model_folders import read_model, write_model

_FOLDER, _RECORD = "training/challenges/", "challenge.json"


@dataclass(frozen=True)
class Challenge:
    until: int = NEVER
    """The event time up to which it read."""
    defeats: int = 0
    """In a row."""
    learned_until: int = NEVER
    """The network has seen no event from this time on."""


class Challenges:
    """Those before one training. So a training that is begun again finds what it found the first time."""

    def __init__(self, store: Store, until: int) -> None:
        self._store, self._own = store, f"{_FOLDER}{until + 2**62:020}/"
        self._earlier = [folder for name in store.list(_FOLDER) if (folder := f"{_FOLDER}{name}/") < self._own]

    def latest(self) -> Challenge:
        folder = self._latest_with(_RECORD)
        return Challenge(**self._store.read_json(folder + _RECORD)) if folder else Challenge()

    def network(self) -> PointProcess | None:
        folder = self._latest_with(DESCRIPTION)
        return read_model(self._store, folder).network if folder else None

    def record(self, challenge: Challenge, fitted: Fitted | None = None) -> None:
        if fitted:
            write_model(fitted, self._store, self._own)
        self._store.write(self._own + _RECORD, as_json(asdict(challenge)))
        with_weights = self._latest_with(DESCRIPTION)
        for folder in self._earlier[:-1]:
            if folder != with_weights:
                self._store.remove_folder(folder.rstrip("/"))

    def _latest_with(self, name: str) -> str | None:
        return next((folder for folder in reversed(self._earlier) if self._store.is_file(folder + name)), None)
