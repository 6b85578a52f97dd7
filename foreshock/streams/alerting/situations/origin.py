"""Ranks the keys at which a situation may have begun."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from foreshock.streams.alerting.explanations import likeliest
from foreshock.streams.alerting.situations.relations import NEAR
from foreshock.streams.state.fleet_index import NO_NODE, FleetIndex


class Member(NamedTuple):
    """A key in a situation."""

    key_hash: int
    onset: int


def rank_origins(members: Mapping[str, Member], index: FleetIndex) -> list[tuple[str, float]]:
    """Keys with their shares, likeliest first. An origin is early, and the further a key is from it, the later.

    All pairs of the earliest keys have a say, but for strays: those that had trouble of their own long before the rest.
    """
    keys = heapq.nsmallest(NEAR, members, lambda key: (members[key].onset, key))
    if len(keys) < 2:
        return [(key, 1.0) for key in keys]
    nodes = index.nodes_of(np.array([members[key].key_hash for key in keys], np.uint64)).tolist()
    onsets = np.array([members[key].onset for key in keys])
    links = {node: index.neighbours(node) for node in nodes if node != NO_NODE}
    # Against a nearer key, one that began earlier counts whole, and one that began with it half.
    against, misfits = (1 - np.sign(onsets[:, None] - onsets)) / 2, np.zeros(len(keys))
    first, last = np.quantile(onsets, (0.25, 0.75), method="lower")
    strays = int(onsets.searchsorted(first - 2 * (last - first)))
    against[:strays] = against[:, :strays] = 0
    for place, start in enumerate(nodes):
        reached = _hops(start, links, index)
        hops = np.array([reached.get(node, np.nan) for node in nodes])
        misfits[place] = against[hops[:, None] > hops].sum() / np.sqrt(len(keys)) + np.isnan(hops).sum()
    weights = np.exp(misfits.min() - misfits) / (1 + onsets[max(strays - 1, 0) :].searchsorted(onsets)) ** 2
    return [(keys[place], round(share, 3)) for place, share in likeliest(weights / weights.sum())]


def _hops(start: int, links: dict[int, list[int]], index: FleetIndex) -> dict[int, int]:
    """`links` are those of the keys in trouble. The way may pass through one other key at a time."""
    hops, queue = ({start: 0}, [start]) if start != NO_NODE else ({}, [])
    for node in queue:
        for other in links[node] if node in links else index.neighbours(node):
            if other not in hops and (other in links or node in links) and len(hops) < 10 * NEAR:
                hops[other] = hops[node] + 1
                queue.append(other)
    return hops
