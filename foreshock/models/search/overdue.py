"""Keeps a brief, intense situation from being extrapolated without end.

If a situation always ended within seconds, its rate says nothing about a key that stays in it for a
day. One such key would outweigh a whole log, in the likelihood and in the calibration of alerts. So
once a key has been silent for far longer than any was in that situation, its rate falls to the mean.
"""

from collections.abc import Iterator

import numpy as np

from foreshock.compiled import Floats
from foreshock.models.search.rates import smoothed
from foreshock.models.search.timeline import CELL, OLDEST, SEGMENT, Spans, Timeline, pieces_of
from foreshock.models.search.trees import COUNT, EVER, LATEST, RECENT, Split, Tree

_MISSED_EVENTS = 50
"""Events that must fail to come first, beyond the longest silence seen. A silence alert needs far fewer."""
_INTENSE = 10
"""Times the label's mean rate."""


def longest_waits(tree: Tree, timeline: Timeline, silences: Spans) -> dict[int, int]:
    """For each cell that needs a limit: the silence after which its rate no longer applies."""
    counts, exposures = timeline.tallies
    mean = (counts.sum() + 0.5) / exposures.sum()
    rates, possible = smoothed(counts, exposures, mean), np.zeros(len(counts))
    for cell, silence in _possible_silences(tree, EVER):
        possible[cell] = max(possible[cell], silence)
    risky = (rates > _INTENSE * mean) & (rates * possible > 2 * _MISSED_EVENTS)
    if not risky.any():
        return {}
    limits = _longest_silences(timeline, silences) + _MISSED_EVENTS / rates
    needed = risky & (rates * (possible - limits) > _MISSED_EVENTS)
    return {cell: int(limits[cell]) for cell in np.flatnonzero(needed).tolist()}


def _possible_silences(tree: Tree, longest: int) -> Iterator[tuple[int, int]]:
    """Each leaf's cell, and for how long at most a key can be there with no event."""
    if not isinstance(tree, Split):
        yield tree, longest
        return
    expires = tree.condition.kind in (COUNT, LATEST, RECENT)
    yield from _possible_silences(tree.yes, min(longest, tree.condition.high) if expires else longest)
    yield from _possible_silences(tree.no, longest)


def _longest_silences(timeline: Timeline, silences: Spans) -> Floats:
    longest = np.zeros(timeline.tallies.shape[1], np.int64)
    pieces = pieces_of(timeline, silences.spans, range(len(longest)))
    np.maximum.at(longest, timeline.segments[pieces[:, SEGMENT], CELL], pieces[:, OLDEST])
    return longest.astype(np.float64)
