"""Which earlier events set a label's rate."""

from foreshock.basics.compiled import Floats, Ints, kernel
from foreshock.models.clocks.calendar import time_of_week
from foreshock.models.rules.scoring import Walk
from foreshock.models.search.history import SIZE, descend, forget, last_of, link, load
from foreshock.models.search.trees import LABEL

MOST_CAUSES = 8


@kernel
def find_causes(
    walk: Walk, cells: Floats, state: Ints, times: Ints, labels: Ints, found: tuple[Ints, Ints, Floats]
) -> None:
    """Each row's leaf, and up to `MOST_CAUSES` (label, time) events with their ratios, which start as ones.

    A label's events are taken away from the oldest on. The one whose loss changes the rate is a
    cause, so of several that would each be enough, the latest is named.
    """
    (forest, _, history, _), (leaves, causes, ratios) = walk, found
    for row in range(len(state)):
        now, root, named = times[row] - 1, forest.roots[labels[row]], 0
        clock = time_of_week(forest.changes, forest.offsets, now)[0]
        load(history, state, row)
        link(history)
        leaves[row] = descend(history, forest.nodes, root, now, clock)[0]
        rate = cells[forest.nodes[leaves[row], LABEL]]
        for last in range(state[row, SIZE] - 1, -1, -1):
            load(history, state, row)
            link(history)
            label = history.codes[last]
            if last_of(history, label) != last or named == MOST_CAUSES:
                continue
            event = 0
            while event < history.head[SIZE]:
                if history.codes[event] != label:
                    event += 1
                    continue
                time = history.times[event]
                forget(history, event)
                link(history)
                without = cells[forest.nodes[descend(history, forest.nodes, root, now, clock)[0], LABEL]]
                if without != rate:
                    causes[row, named, 0], causes[row, named, 1], ratios[row, named] = label, time, rate / without
                    named += 1
                    break
