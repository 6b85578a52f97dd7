"""Drives a processor over small logs."""

from functools import cache
from itertools import pairwise

import polars as pl

from foreshock.connectors.reading import write_events
from foreshock.durations import SECOND
from foreshock.events import EVENTS
from foreshock.records import merge
from foreshock.settings import make_settings
from foreshock.streams.engine.processor import Processor
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import build_log
from tests.logs import MILLISECOND, chain_events


def to_table(events):
    """From (key, label, seconds), in time order."""
    rows = [(key, label, round(seconds * 1000) * MILLISECOND) for key, label, seconds in events]
    return pl.DataFrame(rows, EVENTS, orient="row").sort("time", maintain_order=True)


def write_log(path, events):
    write_events(path, to_table(events), dated=False)
    return path


def fit_on(events, model="pgem", **options):
    settings = make_settings(model=model, **options)
    return train(build_log(to_table(events), settings, dated=False), settings)


@cache
def chain_model(model="pgem"):
    return fit_on(chain_events(keys=20, seconds=60_000, seed=1), model)


def serving(fitted=None, **options):
    processor = Processor(make_settings(**options))
    processor.activate(fitted or chain_model())
    return processor


def feed(processor, events, cuts=(), until=None):
    """The records from these events, given in pieces that begin at the positions `cuts`, up to `until` seconds."""
    table, parts = to_table(events), []
    for start, stop in pairwise([0, *sorted(cuts), table.height]):
        processor.add(table[start:stop])
        if stop < table.height:
            processor.advance(table["time"][stop])
        parts.append(processor.drain())
    processor.advance(table["time"][-1] + 1 if until is None else round(until * SECOND))
    return merge([*parts, processor.drain()])


def firing(records, **fields):
    return records.alerts.filter(status="firing", **fields)


def burst(key, start, label="tick", count=15):
    return [(key, label, start + 2 * index) for index in range(count)]


def without(events, key, start, end=float("inf")):
    return [event for event in events if not (event[0] == key and start < event[2] < end)]


def eventful(seed=2):
    """A chain log with an incident of each kind."""
    events = without(chain_events(seed=seed), "unit-2", 9_000, 14_000)
    return sorted([*events, *burst("unit-1", 6_000), ("unit-3", "panic", 7_000)], key=lambda event: event[2])
