"""How much likelier than others an incident is to be real. It adds to the score when a page is decided."""

import glob
import math
from collections import defaultdict
from collections.abc import Mapping

from foreshock.domain.fleet import NO_FLEET, WHOLE_FLEET, Fleet
from foreshock.domain.levels import ERROR
from foreshock.domain.mutes import Mute, Verdicts
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.detectors import KINDS
from foreshock.streams.alerting.incidents import VAGUE

_OF_AN_ERROR = 1.0
"""Evidence about an error pages where ten times rarer evidence about anything else would."""
_DOUBT = math.log10(2.5)
"""What a dismissal asks of its like beyond its own score; and what dismissals must take from an error to stop it."""
_OF_FEWER = {kind for kind, detector in KINDS.items() if detector.fewer}


class Importance:
    """It goes by the log's levels, by what known incidents taught the model, and by what people said of pages."""

    def __init__(
        self, learned: Mapping[str, float], mutes: tuple[Mute, ...], fleet: Fleet = NO_FLEET, close: int = 0
    ) -> None:
        """`learned` is by `label_weight` and `kind_weight`. Troubles that begin `close` in time can be one."""
        self._learned, self._said = learned, defaultdict[str, list[Mute]](list)
        self.verdicts, self._fleet, self._close = Verdicts(mutes), fleet, close
        self._dismissals = [mute for mute in mutes if mute.below is not None]
        for mute in mutes:
            if mute.about:
                self._said[mute.kind].append(mute)

    def margin(self, change: Change, threshold: float) -> float:
        """By how much it passes the threshold for a page."""
        if change.asked and change.kind != "error":
            return math.inf
        # A silence's label is only the likeliest of several, and a mute of any label has none.
        said = [m for m in self._said.get(change.kind, ()) if m.label == "*" or m.matches_label(change.label)]
        dismissed = [mute for mute in said if mute.below is not None]
        if self._is_covered(change, [mute for mute in dismissed if mute.matches_key(change.key)]):
            return -math.inf
        judged, false = (len({mute.page or mute.about for mute in mutes}) for mutes in (said, dismissed))
        weight = math.log10((1 + judged - false) / (1 + false))
        weight += self._learned.get(kind_weight(change.kind), 0)
        weight += 0 if change.fewer else self._learned.get(label_weight(change.label), 0)
        if change.asked:
            return _DOUBT + weight
        return change.score + weight + _OF_AN_ERROR * (change.level >= ERROR and not change.fewer) - threshold

    def _is_covered(self, change: Change, of_its_like: list[Mute]) -> bool:
        """Whether it says no more than something that was dismissed."""
        echoed = self._echoed_by(change)
        is_the_same = any(change.kind == VAGUE or glob.escape(change.label or "") == mute.label for mute in echoed)
        if is_the_same or self.verdicts.dismissing(change.incident):
            return True
        return any(change.score < (mute.below or 0) + _DOUBT for mute in (*of_its_like, *echoed))

    def _echoed_by(self, change: Change) -> list[Mute]:
        """A key's trouble shows in its groups' counts too, only later. These dismissals are of such trouble."""
        if not change.group:
            return []
        within = [mute for mute in self._dismissals if change.onset - self._close <= mute.start <= change.time]
        # A flood crowds its key's other labels out of the counts, but cannot lower a total.
        within = [mute for mute in within if change.label or not change.fewer or mute.kind in _OF_FEWER]
        if change.group == WHOLE_FLEET or not within:
            return within
        members = set(map(glob.escape, [change.group, *self._fleet.members(glob.escape(change.group))]))
        return [mute for mute in within if mute.key in members]


def kind_weight(kind: str) -> str:
    return f"kind {kind}"


def label_weight(label: str | None) -> str:
    return f"label {label}" if label else ""
