"""The registry: a deployment's models by version, which of them serves, and how each training ended."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from foreshock.basics.durations import NEVER
from foreshock.basics.errors import InputError
from foreshock.basics.text import as_json
from foreshock.connectors.store import Store
from foreshock.streams.engine.fitted import DESCRIPTION, Fitted
from foreshock.streams.store.model_folders import folder_of, read_model, write_model

ROLLBACK = "rollback"
KEPT = 30
"""The models of this many of the latest changes, and of as many trainings, stay in the store."""
_REQUEST = "training/requested"
_ATTEMPTS = "training/attempts/"
_DECISION = "decision.json"


@dataclass(frozen=True)
class ModelChange:
    """One change of the serving model. Changes are numbered, and never rewritten."""

    serial: int
    version: str
    reason: str
    held: bool
    """While true, no trainer replaces it."""
    judged_until: int | None
    """The event time up to which the gate had seen when it chose this."""
    at: str


@dataclass(frozen=True)
class Attempt:
    until: int
    """The event time up to which it read."""
    trigger: str
    outcome: str
    """`promoted`, `refused` or `failed`."""
    detail: str
    version: str | None = None


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._loaded: Fitted | None = None

    def add(self, fitted: Fitted, decision: dict[str, Any] | None = None) -> None:
        folder = folder_of(fitted.version)
        if decision:
            self.store.write(folder + _DECISION, as_json(decision))
        write_model(fitted, self.store, folder)

    def versions(self) -> list[str]:
        return [name for name in self.store.list("models") if self.store.is_file(f"models/{name}/{DESCRIPTION}")]

    def prune(self) -> None:
        """Remove old models, but for the first, which sets the length of every retraining's window."""
        history, attempts = self.history(), self.attempts(KEPT)
        wanted = {change.version for change in history[:1] + history[-KEPT:]} | {each.version for each in attempts}
        served, since = {change.version for change in history}, min((each.until for each in attempts), default=NEVER)
        for version in set(self.versions()) - wanted:
            # One that has neither served nor lost long ago may belong to a training that is just ending.
            if version in served or (self.decision(version) or {}).get("judged_until", since) < since:
                # The description goes first, so a folder that has one is whole.
                self.store.remove(f"models/{version}/{DESCRIPTION}")
                self.store.remove_folder(f"models/{version}")

    def resolve(self, prefix: str) -> str:
        """The one version that starts like this."""
        matching = [version for version in self.versions() if version.startswith(prefix)]
        if len(matching) != 1:
            how_many = "more than one version" if matching else "no version"
            raise InputError(f"{how_many} in {self.store.place} starts with {prefix!r}; see `foreshock models list`")
        return matching[0]

    def load(self, version: str) -> Fitted:
        # The latest is kept, since runners ask for the serving model again and again.
        if not self._loaded or self._loaded.version != version:
            self._loaded = read_model(self.store, folder_of(version))
        return self._loaded

    def description(self, version: str) -> dict[str, Any]:
        """The content of its `model.json`, unchecked: enough for a listing, and it needs no torch."""
        found: dict[str, Any] = self.store.read_json(f"models/{version}/{DESCRIPTION}")
        return found

    def decision(self, version: str) -> dict[str, Any] | None:
        """What the gate found, for a model that went through it."""
        name = f"models/{version}/{_DECISION}"
        return self.store.read_json(name) if self.store.is_file(name) else None

    def history(self) -> list[ModelChange]:
        return [ModelChange(**self.store.read_json(f"serving/{name}")) for name in self.store.list("serving")]

    def serving(self, which: int = -1) -> ModelChange | None:
        """The latest change, or another by its index."""
        names = self.store.list("serving")
        return ModelChange(**self.store.read_json(f"serving/{names[which]}")) if names else None

    def serve(
        self, version: str, reason: str, after: ModelChange | None, held: bool = False, judged_until: int | None = None
    ) -> bool:
        """Make a version serve, unless someone else has changed the model since `after` was read."""
        at = datetime.now(UTC).isoformat(timespec="seconds")
        change = ModelChange(after.serial + 1 if after else 1, version, reason, held, judged_until, at)
        return self.store.create(f"serving/{change.serial:010}.json", as_json(asdict(change)))

    def start_with(self, fitted: Fitted, reason: str) -> None:
        """Serve this model if none has served yet."""
        if self.serving() is None:
            self.add(fitted)
            self.serve(fitted.version, reason, after=None)

    def earlier_version(self) -> str | None:
        """What a rollback returns to. One rollback after another goes further back, not to and fro."""
        trail: list[str] = []
        for change in self.history():
            if change.reason == ROLLBACK and change.version in trail:
                del trail[len(trail) - trail[::-1].index(change.version) :]
            elif trail[-1:] != [change.version]:
                trail.append(change.version)
        return trail[-2] if len(trail) > 1 and trail[-2] in self.versions() else None

    def record(self, attempt: Attempt) -> None:
        """The first record of a job stands, unless it is of a failure."""
        name, data = _attempt_name(attempt.until, attempt.trigger), as_json(asdict(attempt))
        if not self.store.create(name, data) and self.attempt(attempt.until, attempt.trigger).outcome == "failed":
            self.store.write(name, data)

    def attempt(self, until: int, trigger: str) -> Attempt:
        return Attempt(**self.store.read_json(_attempt_name(until, trigger)))

    def attempts(self, latest: int = 100) -> list[Attempt]:
        names = self.store.list(_ATTEMPTS)[-latest:]
        return [Attempt(**self.store.read_json(_ATTEMPTS + name)) for name in names]

    @property
    def requested(self) -> bool:
        """Whether an operator has asked for a retraining that has not begun."""
        return self.store.is_file(_REQUEST)

    @requested.setter
    def requested(self, wanted: bool) -> None:
        if wanted:
            self.store.write(_REQUEST, b"")
        else:
            self.store.remove(_REQUEST)


def _attempt_name(until: int, trigger: str) -> str:
    # Shifted so that names sort by time, even before 1970.
    return f"{_ATTEMPTS}{until + 2**62:020}-{trigger}.json"
