"""The transformer Hawkes process (Zuo et al. 2020)."""

import torch
from torch import Tensor, nn

from foreshock.models.neural.attention import AttentionNetwork
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import SoftplusRates, Waits, next_label_loss
from foreshock.models.neural.spec import Size, Spec


class ThpNetwork(AttentionNetwork):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.level = nn.Linear(width, spec.labels, bias=False)
        self.slope = nn.Parameter(torch.full((spec.labels,), -0.1))
        self.positive = SoftplusRates(spec.labels)
        self.next_label, self.next_gap = nn.Linear(width, spec.labels), nn.Linear(width, 1)

    def phases(self, gaps: Tensor) -> Tensor:
        return gaps.clamp(max=10_000).cumsum(1).unsqueeze(2) * self.frequencies

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        levels = self.level(contexts).unsqueeze(1)
        rates: Tensor = self.positive(torch.addcmul(levels, self.slope, waits.log1p().unsqueeze(2)))
        return rates

    def loss(self, contexts: Tensor, waits: Waits) -> Tensor:
        errors = (self.next_gap(contexts)[:, 0] - waits.lengths.log1p()).index_select(0, waits.owners)
        auxiliary: Tensor = next_label_loss(self.next_label(contexts), waits) + errors.square().sum() / 100
        return super().loss(contexts, waits) + auxiliary


class Thp(NeuralModel):
    """A transformer reads the events; each label's rate drifts from its level at a pace fixed for that label.

    It is trained, as published, to predict the next label and gap as well. Streaming forces three
    changes. Attention sees a window. Its sinusoids encode differences of time. The drift is in the
    log of the wait, where the paper divides the wait by the absolute time. An event is scored before
    it is read, and every label is integrated, so likelihoods are lower than the original code's.
    """

    name = "thp"
    tunable = (*NeuralModel.tunable, "layers", "window")
    architecture = ThpNetwork
    size = Size(layers=2)
