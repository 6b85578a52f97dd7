"""Until when each session's wait is usual, by plain counting of the waits after its latest label."""

import numpy as np

from foreshock.basics.compiled import Flags, Ints, compiled, step
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.streams.alerting.detectors.base import Baseline
from foreshock.streams.alerting.evidence import RUNG
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.scored_batch import ScoredBatch

_Keys = tuple[Ints, Ints]
"""By row: until when its wait is usual, and its latest label."""
_Waits = tuple[Ints, Ints, int, int]
"""By label number: the warm-up's, and `_longer`. Then a block, and the half-life."""


class UsualWaits(Part):
    """A key that overstays and then goes on lengthens its label's wait by a rung. Many at once count as one."""

    _longer: Saved[Ints]
    """By label number: a wait that has grown past the warm-up's, and when it last did."""

    def __init__(self, states: KeyStates) -> None:
        self._states, self._longer = states, np.zeros((0, 2), np.int64)
        states.columns.add("usual_until", np.array(FOREVER))
        states.columns.add("stall_label", np.array(0, np.int32))

    def follow(self, whole: ScoredBatch, learnable: Flags, baseline: Baseline, now: int) -> Ints | None:
        """For each event, until when the wait before it was usual. That after a late one counts from `now`.

        `learnable` is for the keys' own events.
        """
        columns, codes, counts = self._states.columns, self._states.labels.codes, baseline.counts
        if not (counts and baseline.open_ended and counts.waits.min() < FOREVER):
            return None
        if new := len(codes) - len(self._longer):
            self._longer = np.r_[self._longer, np.tile([0, NEVER], (new, 1))]
        teaching = np.zeros(len(whole.rows), np.bool_)
        teaching[~whole.linked] = learnable
        keys = columns["usual_until"], columns["stall_label"]
        waits = counts.waits[codes], self._longer, baseline.block, baseline.scales.memory
        return _follow(keys, waits, whole.rows, whole.labels, whole.times, whole.linked, teaching, now)


@step
def _after(waits: _Waits, label: int, time: int) -> int:
    first, longer, _, half_life = waits
    return max(int(first[label]), int(longer[label, 0] * 0.5 ** (max(time - longer[label, 1], 0) / half_life)))


@compiled
def _follow(
    keys: _Keys, waits: _Waits, rows: Ints, labels: Ints, times: Ints, linked: Flags, teaching: Flags, now: int
) -> Ints:
    (until, latest), (first, longer, block, _), before = keys, waits, np.empty_like(times)
    for event in range(len(rows)):
        row, time, label = rows[event], times[event], latest[rows[event]]
        before[event] = until[row]
        if linked[event]:
            continue
        if teaching[event] and until[row] < time and time - block > longer[label, 1] and first[label] < FOREVER:
            longer[label, 0], longer[label, 1] = min(RUNG * _after(waits, label, time), FOREVER / 2), time
        until[row], latest[row] = min(max(time, now) + _after(waits, labels[event], time), FOREVER), labels[event]
    return before
