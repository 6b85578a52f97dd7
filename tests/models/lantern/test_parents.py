from dataclasses import replace

import numpy as np
import pytest

from foreshock.models.contract import FitOptions
from foreshock.models.lantern.parents import CandidateParents
from tests.logs import to_log
from tests.models.lantern.references import cascade_log, random_network

NETWORK = random_network(200)
LOG = cascade_log(NETWORK, 2_000)
TRUTH = {(LOG.names[cause], LOG.names[effect]) for cause, effects in enumerate(NETWORK) for effect in effects}


def edges_of(log, **options):
    parents = CandidateParents.of(log, 5, FitOptions(**options))
    return parents.estimate_edges(np.ones(len(parents.events), bool), np.random.default_rng(0)).edges(log.names)


def selected(edges):
    return {(edge.cause, edge.effect) for edge in edges if edge.selected}


def test_children_are_told_from_siblings_and_grandchildren():
    edges = edges_of(LOG)
    found = selected(edges)
    assert len(found & TRUTH) > 0.97 * max(len(found), len(TRUTH))
    assert np.median([edge.lag for edge in edges if edge.selected]) == pytest.approx(0.75, abs=0.15)
    assert all(edge.sign == 1 and edge.ratio > 1 for edge in edges if edge.selected)


@pytest.mark.parametrize("labels", [5, 200, 5_000])
def test_independent_labels_have_hardly_any_edge(labels):
    names, rng = tuple(map(str, range(labels))), np.random.default_rng(1)
    log = replace(LOG, names=names, labels=rng.integers(labels, size=len(LOG.labels)))
    assert len(selected(edges_of(log))) <= 0.005 * len(LOG.labels)


def test_events_of_one_instant_are_not_each_others_parents():
    log = to_log([(key, label, time) for key in range(30) for label, time in [("root", 0), ("a", 1), ("b", 1)]])
    assert {edge.cause for edge in edges_of(log)} == {"root"}


def test_forbidden_edges_and_the_limit_on_parents_hold():
    forbidden = frozenset(sorted(TRUTH)[:50])
    edges = edges_of(LOG, forbidden=forbidden, max_parents=2)
    assert not forbidden & {(edge.cause, edge.effect) for edge in edges}
    assert np.unique([edge.effect for edge in edges], return_counts=True)[1].max() == 2
