"""How well a model explains a log."""

from dataclasses import dataclass

import numpy as np

from foreshock.basics.compiled import Floats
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
    model.recall(state, log.batch.take(~log.observed))
    unobserved = model.integral(state, log.starts)
    observed = log.batch.take(log.observed)
    scores = model.advance(state, observed)
    integrals, tails = scores.integral.copy(), model.integral(state, log.ends)
    active, firsts = np.unique(observed.rows, return_index=True)
    integrals[firsts] -= unobserved[active]
    unobserved[active] = 0
    scored, tails = log.scored[log.observed], tails - unobserved
    if log.context:
        # The wait before a context event is part of the wait for the key's next event, or of its tail.
        following = scored.cumsum() - scored.astype(np.int64)
        ended = np.r_[observed.rows[scored], -1][following] == observed.rows
        tails += np.bincount(observed.rows[~ended], integrals[~ended], log.sequences)
        integrals = np.bincount(following[ended], integrals[ended], scored.sum()).astype(np.float64)
    return Likelihood(np.log(scores.own[scored]), integrals, tails)
