"""The random walk over a cascade, in the form that needs no walking (the paper's Algorithm 1).

Each event hangs a leaf for each of its descendants. A leaf's mass is the chance that a walk from
the source ends there, so drawing a leaf by mass is the same as walking, and the masses sum to 1.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from foreshock.models.lantern.markers import NO_MARKER, MarkerTables


class Branches(NamedTuple):
    """What an event adds to its cascade. With `stay` and `restart` at 0, this is the paper's walk."""

    markers: Tensor
    """[events, descendants + 1]. The last is `NO_MARKER`: any other marker, drawn from the background."""
    chances: Tensor
    """[events, descendants + 1]: the walk's step from this event."""
    stay: Tensor
    """The share that a leaf with this event's marker keeps, because a parent may have such a child again."""
    restart: Tensor
    """The share of all mass that moves here, because a cascade may go on from wherever it last was."""


class Leaves(NamedTuple):
    """Both are [cascades, events, descendants + 1], latest event first."""

    markers: Tensor
    masses: Tensor

    @classmethod
    def of_source(cls, branches: Branches) -> Self:
        return cls(branches.markers[:, None], branches.chances[:, None])

    def first(self, cascades: int) -> "Leaves":
        return Leaves(self.markers[:cascades], self.masses[:cascades])

    def grow(self, marker: Tensor, branches: Branches, window: int) -> "Leaves":
        """Realise a marker. What its leaves give up, and all that a forgotten event held, goes to its descendants."""
        markers, masses = self.markers[:, : window - 1], self.masses[:, : window - 1]
        kept = torch.where(markers == marker[:, None, None], branches.stay[:, None, None], 1)
        masses = masses * kept * (1 - branches.restart)[:, None, None]
        added = (1 - masses.sum((1, 2))).clamp(min=0)[:, None] * branches.chances
        return Leaves(torch.cat([branches.markers[:, None], markers], 1), torch.cat([added[:, None], masses], 1))

    def mass_by_parent(self, marker: Tensor) -> Tensor:
        """[cascades, events]."""
        return (self.masses * (self.markers == marker[:, None, None])).sum(2)

    @property
    def elsewhere(self) -> Tensor:
        return self.masses[:, :, -1].sum(1)

    def chance(self, marker: Tensor, background: Tensor) -> Tensor:
        """That a walk gives this marker, where `background` is the marker's chance once the walk ends elsewhere."""
        return self.mass_by_parent(marker).sum(1) + self.elsewhere * background

    def draw(self, stray: Tensor, markers: MarkerTables, uniforms: Tensor) -> Tensor:
        """A marker for each cascade: from the background with the chance `stray`, and else from a leaf, by mass.

        `uniforms` is [3, cascades].
        """
        cumulative = self.masses.flatten(1).cumsum(1)
        leaves = (cumulative[:, :-1] <= uniforms[0, :, None] * cumulative[:, -1:]).sum(1, keepdim=True)
        drawn = self.markers.flatten(1).gather(1, leaves)[:, 0]
        return torch.where((drawn == NO_MARKER) | (uniforms[1] < stray), markers.draw_background(uniforms[2]), drawn)
