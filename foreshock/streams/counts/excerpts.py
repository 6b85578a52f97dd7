"""The part of a feed that the pages get: its busiest subjects, with what it takes to answer for them."""

import numpy as np

from foreshock.basics.compiled import Floats, Hashes
from foreshock.basics.declared import Tree, restore, state_of
from foreshock.models.clocks.calendar import Zone
from foreshock.streams.counts.experts import SLOW
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.series import HEAD, ROOT, SERIES, TOTAL

_MOST_BYTES = 8_000_000


def pace(feed: Feed) -> Floats:
    """Each subject's events of late, in the subjects' order."""
    series = next(iter(feed.tracks.values())).series
    return np.array(series["sums"][series["label"] == TOTAL, SLOW], np.float64)


def busiest(feed: Feed) -> Hashes:
    """In order, and without the root."""
    series = next(iter(feed.tracks.values())).series
    totals = np.flatnonzero(series["label"] == TOTAL)
    sizes = (np.diff(totals, append=len(series)) * SERIES.itemsize + HEAD.itemsize) * len(feed.tracks)
    order = np.argsort(-pace(feed)[1:], kind="stable") + 1
    return np.sort(series["subject"][totals[order[np.cumsum(sizes[order]) <= _MOST_BYTES]]])


def excerpt(feed: Feed, subjects: Hashes) -> Tree:
    subjects, horizons = np.r_[ROOT, subjects], [track.horizon for track in feed.tracks.values()]
    part = Feed(tuple(horizons), feed.every, feed.zone)
    part.tracks = {name: track.of(subjects) for name, track in feed.tracks.items()}
    part.labels, part.waiting = feed.labels, feed.waiting_of(subjects)
    return {"horizons": horizons, "every": feed.every, "zone": feed.zone, "state": state_of(part)}


def from_excerpt(tree: Tree) -> Feed:
    feed = Feed(tuple(tree["horizons"]), tree["every"], Zone(*tree["zone"]))
    restore(feed, tree["state"])
    return feed
