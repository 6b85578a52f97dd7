"""How well a model explains a log."""

from dataclasses import dataclass

import numpy as np

from foreshock.compiled import Floats
from foreshock.models.contract import PointProcess
from foreshock.models.log import EventLog


@dataclass(frozen=True)
class Likelihood:
    log_rates: Floats
    """For each scored event, in the log's order: the log of its label's intensity."""
    integrals: Floats
    """For each scored event: the integral over the observed wait before it."""
    tails: Floats
    """For each sequence: the integral from its last event, or its start, to its end."""

    @property
    def total(self) -> float:
        return float(self.log_rates.sum() - self.integrals.sum() - self.tails.sum())

    @property
    def per_event(self) -> float:
        return self.total / max(len(self.log_rates), 1)


def likelihood(model: PointProcess, log: EventLog) -> Likelihood:
    """Score a log whose label codes are the model's."""
    state = model.new_state(log.sequences)
    model.advance(state, log.batch.take(~log.scored))
    unobserved = model.integral(state, log.starts)
    scored = log.batch.take(log.scored)
    scores = model.advance(state, scored)
    integrals, tails = scores.integral.copy(), model.integral(state, log.ends)
    active, firsts = np.unique(scored.rows, return_index=True)
    integrals[firsts] -= unobserved[active]
    unobserved[active] = 0
    return Likelihood(np.log(scores.own), integrals, tails - unobserved)
