"""An event whose label the model all but ruled out at that moment."""

import numpy as np

from foreshock.streams.alerting.detectors.base import NO_LABEL, Detector, Evidence, Observations
from foreshock.streams.state.columns import Columns

_RATHER = 1.7
_ACCEPTED = 4
"""Labels that can have become normal for one key."""


class Unexpected(Detector):
    kind = "unexpected"
    yields_to = "burst", "rare"

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        columns.add("accepted_labels", np.full(_ACCEPTED, NO_LABEL, np.int32))

    def inspect(self, seen: Observations, threshold: float) -> Evidence:
        shares = seen.own / seen.total
        # A label that the model lacks is announced once as `new_label`, not on every key.
        scores = np.where(seen.known, -np.log10(shares), 0)
        if (counts := self.baseline.counts) and len(rather := np.flatnonzero(scores > _RATHER)):
            # A step that is usual has only come at an odd time.
            steps = seen.earlier_codes[rather] * len(counts.keys) + seen.codes[rather]
            scores[rather[np.isin(steps, counts.steps)]] = 0
        high = np.flatnonzero(scores >= threshold)
        accepted = (self.columns["accepted_labels"][seen.rows[high]] == seen.labels[high, None]).any(axis=1)
        scores[high[accepted]] = 0
        return Evidence(scores, np.ones(len(shares)), shares, seen.labels, np.zeros(len(shares), np.int64))

    def accept(self, row: int, label: int, excess: float) -> None:
        accepted = self.columns["accepted_labels"][row]
        accepted[:] = label, *accepted[:-1]

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, a 1 in {float(f'{1 / expected:.2g}'):,.0f} chance"
