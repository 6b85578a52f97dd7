"""The generator: for each event, a vector, the descendants that it adds, and the wait for the next."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from foreshock.models.lantern import time_head
from foreshock.models.lantern.encoders import WIDTH, Encoder, EventWindows, Perceptron
from foreshock.models.lantern.leaves import Branches
from foreshock.models.lantern.markers import NO_MARKER, MarkerTables
from foreshock.models.neural.layers import LabelEmbedding


class GeneratorSpec(NamedTuple):
    window: int
    """Events that attention sees, and that keep their leaves."""
    descendants: int
    embedded: int
    """Markers with an embedding of their own."""
    unit: int
    """Nanoseconds. The generator counts time in this unit, so that the log's own changes nothing."""
    resolution: float
    stopping: float
    """Added to the time head's log-odds that a cascade is over."""

    @property
    def pool(self) -> int:
        """The candidates from which a marker's descendants are drawn."""
        return 2 * self.descendants


class Generator(nn.Module):
    def __init__(self, shape: GeneratorSpec, encoder: type[Encoder]) -> None:
        super().__init__()
        self.shape, self.encoder = shape, encoder()
        self.as_cause = LabelEmbedding(shape.embedded, WIDTH)
        self.as_effect = LabelEmbedding(shape.embedded, WIDTH)
        self.traits = nn.Linear(2, WIDTH)
        self.edge_terms = nn.Parameter(torch.tensor([1.0, 0.0, 0.0]))
        self.walk_head = Perceptron(WIDTH + 4)
        self.time_head = Perceptron(time_head.OUTPUTS)
        # The walk starts out as the edges' counts alone would have it.
        with torch.no_grad():
            self.as_cause.weight.mul_(0.2)
            self.as_effect.weight.mul_(0.2)

    def embed(self, windows: EventWindows, markers: MarkerTables) -> Tensor:
        """[events, window, WIDTH]. A rare marker is known only by how often it causes and strays."""
        which = windows.markers
        traits = torch.stack([markers.offspring[which].log(), markers.popularity(which)], -1) / 2
        vectors: Tensor = self.as_cause(markers.embeddings[which]) + self.traits(traits)
        return vectors

    def encode(self, windows: EventWindows, markers: MarkerTables, sizes: list[int], carried: Tensor) -> Tensor:
        hidden: Tensor = self.encoder(self.embed(windows, markers), windows, sizes, carried)
        return hidden

    def timing(self, hidden: Tensor) -> time_head.WaitDistribution:
        return time_head.WaitDistribution.of(self.time_head(hidden), self.shape.resolution, self.shape.stopping)

    def descendants(self, causes: Tensor, markers: MarkerTables) -> tuple[Tensor, Tensor]:
        """The descendants of each cause and their counts: a sample while training, and else the likeliest."""
        candidates, children = markers.candidates[causes], markers.children[causes]
        if candidates.shape[1] == self.shape.descendants:
            return candidates, children
        with torch.no_grad():
            scores = self._affinities(self.as_cause(markers.embeddings[causes]), candidates, children, markers)
            if self.training:
                scores = scores + time_head.gumbel_like(scores)
            chosen = scores.argsort(dim=1, descending=True, stable=True)[:, : self.shape.descendants]
        return candidates.gather(1, chosen), children.gather(1, chosen)

    def branches(self, hidden: Tensor, recent: Tensor, markers: MarkerTables) -> Branches:
        """`recent` is each event's window of markers, its own first."""
        causes = recent[:, 0]
        effects, children = self.descendants(causes, markers)
        context, again, elsewhere, stay, restart = self.walk_head(hidden).split([WIDTH, 1, 1, 1, 1], 1)
        scores = self._affinities(self.as_cause(markers.embeddings[causes]) + context, effects, children, markers)
        # Some cascades never come back to a marker, and others keep doing so.
        scores = scores + again * (effects[:, :, None] == recent[:, None]).any(2)
        uncounted = (markers.offspring[causes] - children.sum(1)).clamp(min=1)
        chances = torch.cat([scores, uncounted.log()[:, None] + elsewhere], 1).softmax(1)
        return Branches(pad(effects, (0, 1), value=NO_MARKER), chances, stay[:, 0].sigmoid(), restart[:, 0].sigmoid())

    def _affinities(self, queries: Tensor, effects: Tensor, children: Tensor, markers: MarkerTables) -> Tensor:
        """Each edge's own term, plus a product of vectors. The paper's sum would cancel in the softmax."""
        terms = torch.stack([(children + 1e-3).log(), children.log1p(), markers.popularity(effects)], -1)
        products: Tensor = (self.as_effect(markers.embeddings[effects]) * queries[:, None]).sum(-1)
        return (terms @ self.edge_terms + products).masked_fill(effects == NO_MARKER, -math.inf)
