"""What supposed events would change. Only the model knows, so it is rolled forward with them and without."""

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.models.contract import PointProcess
from foreshock.models.log import Batch
from foreshock.streams.counts.outlook import labels_of
from foreshock.streams.counts.quantiles import quantiles_of
from foreshock.streams.counts.series import TOTAL
from foreshock.streams.counts.track import Counts
from foreshock.streams.risk.paths import PathLimits, PathStart, futures

_LIMITS = PathLimits(paths=300, events=60)
_MOST_GROWTH = 3.0
"""A path that runs away is scaled back to its limit of events, and this many times what was expected anyway."""
_STANDARD_ERRORS = 3.0
"""A smaller effect is the paths' own noise."""


def supposing(counts: Counts, model: PointProcess, start: PathStart, given: Ints, over: int) -> Counts:
    """One key's counts, had these label codes just come in this order. They are not counted themselves."""
    state, now = start.state.repeat(2, axis=0), max(int(start.times[0]), int(start.state[0, 0]))
    model.advance(state, Batch(np.ones(len(given), np.int64), given, now + 1 + np.arange(len(given))))
    both = PathStart(state, start.factors.repeat(2), start.keys.repeat(2), np.full(2, now + len(given)))
    paths = np.concatenate([each.counts for each in futures(model, both, over, 0, _LIMITS)])
    most = _LIMITS.events + _MOST_GROWTH * counts.figures[0, 0]
    paths *= most / np.maximum(paths.sum(axis=2, keepdims=True), most)

    codes, hashes = labels_of(model.basis)
    before, after = paths[:, :, codes]
    clear = np.abs((after - before).mean(axis=0)) > _STANDARD_ERRORS * (after - before).std(axis=0) / len(after) ** 0.5
    if not clear.any():
        return counts
    labels = np.union1d(counts.labels, hashes[clear])
    figures, changed = np.zeros((len(labels), counts.figures.shape[1])), labels.searchsorted(hashes[clear])
    figures[labels.searchsorted(counts.labels)] = counts.figures
    before, after, means = before[:, clear], after[:, clear], figures[changed, 0]
    # What is brought about comes on top. What is prevented is a share of what would have come.
    rise = after.mean(axis=0) - before.mean(axis=0)
    changes = np.where(rise > 0, rise, means * rise / np.maximum(before.mean(axis=0), 1e-9))
    _change(figures, changed, changes, after.var(axis=0) - before.var(axis=0))
    _change(figures, np.flatnonzero(labels == TOTAL), changes.sum(), after.sum(axis=1).var() - before.sum(axis=1).var())
    return Counts(np.full(len(labels), counts.subjects[0]), labels, figures)


def _change(figures: Floats, rows: Ints, by: Floats | float, more_variance: Floats | float) -> None:
    before, dispersions = figures[rows, 0], figures[rows, 4]
    means = np.maximum(before + by, 0)
    variances = np.minimum(before, means) * dispersions + np.maximum(more_variance, 0) * (means > before)
    figures[rows, 0], figures[rows, 4] = means, np.maximum(variances / np.maximum(means, 1e-9), 0.1)
    figures[rows, 1:4] = quantiles_of(means, figures[rows, 4])
