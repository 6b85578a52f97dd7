"""The recurrent point process network (Xiao et al. 2019)."""

import torch
from torch import Tensor, nn

from foreshock.models.neural.layers import EventEmbedding, run_lstm, scan
from foreshock.models.neural.model import AttentionModel, NeuralModel
from foreshock.models.neural.network import NetworkState, SoftplusNetwork, SoftplusRates, Steps
from foreshock.models.neural.spec import Size, Spec


class RppnNetwork(SoftplusNetwork):
    """For each label, the memory holds the attention-weighted mean of decayed effects, and the sum of weights."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.widths = (spec.labels, spec.labels, width, width)
        self.retention = 1 - 1 / spec.size.window
        self.embedding = EventEmbedding(spec)
        self.recurrent = nn.LSTM(width, width, batch_first=True)
        self.relevance = nn.Linear(width, spec.labels, bias=False)
        self.effect = nn.Linear(width, spec.labels, bias=False)
        self.log_decay = nn.Parameter(torch.zeros(spec.labels))
        self.positive = SoftplusRates(spec.labels)

    def _decay(self, waits: Tensor) -> Tensor:
        return torch.exp(-waits.unsqueeze(2) * (3 * self.log_decay).exp() / self.spec.long)

    def encode(self, memory: NetworkState, steps: Steps) -> NetworkState:
        mean, total, hidden, cell = memory
        hidden, cells = run_lstm(self.recurrent, self.embedding(steps), hidden, cell)
        weights = self.relevance(hidden).tanh().exp()
        totals = scan(total, torch.full_like(weights[:, :, :1], self.retention), weights)
        kept = self.retention * self._decay(steps.gaps.to(hidden.dtype))
        sums = scan(mean * total, kept, weights * self.effect(hidden))
        return sums / totals, totals, hidden, cells

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        # A mean over the window dilutes each event, which the factor undoes.
        rates: Tensor = self.positive(self.spec.size.window * contexts.unsqueeze(1) * self._decay(waits))
        return rates

    def attention(self, memory: NetworkState, steps: Steps, asking: Tensor) -> Tensor:
        _, totals, hidden, _ = self.encode(memory, steps)
        places = torch.arange(hidden.shape[1], device=hidden.device)
        fading = (self.retention ** (places[:, None] - places).clamp(min=0)).tril()
        weights = (self.relevance.weight[asking] @ hidden.mT).tanh().exp()
        attention: Tensor = weights * fading / totals.gather(2, asking.unsqueeze(2))
        return attention


class Rppn(AttentionModel):
    """An LSTM encodes each event, and each label attends to those encodings, whose effects decay with age.

    The attention sums are updated in place, so the state is constant in size. The paper normalises
    over the whole history, which in a stream would dilute every new event to nothing; here weights
    fade over about `window` events. Its second LSTM, for sensor readings, is left out.
    """

    name = "rppn"
    tunable = (*NeuralModel.tunable, "window")
    architecture = RppnNetwork
    size = Size(window=8)
