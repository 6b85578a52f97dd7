"""Finds where a log changed for good, and makes a model go by what came after."""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats
from foreshock.basics.durations import NEVER
from foreshock.models.contract import AdaptiveModel, FitOptions, PointProcess
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.log import EventLog
from foreshock.models.tallying import Tallying, as_tallies, new_sums

_FEWEST_EVENTS = 100
"""On either side of a change."""
_BLOCKS, _CHANGE_ERRORS = 40, 4.0
_RATE_ERRORS = 3.0
_EXTREME = 0.005
_MOST_SETTLING = 0.2


class Change(NamedTuple):
    time: int
    afresh: bool
    """Whether the events before it are to teach nothing. Otherwise they still shape the rules."""


def find_change(model: PointProcess, log: EventLog) -> int | None:
    """The time at which the model's log-likelihood per event steps up or down, if it clearly does and stays so."""
    fit, times = likelihood(model, log), log.times[log.scored]
    if len(times) * (1 - _MOST_SETTLING) <= 2 * _FEWEST_EVENTS + 1 or len(log.gaps) == 0:
        return None
    # As a log begins, only short waits have had the time to end, which would look like a change.
    settling = np.count_nonzero(times < times.min() + np.quantile(log.gaps, 1 - _EXTREME))
    order = np.argsort(times, kind="stable")[min(int(settling), int(_MOST_SETTLING * len(times))) :]
    terms = (fit.log_rates - fit.integrals)[order]
    terms = np.clip(terms, *np.quantile(terms, [_EXTREME, 1 - _EXTREME]))
    before = np.arange(_FEWEST_EVENTS, len(terms) - _FEWEST_EVENTS)
    steps = np.abs(np.cumsum(terms - terms.mean())[before - 1]) / np.sqrt(before * (1 - before / len(terms)))
    place = before[steps.argmax()]
    noise = _long_run_deviation(np.concatenate([side - side.mean() for side in np.split(terms, [place])]))
    latest = terms[len(terms) - (len(terms) - place) // 4 :]
    step, still = terms[place:].mean() - terms[:place].mean(), latest.mean() - terms[:place].mean()
    return int(times[order[place - 1]]) if steps.max() > _CHANGE_ERRORS * noise and still * step > step**2 / 3 else None


def follow_change(model: PointProcess, log: EventLog, change: Change, options: FitOptions) -> PointProcess:
    """From a model of the whole log. A rate that the change left alone keeps all its evidence, so cycles stay."""
    if change.afresh or not isinstance(model, AdaptiveModel):
        return model.refit(log.since(change.time), options)
    before, after = _tallies(model, log.until(change.time)), _tallies(model, log.since(change.time))
    events, share = before[0] + after[0], after[1] / np.maximum(before[1] + after[1], 1e-300)
    changed = np.abs(after[0] - events * share) > _RATE_ERRORS * np.sqrt(events * share * (1 - share)) + 0.5
    return model.with_tallies(np.where(changed, after, model.tallies))


def _long_run_deviation(residuals: Floats) -> float:
    """Per event, and from sums over stretches of time, since neighbouring events are not independent."""
    sums = np.array([block.sum() for block in np.array_split(residuals, _BLOCKS)])
    return float(max(np.sqrt((sums**2).sum() / len(residuals)), residuals.std()))


def _tallies(model: AdaptiveModel, log: EventLog) -> Floats:
    sums, state = new_sums(model.tallies), model.new_state(log.sequences)
    model.recall(state, log.batch.take(~log.observed))
    unobserved = new_sums(model.tallies)
    model.tally_waits(state, log.starts, Tallying(state[:, 0] < log.starts, NEVER, unobserved))
    scored = log.batch.take(log.observed)
    model.advance(state, scored, tallying=Tallying(np.ones(len(scored.rows), np.bool_), NEVER, sums))
    model.tally_waits(state, log.ends, Tallying(state[:, 0] < log.ends, NEVER, sums))
    return np.maximum(model.with_tallies(as_tallies(sums - unobserved)).tallies, 0)
