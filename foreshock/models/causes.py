"""What a model can say about causes: of one intensity, and between labels."""

from typing import NamedTuple


class Cause(NamedTuple):
    label: int
    time: int
    ratio: float
    """The intensity, divided by what it would be without this earlier event."""


class Explanation(NamedTuple):
    causes: tuple[Cause, ...] = ()
    """Strongest first."""
    situation: str = ""
    """A phrase that can follow a label in a sentence: `within 5 min of load`, `after valve, then pump`."""


class Edge(NamedTuple):
    cause: str
    effect: str
    score: float
    """Higher is more evidence."""
    selected: bool
    sign: int | None = None
    lag: float | None = None
    """Seconds over which the cause acts."""
    ratio: float | None = None
    """The effect's rate with the cause, over its rate without."""
    stability: float | None = None
    """The share of resamples that select the edge."""
