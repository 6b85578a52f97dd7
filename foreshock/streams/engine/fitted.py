"""A model with all that it needs to serve, and its files."""

import hashlib
import json
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import safetensors.numpy
from numpy.typing import NDArray

from foreshock.basics.compiled import Floats
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts
from foreshock.basics.text import as_json
from foreshock.domain.rules import Rule
from foreshock.migrations import FORMAT, upgrade
from foreshock.migrations.templates import FormerMerges
from foreshock.models.clocks.calendar import zone_table
from foreshock.models.contract import Parts, PointProcess
from foreshock.models.derived.markov import MarkovChain
from foreshock.models.saving import pack, unpack
from foreshock.settings.fitting import Budget
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.budget import Pace
from foreshock.streams.alerting.calibration import Lessons
from foreshock.streams.alerting.detectors.base import Baseline
from foreshock.streams.alerting.label_counts import LabelCounts
from foreshock.streams.alerting.situations.gathering import SOON
from foreshock.streams.state.factors import LARGEST_LABEL_SHAPE
from foreshock.streams.state.time_scales import TimeScales
from foreshock.streams.volumes.profile import BLOCK, VolumeProfile
from foreshock.templates import Merges

DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_RIGID = 1e12
_STORED_SCALES = "memory", "epoch", "calm", "patience", "forecast_every"


@dataclass(frozen=True)
class Origin:
    """What the model learned from, and how well it did on the part held out."""

    events: int
    since: int
    until: int
    ties: str
    log_likelihood: float
    """Per held-out event."""
    timezone: str | None = None
    """None where it is not known."""
    former_templates: bool = False
    """Whether its labels are templates as an earlier release made them."""


