"""A key's first event of a label that few keys ever have."""

import numpy as np

from foreshock.streams.alerting.detectors.base import Detector, Evidence, Observations
from foreshock.streams.state.columns import Columns


class Rare(Detector):
    kind = "rare"
    abnormal = False

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        # A bit for each label number, modulo 64.
        columns.add("rare_labels", np.array(0, np.uint64))

    def inspect(self, seen: Observations, threshold: float) -> Evidence:
        scores, shares = np.zeros((2, len(seen.rows)))
        if (counts := self.baseline.counts) and len(events := np.flatnonzero(counts.keys[seen.codes])):
            had, rows, places = self.columns["rare_labels"], seen.rows[events], seen.labels[events] % 64
            bits, firsts = np.uint64(1) << places.astype(np.uint64), np.unique(rows * 64 + places, return_index=True)[1]
            new = events[firsts[had[rows[firsts]] & bits[firsts] == 0]]
            np.bitwise_or.at(had, rows, bits)
            keys = counts.keys[seen.codes[new]]
            scores[new], shares[new] = counts.scores(keys), keys / counts.totals[0]
        return Evidence(scores, np.ones(len(scores)), shares, seen.labels, np.zeros(len(scores), np.int64))

    def describe(self, label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, which only 1 key in {float(f'{1 / expected:.2g}'):,.0f} has"
