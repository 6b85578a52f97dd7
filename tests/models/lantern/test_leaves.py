"""The paper's theorems about the random walk."""

import pytest
import torch
from scipy import stats

from foreshock.models.lantern.leaves import Branches, Leaves
from foreshock.models.lantern.markers import NO_MARKER, MarkerTables
from tests.models.lantern.references import random_network, sample_by_leaves, sample_by_walking

A, B, C = range(3)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def offering(chances, elsewhere=0.0, stay=0.0, restart=0.0, cascades=1):
    fields = [*chances, NO_MARKER], [*chances.values(), elsewhere], stay, restart
    return Branches(*(torch.tensor([field] * cascades) for field in fields))


def chances_of(leaves):
    return [float(leaves.chance(torch.tensor([marker]), torch.zeros(1))) for marker in (A, B, C)]


def test_a_marker_with_two_parents_has_the_mass_of_both():
    leaves = Leaves.of_source(offering({A: 0.6, B: 0.4})).grow(torch.tensor([A]), offering({B: 0.5, C: 0.5}), 5)
    assert chances_of(leaves) == pytest.approx([0, 0.7, 0.3])


def test_a_marker_that_no_leaf_bears_takes_the_restart():
    leaves = Leaves.of_source(offering({A: 0.5, B: 0.5}))
    grown = leaves.grow(torch.tensor([7]), offering({B: 0.5, C: 0.5}, restart=0.2), 5)
    assert chances_of(grown) == pytest.approx([0.4, 0.5, 0.1])


@pytest.mark.parametrize("window", [2, 5, 50])
def test_the_mass_always_sums_to_one(window):
    def branches():
        return Branches(torch.randint(8, (64, 4)), (3 * torch.randn(64, 4)).softmax(1), *torch.rand(2, 64))

    leaves = Leaves.of_source(branches())
    for _ in range(40):
        leaves = leaves.grow(torch.randint(10, (64,)), branches(), window)
        torch.testing.assert_close(leaves.masses.sum((1, 2)), torch.ones(64))
        assert (leaves.masses >= 0).all() and leaves.masses.shape[1] <= window


def test_the_sampler_matches_the_plain_walk_on_whole_cascades():
    network, chances, length = torch.from_numpy(random_network(5, degree=2)), torch.randn(5, 2).softmax(1), 6
    given = network, chances, torch.zeros(40_000, dtype=torch.int64), length

    def p_value(window):
        cascades = torch.cat([sample_by_leaves(*given, window), sample_by_walking(*given)])
        _, kinds, counts = (cascades @ 5 ** torch.arange(length)).unique(return_inverse=True, return_counts=True)
        table = torch.stack([half.bincount(minlength=len(counts)) for half in kinds.chunk(2)])
        return stats.chi2_contingency(table[:, counts >= 20]).pvalue

    assert p_value(window=length) > 0.01
    # Forgetting events does change the walk, and this test can tell.
    assert p_value(window=2) < 1e-6


def test_strays_and_the_last_leaf_draw_from_the_background():
    count, background = 40_000, torch.tensor([0.1, 0.1, 0.8, 0.0])
    leaves = Leaves.of_source(offering({A: 0.5, B: 0.25}, elsewhere=0.25, cascades=count))
    markers = MarkerTables(None, None, None, background, None)
    drawn = leaves.draw(torch.full((count,), 0.2), markers, torch.rand(3, count))
    assert (drawn.bincount() / count).tolist() == pytest.approx([0.44, 0.24, 0.32], abs=0.01)
