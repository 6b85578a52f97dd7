"""Held-out log-likelihood and next-label accuracy of the graphical models on public logs, as Markdown tables.

python -m benchmarks.graphical_accuracy [LOG...]
"""

import sys

from benchmarks.harness import DATA, cpu_seconds
from foreshock.connectors.reading import open_log
from foreshock.models.contract import FitOptions
from foreshock.models.derived.evaluation import evaluate
from foreshock.models.registry import MODELS, model_class, needs_torch
from foreshock.settings import make_settings
from foreshock.streams.training.logs import read_log

HELD_OUT = 0.3
LOGS = {
    "azure_pdm": {},
    "usgs_quakes_2018": {},
    "pcic_18v_wireless": {},
    "pcic_24v_microwave": {},
    "pcic_synth_3": {},
    "hdfs_2pct": {"ties": "ordered"},
    "sepsis": {},
    "gpu_cluster_faults": {},
    "hdfs_hosts": {},
    "cern_converters": {},
    "titan_gpus": {},
    "alibaba_ssds": {},
    "lantern_memetracker": {"key_ends": "last-event"},
    "lantern_syn_small": {"key_ends": "last-event"},
    "lantern_syn_large": {"key_ends": "last-event"},
    "taxi": {"key_ends": "last-event"},
    "stackoverflow": {"key_ends": "last-event"},
}
SLOW = {"stackoverflow", "lantern_memetracker", "lantern_syn_small", "lantern_syn_large"}
"""Run only when named: they have very many labels, or keys that wait for weeks, which makes each forecast slow."""
GRAPHICAL = [*(name for name in MODELS if name != "auto" and not needs_torch(name)), "auto"]


def read(name):
    settings = make_settings(**LOGS[name])
    with open_log([str(DATA / name / "events.csv.gz")], settings) as source:
        return read_log(source, settings)


def measure(name, log):
    """Log-likelihood and accuracy on the held-out part, and the fit's CPU-seconds."""
    training, held_out = log.split(HELD_OUT)
    seconds, model = cpu_seconds(lambda: model_class(name).fit(training, FitOptions()))
    found = evaluate(model, held_out)
    return f"{found.log_likelihood:.3f}", f"{found.accuracy:.1%}", f"{seconds:.1f}"


def main():
    results = {}
    for name in sys.argv[1:] or [name for name in LOGS if name not in SLOW]:
        log = read(name)
        results[name] = [measure(model, log) for model in GRAPHICAL]
        print(name, *results[name], file=sys.stderr, flush=True)
    for index, title in enumerate(["Nats per event", "Next label right", "CPU-seconds to fit"]):
        print(f"\n| {title} | {' | '.join(GRAPHICAL)} |\n|-|{'-:|' * len(GRAPHICAL)}")
        for name, row in results.items():
            print(f"| {name} | {' | '.join(figures[index] for figures in row)} |")


if __name__ == "__main__" and DATA:
    main()
