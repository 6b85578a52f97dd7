"""A Hawkes model's state, moved event by event.

A row holds the key's latest instant, a mass for each trace, and the last time of each cause. A
trace is one stage of one cause's kernels at one time scale (see `design`); only those that
some edge reads are kept. No weight enters the state, so weights can change under it.
"""

from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, at, kernel, step
from foreshock.basics.durations import NEVER, SECOND
from foreshock.models.hawkes.baselines import BaselineRates, baseline_at, baseline_over, tally_exposures
from foreshock.models.hawkes.design import NEGLIGIBLE, StageShares, set_wait
from foreshock.models.log import Batch, instant_end
from foreshock.models.tallying import COUNTS, EXPOSURES, Tallying, add

StateView = tuple[Floats, Ints]
"""A state as floats, and each row's latest instant."""


class Traces(NamedTuple):
    """Ordered by cause, scale and stage."""

    scale: Ints
    speed: Floats
    """One over the scale's seconds."""
    stage: Ints
    outgoing: Floats
    """The weights of all terms that read the trace, summed."""
    of_cause: Ints
    """Where each label's traces start."""
    last_seen: Ints
    """The column that holds each cause's last time."""


class Terms(NamedTuple):
    """A term gives an effect `weight` events for each unit of mass that leaves a trace. Ordered by effect."""

    trace: Ints
    effect: Ints
    weight: Floats
    of_effect: Ints
    """Where each label's terms start."""


class Process(NamedTuple):
    """What every kernel takes: the model's tables, and scratch space for one wait."""

    traces: Traces
    terms: Terms
    baselines: BaselineRates
    shares: StageShares


def lay_out(terms: Ints, weights: Floats, scales: Floats, labels: int) -> tuple[Traces, Terms]:
    """From terms as rows of (effect, cause, scale, stage), by effect. A term's trace needs all stages before it."""
    effects, causes, scale, stage = terms.T
    chains, chain = np.unique(causes * len(scales) + scale, return_inverse=True)
    lengths = np.zeros(len(chains), np.int64)
    np.maximum.at(lengths, chain, stage + 1)
    firsts, count = np.cumsum(lengths) - lengths, int(lengths.sum())
    trace_cause, trace_scale = np.divmod(np.repeat(chains, lengths), len(scales))
    trace, codes = firsts[chain] + stage, np.arange(labels + 2)
    of_cause = np.searchsorted(trace_cause, codes)
    return (
        Traces(
            trace_scale,
            1 / scales[trace_scale],
            np.arange(count) - np.repeat(firsts, lengths),
            np.bincount(trace, weights, count).astype(np.float64),
            of_cause,
            count + np.cumsum(np.diff(of_cause) > 0),
        ),
        Terms(trace, effects.copy(), weights, np.searchsorted(effects, codes)),
    )


@step
def moved(traces: Traces, mass: Floats, row: int, trace: int, shares: Floats) -> float:
    """With drift as `shares`, the mass that will be in a trace; with passed, the mass that will have left it."""
    scale = at(traces.scale[at(trace)])
    total: float = mass[at(row), at(1 + trace)] * shares[scale, 0]
    if shares.shape[1] > 1:
        for d in range(1, traces.stage[trace] + 1):
            total += mass[row, 1 + trace - d] * shares[scale, d]
    return total


