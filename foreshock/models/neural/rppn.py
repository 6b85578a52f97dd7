"""The recurrent point process network (Xiao et al. 2019)."""

import torch
from torch import Tensor, nn

from foreshock.models.contract import FitOptions
from foreshock.models.neural.chunks import Chunks
from foreshock.models.neural.graphs import Graph, attention_graph
from foreshock.models.neural.layers import EventEmbedding, SoftplusRates
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import Memory, RateNetwork, Steps
from foreshock.models.neural.spec import Size, Spec


class RppnNetwork(RateNetwork):
    """For each label, the memory holds the attention-weighted mean of decayed effects, and the sum of weights."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.widths = (spec.labels, spec.labels, width, width)
        self.retention = 1 - 1 / spec.size.window
        self.embedding = EventEmbedding(spec)
        self.cell = nn.LSTMCell(width, width)
        self.relevance = nn.Linear(width, spec.labels, bias=False)
        self.effect = nn.Linear(width, spec.labels, bias=False)
        self.log_decay = nn.Parameter(torch.zeros(spec.labels))
        self.positive = SoftplusRates(spec.labels)

    def start_from(self, rates: Tensor) -> None:
        self.positive.start_from(rates)

    def _remaining(self, waits: Tensor) -> Tensor:
        return torch.exp(-waits.unsqueeze(2) * (3 * self.log_decay).exp() / self.spec.long)

    def encode(self, memory: Memory, steps: Steps) -> Memory:
        mean, total, *state = memory
        states = []
        for event in self.embedding(steps).unbind(1):
            state = self.cell(event, tuple(state))
            states.append(state)
        hidden, cells = (torch.stack(part, 1) for part in zip(*states, strict=True))
        weights = self.relevance(hidden).tanh().exp()
        totals = _scan(total, torch.full_like(weights[:, :, :1], self.retention), weights)
        kept = self.retention * self._remaining(steps.gaps.to(hidden.dtype))
        sums = _scan(mean * total, kept, weights * self.effect(hidden))
        return sums / totals, totals, hidden, cells

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        # A mean over the window dilutes each event, which the factor undoes.
        rates: Tensor = self.positive(self.spec.size.window * contexts.unsqueeze(1) * self._remaining(waits))
        return rates

    def attention(self, memory: Memory, steps: Steps, asking: Tensor) -> Tensor:
        _, totals, hidden, _ = self.encode(memory, steps)
        places = torch.arange(hidden.shape[1], device=hidden.device)
        fading = (self.retention ** (places[:, None] - places).clamp(min=0)).tril()
        weights = (self.relevance.weight[asking] @ hidden.mT).tanh().exp()
        attention: Tensor = weights * fading / totals.gather(2, asking.unsqueeze(2))
        return attention


def _scan(start: Tensor, factors: Tensor, terms: Tensor) -> Tensor:
    """`x[t] = factors[t] * x[t - 1] + terms[t]` along axis 1, in a logarithmic number of steps."""
    reach = 1
    while reach < terms.shape[1]:
        terms = torch.cat([terms[:, :reach], torch.addcmul(terms[:, reach:], factors[:, reach:], terms[:, :-reach])], 1)
        factors = torch.cat([factors[:, :reach], factors[:, reach:] * factors[:, :-reach]], 1)
        reach *= 2
    return torch.addcmul(terms, factors, start.unsqueeze(1))


class Rppn(NeuralModel):
    """An LSTM encodes each event, and each label attends to those encodings, whose effects decay with age.

    The attention sums are updated in place, so the state is constant in size. The paper normalises
    over the whole history, which in a stream would dilute every new event to nothing; here weights
    fade over about `window` events. Its second LSTM, for sensor readings, is left out.
    """

    name = "rppn"
    tunable = (*NeuralModel.tunable, "window")
    architecture = RppnNetwork
    size = Size(window=8)

    @classmethod
    def read_graph(cls, chunks: Chunks, options: FitOptions) -> Graph:
        assert isinstance(chunks.network, RppnNetwork)
        return attention_graph(chunks, chunks.network.attention, options.seed)
