"""The neural Hawkes process (Mei and Eisner 2017)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from foreshock.models.neural.layers import LabelEmbedding, decay_rates
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import NetworkState, SoftplusNetwork, SoftplusRates, Steps
from foreshock.models.neural.spec import Spec


class NhpNetwork(SoftplusNetwork):
    """The context is the cell, the target that it decays to, the rate of that decay, and the output gate."""

    decay_scales: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.widths = (4 * width,)
        self.embedding = LabelEmbedding(spec.labels, width)
        self.from_event = nn.Linear(width, 7 * width)
        self.from_hidden = nn.Linear(width, 7 * width, bias=False)
        self.output = nn.Linear(width, spec.labels, bias=False)
        self.positive = SoftplusRates(spec.labels)
        self.register_buffer("decay_scales", decay_rates(spec, width), persistent=False)

    def encode(self, memory: NetworkState, steps: Steps) -> NetworkState:
        width, recurrent = self.spec.size.width, self.from_hidden.weight.T
        cell, target, decay, gate = memory[0].chunk(4, 1)
        decay = decay / self.decay_scales
        inputs = self.from_event(self.embedding(steps.labels.T))
        elapsed = -steps.gaps.T.to(cell.dtype).unsqueeze(2) * self.decay_scales
        states = []
        for event, gap in zip(inputs.unbind(), elapsed.unbind(), strict=True):
            cell = torch.addcmul(target, cell - target, torch.exp(decay * gap))
            gates, candidate, decay = torch.addmm(event, gate * cell.tanh(), recurrent).split_with_sizes(
                (5 * width, width, width), 1
            )
            forget, admit, forget_target, admit_target, gate = gates.sigmoid().chunk(5, 1)
            candidate, decay = candidate.tanh(), softplus(decay)
            cell = torch.addcmul(forget * cell, admit, candidate)
            target = torch.addcmul(forget_target * target, admit_target, candidate)
            states.append((cell, target, decay, gate))
        cell, target, decay, gate = (torch.stack(part, 1) for part in zip(*states, strict=True))
        return (torch.cat([cell, target, decay * self.decay_scales, gate], 2),)

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        cell, target, decay, gate = contexts.unsqueeze(1).chunk(4, 2)
        cells = torch.addcmul(target, cell - target, torch.exp(decay * -waits.unsqueeze(2)))
        rates: Tensor = self.positive(3 * self.output(gate * cells.tanh()))
        return rates


class Nhp(NeuralModel):
    """An LSTM in continuous time: between events, each cell decays toward a target of its own.

    Rates can rise and fall between events, and events can excite or inhibit. It streams as
    published. Its cells start out spread over the log's time scales. Events are encoded one step
    at a time, so it is the slowest model on a single busy key.
    """

    name = "nhp"
    architecture = NhpNetwork
