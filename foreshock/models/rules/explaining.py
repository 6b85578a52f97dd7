"""Which earlier events set a label's rate."""

from foreshock.compiled import Floats, Ints, kernel
from foreshock.models.clocks.calendar import time_of_week
from foreshock.models.rules.forest import Layout
from foreshock.models.rules.history import CODE, SIZE, TIME, History, descend, forget, link, load
from foreshock.models.rules.trees import LABEL

MOST_CAUSES = 8


@kernel
def find_causes(
    layout: Layout,
    cells: Floats,
    history: History,
    state: Ints,
    times: Ints,
    labels: Ints,
    leaves: Ints,
    causes: Ints,
    ratios: Floats,
) -> None:
    """Each row's leaf, and up to `MOST_CAUSES` (label, time) events with their ratios, which start as ones.

    A label's events are taken away from the oldest on. The one whose loss changes the rate is a
    cause, so of several that would each be enough, the latest is named.
    """
    for row in range(len(state)):
        now, root, found = times[row] - 1, layout.roots[labels[row]], 0
        clock = time_of_week(layout.changes, layout.offsets, now)[0]
        load(history, state, row)
        link(history)
        leaves[row] = descend(history, layout.nodes, root, now, clock)[0]
        rate = cells[layout.nodes[leaves[row], LABEL]]
        for last in range(state[row, SIZE] - 1, -1, -1):
            load(history, state, row)
            link(history)
            label = history.events[last, CODE]
            if history.newest[label] != last or found == MOST_CAUSES:
                continue
            event = 0
            while event < history.head[SIZE]:
                if history.events[event, CODE] != label:
                    event += 1
                    continue
                time = history.events[event, TIME]
                forget(history, event)
                link(history)
                without = cells[layout.nodes[descend(history, layout.nodes, root, now, clock)[0], LABEL]]
                if without != rate:
                    causes[row, found, 0], causes[row, found, 1], ratios[row, found] = label, time, rate / without
                    found += 1
                    break
