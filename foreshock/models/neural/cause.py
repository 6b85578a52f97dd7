"""Causality from attributions on sequences of events (Zhang et al. 2020)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from foreshock.models.contract import FitOptions
from foreshock.models.neural.chunks import ChunkBatch, Chunks
from foreshock.models.neural.graphs import GraphReadout, significant
from foreshock.models.neural.layers import EventEmbedding, run_recurrent
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import IntegrableNetwork, NetworkState, Steps
from foreshock.models.neural.spec import Spec

_BUMPS = 9
_PATH_NODES = 4
_BACKWARD_EVENTS = 500_000
"""What the graph may cost: events times labels times points on the path."""
_LEAST_EVENTS = 2_000
_WAITS_AFFECTED = 4
"""About how many waits an event's influence spans, and so how many its noise adds up over."""


class CauseNetwork(IntegrableNetwork):
    """Each rate is a weighted sum of a constant and of Gaussian bumps, each later and wider than the last."""

    centres: Tensor
    deviations: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.widths = (width,)
        self.embedding = EventEmbedding(spec)
        self.recurrent = nn.GRU(width, width, batch_first=True)
        self.residual = nn.Linear(width, width)
        self.output = nn.Parameter(torch.randn(spec.labels, _BUMPS + 1, width) / width)
        self.bias = nn.Parameter(torch.zeros(spec.labels, _BUMPS + 1))
        self.log_base = nn.Parameter(torch.zeros(spec.labels))
        growth = max((spec.long / spec.short) ** (1 / (_BUMPS - 2)), 2)
        centres = spec.short * growth ** torch.arange(-1.0, _BUMPS - 1)
        deviations = (centres.clamp(min=spec.short) * (growth - 1) / (growth + 1)).clamp(min=spec.resolution)
        centres[0] = 0
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("deviations", deviations, persistent=False)

    def initialise_rates(self, rates: Tensor) -> None:
        self.log_base.copy_(torch.log(rates / 2))

    def encode(self, memory: NetworkState, steps: Steps) -> NetworkState:
        return (run_recurrent(self.recurrent, self.embedding(steps), memory[0]),)

    def features(self, contexts: Tensor) -> Tensor:
        return contexts + gelu(self.residual(contexts))

    def heights(self, features: Tensor, labels: slice = slice(None)) -> Tensor:
        """[rows, labels, 1 + bumps]"""
        logs = torch.unflatten(features @ self.output[labels].flatten(0, 1).T, 1, (-1, _BUMPS + 1))
        return (logs + (self.bias[labels] + self.log_base[labels].unsqueeze(1))).clamp(max=30).exp()

    def _bumps(self, waits: Tensor) -> Tensor:
        bumps = torch.exp(-0.5 * ((waits.unsqueeze(-1) - self.centres) / self.deviations).square())
        return nn.functional.pad(bumps, (1, 0), value=1.0)

    def areas(self, waits: Tensor) -> Tensor:
        scale = self.deviations * math.sqrt(2)
        shares = torch.erfc((self.centres - waits.unsqueeze(1)) / scale) - torch.erfc(self.centres / scale)
        return torch.cat([waits.unsqueeze(1), shares * scale * (math.sqrt(math.pi) / 2)], 1)

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        return self._bumps(waits) @ self.heights(self.features(contexts)).mT

    def integrals(self, contexts: Tensor, waits: Tensor) -> Tensor:
        return (self.heights(self.features(contexts)) * self.areas(waits).unsqueeze(1)).sum(2)


def attributions(
    network: CauseNetwork, memory: NetworkState, batch: ChunkBatch, baseline: Tensor, nodes: int = _PATH_NODES
) -> Tensor:
    """[rows, steps, effects]: each event's share in each label's integral over the batch, by integrated gradients.

    The path starts from the same times with `baseline` for every label's embedding. Attribution is
    linear and the network causal, so one backward pass for each effect serves all the waits at once.
    """
    with torch.no_grad():
        own = network.embedding.label(batch.steps.labels) - baseline
        shared = network.embedding.gap(batch.steps.gaps) + baseline
    shares: Tensor = own.new_zeros(*batch.steps.labels.shape, network.spec.labels)
    points, weights = np.polynomial.legendre.leggauss(nodes)
    for point, weight in zip(points.tolist(), weights.tolist(), strict=True):
        strengths = torch.full_like(own[:, :, :1], (point + 1) / 2, requires_grad=True)
        hidden = run_recurrent(network.recurrent, shared + strengths * own, memory[0])
        contexts = hidden.flatten(0, 1).index_select(0, batch.waiting)
        # Each effect's integral is built alone, or each backward pass would cost as much as all of them.
        features, areas = network.features(contexts), network.areas(batch.waits.lengths)
        for effect in range(network.spec.labels):
            total = (network.heights(features, slice(effect, effect + 1))[:, 0] * areas).sum()
            shares[:, :, effect] += weight / 2 * torch.autograd.grad(total, strengths, retain_graph=True)[0][:, :, 0]
    return shares


def attribution_graph(chunks: Chunks, seed: int) -> GraphReadout:
    """Score an edge by the events of the effect that the cause adds or removes, against their Poisson noise."""
    network = chunks.network
    assert isinstance(network, CauseNetwork)
    labels = network.spec.labels
    events = max(_BACKWARD_EVENTS // (labels * _PATH_NODES), _LEAST_EVENTS)
    batches = chunks.sample(events, np.random.default_rng(seed))
    present = [torch.arange(b.steps.labels.shape[1], device=chunks.device) <= b.lasts[:, None] for b in batches]
    causes = torch.cat([batch.steps.labels[real] for batch, real in zip(batches, present, strict=True)])
    baseline = network.embedding.label(causes).detach().mean(0)
    network.train()  # cuDNN differentiates a GRU only in this mode, and nothing here is random in it
    shares = [
        attributions(network, chunks.memory(batch), batch, baseline)[real]
        for batch, real in zip(batches, present, strict=True)
    ]
    sums = baseline.new_zeros(labels, labels).index_add_(0, causes, torch.cat(shares)).double().cpu().numpy()
    counts = np.bincount(causes.cpu().numpy(), minlength=labels) + 1.0
    means = sums / counts[:, None]
    # The baseline is the average label, which has effects of its own. Most labels have none.
    effects = means - np.median(means, axis=0)
    scores = np.abs(effects) * np.sqrt(counts[:, None] / (_WAITS_AFFECTED * counts / counts.sum()))
    return GraphReadout(scores, significant(scores), np.sign(effects).astype(np.int64))


class CauseModel(NeuralModel):
    """A GRU weighs bumps of rate at growing delays. The graph is what integrated gradients attribute to each label.

    It streams as published, with bumps placed on the log's own time scales. Attributions are taken
    once, on a sample of the training log, and reach no further than a chunk. They start from the
    average label, where the paper starts from none and penalises the rates that it gives.
    """

    name = "cause"
    architecture = CauseNetwork

    @classmethod
    def read_graph(cls, chunks: Chunks, options: FitOptions) -> GraphReadout:
        return attribution_graph(chunks, options.seed)
