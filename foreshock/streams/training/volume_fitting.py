"""Chooses what to count in a stream, and in which buckets."""

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import parse_duration
from foreshock.models.clocks.calendar import Zone
from foreshock.models.log import EventLog
from foreshock.streams.volumes.profile import VolumeProfile

_WIDTHS = np.array(
    [
        parse_duration(f"{number}{unit}")
        for unit, numbers in {
            "ms": (1, 2, 5, 10, 20, 50, 100, 200, 500),
            "s": (1, 2, 5, 10, 15, 30),
            "m": (1, 2, 5, 10, 15, 30),
            "h": (1, 2, 3, 6, 12),
            "d": (1, 7, 28),
        }.items()
        for number in numbers
    ]
)
_FEWEST_BUCKETS, _MOST_BUCKETS = 50, 10_000
_EVENTS_A_BUCKET, _EVENTS_A_KEY = 12, 0.25
_MOST_LABELS, _MOST_BUSY, _BUSY_EVENTS = 64, 30, 2_000


def outline_volumes(log: EventLog, zone: Zone, width: int | None) -> VolumeProfile:
    """A bucket holds a dozen events, and in a large fleet a quarter of one for each key. `width` is a former one."""
    span, keys, owners = int(log.ends.max() - log.times.min()), *_keys_of(log)
    if not (width and _FEWEST_BUCKETS * width <= span <= 10 * _MOST_BUCKETS * width):
        wanted = min(
            span / len(log.times) * max(_EVENTS_A_BUCKET, _EVENTS_A_KEY * len(keys)), span / _FEWEST_BUCKETS / 2
        )
        fitting = _WIDTHS[min(max(log.resolution, span / _MOST_BUCKETS), _WIDTHS[-1]) <= _WIDTHS]
        width = int(fitting[max(int(fitting.searchsorted(wanted, "right")) - 1, 0)])
    if not log.open_ended or span < _FEWEST_BUCKETS * width or len(log.times) < 4 * _FEWEST_BUCKETS:
        return VolumeProfile(width, cap=0, keys=0, labels=[], levels=[], busy=[], zone=zone)
    buckets = (log.times - log.times.min()) // width
    at_once = np.unique(owners[log.rows] * (buckets.max() + 1) + buckets, return_counts=True)[1]
    by_key, by_label = np.bincount(owners[log.rows]), np.bincount(log.labels)
    labels = _commonest(by_label, _MOST_LABELS if np.count_nonzero(by_label) > 1 else 0, 1)
    return VolumeProfile(
        width=width,
        cap=int(2 * np.median(at_once) + 2),
        keys=len(keys),
        labels=[log.names[label] for label in labels],
        levels=[0] * len(labels) if log.levels is None else log.levels[labels].tolist(),
        busy=keys[_commonest(by_key, _MOST_BUSY, 0 if len(keys) == 1 else max(_BUSY_EVENTS, span / width))].tolist(),
        zone=zone,
    )


def _keys_of(log: EventLog) -> tuple[NDArray[np.object_], Ints]:
    """The keys, and which of them each sequence belongs to."""
    keys = np.arange(log.sequences).astype(str).astype(object) if log.keys is None else log.keys
    firsts = np.r_[True, keys[1:] != keys[:-1]]
    return keys[firsts], np.cumsum(firsts) - 1


def _commonest(counts: Ints, most: int, least: float) -> Ints:
    ranked = np.argsort(-counts, kind="stable")[:most]
    return np.sort(ranked[counts[ranked] >= least])
