"""Work is counted, not timed: what is done for each event, key or label is done in bulk, and no table is dense."""

import cProfile
import pstats
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.domain.coded import CodedEvents
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from tests.streaming import Both, play

USUAL = {"events": 30_000, "keys": 200, "labels": 10}
BATCHES = 5


def draw(events, keys, labels):
    """Every other event follows the one before it, on its key and within a minute."""
    rng, pairs = np.random.default_rng(0), events // 2
    owners, firsts = rng.integers(keys, size=pairs), 2 * rng.integers(labels // 2, size=pairs)
    times, lags = rng.integers(1_000 * pairs // keys * SECOND, size=pairs), rng.integers(1, 60 * SECOND, pairs)
    columns = {"key": np.r_[owners, owners], "label": np.r_[firsts, firsts + 1], "time": np.r_[times, times + lags]}
    return pl.DataFrame(columns).cast({"key": pl.String, "label": pl.String}).sort("time")


@cache
def work(**size):
    """The calls and the peak of memory that it takes to stream a log, in as many batches and epochs at any size."""
    learned, rest = (table := draw(**size))[: table.height // 3], table[table.height // 3 :]
    settings = make_settings(model="pcim", false_alarms="0.00001")  # Each alert does reach Python.
    fitted = train(build_log(CodedEvents.of(learned), settings, dated=False), settings)
    fitted = replace(fitted, scales=replace(fitted.scales, epoch=fitted.scales.memory))
    inputs = []
    for part in rest.iter_slices(rest.height // BATCHES):
        inputs += EventBatch(CodedEvents.of(part), dated=False), Watermark(part["time"][-1])
    play(Both(fitted), *inputs)  # Imports and compiles.
    stream = Both(fitted)
    tracemalloc.start()
    with cProfile.Profile() as profile:
        play(stream, *inputs)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return pstats.Stats(profile).total_calls, memory


@pytest.mark.parametrize("what, most_memory", [("events", 11), ("keys", 11), ("labels", 1.6)])
def test_ten_times_as_many_take_about_as_many_calls(what, most_memory):
    calls, memory = np.divide(work(**USUAL | {what: 10 * USUAL[what]}), work(**USUAL))
    assert calls < 2
    assert memory < most_memory
