"""An event whose label the model all but ruled out at that moment."""

import numpy as np

from foreshock.streams.detectors.base import Detector, Evidence, Observations
from foreshock.streams.pace import Pace


class Unexpected(Detector):
    kind = "unexpected"

    def inspect(self, seen: Observations, threshold: float, pace: Pace, resolution: int) -> Evidence:
        shares = seen.own / seen.total
        # A label that the model lacks is announced once as `new_label`, not on every key.
        scores = np.where(seen.known, -np.log10(shares), 0)
        return Evidence(scores, np.ones(len(shares)), shares, seen.labels, np.zeros(len(shares), np.int64))

    @staticmethod
    def describe(label: str | None, observed: float, expected: float, span: int) -> str:
        return f"had {label}, a 1 in {float(f'{1 / expected:.2g}'):,.0f} chance"
