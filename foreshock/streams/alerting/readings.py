"""What a detector that looks at every event is shown of each, and what it notes. All of it is compiled."""

from typing import NamedTuple, Protocol


class Observation(NamedTuple):
    """A key's own event that has been scored. Those of its first instant are not shown."""

    row: int
    ahead: int
    """The row of an event a little later, to fetch from memory meanwhile."""
    label: int
    code: int
    earlier: int
    """The model's codes of this event's label, and of that of the key's event before."""
    time: int
    gap: int
    """Since the key's previous instant."""
    usual_until: int
    """Until when counting found that wait usual. `FOREVER` where it knows no limit."""
    first: bool
    """Of the key's in this batch."""
    tied: bool
    """With the event before it, of the same key."""
    known: bool
    """Whether the model knows the label."""
    learnable: bool
    """False where a mute says not to learn."""
    own: float
    total: float
    integral: float
    """These three are as in `Scores`: the fleet's, without the key's factor."""
    shape: float
    rate: float
    """The key's lagged factor is Gamma distributed with this shape and rate."""
    surprise: float
    """As `Marks` gives it."""


class Reading(NamedTuple):
    """An entry of `Evidence`. It is dropped if its statistic is too small, unless its phase is `OVER`."""

    statistic: float
    observed: float
    expected: float
    label: int
    span: int
    phase: int


class Reader(Protocol):
    """A `NamedTuple` of a detector's tables and limits, whose `read` is a `step`."""

    def read(self, seen: Observation) -> Reading: ...
