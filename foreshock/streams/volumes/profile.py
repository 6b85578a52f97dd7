"""What is counted in a stream, and what its warm-up showed of those counts."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import DAY, MINUTE
from foreshock.models.clocks.calendar import WEEK, Zone
from foreshock.models.contract import Parts

SLOT = 30 * MINUTE
BLOCK = 4
"""Buckets within which things count as happening at once."""
EVENTS, MISFIT, HEARD, ALL, FIRST_LABEL = range(5)
"""The columns of each subject: all its events; two sums of marks; its events up to each key's cap; and those of each
label, after which come all other labels together."""
UNIT = 64
"""Marks are summed as whole numbers of this part of 1, so that their order does not matter."""


@dataclass(frozen=True, eq=False)
class VolumeProfile:
    """Subjects are numbered: the whole fleet, then the busy keys, then the groups of the key table in force."""

    width: int
    """Of a bucket."""
    cap: int
    """The most that one key adds to a group's bucket. One key's flood is a burst, and no surge of its groups."""
    keys: int
    """0 where counts say nothing, since each key has a clock of its own or the warm-up was too short."""
    labels: list[str]
    levels: list[int]
    busy: list[str]
    zone: Zone
    groups: list[str] = field(default_factory=list)
    learned: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The fields of the series and the cycles when the warm-up ended, with those groups."""

    @property
    def columns(self) -> int:
        return FIRST_LABEL + len(self.labels) + 1

    @property
    def longest_cycle(self) -> int:
        """A week, a day, or 0: whichever has foretold the fleet's events clearly best."""
        losses = self.learned["cycles.losses"][ALL] if self.learned else np.ones(3)
        return (0, DAY, WEEK)[int(np.argmin(losses * [1, 1.02, 1.04]))]

    def slots(self, buckets: Ints) -> Ints:
        """Each one's half hour of the week."""
        local, step = self.zone.local(buckets * self.width + self.width // 2) % WEEK, max(self.width, SLOT)
        return local // step * step // SLOT

    def to_parts(self) -> Parts:
        fields = {name: value for name, value in vars(self).items() if name not in ("zone", "learned")}
        arrays = self.learned | {f"zone_{name}": array for name, array in self.zone._asdict().items()}
        return Parts(fields, {name: np.asarray(array, order="C") for name, array in arrays.items()})

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        learned = {name: array for name, array in parts.arrays.items() if "." in name}
        return cls(
            **parts.fields, zone=Zone(parts.arrays["zone_changes"], parts.arrays["zone_offsets"]), learned=learned
        )
