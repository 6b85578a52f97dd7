"""The model as an expert: what it expects of each key if nothing comes meanwhile.

That costs a few look-ups where rolling it forward would cost a simulation, and it cannot feed on itself.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Hashes, Ints, compiled
from foreshock.basics.durations import FOREVER, SECOND
from foreshock.basics.hashing import hash_texts
from foreshock.models.contract import Basis, PointProcess
from foreshock.streams.counts.series import GUESS, NO_GUESSES, TOTAL, joined
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import Table

_CUTS = 0, 1 / 16, 1 / 4, 1
"""Of a window. Within each piece the labels keep their shares."""
_CELLS_AT_ONCE = 200_000
_LEAST, _LEAST_NEWS, _NEWS_RATIO = 1e-3, 0.1, 3.0
"""A label is news for a key if it is expected at all, and this many times more than is usual."""


@lru_cache(maxsize=4)
def labels_of(basis: Basis) -> tuple[Ints, Hashes]:
    """The codes of a key's own labels and their hashes, by hash."""
    hashes = hash_texts(pl.Series(basis.names[: basis.own], dtype=pl.String))
    return np.argsort(hashes), np.sort(hashes)


def outlook(model: PointProcess | None, start: PathStart, over: int) -> Table:
    """Guesses at the time `over` from each row's time. The keys are sorted."""
    if model is None:
        return NO_GUESSES
    (codes, hashes), basis, parts = labels_of(model.basis), model.basis, [NO_GUESSES]
    usual, size = basis.counts / basis.exposure * over / SECOND, max(_CELLS_AT_ONCE // (basis.unknown + 1), 1)
    for first in range(0, len(start.keys), size):
        state, factors, keys, times = start.take(slice(first, first + size))
        times = np.maximum(times, state[:, 0])
        cuts = [np.minimum(times + int(over * cut), FOREVER - 1) for cut in _CUTS]
        integrals, expected = [model.integral(state, cut) for cut in cuts], np.zeros((len(keys), basis.unknown + 1))
        for (begin, end), (before, after) in zip(pairwise(cuts), pairwise(integrals), strict=True):
            _add_shares(expected, model.intensities(state, begin + (end - begin) // 2 + 1), after - before)
        parts.append(_guesses(expected, factors, np.ascontiguousarray(keys), codes, hashes, usual))
    return joined(parts)


@compiled
def _add_shares(expected: Floats, rates: Floats, totals: Floats) -> None:
    for row in range(len(rates)):
        scale = max(totals[row], 0) / rates[row].sum()
        for label in range(rates.shape[1] if 0 < scale < np.inf else 0):
            expected[row, label] += rates[row, label] * scale


@compiled
def _guesses(expected: Floats, factors: Floats, keys: Hashes, codes: Ints, hashes: Hashes, usual: Floats) -> Table:
    found, size, usual_total = np.empty(len(keys) * (len(codes) + 1), GUESS), 0, usual.sum()
    for row in range(len(keys)):
        for place in range(-1, len(codes)):
            amount = expected[row].sum() if place < 0 else expected[row, codes[place]]
            if place < 0 or amount * factors[row] >= _LEAST:
                guess, size = found[size], size + 1
                guess["subject"], guess["label"] = keys[row], TOTAL if place < 0 else hashes[place]
                guess["mean"] = amount * factors[row]
                guess["usual"] = (usual_total if place < 0 else usual[codes[place]]) * factors[row]
                guess["is_news"] = place >= 0 and guess["mean"] >= max(_LEAST_NEWS, _NEWS_RATIO * guess["usual"])
    return found[:size]
