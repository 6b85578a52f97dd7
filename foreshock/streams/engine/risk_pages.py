"""Keeps the pages for risks to the budget, where the user has chosen no threshold. The alerts stay as they are.

After a page, the next for that target needs twice the hazard. What is needed then halves with each page that the budget
allows. So the highest risks page, and they overspend by no more than the doublings from the lowest to the highest.
"""

import math
from bisect import bisect_left
from collections import defaultdict

from foreshock.basics.declared import Part, Saved
from foreshock.settings.risk import Risk as RiskSettings
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.detectors.told import Risk
from foreshock.streams.alerting.incidents import RESOLVED, STRONGER
from foreshock.streams.alerting.situations.gathering import Situations

_SHARE = 0.5
"""Of the budget, for all targets together."""
_SURE = 1.0
"""The score of a risk of 90%. That is no false alarm, so it always pages, and costs nothing."""


class RiskPages(Part):
    _latest: Saved[dict[str, tuple[int, float]]]
    """For each target, the time and score of its latest page. A risk's score is in proportion to its hazard."""

    def __init__(self, settings: RiskSettings) -> None:
        self._budgeted, self._share = settings.risk_threshold is None, _SHARE / max(len({*settings.target}), 1)
        self._latest = {}

    def pass_on(self, changes: list[Change], situations: Situations) -> None:
        """Hand over these changes, which are in time order, but for the risks that may not page."""
        others, rounds, taken = [], defaultdict(list), 0
        for change in changes:
            if self._budgeted and change.kind == Risk.kind and change.status != RESOLVED:
                rounds[change.time, change.label or ""].append(change)
            elif (change.kind, change.status) != (Risk.kind, STRONGER):
                others.append(change)
        for (time, target), risks in sorted(rounds.items()):
            before = bisect_left(others, time, key=lambda change: change.time)
            situations.take(others[taken:before])
            taken = before
            self._take_round(time, target, risks, situations)
        situations.take(others[taken:])

    def _take_round(self, time: int, target: str, risks: list[Change], situations: Situations) -> None:
        paged, score = self._latest.get(target, (time, 0.0))
        allowed = self._share * situations.threshold.rate * (time - paged)
        needed = min(score * math.pow(2, 1 - allowed), _SURE)
        if not (strong := [risk for risk in risks if risk.score >= needed]):
            return
        earlier, highest = set(situations.open), max(risk.score for risk in strong)
        situations.take(strong)
        for page in set(situations.open) - earlier if highest < _SURE else ():
            page.paid, self._latest[target] = True, (time, highest)
            situations.threshold.pay(1, time)
