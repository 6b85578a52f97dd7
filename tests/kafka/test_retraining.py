import polars as pl
import pytest

from foreshock.connectors.store import Store
from foreshock.streams.store.registry import Registry
from tests.kafka.story import Story, by_id, counted
from tests.logs import chain_events
from tests.services import wait_for
from tests.streaming import chain_model

pytestmark = pytest.mark.kafka


def test_drift_leads_to_a_swap_while_a_worker_is_killed_and_nothing_is_lost(site):
    swap = {"tick": "spark", "spark": "tick"}
    events = [(key, swap.get(label, label), 60_000 + t) for key, label, t in chain_events(20, 80_000, seed=7)]
    story = Story(site, events=events, options=("--false-alarms", "0.00001"))
    retraining = "--retrain-every", "2d", "--snapshot-every", "1h"
    doomed, survivor = story.worker(*retraining), story.worker(*retraining)
    doomed.reaches("shards", 1)
    story.tell(120_000)
    story.wait(doomed, survivor)
    trainer = site.start("trainer", "--model", "pgem", "--false-alarms", "0.00001", *retraining)
    wait_for(lambda: trainer.metric("training") + trainer.metric("trainings_total") > 0, trainer)
    doomed.kill()
    story.tell(125_000)
    trainer.reaches("trainings_total", 1, outcome="promoted")
    trainer.stop()
    serving = Registry(Store(site.store)).serving()
    survivor.reaches("shards", 2)
    survivor.reaches("model_info", 1, version=serving.version)
    story.tell()
    story.wait(survivor)
    survivor.stop()

    assert (serving.reason, counted(site)) == ("drift", (len(events), 0))
    # Waiting showed that no forecast is missing. Each key goes from the old model to the new one, once.
    forecasts = pl.DataFrame(list(by_id(site.published("forecasts")).values())).sort("t")
    served = forecasts.group_by("key").agg(pl.col("model").rle().struct.field("value"))
    assert served["value"].to_list() == [[chain_model().version, serving.version]] * 20
    archived = pl.read_parquet(site.store / "snapshots" / "*.parquet")
    assert archived.height == archived.n_unique() > 0.9 * len(events)
