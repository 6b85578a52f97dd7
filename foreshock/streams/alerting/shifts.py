"""Finds keys whose trouble has lasted so long that it is their new normal.

Strain grows with the time that a key spends in incidents and falls with the time outside them, so
one long incident and a run of short ones count alike.
"""

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, compiled
from foreshock.streams.state.columns import Columns, Table, blank

_ROW = np.dtype([("strain", "i8"), ("observed", "f8"), ("expected", "f8")])
_FEWEST_WAITS = 8
"""No single wait counts for more than this part of `new_normal_after`: one long outage is not a new normal."""


class Shifts:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        columns.add("shifts", blank(_ROW))

    def track(self, rows: Ints, gaps: Ints, integrals: Floats, troubled: Flags, new_normal_after: int) -> None:
        _track(self._columns["shifts"], rows, gaps, integrals, troubled, max(new_normal_after // _FEWEST_WAITS, 1))

    def take_lasting(self, new_normal_after: int) -> tuple[Ints, Floats]:
        """Their rows, and the events that each has had for one that the model expected, since its trouble began."""
        table = self._columns["shifts"]
        rows = np.flatnonzero(table["strain"] > new_normal_after)
        ratios = table["observed"][rows] / table["expected"][rows]
        table[rows] = blank(_ROW)
        return rows, ratios


@compiled
def _track(table: Table, rows: Ints, gaps: Ints, integrals: Floats, troubled: Flags, longest: int) -> None:
    for event in range(len(rows)):
        row = table[rows[event]]
        # Only the first event of an instant has a wait, and so an integral.
        wait = gaps[event] if integrals[event] > 0 else 0
        row["strain"] = max(row["strain"] + (min(wait, longest) if troubled[event] else -wait), 0)
        if row["strain"]:
            row["observed"] += 1
            row["expected"] += integrals[event]
        else:
            row["observed"] = row["expected"] = 0
