"""The self-attentive Hawkes process (Zhang et al. 2020)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, softplus

from foreshock.models.neural.attention import AttentionNetwork
from foreshock.models.neural.layers import decay_rates, with_history
from foreshock.models.neural.model import AttentionModel, NeuralModel
from foreshock.models.neural.network import NetworkState, SoftplusRates, Steps
from foreshock.models.neural.spec import Spec


class SahpNetwork(AttentionNetwork):
    decay_scales: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.shifts = nn.Parameter(torch.zeros_like(self.frequencies))
        self.curve = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, spec.labels, bias=False)
        self.positive = SoftplusRates(spec.labels)
        self.register_buffer("decay_scales", decay_rates(spec, width), persistent=False)

    def phases(self, gaps: Tensor) -> Tensor:
        positions = torch.arange(gaps.shape[1], device=gaps.device).unsqueeze(1)
        return positions * self.frequencies + gaps.log1p().to(self.shifts.dtype).unsqueeze(2) * self.shifts

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        start, base, decay = self.curve(contexts).unsqueeze(1).chunk(3, 2)
        base, remaining = gelu(base), torch.exp(softplus(decay) * self.decay_scales * -waits.unsqueeze(2))
        rates: Tensor = self.positive(self.output(torch.addcmul(base, gelu(start) - base, remaining).tanh()))
        return rates

    def attention(self, memory: NetworkState, steps: Steps, asking: Tensor) -> Tensor:
        """The mean over layers and heads."""
        count = steps.labels.shape[1]
        layers = self.attend(*with_history(memory[1], memory[2], steps), count)[1]
        return torch.cat([weights[:, :, -count:, -count:] for weights in layers], 1).mean(1)


class Sahp(AttentionModel):
    """Attention sets where each rate starts after an event, where it settles, and how fast it gets there.

    The head is that of the authors' code. Streaming forces two changes: attention sees a window,
    and the time-shifted sinusoids encode differences of position. Its graph is read from attention,
    which shows association, indirect causes included.
    """

    name = "sahp"
    tunable = (*NeuralModel.tunable, "layers", "window")
    architecture = SahpNetwork
