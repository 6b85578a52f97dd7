"""Fits and simulates with tick and hawkes-rs. Reads the cases of `benchmarks.hawkes`, and prints JSON."""

import json
import sys
import time

import numpy as np
from hawkes import multivariate
from tick.hawkes import (
    HawkesADM4,
    HawkesSumExpKern,
    ModelHawkesSumExpKernLogLik,
    SimuHawkesExpKernels,
    SimuHawkesSumExpKernels,
)
from tick.prox import ProxPositive
from tick.solver import AGD


def by_label(case):
    return [case["times"][case["labels"] == label] for label in range(len(case["baselines"]))]


def least_squares(case, events):
    learner = HawkesSumExpKern(1 / case["scales"], penalty="none")
    learner.fit(events)
    return {"baselines": learner.baseline.tolist(), "weights": learner.adjacency.tolist()}


def likelihood(case, events):
    labels, model = len(events), ModelHawkesSumExpKernLogLik(1 / case["scales"]).fit(events)
    start = np.r_[[len(times) / case["end"] / 2 for times in events], np.full(case["weights"].size, 0.01)]
    # Its line search stops with an error at any trial step that makes a rate zero, so the step is fixed.
    solver = AGD(step=0.1, linesearch=False, max_iter=100, tol=1e-7, verbose=False)
    found = solver.set_model(model).set_prox(ProxPositive()).solve(start)
    return {"baselines": found[:labels].tolist(), "weights": found[labels:].tolist()}


def adm4(case, events):
    learner = HawkesADM4(float(1 / case["scales"][0]))
    learner.fit(events)
    return {"baselines": learner.baseline.tolist(), "weights": learner.adjacency.tolist()}


def tick_simulation(case, events):
    decays, weights = 1 / case["scales"], case["weights"]
    kind, model = SimuHawkesSumExpKernels, (weights, decays)
    if len(decays) == 1:
        kind, model = SimuHawkesExpKernels, (weights[:, :, 0].copy(), float(decays[0]))
    simulation = kind(*model, case["baselines"], end_time=float(case["end"]), seed=1, verbose=False)
    simulation.simulate()
    return {"events": simulation.n_total_jumps}


def rust_simulation(case, events):
    parameters = multivariate.Parameters(case["baselines"], case["weights"][:, :, 0].copy(), 1 / case["scales"][0])
    return {"events": sum(map(len, multivariate.simulate(parameters, float(case["end"]), 1)))}


def main(path, *jobs):
    case, results = dict(np.load(path)), {}
    events = by_label(case)
    for job in jobs:
        started = time.process_time()
        results[job] = globals()[job](case, events) | {"seconds": time.process_time() - started}
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
