"""What plain counting says of each label: how many keys have it, what follows it, and how often keys stop after it."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints


class LabelCounts(NamedTuple):
    """Arrays are by the model's label codes, and are last for an unknown label."""

    totals: Ints
    """Of keys, and of events."""
    keys: Ints
    """That had the label, where it is rare; otherwise 0."""
    steps: Ints
    taken: Ints
    """Ascending: `label * (labels + 1) + next`, for each step that was seen; and how often it was."""
    waits: Ints
    """After the label, nearly every key has gone on within this time; `FOREVER` where that is not so."""
    stops: Ints
    went_on: Ints
    spells: Ints
    """For a label at the level of an error, in how many blocks of time it came; 0 for others, and for seldom errors."""

    def statistics(self, counts: Ints) -> Floats:
        """-log of the share of events that so many are."""
        return np.log(int(self.totals[1]) / (counts + 0.5))

    def routine(self, pages: float) -> Flags:
        """The errors that would have overspent a budget of this many pages, counting from the rarest.

        A new one is routine where those that came just once would have.
        """
        sizes, labels = np.unique(self.spells, return_counts=True)
        affordable = sizes[np.cumsum(sizes * labels) <= pages + 2].max(initial=0)
        return np.append(self.spells[:-1] > affordable, affordable == 0 and bool((self.spells == 1).any()))
