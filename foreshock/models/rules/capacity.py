"""How many events a key's row of state holds, and moving it past events that need no scores."""

import numpy as np

from foreshock.basics.compiled import Flags, Ints, kernel
from foreshock.models.log import Batch
from foreshock.models.search.history import SIZE, RecentEvents, load, new_history, remember, row_width, store
from foreshock.models.search.trees import memory_needs
from foreshock.models.tallying import NO_FLAGS

_SMALL, _LARGE = 50, 96
"""The larger makes a row of 976 bytes."""


def choose_capacity(nodes: Ints, labels: int, events: Batch) -> int:
    """All that could matter if those are few, else twice the most that did, for events grouped by key.

    The ceiling always leaves room for the last event of every cause.
    """
    needs = memory_needs(nodes, labels)
    worst = int(needs[:, 1].sum())
    if worst <= _SMALL:
        return worst
    ceiling = min(worst, max(_LARGE, int(np.count_nonzero(needs[:, 1]))))
    state = np.zeros((events.rows[-1] + 1, row_width(ceiling)), np.int64)
    peak = recall(new_history(ceiling, labels), needs, state, events, NO_FLAGS, state[:0])
    return min(max(2 * peak, _SMALL), ceiling)


@kernel
def recall(history: RecentEvents, needs: Ints, state: Ints, batch: Batch, keep: Flags, kept: Ints) -> int:
    """Gives the most events that a row held. `keep` may be empty, or else marks ends of instants."""
    peak, copies, events = 0, 0, len(batch.rows)
    for event in range(events):
        row = batch.rows[event]
        if event == 0 or batch.rows[event - 1] != row:
            load(history, state, row)
        remember(history, needs, batch.labels[event], batch.times[event])
        peak = max(peak, history.head[SIZE])
        if len(keep) and keep[event]:
            store(history, kept, copies)
            copies += 1
        if event + 1 == events or batch.rows[event + 1] != row:
            store(history, state, row)
    return peak
