"""Held-out fit of a saved model, with no online learning."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from foreshock.basics.compiled import Floats
from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.models.contract import PointProcess
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.derived.markov import MarkovChain, states_at
from foreshock.models.log import EventLog

_EVENTS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Evaluation:
    events: int
    """Those scored: a key's first instant is not."""
    log_likelihood: float
    """Nats per scored event, with time in seconds."""
    gain_over_poisson: float
    """Nats per event above constant rates learned from the same log as the model."""
    accuracy: float
    """How often the likeliest next label came, its time unknown."""
    wait_error: float | None
    """The median, in seconds, of how far a wait was from the forecast's median; None if most had none."""
    rescaling_distance: float
    rescaling_p: float
    """Kolmogorov-Smirnov test that integrals over the gaps are Exp(1), as they are under a true model."""


def evaluate(
    model: PointProcess, log: EventLog, chain: MarkovChain | None = None, network: PointProcess | None = None
) -> Evaluation:
    """The log's label codes are the model's. A `network` forecasts in the place of the model and the chain."""
    if not log.scored.any():
        raise InputError("there is no event to score: each is the first of its key, or comes before --since")
    fit, basis = likelihood(model, log), model.basis
    constant = np.r_[basis.counts[: basis.own] + 0.5, np.zeros(basis.context), 0.5] / basis.exposure
    events = len(fit.log_rates)
    baseline = (np.log(constant[log.labels[log.scored]]).sum() - constant.sum() * log.exposure) / events
    hits, misses = _forecast_errors(network or model, log, None if network else chain)
    # A tie has no gap, and a wait that began before the scored part is still Exp(1) from there on.
    rescaled = stats.kstest(fit.integrals[fit.integrals > 0], "expon")
    wait_error = float(np.quantile(misses, 0.5, method="lower"))
    return Evaluation(
        events=events,
        log_likelihood=fit.per_event,
        gain_over_poisson=float(fit.per_event - baseline),
        accuracy=hits / events,
        wait_error=wait_error if np.isfinite(wait_error) else None,
        rescaling_distance=float(rescaled.statistic),
        rescaling_p=float(rescaled.pvalue),
    )


def _forecast_errors(model: PointProcess, log: EventLog, chain: MarkovChain | None) -> tuple[int, Floats]:
    """How many scored events had the label forecast at the instant before, and how far off each wait was."""
    asked, before = np.unique(log.previous_instants(), return_inverse=True)
    keep, state, labels, waits = np.isin(np.arange(len(log.times)), asked), model.new_state(log.sequences), [], []
    start = 0
    for some in np.array_split(asked, -(-len(asked) // _EVENTS_AT_ONCE)):
        part = slice(start, start := some[-1] + 1)
        batch = log.batch.take(part)
        forecast = model.forecast(model.advance(state, batch, keep[part]).kept, np.ones(len(some)), 1)
        if chain:
            forecast = chain.correct(forecast, states_at(chain.marks, batch)[keep[part]])
        labels.append(forecast.labels[:, 0])
        waits.append(forecast.waits[:, 1])
    gaps = (log.times[log.scored] - log.times[asked[before]]) / SECOND
    hits = int((np.concatenate(labels)[before] == log.labels[log.scored]).sum())
    return hits, abs(np.concatenate(waits)[before] - gaps)
