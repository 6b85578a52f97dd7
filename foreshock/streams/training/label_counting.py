"""Counts, in a warm-up, how many keys have each label, what follows it, and how often keys stop after it."""

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import FOREVER
from foreshock.domain.levels import ERROR
from foreshock.models.log import EventLog
from foreshock.streams.alerting.evidence import ENOUGH
from foreshock.streams.alerting.label_counts import LabelCounts

_FEW, _COMMON = 0.02, 0.15
"""Shares of the keys, or of the time. What so few have may be a fault; what is that common is how the fleet works."""


def count_labels(log: EventLog, labels: int, block: int) -> LabelCounts:
    """The log has no context. `labels` is the model's number, which may include context labels."""
    size, same_key = labels + 1, np.diff(log.rows) == 0
    pairs, counts = np.unique((log.labels[:-1] * size + log.labels[1:])[same_key], return_counts=True)
    totals = np.array([log.sequences, len(log.times)])
    counted = _rare_labels(log, size), pairs, counts, *_stopping(log, size), _error_spells(log, size, block)
    return LabelCounts(totals, *counted)


def _error_spells(log: EventLog, size: int, block: int) -> Ints:
    """Errors that are not routine alone are so together only where they come all day. No budget bounds the others."""
    errors = (log.levels >= ERROR)[log.labels] if log.levels is not None else np.zeros(len(log.times), np.bool_)
    labels, blocks = np.unique(np.c_[log.labels[errors], log.times[errors] // block], axis=0).T
    spells = np.bincount(labels, minlength=size)
    all_day = len(np.unique(blocks[spells[labels] <= ENOUGH])) > _COMMON * len(np.unique(log.times // block))
    return spells * (all_day | (spells > ENOUGH))


def _rare_labels(log: EventLog, size: int) -> Ints:
    """Where most keys have some label of their own, none is rare."""
    rows, labels = np.divmod(np.unique(log.rows * size + log.labels), size)
    keys, rarest = np.bincount(labels, minlength=size), np.full(log.sequences, log.sequences)
    np.minimum.at(rarest, rows, keys[labels])
    limit = min(_FEW * log.sequences, np.quantile(rarest, _COMMON, method="lower") - 1)
    return np.where((keys <= limit) & (_FEW * log.sequences >= 2), keys, 0)


def _stopping(log: EventLog, size: int) -> tuple[Ints, Ints, Ints]:
    """Only where keys are often away for half of the log, as sessions are. Where all go on, to stop is a silence."""
    limits, stops, went_on = np.full(size, FOREVER), np.zeros(size, np.int64), np.zeros(size, np.int64)
    firsts, lasts = log.times[log.offsets[:-1]], log.times[log.offsets[1:] - 1]
    waits, span = np.r_[np.diff(log.times), 0], lasts.max() - firsts.min()
    waits[log.offsets[1:] - 1] = span - (lasts - firsts)
    if not log.open_ended or np.mean(2 * np.maximum.reduceat(waits, log.offsets[:-1]) > span) < _COMMON:
        return limits, stops, went_on
    waits[log.offsets[1:] - 1] = FOREVER
    order = np.argsort(log.labels, kind="stable")
    for events in np.split(order, np.flatnonzero(np.diff(log.labels[order])) + 1):
        ended = waits[going := events[waits[events] < FOREVER]]
        # A few keys' many waits say little of the next key's.
        if _FEW * len(np.unique(log.rows[going])) >= 2:
            # Waits have long tails, so the longest usual one is trebled.
            limit = min(3 * max(int(np.quantile(ended, 0.999, method="higher")), log.resolution), FOREVER // 2)
            watched = waits[events[log.times[events] + limit <= log.ends[log.rows[events]]]]
            stopped = int((watched > limit).sum())
            # Keys that were still waiting when the log ended may all have been about to overstay.
            if len(watched) >= (1 - _COMMON) * len(events) and stopped <= _FEW * len(watched):
                label = log.labels[events[0]]
                limits[label], stops[label], went_on[label] = limit, stopped, len(watched) - stopped
    return limits, stops, went_on
