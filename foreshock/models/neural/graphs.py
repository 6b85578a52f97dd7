"""A graph read out of a trained network, and the read-out that attention models share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor

from foreshock.compiled import Flags, Floats, Ints
from foreshock.models.contract import Edge
from foreshock.models.neural.chunks import Chunks, Minibatch
from foreshock.models.neural.network import Memory, Steps

_ATTENDED_EVENTS = 100_000

Attention = Callable[[Memory, Steps, Tensor], Tensor]
"""Takes also the label that follows each step, and gives [rows, steps, steps]: the weight on each earlier step."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Each field is [cause, effect]."""

    scores: Floats
    selected: Flags
    signs: Ints
    """0 where the model cannot tell."""

    def edges(self, names: tuple[str, ...]) -> list[Edge]:
        scores, selected, signs = self.scores.tolist(), self.selected.tolist(), self.signs.tolist()
        return [
            Edge(cause, effect, scores[c][e], selected[c][e], signs[c][e] or None)
            for c, cause in enumerate(names)
            for e, effect in enumerate(names)
        ]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"graph.scores": self.scores, "graph.selected": self.selected, "graph.signs": self.signs}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self | None:
        if "graph.scores" not in arrays:
            return None
        return cls(arrays["graph.scores"], arrays["graph.selected"], arrays["graph.signs"])


def significant(scores: Floats) -> Flags:
    """Standard scores too high for chance to give any in one graph out of a hundred."""
    passed: Flags = scores > -ndtri(0.01 / scores.size)
    return passed


@torch.no_grad()
def attention_graph(chunks: Chunks, attention: Attention, seed: int) -> Graph:
    """Score an edge by the extra attention that the cause gets when the effect comes next, in standard errors.

    Mean attention alone, as in the papers, mostly ranks causes by how common they are.
    """
    labels = chunks.network.spec.labels
    sums = torch.zeros(labels, labels, dtype=torch.float64, device=chunks.device)
    squares, counts = torch.zeros_like(sums[0]), torch.zeros_like(sums[0])
    for batch in chunks.sample(_ATTENDED_EVENTS, np.random.default_rng(seed)):
        shares = _shares(chunks, batch, attention).double()
        sums.index_add_(0, batch.waits.labels, shares)
        counts.index_add_(0, batch.waits.labels, torch.ones_like(shares[:, 0]))
        squares += shares.square().sum(0)
    events = counts.sum().clamp(min=1)
    means = sums.sum(0) / events
    # The square of the typical share keeps a single coincidence of two rare labels from looking certain.
    variances = counts[:, None] * (squares / events - means.square()) + (squares / sums.sum(0).clamp(min=1e-9)).square()
    scores = ((sums - counts[:, None] * means) / (variances + 1e-12).sqrt()).T.cpu().numpy()
    return Graph(scores, significant(scores), np.zeros(scores.shape, np.int64))


def _shares(chunks: Chunks, batch: Minibatch, attention: Attention) -> Tensor:
    """[scored events, labels]: the attention that each label had just before the event."""
    labels, steps = batch.steps.labels, batch.waiting[batch.waits.owners]
    following = torch.zeros_like(labels).flatten().index_copy_(0, steps, batch.waits.labels).view_as(labels)
    weights = attention(chunks.memory(batch), batch.steps, following)
    shares = weights.new_zeros(*labels.shape, chunks.network.spec.labels)
    return shares.scatter_add_(2, labels.unsqueeze(1).expand_as(weights), weights).flatten(0, 1)[steps]