@dataclass(frozen=True, eq=False)
class Fitted:
    model: PointProcess
    origin: Origin
    scales: TimeScales
    prior_shape: float
    """Of keys' rate factors."""
    volumes: VolumeProfile
    budget: Budget | None
    """Used unless a run is given its own."""
    risks: dict[str, Parts] = field(default_factory=dict)
    """Risk estimators, by target and horizon."""
    label_shape: float = LARGEST_LABEL_SHAPE
    chain: MarkovChain | None = None
    """Forecasts the next label where it did that better than the model."""
    counts: LabelCounts | None = None
    lessons: dict[str, Lessons] = field(default_factory=dict)
    """What the calibrations of the `keys` and of the `fleet` learned from the warm-up."""
    rules: tuple[Rule, ...] = ()
    importance: dict[str, float] = field(default_factory=dict)
    """These two were learned from known incidents."""
    losses: Floats | None = None
    """The means that `Marks` had when the warm-up ended."""
    network: PointProcess | None = None
    """Gives the forecasts in the place of the model and the chain. It has the model's labels."""

    @property
    def merging(self) -> type[Merges]:
        """The way from a reader's labels to this model's."""
        return FormerMerges if self.origin.former_templates else Merges

    @property
    def forecaster(self) -> PointProcess:
        return self.network or self.model

    @property
    def forecaster_shape(self) -> float:
        """Of keys' factors. A network has none, so they are held at 1."""
        return _RIGID if self.network else self.prior_shape

    @property
    def pace(self) -> Pace:
        return Pace(self.origin.events, self.origin.until - self.origin.since)

    @property
    def close(self) -> int:
        """Incidents this near in time can share a page."""
        return max(self.volumes.width, SOON * self.model.basis.dated)

    def baseline_for(self, settings: ProcessorSettings) -> Baseline:
        basis, origin = self.model.basis, self.origin
        zone = zone_table((basis.dated and origin.timezone) or "UTC")
        busy = np.sort(hash_texts(pl.Series(self.volumes.busy, dtype=pl.String)))
        stream = basis, self.scales, self.pace, BLOCK * self.volumes.width, zone, self.label_shape, busy, self.counts
        return Baseline(*stream, settings.false_alarms or self.budget, settings.key_ends == "log-end")

    @cached_property
    def files(self) -> dict[str, bytes]:
        model = pack(self.model)
        arrays = _prefixed("model", model.arrays)
        for name, lessons in self.lessons.items():
            arrays |= _prefixed(f"peaks/{name}", lessons.peaks)
        arrays |= _prefixed("chain", self.chain._asdict() if self.chain else {})
        arrays |= _prefixed("counts", self.counts._asdict() if self.counts else {})
        arrays |= {} if self.losses is None else {"losses": self.losses}
        volumes = self.volumes.to_parts()
        arrays |= _prefixed("volumes", volumes.arrays)
        for index, risk in enumerate(self.risks.values()):
            arrays |= _prefixed(f"risk{index}", risk.arrays)
        network = self.network and pack(self.network)
        arrays |= _prefixed("network", network.arrays if network else {})
        weights = safetensors.numpy.save(arrays)
        content = {
            "format": FORMAT,
            "origin": asdict(self.origin),
            "pace": dict(zip(_STORED_SCALES, astuple(self.scales), strict=True)),
            "prior_shape": self.prior_shape,
            "label_shape": self.label_shape,
            "calibrated": {name: lessons.pace for name, lessons in self.lessons.items()},
            "rules": [asdict(rule) for rule in self.rules],
            "importance": self.importance,
            "budget": self.budget,
            "risks": [[name, risk.fields] for name, risk in self.risks.items()],
            "volumes": volumes.fields,
            "model": model.fields,
            **({"network": network.fields} if network else {}),
        }
        described = {"version": _version(content, weights), **content}
        return {WEIGHTS: weights, DESCRIPTION: as_json(described)}

    @cached_property
    def version(self) -> str:
        """A digest of the content."""
        return str(json.loads(self.files[DESCRIPTION])["version"])

    def has_model_of(self, other: "Fitted") -> bool:
        """Whether the two differ at most in their risk estimators and their networks."""
        ours, theirs = (replace(each, risks={}, network=None) for each in (self, other))
        return self.origin == other.origin and ours.version == theirs.version

    def has_network_of(self, other: "Fitted") -> bool:
        return replace(self, network=other.network).version == replace(self).version

    @classmethod
    def from_files(cls, files: dict[str, bytes], where: str) -> Self:
        try:
            content = json.loads(files[DESCRIPTION])
            version, written_as = content.pop("version"), int(content["format"])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"the model {where} is damaged: {DESCRIPTION} cannot be read") from None
        if written_as <= FORMAT and version != _version(content, files[WEIGHTS]):
            raise InputError(f"the model {where} is damaged: its files do not match its version, {version}")
        content["arrays"] = arrays = safetensors.numpy.load(files[WEIGHTS])
        upgrade("model", content, written_as, f"the model {where}", InputError)
        fitted = cls(
            unpack(Parts(content["model"], _under("model", arrays))),
            Origin(**content["origin"]),
            TimeScales(*map(content["pace"].get, _STORED_SCALES)),
            content["prior_shape"],
            VolumeProfile.from_parts(Parts(content["volumes"], _under("volumes", arrays))),
            content["budget"] and Budget(*content["budget"]),
            {
                name: Parts(fields, _under(f"risk{index}", arrays))
                for index, (name, fields) in enumerate(content["risks"])
            },
            content["label_shape"],
            MarkovChain(**chain) if (chain := _under("chain", arrays)) else None,
            LabelCounts(**counts) if (counts := _under("counts", arrays)) else None,
            {
                name: Lessons(Pace(*pace), _under(f"peaks/{name}", arrays))
                for name, pace in content["calibrated"].items()
            },
            tuple(Rule(**rule) for rule in content["rules"]),
            content["importance"],
            arrays.get("losses"),
            unpack(Parts(content["network"], _under("network", arrays))) if "network" in content else None,
        )
        # Keep the bytes as stored, so that the version stays the same under every later release.
        vars(fitted)["files"] = files
        return fitted


def _version(content: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(content).encode() + weights).hexdigest()[:12]


def _prefixed(prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def _under(prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
