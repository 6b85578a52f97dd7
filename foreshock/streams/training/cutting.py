"""Cuts the stretches that must not be learned as normal out of a log."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from foreshock.basics.text import matches
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.domain.mutes import Mute
from foreshock.models.log import EventLog

_HISTORY = 256
"""Events carried over a gap as the history of the piece after it."""

_Spans = dict[int, list[tuple[int, int]]]


def without(
    log: EventLog,
    targets: tuple[str, ...],
    mutes: Iterable[Mute],
    troubles: Iterable[tuple[str, int, int]] = (),
    fleet: Fleet = NO_FLEET,
) -> EventLog:
    """Without the times of the mutes that stop learning, and without each trouble: a key, a start and an end.

    A stretch that holds a target event always stays: it is what risk must learn from.
    """
    sequences = {key: index for index, key in enumerate(() if log.keys is None else log.keys)}
    spans: _Spans = defaultdict(list)
    for key, start, end in troubles:
        if key in sequences:
            spans[sequences[key]].append((start, end))
    for mute in mutes:
        windows = list(mute.windows(int(log.times.min()), int(log.ends.max()))) if mute.stops_learning else []
        for key in (key for key in (sequences if windows else ()) if mute.matches_key(key, fleet)):
            spans[sequences[key]] += windows
    kept = [code for code, name in enumerate(log.names[: log.own]) if matches(name, *targets)]
    return _pieces(log, spans, kept) if spans else log


def _pieces(log: EventLog, spans: _Spans, targets: list[int]) -> EventLog:
    """Each sequence becomes the pieces between its spans, which include both their ends."""
    is_target = np.isin(log.labels, targets)
    untouched = np.setdiff1d(np.arange(log.sequences), list(spans))
    pieces = list(
        zip(*(c[untouched].tolist() for c in (log.offsets, log.offsets[1:], log.starts, log.ends)), strict=True)
    )
    for sequence, cuts in spans.items():
        first, last = log.offsets[sequence : sequence + 2]
        times, start, end = log.times[first:last], int(log.starts[sequence]), int(log.ends[sequence])
        targeted = times[is_target[first:last]]
        cuts = sorted((a, b) for a, b in cuts if not ((targeted >= a) & (targeted <= b)).any())
        for cut_start, cut_end in [*cuts, (end + 1, end)]:
            if (stop := min(cut_start - 1, end)) > start:
                known, taken = first + times.searchsorted([start, stop], "right")
                pieces.append((max(known - _HISTORY, first), taken, start, stop))
            start = max(start, cut_end)
    if not pieces:
        return log.select(np.zeros(log.sequences, np.bool_))
    firsts, lasts, starts, ends = (np.array(column, np.int64) for column in zip(*sorted(pieces), strict=True))
    offsets = np.r_[0, np.cumsum(lasts - firsts)]
    events = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], lasts - firsts)
    kept = replace(log, labels=log.labels[events], times=log.times[events], offsets=offsets, starts=starts, ends=ends)
    return replace(kept, keys=None if log.keys is None else log.keys[log.rows[firsts]])
