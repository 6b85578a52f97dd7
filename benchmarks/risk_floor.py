"""Failure risk beside the simplest rules on many small fleets, and its default threshold beside the best one.

python -m benchmarks.risk_floor [subsets|thresholds...]
"""

from typing import NamedTuple

import numpy as np
import polars as pl

import foreshock
from benchmarks.harness import DATA, chosen
from foreshock.basics.durations import FOREVER
from foreshock.basics.progress import SILENT
from foreshock.connectors.reading import open_log
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import Fleet
from foreshock.settings import make_settings
from foreshock.streams.risk.accuracy import average_precision
from foreshock.streams.risk.learning import learn, memory_at
from foreshock.streams.risk.moments import Moments, Past
from foreshock.streams.risk.questions import questions
from foreshock.streams.training.fleet_checks import fleet_of
from foreshock.streams.training.logs import build_log
from foreshock.streams.training.scheduling import warmup_end

DRAWS = 20


class Log(NamedTuple):
    name: str
    target: str
    horizon: str
    every: str
    warmup: str = "60%"
    groups: tuple[str, ...] = ()

    @property
    def path(self):
        return DATA / self.name / "events.csv.gz"

    @property
    def options(self):
        table = {"key_table": DATA / self.name / "keys.csv.gz", "group": self.groups} if self.groups else {}
        return {"target": self.target, "horizon": self.horizon, "risk_every": self.every, "warmup": self.warmup} | table


LOGS = [
    Log("titan_gpus", "fail_*", "90d", "30d", "2018-01-01", ("blade", "cabinet")),
    Log("alibaba_ssds", "fail_*", "14d", "7d", "2019-05-01", ("rack", "room")),
    Log("gpu_cluster_faults", "Hardware*", "7d", "1d"),
    Log("lanl_system20", "node.psu", "14d", "3d"),
    Log("pcic_24v_microwave", "5", "6h", "3h"),
    Log("pcic_18v_wireless", "10", "24h", "6h"),
    Log("usgs_quakes_2018", "M[45]*", "24h", "12h"),
]


def precisions(events, fleet, dated, settings, cut, end):
    """Ours, recency's and the past count's, for keys that have had an event. None without a target on either side."""
    (question,), every = questions(settings), settings.risk_interval
    early, whole = (
        Past.of(build_log(CodedEvents.of(events.filter(pl.col("time") <= t)), settings, dated, end=t), settings, fleet)
        for t in (cut - 1, end)
    )
    rounds = np.arange(cut // every + 1, (end - question.horizon) // every + 1) * every
    keys, times = (grid.ravel() for grid in np.meshgrid(np.arange(whole.log.sequences), rounds))
    heard, targets = ~whole.unheard(keys, times), question.marks(whole.log)
    keys, times = keys[heard], times[heard]
    followed = whole.waits(targets, keys, times) <= question.horizon
    if not (followed.any() and (estimator := learn(early, question, "UTC", 0))):
        return None
    memory = memory_at(whole, estimator.features, Moments(keys, times, np.ones(len(keys))), question)
    counts = whole.within(targets, keys, np.full(len(keys), -FOREVER), times)
    marked = np.flatnonzero(targets)
    latest = whole.log.times[marked[marked.searchsorted(whole.places(keys, times)) - 1]]
    rankings = estimator.chances(memory, times), np.where(counts > 0, latest - times, -np.inf), counts
    return [average_precision(followed, ranking) for ranking in rankings]


def subsets():
    """The interval is of the ratio to the rule that is better on average, over resamples of the draws."""
    for log in LOGS:
        settings, rng = make_settings(**log.options), np.random.default_rng(100)
        with open_log([str(log.path)], settings) as source:
            events, fleet = source.slice(0, source.count), fleet_of(source, settings, SILENT)
            span, dated = (warmup_end(source, settings.warmup), events["time"][-1]), source.clock.dated
        names = events["key"].unique().sort()
        for size in (size for size in (50, 500) if 2 * size <= len(names)):
            found = []
            while len(found) < DRAWS:
                some = pl.col("key").is_in(names.gather(rng.choice(len(names), size, replace=False)).implode())
                listed = fleet.keys.select(some).to_series()
                part = Fleet(fleet.keys.filter(listed), attributes=fleet.attributes.filter(listed))
                found += filter(None, [precisions(events.filter(some), part, dated, settings, *span)])
            means, resampled = np.mean(found, axis=0), rng.choice(found, (2_000, DRAWS)).mean(axis=1)
            rule = 1 + means[1:].argmax()
            low, high = np.quantile(resampled[:, 0] / resampled[:, rule], [0.025, 0.975])
            print(
                f"{log.name}, {DRAWS} draws of {size} keys: "
                + "average precision {:.3f}, recency {:.3f}, past count {:.3f}; ".format(*means)
                + f"{means[0] / means[rule]:.2f} times the better rule ({low:.2f} to {high:.2f})",
                flush=True,
            )


def thresholds():
    """F1 of the failures caught and the false call-outs, in a backtest that learns once."""
    for log in LOGS:
        found = foreshock.backtest(
            foreshock.read_events(log.path), **log.options, model="poisson", retrain_every="never"
        )
        (result,) = found.scores["results"]
        ours, *fixed = (
            2 * at["caught"] / (at["caught"] + at["false_callouts"] + result["failures"])
            for at in (result["foreshock"], *result["thresholds"])
        )
        print(f"{log.name}: F1 {ours:.3f} by default; {max(fixed):.3f} at the best fixed threshold", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in ((subsets, thresholds) if DATA else ())}
    for part in chosen(parts):
        parts[part]()