@kernel
def advance(
    process: Process,
    state: Ints,
    mass: Floats,
    batch: Batch,
    keep: Flags,
    tallying: Tallying,
    scores: Floats,
    kept: Ints,
) -> None:
    """Fill [own, total, integral] scores, all zero so far. `mass` is the state seen as floats; `keep` may be empty."""
    traces, terms, baselines, shares = process
    (rows, labels, times), (counted, since, sums) = batch, tallying
    everything, first, copies = len(baselines.rates) - 1, 0, 0
    while first < len(rows):
        row, time, end = rows[first], times[first], instant_end(batch, first)
        latest = time if state[row, 0] == NEVER else state[row, 0]
        if len(counted) and counted[first] and time > since:
            _tally_wait(process, mass, row, latest, max(latest, since), time, sums)
        set_wait(shares, (time - latest) / SECOND)
        total, integral = baseline_at(baselines, everything, time), baseline_over(baselines, everything, latest, time)
        for trace in range(len(traces.scale) - 1, -1, -1):
            integral += traces.outgoing[at(trace)] * moved(traces, mass, row, trace, shares.passed)
            left = moved(traces, mass, row, trace, shares.drift)
            mass[at(row), at(1 + trace)] = left if left > NEGLIGIBLE else 0.0
            total += traces.outgoing[at(trace)] * left * traces.speed[at(trace)]
        scores[2, first] = integral
        for event in range(first, end):
            label = labels[event]
            own = background = baseline_at(baselines, label, time)
            for term in range(terms.of_effect[label], terms.of_effect[label + 1]):
                own += _added(traces, terms, mass, row, term)
            scores[0, event], scores[1, event] = own, total
            if len(counted) and counted[event] and label < everything - 1:
                add(sums, COUNTS, label, background / own, 1)
                for term in range(terms.of_effect[label], terms.of_effect[label + 1]):
                    add(sums, COUNTS, everything - 1 + term, _added(traces, terms, mass, row, term) / own, 1)
        for event in range(first, end):
            for trace in range(traces.of_cause[labels[event]], traces.of_cause[labels[event] + 1]):
                mass[row, 1 + trace] += traces.stage[trace] == 0
                state[row, traces.last_seen[labels[event]]] = time
        state[row, 0] = time
        for event in range(first, min(end, len(keep))):
            if keep[event]:
                for column in range(state.shape[1]):
                    kept[copies, column] = state[row, column]
                copies += 1
        first = end


@step
def _added(traces: Traces, terms: Terms, mass: Floats, row: int, term: int) -> float:
    trace = terms.trace[at(term)]
    rate: float = terms.weight[at(term)] * mass[at(row), at(1 + trace)] * traces.speed[at(trace)]
    return rate


@step
def _tally_wait(process: Process, mass: Floats, row: int, latest: int, start: int, end: int, sums: Ints) -> None:
    traces, terms, baselines, shares = process
    labels = len(baselines.rates) - 2
    tally_exposures(baselines, labels, start, end, sums)
    for side in range(1 + (start > latest)):
        set_wait(shares, ((start if side else end) - latest) / SECOND)
        for term in range(len(terms.trace)):
            passed = moved(traces, mass, row, terms.trace[term], shares.passed)
            add(sums, EXPOSURES, labels + term, passed, 1 - 2 * side)


@kernel
def look_ahead(process: Process, mass: Floats, latest: Ints, times: Ints, found: tuple[Floats, Floats, Floats]) -> None:
    """Fill in each row's integral and, where they have columns, its labels' rates and the flow out of its traces."""
    (traces, terms, baselines, shares), (integrals, rates, flows) = process, found
    for row in range(len(mass)):
        set_wait(shares, (times[row] - latest[row]) / SECOND)
        integral = baseline_over(baselines, len(baselines.rates) - 1, latest[row], times[row])
        for trace in range(len(traces.scale) - 1, -1, -1):
            integral += traces.outgoing[at(trace)] * moved(traces, mass, row, trace, shares.passed)
        integrals[row] = integral
        if rates.shape[1]:
            for trace in range(len(traces.scale)):
                flows[row, trace] = moved(traces, mass, row, trace, shares.drift) * traces.speed[trace]
            for label in range(rates.shape[1]):
                rates[row, label] = baseline_at(baselines, label, times[row])
            for term in range(len(terms.trace)):
                rates[row, terms.effect[term]] += terms.weight[term] * flows[row, terms.trace[term]]
