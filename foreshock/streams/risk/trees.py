"""Boosted trees: LightGBM grows them, and they are kept and run as plain arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.streams.risk.surroundings import Matrix

_LEAF = -1
_MOST_TREES, _STUCK_AFTER = 300, 20
_LEAST_GAIN = 0.01
"""Nats for each target, over the trees of one patience."""
_TARGETS_A_TREE, _FEWEST_TREES = 40, 100
"""Many targets can bear so many trees, even if the latest, which may be one odd episode, call for fewer."""
_LEAST_DAMPING, _DAMPING = 2, 1 / 400
"""Of a leaf: in targets, and as a share of all targets. Those of a large fleet come in clusters, which are one fact."""
_OPTIONS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 50,
    # In units of targets, which weigh 1 each.
    "min_gain_to_split": 1,
    # By node, since a tree that is denied half the features can seldom see both sides of a conjunction.
    "feature_fraction_bynode": 0.5,
    # Newton's steps overshoot from a tiny base rate.
    "max_delta_step": 3,
    "use_missing": False,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Examples(NamedTuple):
    features: Matrix
    outcomes: Flags
    weights: Floats

    def take(self, chosen: Flags) -> "Examples":
        return Examples(self.features[chosen], self.outcomes[chosen], self.weights[chosen])


class Trees(NamedTuple):
    roots: Ints
    features: Ints
    """For each node, the feature that it splits on, or -1 at a leaf."""
    values: Floats
    """A split's threshold, or a leaf's log-odds."""
    children: Ints
    """A split's first child, for values up to the threshold. The second comes next."""
    gains: Floats

    def hazards(self, matrix: Matrix) -> Floats:
        """Minus the logarithm of the chance that nothing comes. Those of separate risks add up."""
        return np.logaddexp(0, _log_odds(self.roots, self.features, self.values, self.children, matrix))

    def gains_of(self, features: int) -> Floats:
        """How much each feature tells."""
        return np.bincount(np.maximum(self.features, 0), self.gains, features).astype(np.float64)

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in self._asdict().items()}


def grow(
    examples: Examples, seed: int, count: int = 0, judged_on: Examples | None = None, rising: Flags | None = None
) -> Trees:
    """At least `count` trees, and more while they help on `judged_on`. `rising` features can only raise a chance."""
    import lightgbm  # slow to import, and serving does without it

    targets = float(examples.weights[examples.outcomes].sum())
    count = max(count, min(int(targets / _TARGETS_A_TREE), _FEWEST_TREES), 1)
    options = _OPTIONS | {
        "seed": seed % 2**31,
        "monotone_constraints": [] if rising is None else rising.astype(int).tolist(),
        "lambda_l2": max(_LEAST_DAMPING, _DAMPING * targets),
    }

    def table(some: Examples, like: lightgbm.Dataset | None = None) -> lightgbm.Dataset:
        return lightgbm.Dataset(some.features, some.outcomes.astype(np.float32), like, some.weights, params=options)

    booster = lightgbm.Booster(options, learned_from := table(examples))
    for _ in range(count):
        booster.update()
    if judged_on:
        booster.add_valid(table(judged_on, learned_from), "judged")
        least_gain = _LEAST_GAIN * np.average(judged_on.outcomes, weights=judged_on.weights)
        grown, best = count, booster.eval_valid()[0][2]
        while grown < min(count + _STUCK_AFTER, _MOST_TREES):
            booster.update()
            grown += 1
            if (loss := booster.eval_valid()[0][2]) < best - least_gain:
                count, best = grown, loss
    nodes = [tree["tree_structure"] for tree in booster.dump_model(count)["tree_info"]]
    roots, rows = np.arange(len(nodes)), []
    for node in nodes:  # which grows as it is walked
        if "leaf_value" in node:
            rows.append((_LEAF, float(node["leaf_value"]), 0, 0.0))
        else:
            rows.append((node["split_feature"], float(node["threshold"]), len(nodes), float(node["split_gain"])))
            nodes += [node["left_child"], node["right_child"]]
    return Trees(roots, *(np.array(column) for column in zip(*rows, strict=True)))


@compiled
def _log_odds(roots: Ints, features: Ints, values: Floats, children: Ints, matrix: Matrix) -> Floats:
    totals = np.zeros(len(matrix))
    nodes = np.empty(64, np.int64)
    # A block of rows goes down each tree side by side, so that none waits on a wrongly guessed branch.
    for first in range(0, len(matrix), len(nodes)):
        size = min(len(nodes), len(matrix) - first)
        for root in roots:
            nodes[:] = root
            moving = True
            while moving:
                moving = False
                for row in range(size):
                    node = nodes[row]
                    splits = features[node] != _LEAF
                    child = children[node] + (matrix[first + row, max(features[node], 0)] > values[node])
                    nodes[row] = child if splits else node
                    moving |= splits
            for row in range(size):
                totals[first + row] += values[nodes[row]]
    return totals
