"""The part of a feed that the pages get: its busiest subjects, with what it takes to answer for them."""

import numpy as np

from foreshock.basics.compiled import Floats, Hashes, Ints
from foreshock.basics.declared import Tree, restore, state_of
from foreshock.models.clocks.calendar import Zone
from foreshock.streams.counts.experts import SLOW
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.series import HEAD, ROOT, SERIES, TOTAL
from foreshock.streams.state.columns import Table

_MOST_BYTES = 8_000_000


def pace(feed: Feed) -> Floats:
    """The events of late of each subject but the root, in their order."""
    series, totals = _totals(feed)
    return np.array(series["sums"][totals, SLOW], np.float64)


def busiest(feed: Feed) -> Hashes:
    """In order, and without the root."""
    series, totals = _totals(feed)
    sizes = (np.diff(totals, append=len(series)) * SERIES.itemsize + HEAD.itemsize) * len(feed.tracks)
    order = np.argsort(-pace(feed), kind="stable")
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


def _totals(feed: Feed) -> tuple[Table, Ints]:
    series = next(iter(feed.tracks.values())).series
    return series, np.flatnonzero((series["label"] == TOTAL) & (series["subject"] != ROOT))
