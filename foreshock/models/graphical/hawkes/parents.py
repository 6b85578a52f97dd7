"""Chooses the causes of one label in a Hawkes model, by the likelihood that is lost without each."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Ints
from foreshock.models.graphical.hawkes.design import Design
from foreshock.models.graphical.hawkes.solver import Mixture, maximise

MOST_CANDIDATES = 32
_KERNEL_PRICE = 0.2
"""Of each kernel beyond a cause's first, as a share of the evidence that a cause needs."""
BACKGROUND = -1
"""The cause of a column that is not a kernel."""


class Target(NamedTuple):
    """A label to explain, and what explains it apart from other events."""

    label: int
    events: Ints
    share: float
    """Of the label's scored events, that `events` holds."""
    backgrounds: Floats
    """[columns, events]: shapes in time that the rate may follow. The first is constant."""
    exposures: Floats
    """The integral of each background."""


class Rules(NamedTuple):
    allowed: Flags
    required: Flags
    most: int
    threshold: float
    """The nats that a cause must gain."""
    sparsity: float = 0.0
    """Nats charged for each unit of weight."""


@dataclass(frozen=True, eq=False)
class Regression:
    """The columns that a label's rate is mixed from, and the best mixture."""

    causes: Ints
    kernels: Ints
    """For each column, its place in the dictionary or among the backgrounds."""
    values: Floats
    costs: Floats
    best: Mixture

    def narrowed(self, columns: Flags) -> "Regression":
        best = self.best._replace(weights=self.best.weights[columns])
        return Regression(self.causes[columns], self.kernels[columns], self.values[columns], self.costs[columns], best)


class Parents(NamedTuple):
    regression: Regression
    """The backgrounds, and the kernels in use."""
    selected: list[int]
    evidence: dict[int, float]
    """Nats, for every candidate."""


def evidence_needed(events: int, labels: int) -> float:
    """The price of a parameter by BIC, plus that of naming one label among all, plus a nat for its time scale."""
    return math.log(max(events, 1)) / 2 + math.log(labels) + 1


def screen(design: Design, target: Target, rules: Rules) -> Ints:
    """The causes that are worth a joint fit: by a score test against the label's own past, where there are many."""
    causes = np.flatnonzero(rules.allowed & design.companions(target.events) | rules.required)
    if len(causes) <= MOST_CANDIDATES:
        return causes
    alone = regress(design, target, np.array([target.label]), 0)
    inverse, promise = 1 / alone.best.rates[:-1], []
    for group in np.array_split(causes, math.ceil(len(causes) / MOST_CANDIDATES)):
        values = np.zeros((len(group) * design.kernels, len(target.events)))
        design.fill(group, target.events, values)
        values *= inverse
        excess = values.sum(axis=1) - design.exposures[group].ravel() * target.share
        spread = np.sqrt(np.einsum("ij,ij->i", values, values)) + 1e-100
        promise.append((excess / spread).reshape(len(group), -1).max(axis=1))
    rank = np.where(rules.required[causes] | (causes == target.label), np.inf, np.concatenate(promise))
    return np.sort(causes[np.argsort(-rank, kind="stable")[: max(MOST_CANDIDATES, np.isinf(rank).sum())]])


def regress(design: Design, target: Target, causes: Ints, sparsity: float) -> Regression:
    """Fit all kernels of these causes at once."""
    first, events = len(target.exposures), len(target.events)
    values = np.zeros((first + len(causes) * design.kernels, events + 1))
    values[:first, :events] = target.backgrounds
    # One imagined event that nothing caused keeps the constant rate above zero.
    values[0, events] = 1
    design.fill(causes, target.events, values[first:])
    exposures = design.exposures[causes]
    costs = np.r_[target.exposures, exposures.ravel() + sparsity] * target.share
    # A kernel that falls almost wholly outside the time observed could take any weight.
    observed = np.r_[target.exposures > 0, (exposures > 0.02 * exposures.max(axis=1, keepdims=True)).ravel()]
    start = np.zeros(len(costs))
    start[0] = (events + 1) / costs[0]
    owners = np.r_[np.full(first, BACKGROUND), np.repeat(causes, design.kernels)]
    kernels = np.r_[np.arange(first), np.tile(np.arange(design.kernels), len(causes))]
    costs[~observed] = 1e100
    return Regression(owners, kernels, values, costs, maximise(values, costs, start, observed))


