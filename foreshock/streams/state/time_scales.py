"""The time scales of a stream, taken from its warm-up so that nobody has to choose them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foreshock.basics.durations import DAY, FOREVER
from foreshock.models.log import EventLog

_GAPS_TO_A_FORECAST = 10


@dataclass(frozen=True)
class TimeScales:
    """All in nanoseconds."""

    memory: int
    """The length of the log that was learned from: the default half-life, and how long a silent key is kept."""
    epoch: int
    """Rates and factors hold still for this long, so that results do not depend on batches."""
    resolve_after: int
    """An incident resolves after this long without new evidence."""
    new_normal_after: int
    """An incident that lasts this long is the new normal."""
    forecast_every: int

    @property
    def usual_gap(self) -> int:
        """Between a key's events."""
        return self.forecast_every // _GAPS_TO_A_FORECAST

    @classmethod
    def of(cls, log: EventLog) -> Self:
        events, step = len(log.times), log.resolution
        span = max(int(log.times.max() - log.times.min()), step)
        usual, long = np.quantile(log.gaps, [0.5, 0.9]) if len(log.gaps) else (step, step)
        # Turning an epoch visits every key, so an epoch should hold several events for each. But short sessions have
        # only several in all, and the stream must still learn as it goes.
        events_in_epoch = max(min(events / 50, 50_000), 300, min(4 * log.sequences, events / 10))
        calm = min(2 * long, span / 100, max(DAY, 2 * step) if log.dated else FOREVER)
        scales = span, span * events_in_epoch / events, calm, max(40 * long, span / 10), _GAPS_TO_A_FORECAST * usual
        return cls(*(int(np.clip(scale, step, FOREVER // 8)) for scale in scales))
