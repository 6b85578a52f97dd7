"""Recurrent marked temporal point process (Du et al. 2016)."""

import torch
from torch import Tensor, nn

from foreshock.models.neural.layers import EventEmbedding, initialise_outputs, run_recurrent
from foreshock.models.neural.model import NeuralModel
from foreshock.models.neural.network import IntegrableNetwork, NetworkState, Steps
from foreshock.models.neural.spec import Spec

_MOST_GROWTH = 4.0
"""Of the log of a rate, over the longest wait observed."""


class RmtppNetwork(IntegrableNetwork):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        width = spec.size.width
        self.widths = (width,)
        self.embedding = EventEmbedding(spec)
        self.recurrent = nn.RNN(width, width, batch_first=True)
        self.level = nn.Linear(width, spec.labels)
        self.decline = nn.Parameter(torch.zeros(spec.labels))

    def initialise_rates(self, rates: Tensor) -> None:
        initialise_outputs(self.level, rates.log())

    def encode(self, memory: NetworkState, steps: Steps) -> NetworkState:
        return (run_recurrent(self.recurrent, self.embedding(steps), memory[0]),)

    def _slopes(self) -> Tensor:
        """They start near 0, fall without limit, and rise only so far that no exponential can overflow."""
        steepest = _MOST_GROWTH / self.spec.longest
        slopes = steepest - (steepest + 0.1 / self.spec.long) * torch.exp(4 * self.decline)
        return torch.where(slopes == 0, 1e-20, slopes)

    def rates(self, contexts: Tensor, waits: Tensor) -> Tensor:
        return torch.exp(self.level(contexts).unsqueeze(1) + self._slopes() * waits.unsqueeze(2))

    def integrals(self, contexts: Tensor, waits: Tensor) -> Tensor:
        slopes = self._slopes()
        return torch.exp(self.level(contexts)) * torch.expm1(slopes * waits.unsqueeze(1)) / slopes


class Rmtpp(NeuralModel):
    """A plain RNN reads the events, and each label's log-rate is a straight line in the time since the latest.

    The cheapest neural model. A rate can only rise or only fall between events, so it cannot learn
    a delay. Each label has its own slope, as in EasyTPP; the paper shares one. Gaps are read on a
    log scale and the slope has a ceiling, because a stream's waits have none.
    """

    name = "rmtpp"
    architecture = RmtppNetwork
