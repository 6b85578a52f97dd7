"""A Hawkes model's state, moved event by event.

A row holds the key's latest instant, a mass for each trace, and the last time of each cause. A
trace is one stage of one cause's kernels at one time scale (see `design`); only those that
some edge reads are kept. No weight enters the state, so weights can change under it.
"""

from typing import NamedTuple

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, compiled, inlined
from foreshock.durations import NEVER, SECOND
from foreshock.models.graphical.hawkes.cycles import Baselines, baseline_at, baseline_over
from foreshock.models.graphical.hawkes.design import NEGLIGIBLE, fill_drift, fill_passed


class Traces(NamedTuple):
    """Ordered by cause, scale and stage."""

    scales: Floats
    depth: int
    scale: Ints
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


def lay_out(scales: Floats, terms: Ints, weights: Floats, labels: int) -> tuple[Traces, Terms]:
    """From terms as sorted rows of (effect, cause, scale, stage). A term's trace needs all stages before it."""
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
            scales,
            int(lengths.max(initial=1)),
            trace_scale,
            np.arange(count) - np.repeat(firsts, lengths),
            np.bincount(trace, weights, count).astype(np.float64),
            of_cause,
            count + np.cumsum(np.diff(of_cause) > 0),
        ),
        Terms(trace, effects.copy(), weights, np.searchsorted(effects, codes)),
    )


@inlined
def _released(traces: Traces, mass: Floats, row: int, passed: Floats) -> float:
    total = 0.0
    for trace in range(len(traces.scale)):
        total += traces.outgoing[trace] * moved(mass, row, trace, traces.stage[trace], passed, traces.scale[trace])
    return total


@inlined
def moved(mass: Floats, row: int, trace: int, stage: int, shares: Floats, scale: int) -> float:
    """With drift as `shares`, the mass that will be in a trace; with passed, the mass that will have left it."""
    total = mass[row, 1 + trace] * shares[scale, 0]
    for d in range(1, stage + 1):
        total += mass[row, 1 + trace - d] * shares[scale, d]
    return total


@compiled
def advance(
    traces: Traces,
    terms: Terms,
    baselines: Baselines,
    state: Ints,
    rows: Ints,
    labels: Ints,
    times: Ints,
    keep: Flags,
    kept: Ints,
    counted: Flags,
    since: int,
    tallies: Floats,
) -> Floats:
    """[own, total, integral] for each event. `keep` and `counted` may be empty."""
    scales, trace_scale, trace_stage = traces.scales, traces.scale, traces.stage
    mass, scores = state.view(np.float64), np.zeros((3, len(rows)))
    drift, passed = np.zeros((len(scales), traces.depth)), np.zeros((len(scales), traces.depth))
    speeds, flow = 1 / scales, np.zeros(len(trace_scale))
    everything, first, copies = len(baselines.rates) - 1, 0, 0
    while first < len(rows):
        row, time, end = rows[first], times[first], first + 1
        while end < len(rows) and rows[end] == row and times[end] == time:
            end += 1
        latest = time if state[row, 0] == NEVER else state[row, 0]
        if len(counted) and counted[first] and time > since:
            _tally_wait(traces, terms, baselines, mass, row, latest, since, time, tallies)
        fill_drift(scales, (time - latest) / SECOND, drift)
        fill_passed(scales, (time - latest) / SECOND, drift, passed)
        scores[2, first] = baseline_over(baselines, everything, latest, time) + _released(traces, mass, row, passed)
        total = baseline_at(baselines, everything, time)
        for trace in range(len(flow) - 1, -1, -1):
            left = moved(mass, row, trace, trace_stage[trace], drift, trace_scale[trace])
            mass[row, 1 + trace] = left if left > NEGLIGIBLE else 0.0
            flow[trace] = left * speeds[trace_scale[trace]]
            total += traces.outgoing[trace] * flow[trace]
        for event in range(first, end):
            label = labels[event]
            own = background = baseline_at(baselines, label, time)
            for term in range(terms.of_effect[label], terms.of_effect[label + 1]):
                own += terms.weight[term] * flow[terms.trace[term]]
            scores[0, event], scores[1, event] = own, total
            if len(counted) and counted[event] and label < everything - 1:
                tallies[0, label] += background / own
                for term in range(terms.of_effect[label], terms.of_effect[label + 1]):
                    tallies[0, everything - 1 + term] += terms.weight[term] * flow[terms.trace[term]] / own
            for trace in range(traces.of_cause[label], traces.of_cause[label + 1]):
                if trace_stage[trace] == 0:
                    mass[row, 1 + trace] += 1
                    state[row, traces.last_seen[label]] = time
        state[row, 0] = time
        for event in range(first, min(end, len(keep))):
            if keep[event]:
                for column in range(state.shape[1]):
                    kept[copies, column] = state[row, column]
                copies += 1
        first = end
    return scores


@compiled
def _tally_wait(
    traces: Traces,
    terms: Terms,
    baselines: Baselines,
    mass: Floats,
    row: int,
    latest: int,
    since: int,
    time: int,
    tallies: Floats,
) -> None:
    labels, start = len(baselines.rates) - 2, max(latest, since)
    for label in range(labels):
        tallies[1, label] += baseline_over(baselines, label, start, time) / baselines.rates[label]
    drift, passed = np.empty((len(traces.scales), traces.depth)), np.empty((len(traces.scales), traces.depth))
    for sign, bound in ((1, time), (-1, start)):
        if bound > latest:
            fill_drift(traces.scales, (bound - latest) / SECOND, drift)
            fill_passed(traces.scales, (bound - latest) / SECOND, drift, passed)
            for term, trace in enumerate(terms.trace):
                tallies[1, labels + term] += sign * moved(
                    mass, row, trace, traces.stage[trace], passed, traces.scale[trace]
                )


@compiled
def flows(traces: Traces, state: Ints, times: Ints) -> Floats:
    """[rows, traces]: mass leaving each trace per second."""
    mass, result = state.view(np.float64), np.zeros((len(state), len(traces.scale)))
    drift = np.zeros((len(traces.scales), traces.depth))
    for row in range(len(state)):
        fill_drift(traces.scales, (times[row] - state[row, 0]) / SECOND, drift)
        for trace, scale in enumerate(traces.scale):
            result[row, trace] = moved(mass, row, trace, traces.stage[trace], drift, scale) / traces.scales[scale]
    return result


@compiled
def intensities(terms: Terms, baselines: Baselines, flow: Floats, times: Ints) -> Floats:
    rates = np.empty((len(flow), len(baselines.rates) - 1))
    for row in range(len(flow)):
        for label in range(rates.shape[1]):
            rates[row, label] = baseline_at(baselines, label, times[row])
        for term in range(len(terms.trace)):
            rates[row, terms.effect[term]] += terms.weight[term] * flow[row, terms.trace[term]]
    return rates


@compiled
def integral(traces: Traces, baselines: Baselines, state: Ints, times: Ints) -> Floats:
    mass, result = state.view(np.float64), np.zeros(len(state))
    drift, passed = np.zeros((len(traces.scales), traces.depth)), np.zeros((len(traces.scales), traces.depth))
    for row in range(len(state)):
        time = times[row]
        latest = time if state[row, 0] == NEVER else state[row, 0]
        fill_drift(traces.scales, (time - latest) / SECOND, drift)
        fill_passed(traces.scales, (time - latest) / SECOND, drift, passed)
        background = baseline_over(baselines, len(baselines.rates) - 1, latest, time)
        result[row] = background + _released(traces, mass, row, passed)
    return result
