"""The ages that tests compare with their windows, over all of a log's observed time."""

import numpy as np

from foreshock.compiled import Ints
from foreshock.models.log import EventLog
from foreshock.models.rules.timeline import Spans
from foreshock.models.rules.trees import Condition


def last_event_ages(log: EventLog) -> Spans:
    """For each label, the time since its last event."""
    events = np.argsort(log.labels, kind="stable")
    labels, times = log.labels[events], log.times[events]
    ends = _next_times(log, events, labels * log.sequences + log.rows[events])
    return _observed(log, events, times, times, ends, labels, len(log.names))


def latest_event_ages(log: EventLog) -> Spans:
    """The same, but only until the key's next event of any label."""
    events = np.argsort(log.labels, kind="stable")
    lasts = np.flatnonzero(log.batch.instant_ends())
    ends = _next_times(log, lasts, log.rows[lasts])[np.searchsorted(lasts, events)]
    labels, times = log.labels[events], log.times[events]
    ends = np.minimum(ends, _next_times(log, events, labels * log.sequences + log.rows[events]))
    return _observed(log, events, times, times, ends, labels, len(log.names))


def any_event_age(log: EventLog) -> Spans:
    events = np.arange(len(log.times))
    return _observed(log, events, log.times, log.times, _next_times(log, events, log.rows), events * 0, 1)


def one_age(log: EventLog, subject: Condition) -> Spans:
    """Of a count test: the age of the k-th latest of those events of its label that are older than its lag."""
    events = np.flatnonzero(log.labels == subject.label)
    rows, times = log.rows[events], log.times[events]
    origins = np.maximum(np.arange(len(events)) - (subject.other - 1), 0)
    enough = (np.arange(len(events)) >= subject.other - 1) & (rows[origins] == rows)
    begins = times + subject.low
    ends = np.where(enough, _next_times(log, events, rows) + subject.low, begins)
    return _observed(log, events, times[origins], begins, ends, events * 0, 1)


def _next_times(log: EventLog, events: Ints, runs: Ints) -> Ints:
    """The time of the next of these events in the same run, or else the end of the sequence."""
    times = log.ends[log.rows[events]]
    followed = np.flatnonzero(runs[1:] == runs[:-1])
    times[followed] = log.times[events[followed + 1]]
    return times


def _observed(log: EventLog, events: Ints, origins: Ints, begins: Ints, ends: Ints, ages: Ints, count: int) -> Spans:
    rows = log.rows[events]
    begins, ends = np.maximum(begins, log.starts[rows]), np.minimum(ends, log.ends[rows])
    kept = begins < ends
    spans = np.column_stack([column[kept] for column in (rows, origins, begins, ends)])
    return Spans(spans, np.searchsorted(ages[kept], np.arange(count + 1)))
