"""What the user's budget allows, and the threshold that holds pages to it."""

import math
from typing import NamedTuple

from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import DAY, NEVER
from foreshock.settings.fitting import Budget

_DEFAULT = Budget(0.001), Budget(2, DAY)
"""Pages keep to both, and alerts to the first."""
_STEP = 0.1
"""What a page adds to the threshold. Needing a score that is higher by 1 then overspends by ten pages, once."""
FAR = 2.0
"""A score this far past a threshold is a hundred times rarer than it need be. The threshold rises no further."""


class Pace(NamedTuple):
    """So many events in so long."""

    events: float = 0
    span: float = 0

    def pages(self, budget: Budget | None) -> float:
        return min(map(self._allows, [budget] if budget else _DEFAULT))

    def alerts(self, budget: Budget | None) -> float:
        return self._allows(budget or _DEFAULT[0])

    def score(self, allowed: float) -> float:
        """That is passed this often."""
        return math.log10(max(self.events, 1) / allowed)

    def _allows(self, budget: Budget) -> float:
        return budget.count * (max(self.span, 1) / budget.period if budget.period else max(self.events, 1))


class Threshold(Part):
    """It starts where the calibration puts it, rises with each page, and sinks at the rate that the budget allows.

    So pages keep to the budget even where the calibration is wrong (Gibbs and Candès, NeurIPS 2021).
    """

    spent: Saved[int]
    """Pages that count against the budget."""
    allowed: Saved[float]
    """What it has allowed so far."""
    rate: Saved[float]
    """Pages a nanosecond."""
    _base: Saved[float]
    _rise: Saved[float]
    _time: Saved[int]

    def __init__(self) -> None:
        self.spent, self.allowed, self.rate, self._base, self._rise, self._time = 0, 0.0, 0.0, math.inf, 0.0, NEVER

    def aim(self, pace: Pace, budget: Budget | None, time: int) -> None:
        self._pass(time)
        self.rate, self._base = pace.pages(budget) / max(pace.span, 1), pace.score(pace.pages(budget))

    def at(self, time: int) -> float:
        return self._base + max(self._rise - _STEP * self._earned(time), -FAR / 2)

    def allowed_by(self, time: int) -> float:
        return self.allowed + self._earned(time)

    def pay(self, pages: int, time: int) -> None:
        """A negative number gives them back."""
        self._pass(time)
        self.spent, self._rise = self.spent + pages, min(self._rise + _STEP * pages, FAR)

    def _earned(self, time: int) -> float:
        return self.rate * max(time - self._time, 0) if self._time != NEVER else 0

    def _pass(self, time: int) -> None:
        if self.rate:
            self.allowed, self._rise = self.allowed_by(time), self.at(time) - self._base
        self._time = max(time, self._time)


def eased(slack: float, wanted: float, raised: int) -> float:
    """How far to lower the bar for alerts, which every page needs. Each one too few adds about a step, many a ratio."""
    doubt = 1 / (_STEP * math.log(10))
    return min(max(slack + math.log10((wanted + doubt) / (raised + doubt)), -FAR / 2), FAR / 2)
