"""Writes a store and models in today's formats: `python -m tests.formats.write FOLDER`.

The folder keeps its events too, so that no change to a generator can outdate it.
"""

import json
import sys
from contextlib import closing
from pathlib import Path

import polars as pl

from foreshock.basics.durations import SECOND
from foreshock.connectors.mutes import write_mute
from foreshock.domain.coded import CodedEvents
from foreshock.domain.mutes import Mute
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.registry import MODELS, model_class
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.runners.embedded.pipeline import Pipeline
from foreshock.streams.runners.kafka import journal
from foreshock.streams.store.model_folders import save_model
from foreshock.streams.training.logs import build_log
from foreshock.streams.training.scheduling import finite_schedule
from tests.logs import chain_events
from tests.streaming import burst, fit_on, to_table, without

RISK = {"target": "fire", "horizon": "10m"}
SETTINGS = make_settings(snapshot_every="1h", forecast_every="20m", risk_every="1h", **RISK)
PAUSE, END = 6_010 * SECOND, 9_000 * SECOND
MUTE = Mute("0badcafe", 0, 600 * SECOND, "unit-3", every=3_600 * SECOND)
SMALL = {"epochs": "2", "width": "8", "layers": "1"}


def open_pipeline(folder):
    return closing(Pipeline(folder, SETTINGS, finite_schedule(SETTINGS)))


def log_likelihood(fitted, events):
    return likelihood(fitted.model, build_log(CodedEvents.of(events), SETTINGS, False, fitted.model.basis)).per_event


def write(folder):
    """The checkpoint falls within a burst and a silence."""
    events = to_table([*without(chain_events(4, 9_000, seed=3), "unit-2", 3_000, 8_000), *burst("unit-1", 5_990)])
    (folder / "store").mkdir(parents=True)
    events.write_parquet(folder / "events.parquet")
    with open_pipeline(folder / "store") as pipeline:
        pipeline.registry.start_with(fit_on(chain_events(6, 20_000), **RISK), "given")
        write_mute(pipeline.store, MUTE)
        pipeline.follow_store()
        for part in events.filter(events["time"] < PAUSE).iter_slices(40):
            pipeline.apply(EventBatch(CodedEvents.of(part), False), Watermark(part["time"][-1]))
        pipeline.checkpoint()
    span = journal.Span("events:0", 0, events.height, PAUSE, 0, stalled=False, rejected=0)
    placed = events.with_columns(span=pl.lit(0, pl.Int32), offset=pl.int_range(events.height))
    (folder / "journal-block").write_bytes(
        *journal.encode_block(journal.Block(journal.Placed.of(placed), [span], {"events": 1}, False, 0))
    )
    (folder / "journal-order").write_bytes(journal.encode_control(journal.Control(1, "0123", (MUTE,), False)))
    scores = {}
    for name in MODELS.keys() - {"auto"}:
        tuning = [f"{option}={value}" for option, value in SMALL.items() if option in model_class(name).tunable]
        fitted = fit_on(chain_events(4, 5_000), name, model_option=tuning)
        save_model(fitted, folder / "models" / name)
        scores[name] = log_likelihood(fitted, events)
    (folder / "log-likelihoods.json").write_text(json.dumps(scores, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
