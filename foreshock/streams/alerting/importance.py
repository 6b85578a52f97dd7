"""How much likelier than others an incident is to be real. It adds to the score when a page is decided."""

import math
from collections import defaultdict
from collections.abc import Mapping

from foreshock.domain.levels import ERROR
from foreshock.domain.mutes import Mute, Verdicts
from foreshock.streams.alerting.alert_records import Change

_DOUBT = math.log10(2.5)
"""What a dismissal asks of its like beyond its own score; and what dismissals must take from an error to stop it."""


class Importance:
    """It goes by the log's levels, by what known incidents taught the model, and by what people said of pages."""

    def __init__(self, learned: Mapping[str, float], mutes: tuple[Mute, ...]) -> None:
        """`learned` is by `label_weight` and `kind_weight`."""
        self._learned, self._said, self.verdicts = learned, defaultdict[str, list[Mute]](list), Verdicts(mutes)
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
        no_worse = (change.score < (mute.below or 0) + _DOUBT for mute in dismissed if mute.matches_key(change.key))
        if any(no_worse) or self.verdicts.dismissing(change.incident):
            return -math.inf
        judged, false = (len({mute.page or mute.about for mute in mutes}) for mutes in (said, dismissed))
        weight = math.log10((1 + judged - false) / (1 + false))
        weight += self._learned.get(kind_weight(change.kind), 0)
        weight += 0 if change.fewer else self._learned.get(label_weight(change.label), 0)
        if change.asked:
            return _DOUBT + weight
        # Evidence about an error pages where ten times rarer evidence about anything else would.
        return change.score + weight + (change.level >= ERROR and not change.fewer) - threshold


def kind_weight(kind: str) -> str:
    return f"kind {kind}"


def label_weight(label: str | None) -> str:
    return f"label {label}" if label else ""
