"""Rates for the labels that the model lacks, learned from their first events until a retraining knows them."""

import numpy as np

from foreshock.basics.compiled import Floats, step
from foreshock.basics.declared import Part, Saved
from foreshock.streams.state.columns import Table

_PRIOR_EVENTS = 10.0
"""Expected events that count as having passed without the label, so that its first few are not extrapolated."""
_SPREAD = np.dtype([("key", "u8"), ("changes", "f8")])
"""The key that had a label last, and how often that has changed."""
Tables = tuple[Floats, Floats, Table]


class NewLabels(Part):
    """A new label's intensity is a multiple of the model's total, its `share`, which is the same for all keys.

    Time is measured in the events that the model expected of the whole shard.
    """

    clock: Saved[float]
    _repeats: Saved[Floats]
    _began: Saved[Floats]
    _spread: Saved[Table]
    shares: Saved[Floats]

    def __init__(self) -> None:
        self.clock = 0.0
        self._repeats, self._began = np.zeros(0), np.zeros(0)
        """By label number: its events after the first, and the clock at the first, or NaN."""
        self._spread = np.zeros(0, _SPREAD)
        self.shares = np.zeros(0)
        """By label number, as they were when the epoch began."""

    def tables(self, labels: int) -> Tables:
        """With room for so many."""
        if (missing := labels - len(self._began)) > 0:
            self._repeats = np.r_[self._repeats, np.zeros(missing)]
            self._began = np.r_[self._began, np.full(missing, np.nan)]
        if (missing := len(self._began) - len(self._spread)) > 0:
            self._spread = np.r_[self._spread, np.zeros(missing, _SPREAD)]
        return self._repeats, self._began, self._spread

    def turn(self, half_lives: float) -> None:
        self._repeats *= 0.5**half_lives
        self._spread["changes"] *= 0.5**half_lives
        self._began = self.clock - (self.clock - self._began) * 0.5**half_lives
        self.shares = np.nan_to_num(self._repeats / (self.clock - self._began + _PRIOR_EVENTS))


@step
def learn_share(tables: Tables, label: int, key: int, clock: float) -> float:
    """Take in an event of a new label, and give the share that this had just before it, going by other keys.

    A key's own repeats would let its flood of a new label explain itself. So would a few keys that take turns, so
    no new label is expected more often than all the known ones together.
    """
    repeats, began, spread = tables
    if np.isnan(began[label]):
        began[label], spread[label]["key"] = clock, key
        return 0.0
    share = (spread[label]["changes"] + 1) / (clock - began[label] + _PRIOR_EVENTS)
    repeats[label] += 1
    spread[label]["changes"] += spread[label]["key"] != key
    spread[label]["key"] = key
    return float(min(share, 1.0))
