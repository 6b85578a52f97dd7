"""The multi-channel neural graphical event model (Gao et al. 2020)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from foreshock.models.contract import FitOptions
from foreshock.models.neural.chunks import Chunks
from foreshock.models.neural.graphs import Graph, attention_graph
from foreshock.models.neural.layers import EventEmbedding, SoftplusRates, trailing
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import Memory, RateNetwork, Steps, Waits, next_label_loss
from foreshock.models.neural.spec import Size, Spec

_CHANNEL = 8
_FAKE_WAIT = 1.0
"""The median gap."""


class McnGemNetwork(RateNetwork):
    """The context is the LSTM's output after the event and after its fake, then the bank of recent channels."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width, _, window = spec.size
        self.context_widths = (2 * width, window * _CHANNEL)
        self.widths = (sum(self.context_widths), 2 * width)
        self.embedding, self.fake = EventEmbedding(spec), nn.Parameter(torch.zeros(width))
        self.cell = nn.LSTMCell(width, width)
        self.channels = nn.Parameter(torch.randn(spec.labels, _CHANNEL, width) / width**0.5)
        self.channel_bias = nn.Parameter(torch.randn(spec.labels, _CHANNEL) / 2)
        self.query, self.key = nn.Linear(_CHANNEL, _CHANNEL // 2), nn.Linear(_CHANNEL, _CHANNEL // 2, bias=False)
        self.score = nn.Parameter(torch.randn(_CHANNEL // 2))
        self.hidden = nn.Linear(2 * _CHANNEL, _CHANNEL)
        self.drift = nn.Parameter(torch.randn(_CHANNEL) / 2)
        self.output = nn.Parameter(torch.randn(_CHANNEL) / 4)
        self.positive = SoftplusRates(spec.labels)
        self.next_label = nn.Linear(width, spec.labels)

    def start_from(self, rates: Tensor) -> None:
        self.positive.start_from(rates)

    def encode(self, memory: Memory, steps: Steps) -> Memory:
        outputs, bank = memory[0].split_with_sizes(self.context_widths, 1)
        (hidden, fake_hidden), (cell, fake_cell) = outputs.chunk(2, 1), memory[1].chunk(2, 1)
        fake, states = self.fake.expand_as(hidden), []
        for event, passed in zip(self.embedding(steps).unbind(1), (steps.gaps > _FAKE_WAIT).split(1, 1), strict=True):
            hidden, cell = self.cell(event, (fake_hidden.where(passed, hidden), fake_cell.where(passed, cell)))
            fake_hidden, fake_cell = self.cell(fake, (hidden, cell))
            states.append((hidden, fake_hidden, cell, fake_cell))
        hidden, fake_hidden, cell, fake_cell = (torch.stack(part, 1) for part in zip(*states, strict=True))
        fired = steps.labels[:, :, None, None].expand(-1, -1, 1, _CHANNEL)
        added = pad(self._split(hidden), (0, 0, 0, 1)).gather(2, fired).flatten(1)
        banks = trailing(torch.cat([bank, added], 1), bank.shape[1])[:, _CHANNEL - 1 :: _CHANNEL]
        return torch.cat([hidden, fake_hidden, banks], 2), torch.cat([cell, fake_cell], 2)

    def _split(self, outputs: Tensor) -> Tensor:
        """[..., labels, channel]"""
        return (outputs @ self.channels.flatten(0, 1).T).unflatten(-1, (-1, _CHANNEL)) + self.channel_bias

    def _attend(self, contexts: Tensor) -> tuple[Tensor, Tensor]:
        """For the event and its fake: each label's channel with what it attended to, and the weights."""
        outputs, bank = contexts.split_with_sizes(self.context_widths, 1)
        channels, bank = self._split(outputs.unflatten(1, (2, -1))).flatten(1, 2), bank.unflatten(1, (-1, _CHANNEL))
        weights = ((self.query(channels).unsqueeze(1) + self.key(bank).unsqueeze(2)).tanh() @ self.score).softmax(1).mT
        return torch.cat([channels, weights @ bank], 2).unflatten(1, (2, -1)), weights.unflatten(1, (2, -1))

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        before, after = self.hidden(self._attend(contexts)[0]).flatten(2).chunk(2, 1)
        drift = self.drift.repeat(self.spec.labels)
        waits = waits.unsqueeze(2)
        hidden = torch.addcmul(after.where(waits > _FAKE_WAIT, before), waits.log1p(), drift).relu()
        rates: Tensor = self.positive(hidden.unflatten(2, (-1, _CHANNEL)) @ self.output)
        return rates

    def loss(self, contexts: Tensor, waits: Waits) -> Tensor:
        logits = self.next_label(contexts[:, : self.spec.size.width])
        return super().loss(contexts, waits) + next_label_loss(logits, waits)

    def attention(self, memory: Memory, steps: Steps, asking: Tensor) -> Tensor:
        (rows, count), window = asking.shape, self.spec.size.window
        weights = self._attend(self.encode(memory, steps)[0].flatten(0, 1))[1].mean(1)
        weights = weights[torch.arange(rows * count, device=weights.device), asking.flatten()].view(rows, count, -1)
        places = torch.arange(count + window - 1, device=weights.device).unfold(0, window, 1).expand(rows, -1, -1)
        return weights.new_zeros(rows, count, count + window - 1).scatter_(2, places, weights)[:, :, -count:]


class McnGem(NeuralModel):
    """An LSTM reads real events and fake ones that stand for silence; each label has a channel of its output.

    Each channel attends to channels of the last `window` events, which gives the graph. The paper
    spaces fake events evenly between real ones, which gives away the next event's time. Here one
    fake follows each event after the median gap, unless a real event comes first. And the bank holds
    only the channel of the label that occurred at each step: all channels would cost the square of
    the number of labels for each event.
    """

    name = "mcn-gem"
    tunable = (*NeuralModel.tunable, "window")
    architecture = McnGemNetwork
    size = Size(window=4)

    @classmethod
    def read_graph(cls, chunks: Chunks, options: FitOptions) -> Graph:
        assert isinstance(chunks.network, McnGemNetwork)
        return attention_graph(chunks, chunks.network.attention, options.seed)
