"""A model with all that it needs to serve, and the folder that holds it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from foreshock.connectors.store import Store, as_json
from foreshock.errors import InputError
from foreshock.models.contract import Model, Parts
from foreshock.models.saving import pack, unpack
from foreshock.settings.fitting import Budget
from foreshock.streams.calibration import Calibration
from foreshock.streams.pace import Pace

FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True)
class Origin:
    """What the model learned from, and how well it did on the part held out."""

    events: int
    since: int
    until: int
    ties: str
    log_likelihood: float
    """Per held-out event."""


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    origin: Origin
    pace: Pace
    prior_shape: float
    """Of keys' rate factors."""
    calibration: Calibration
    budget: Budget
    """Used unless a run is given its own."""
    risks: dict[str, Parts] = field(default_factory=dict)
    """Risk estimators, by target and horizon."""

    @cached_property
    def files(self) -> dict[str, bytes]:
        model = pack(self.model)
        arrays = _prefixed("model", model.arrays) | _prefixed("peaks", self.calibration.peaks)
        for index, risk in enumerate(self.risks.values()):
            arrays |= _prefixed(f"risk{index}", risk.arrays)
        weights = safetensors.numpy.save(arrays)
        content = {
            "format": FORMAT,
            "origin": asdict(self.origin),
            "pace": asdict(self.pace),
            "prior_shape": self.prior_shape,
            "calibration": {"events": self.calibration.events, "span": self.calibration.span},
            "budget": self.budget,
            "risks": [[name, risk.fields] for name, risk in self.risks.items()],
            "model": model.fields,
        }
        described = {"version": _version(content, weights), **content}
        return {WEIGHTS: weights, DESCRIPTION: as_json(described)}

    @cached_property
    def version(self) -> str:
        """A digest of the content."""
        return str(json.loads(self.files[DESCRIPTION])["version"])


def write_model(fitted: Fitted, store: Store, folder: str = "") -> None:
    """The description goes last, so a folder that has one is whole."""
    for name, data in fitted.files.items():
        store.write(folder + name, data)


def read_model(store: Store, folder: str = "") -> Fitted:
    where = store.describe(folder)
    try:
        files = {name: store.read(folder + name) for name in (WEIGHTS, DESCRIPTION)}
        content = json.loads(files[DESCRIPTION])
        version, written_as = content.pop("version"), int(content["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{where} is not a saved model: it lacks {DESCRIPTION} or {WEIGHTS}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"the model {where} is damaged: {DESCRIPTION} cannot be read") from None
    if written_as > FORMAT:
        raise InputError(f"the model {where} has format {written_as}, newer than {FORMAT}; upgrade Foreshock to use it")
    if version != _version(content, files[WEIGHTS]):
        raise InputError(f"the model {where} is damaged: its files do not match its version, {version}")
    arrays = safetensors.numpy.load(files[WEIGHTS])
    fitted = Fitted(
        unpack(Parts(content["model"], _under("model", arrays))),
        Origin(**content["origin"]),
        Pace(**content["pace"]),
        content["prior_shape"],
        Calibration(dict(sorted(_under("peaks", arrays).items())), **content["calibration"]),
        Budget(*content["budget"]),
        {name: Parts(fields, _under(f"risk{index}", arrays)) for index, (name, fields) in enumerate(content["risks"])},
    )
    # Keep the bytes as stored, so that the version stays the same under every later release.
    vars(fitted)["files"] = files
    return fitted


def load_model(place: str | Path) -> Fitted:
    return read_model(Store(place))


def save_model(fitted: Fitted, place: str | Path) -> None:
    write_model(fitted, check_model_folder(place))


def check_model_folder(place: str | Path) -> Store:
    """A model may replace a model, but nothing else."""
    store = Store(place)
    if store.is_file("") or (store.list("") and not store.is_file(WEIGHTS)):
        raise InputError(f"{place} exists and is not a saved model; choose a new folder")
    return store


def _version(content: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + weights).hexdigest()[:12]


def _prefixed(prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _under(prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