def select(design: Design, target: Target, causes: Ints, rules: Rules) -> Parents:
    """Fit all candidates together, then drop those that the others make up for, weakest first."""
    fit = regress(design, target, causes, rules.sparsity)
    evidence = {cause: _most_lost(fit, cause) for cause in causes.tolist()}
    kept = sorted(
        (c for c in evidence if evidence[c] >= rules.threshold or rules.required[c]), key=evidence.__getitem__
    )
    if len(kept) < len(causes):
        fit = _refitted(fit.narrowed(np.isin(fit.causes, [BACKGROUND, *kept])))
    # Weights that lost a rival now matter more, so evidence is measured again after every pass that drops one.
    while True:
        before = len(kept)
        for cause in list(kept):
            without = _without(fit, cause)
            evidence[cause] = max(fit.best.score - without.score, 0)
            kernels = np.count_nonzero(fit.best.weights[fit.causes == cause])
            needed = rules.threshold * (1 + _KERNEL_PRICE * max(kernels - 1, 0))
            if evidence[cause] < needed and not rules.required[cause]:
                kept.remove(cause)
                fit = _dropping(fit, cause, without)
        optional = sorted((cause for cause in kept if not rules.required[cause]), key=evidence.__getitem__)
        for cause in optional[: math.ceil(max(len(kept) - rules.most, 0) / 2)]:
            kept.remove(cause)
            fit = _dropping(fit, cause, _without(fit, cause))
        if len(kept) == before:
            return Parents(_pruned(fit, rules.threshold * _KERNEL_PRICE), sorted(kept), evidence)


def _pruned(fit: Regression, price: float) -> Regression:
    """Without the kernels that their neighbours can stand in for, by Wald's test: each would cost every key state."""
    while True:
        fit = fit.narrowed((fit.best.weights > 0) | (fit.causes == BACKGROUND))
        used = np.flatnonzero(fit.best.weights)
        causes, shares = fit.causes[used], fit.values[used] * fit.best.weights[used, None] / fit.best.rates
        information = shares @ shares.T
        variances = np.diag(
            np.linalg.inv(information + 1e-9 * np.diag(np.diag(information)) + 1e-12 * np.eye(len(used)))
        )
        spare = (causes != BACKGROUND) & (np.bincount(causes + 1)[causes + 1] > 1) & (2 * price * variances > 1)
        if not spare.any():
            return fit
        weakest = [used[mine][variances[mine].argmax()] for mine in (spare & (causes == c) for c in set(causes[spare]))]
        fit = _refitted(fit.narrowed(~np.isin(np.arange(len(fit.causes)), weakest)))


def _most_lost(fit: Regression, cause: int) -> float:
    """A bound on a cause's evidence that needs no fit: remove its kernels, and scale up all else."""
    columns = np.flatnonzero((fit.causes == cause) & (fit.best.weights > 0))
    weights, events = fit.best.weights[columns], len(fit.best.rates)
    others = np.maximum(1 - weights @ fit.values[columns] / fit.best.rates, 1e-300)
    rest = max(1 - float(weights @ fit.costs[columns]) / float(fit.best.weights @ fit.costs), 1e-300)
    return max(events * math.log(rest) - float(np.log(others).sum()), 0.0)


def _without(fit: Regression, cause: int) -> Mixture:
    allowed = fit.causes != cause
    start = fit.best.weights.copy()
    # The cause's events go to the constant rate at first, so that none is left almost impossible.
    start[0] += start[~allowed] @ fit.costs[~allowed] / fit.costs[0]
    return maximise(fit.values, fit.costs, start, allowed)


def _dropping(fit: Regression, cause: int, best: Mixture) -> Regression:
    return Regression(fit.causes, fit.kernels, fit.values, fit.costs, best).narrowed(fit.causes != cause)


def _refitted(fit: Regression) -> Regression:
    best = maximise(fit.values, fit.costs, fit.best.weights, np.ones(len(fit.costs), np.bool_))
    return Regression(fit.causes, fit.kernels, fit.values, fit.costs, best)
