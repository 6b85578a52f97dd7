"""What a detector is given, and what it gives."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from foreshock.compiled import Flags, Floats, Hashes, Ints
from foreshock.models.clocks.calendar import Zone
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.time_scales import TimeScales

NO_LABEL = -1


class Baseline(NamedTuple):
    """What the warm-up showed of the stream, beyond the model's intensities."""

    scales: TimeScales
    resolution: int
    zone: Zone
    label_shape: float
    """Of the Gamma prior on how much more a key has of a label than the model says. Small where keys differ."""
    busy: Hashes
    """Sorted: the keys whose volume is watched."""


class Observations(NamedTuple):
    """Scored events in time order, one entry each."""

    rows: Ints
    labels: Ints
    times: Ints
    gaps: Ints
    """Since the key's previous instant."""
    known: Flags
    """Whether the model knows the label."""
    learnable: Flags
    """False where a mute says not to learn."""
    own: Floats
    total: Floats
    integral: Floats
    """These three are as in `Scores`: the fleet's, without the key's factor."""
    shape: Floats
    rate: Floats
    """The key's lagged factor is Gamma distributed with this shape and rate."""


class Evidence(NamedTuple):
    """One entry for each observation. Only the score need mean anything where it is below the threshold."""

    scores: Floats
    """-log10 of the chance of something as extreme."""
    observed: Floats
    expected: Floats
    labels: Ints
    """The label concerned, or `NO_LABEL`."""
    spans: Ints
    """How far back the evidence reaches."""


class Detector(ABC):
    """Calibration, incidents, mutes and checkpoints come for free; per-key state goes in `columns`."""

    kind: ClassVar[str]
    cumulative: ClassVar[bool] = False
    """Whether an incident's pieces of evidence add up, rather than the strongest standing for all."""
    baseline: Baseline
    """Set before the first call, and with each new model."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    @abstractmethod
    def inspect(self, seen: Observations, threshold: float) -> Evidence:
        """The result must not depend on how the stream is cut into calls."""

    def accept(self, row: int, label: int, excess: float) -> None:  # noqa: B027 - not every detector can
        """Take it as normal that this key has `excess` times the expected share of this label."""

    @staticmethod
    @abstractmethod
    def describe(label: str | None, observed: float, expected: float, span: int) -> str:
        """The evidence as a clause that can follow the key's name."""


def amount(value: float) -> str:
    """Two significant figures, or a whole number; never an exponent."""
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:.2g}" if value >= 0.001 else "under 0.001"
