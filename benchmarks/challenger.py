"""The neural challenger beside `auto` on every real public log, judged by the gate's own code, as a Markdown table.

python -m benchmarks.challenger [LOG...]

Both learn from the first three quarters of a log, and are judged on the rest. A log is cut to 50,000 events: to whole
keys where it has over 1,000, and otherwise to its first events.
"""

import numpy as np

from benchmarks.harness import DATA, chosen, cpu_seconds
from foreshock.connectors.reading import open_log
from foreshock.domain.coded import CodedEvents
from foreshock.models.derived.likelihood import likelihood
from foreshock.settings import make_settings
from foreshock.streams.training.fitting import train
from foreshock.streams.training.forecast_gate import judge_network
from foreshock.streams.training.network_challenge import learn_network
from foreshock.streams.training.window import Window

EVENTS, MANY_KEYS, LEARNED = 50_000, 1_000, 0.75
NEW_YORK, OWN_CLOCKS = {"timezone": "America/New_York"}, {"key_ends": "last-event"}
LOGS = {
    # The horizon of its counts, and options.
    "pcic_18v_wireless": ("6h", {}),
    "usgs_quakes_2018": ("3h", {}),
    "pcic_24v_microwave": ("1h", {}),
    "cern_converters": ("7d", {}),
    "hdfs_hosts": ("10m", {}),
    "hdfs_2pct": ("10m", {"ties": "ordered"}),
    "lanl_system20": ("1d", {}),
    "openstack": ("1m", {"message": "message"}),
    "nyc_flights": ("3h", NEW_YORK),
    "montco_911": ("6h", NEW_YORK),
    "sepsis": ("1d", {}),
    "gpu_cluster_faults": ("7d", {}),
    "titan_gpus": ("30d", {}),
    "alibaba_ssds": ("7d", {}),
    "stackoverflow": ("7d", OWN_CLOCKS),
    "taobao": (None, OWN_CLOCKS),
    "taxi": (None, OWN_CLOCKS),
    "lantern_memetracker": (None, OWN_CLOCKS),
}


def read(name, settings):
    with open_log([str(DATA / name / "events.csv.gz")], settings) as source:
        events, dated = CodedEvents.of(source.bare(source.slice(0, source.count))), source.clock.dated
    keys, counts = np.unique(events.key_hashes, return_counts=True)
    if len(keys) > MANY_KEYS:
        events = events.take(events.key_hashes <= keys[counts.cumsum() <= EVENTS][-1])
    events = events.take(slice(EVENTS)).compact()
    return Window(events, 1.0, int(events.times[-1]) + 1, dated, [], set())


def learned(window, cut, settings):
    """`auto` as `fit` makes it, the network, and the CPU-seconds of each."""
    early = window.before(cut)
    cost, fitted = cpu_seconds(lambda: train(early.log(settings, incidents=True), settings))
    further, network = cpu_seconds(lambda: learn_network(None, fitted, early.as_seen_by(fitted, settings), settings))
    return fitted, network, cost, further


def row(name, **others):
    horizon, options = LOGS[name]
    settings = make_settings(count_over=[horizon] if horizon else [], **options, **others)
    window = read(name, settings)
    cut = int(window.events.times[int(LEARNED * len(window.events))])
    fitted, network, *costs = learned(window, cut, settings)
    window = window.as_seen_by(fitted, settings)
    late = window.log(settings, fitted.model.basis, incidents=True).since(cut - 1)
    verdict = judge_network(fitted, network, window, cut, settings)
    losses = {loss.of.split()[0]: loss for loss in verdict.losses}

    def cell(of, show):
        if (loss := losses.get(of)) is None:
            return ""
        return f"**{show(loss)}**" if loss.is_clear(0.01) else show(loss)

    def change(loss):
        return f"{-loss.gain:+.1%}"

    return (
        f"`{name}`",
        f"{len(window.events):,}",
        f"{verdict.forecasts:,}",
        " / ".join(f"{likelihood(model, late).per_event:.2f}" for model in (fitted.model, network)),
        cell("next", lambda loss: f"{1 - loss.model:.1%} / {1 - loss.network:.1%}"),
        cell("waits", change),
        cell("counts", lambda loss: f"{change(loss)} ({horizon})"),
        " / ".join(f"{cost:.0f}" for cost in costs),
        "`neural`" if verdict.passed(serving=False) else "`auto`",
    )


def main():
    titles = "Events", "Forecasts", "Log-likelihood", "Next label right", "Wait loss", "Count loss", "CPU-seconds"
    print(f"| Log | {' | '.join(titles)} | The gate chooses |\n|---|{'--:|' * len(titles)}---|")
    for name in chosen(LOGS):
        print(f"| {' | '.join(row(name))} |".replace("-", "\N{MINUS SIGN}"), flush=True)


if __name__ == "__main__" and DATA:
    main()
