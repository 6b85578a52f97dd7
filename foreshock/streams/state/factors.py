"""How busy each key is against the model: a Gamma posterior of observed over expected events."""

import math

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled, plain, step
from foreshock.models.log import EventLog
from foreshock.streams.state.columns import Columns, Table, blank

# Evidence is `recent` at first and settles over an eighth of a half-life. Detectors see only
# what has settled, so that a key's slow decline is not absorbed as it happens.
_EVIDENCE = [f"{stage}_{what}" for stage in ("recent", "settled") for what in ("observed", "expected")]
_ROW = np.dtype([(name, "f8") for name in ("prior_mean", *_EVIDENCE)])
_SETTLING = 8
LARGEST_LABEL_SHAPE = 2.0


def estimate_shape(observed: Floats, expected: Floats) -> float:
    """The Gamma prior's shape that best explains keys' counts. The more keys differ, the smaller it is."""
    shapes, (counts, keys) = np.geomspace(0.2, 2000, 41), np.unique(observed, return_counts=True)
    fits = [
        keys @ [math.lgamma(count + a) - math.lgamma(a) + a * math.log(a) for count in counts.tolist()]
        - (observed + a) @ np.log(a + expected)
        for a in shapes.tolist()
    ]
    # Of the shapes that the data cannot tell apart, the smallest gives a new key the benefit of the doubt.
    return float(shapes[np.argmax(np.array(fits) >= max(fits) - 1)])


def estimate_label_shape(log: EventLog) -> float:
    """How alike keys are in their labels: the odds that a key has a label which its size would have given it."""
    had = len(np.unique(log.rows * (len(log.names) + 1) + log.labels))
    sizes, keys = np.unique(np.diff(log.offsets), return_counts=True)
    counts, labels = np.unique(np.bincount(log.labels), return_counts=True)
    by_chance = keys @ (1 - (1 - counts / len(log.times)) ** sizes[:, None]) @ labels
    return float(min(had / max(by_chance - had, 1e-9), LARGEST_LABEL_SHAPE))


class Factors:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.prior_shape = 1.0
        columns.add("factors", blank(_ROW, prior_mean=1))

    def lagged(self, rows: Ints) -> tuple[Floats, Floats]:
        """Shape and rate of the settled posterior. They change only in `turn` and `accept`."""
        return _lagged(self._columns["factors"], plain(rows), self.prior_shape)

    def lagged_mean(self, rows: Ints) -> Floats:
        shape, rate = self.lagged(rows)
        return shape / rate

    def learn(self, rows: Ints, integrals: Floats, counted: Flags, known: Flags) -> Floats:
        """Take in the counted events, and give the factor after each. An unknown label adds its wait alone."""
        return _learn(self._columns["factors"], rows, integrals, counted, known, self.prior_shape)

    def current(self, rows: Ints) -> Floats:
        none = np.zeros(len(rows), np.bool_)
        return self.learn(rows, np.zeros(len(rows)), none, none)

    def turn(self, half_lives: float, forget: bool) -> None:
        """Let an epoch of this many half-lives pass."""
        table = self._columns["factors"]
        staying, remembered = np.exp(-_SETTLING * half_lives), 0.5**half_lives if forget else 1.0
        for what in ("observed", "expected"):
            recent, settled = table[f"recent_{what}"], table[f"settled_{what}"]
            settled[:] = (settled + recent * (1 - staying)) * remembered
            recent *= staying * remembered

    def scale(self, rows: Ints, by: Floats) -> None:
        """Multiply what these keys have shown, an accepted factor included. The fleet's prior stays."""
        table = self._columns["factors"]
        table["recent_expected"][rows] /= by
        table["settled_expected"][rows] /= by
        table["prior_mean"][rows] *= np.where(table["prior_mean"][rows] == 1, 1, by)

    def accept(self, rows: Ints, factors: Floats) -> None:
        """Make these factors the keys' normal, in place of the fleet's and of all that they showed before."""
        self._columns["factors"][rows] = blank(_ROW)
        self._columns["factors"]["prior_mean"][rows] = factors


@step
def lagged_factor(table: Table, row: int, prior: float) -> tuple[float, float]:
    return prior + table[row]["settled_observed"], prior / table[row]["prior_mean"] + table[row]["settled_expected"]


@compiled
def _lagged(table: Table, rows: Ints, prior: float) -> tuple[Floats, Floats]:
    shapes, rates = np.empty(len(rows)), np.empty(len(rows))
    for index in range(len(rows)):
        shapes[index], rates[index] = lagged_factor(table, rows[index], prior)
    return shapes, rates


@compiled
def _learn(table: Table, rows: Ints, integrals: Floats, counted: Flags, known: Flags, shape: float) -> Floats:
    factors = np.empty(len(rows))
    for event in range(len(rows)):
        row = table[rows[event]]
        if counted[event]:
            row["recent_observed"] += known[event]
            row["recent_expected"] += integrals[event]
        observed = shape + row["recent_observed"] + row["settled_observed"]
        factors[event] = observed / (shape / row["prior_mean"] + row["recent_expected"] + row["settled_expected"])
    return factors
