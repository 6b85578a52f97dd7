"""What each released format stored still opens whole. The folders are never rewritten."""

import gzip
import json
import os
import shutil
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from foreshock.basics.declared import restore
from foreshock.basics.durations import DAY, FOREVER, HOUR, MINUTE
from foreshock.basics.progress import SILENT
from foreshock.connectors import checkpoints
from foreshock.connectors.mutes import read_mutes, write_mute
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.coded import CONTEXT, ELSEWHERE, OWN, CodedEvents
from foreshock.domain.fleet import NO_FLEET
from foreshock.migrations import alerting, upgrade
from foreshock.models.contract import Parts
from foreshock.settings import make_settings
from foreshock.streams.alerting.calibration import EDGES
from foreshock.streams.engine.fleet_stage import NO_CHANGES, Setup
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.runners.embedded.intake import Intake
from foreshock.streams.runners.kafka import journal
from foreshock.streams.runners.kafka.reports import decode_report
from foreshock.streams.state.fleet_index import index_of
from foreshock.streams.store.model_folders import load_model
from foreshock.streams.volumes.profile import ALL, VolumeProfile
from foreshock.streams.volumes.volumes import Volumes
from tests.commands import written
from tests.formats.write import END, MUTE, PAUSE, log_likelihood, open_pipeline
from tests.rotation import append

FORMATS = sorted((Path(__file__).parent / "formats").glob("[0-9]*"))
SECOND_STORE = Path(__file__).parent / "formats" / "2" / "store"
MODELS = sorted(model for folder in FORMATS for model in (folder / "models").iterdir())


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.mark.parametrize("model", MODELS, ids=lambda model: f"{model.parent.parent.name}-{model.name}")
def test_a_stored_model_scores_as_it_did(model):
    folder = model.parent.parent
    expected = json.loads((folder / "log-likelihoods.json").read_text())[model.name]
    assert log_likelihood(load_model(model), pl.read_parquet(folder / "events.parquet")) == pytest.approx(expected)


def test_stored_snapshots_hold_their_events(folder):
    snapshots = Snapshots(Store(folder / "store"))
    stored = pl.concat(map(snapshots.events, snapshots.manifests()))
    assert stored.height > 50
    assert stored.equals(pl.read_parquet(folder / "events.parquet").head(stored.height))


def test_stored_journal_records_open(folder):
    block, order = (journal.decode((folder / name).read_bytes(), name) for name in ("journal-block", "journal-order"))
    assert block.events.coded.table().select("key", "label", "time").equals(pl.read_parquet(folder / "events.parquet"))
    assert (block.spans[0].watermark, order.mutes) == (PAUSE, (MUTE,))


def test_a_stored_checkpoint_resumes_with_its_keys_mutes_and_open_incidents(folder, tmp_path):
    events, store = pl.read_parquet(folder / "events.parquet"), shutil.copytree(folder / "store", tmp_path / "store")
    before = {name: len(written(store, name)) for name in ("alerts", "forecasts", "risks")}
    with open_pipeline(store) as pipeline:
        pipeline.apply(EventBatch(CodedEvents.of(events.filter(events["time"] >= PAUSE)), False), Watermark(END))
        assert [mute.key for mute in pipeline.shards[0].processor.mutes] == ["unit-3"]
        assert (pipeline.summary()["events"], pipeline.summary()["keys"]) == (events.height, 4)
    assert all(len(written(store, name)) > count for name, count in before.items())
    fired, later = written(store, "alerts")[: before["alerts"]], written(store, "alerts")[before["alerts"] :]
    continued = {alert["kind"] for alert in later if alert["incident"] in {earlier["incident"] for earlier in fired}}
    assert continued >= {"burst", "silence"}


def test_the_kinds_that_labels_used_to_spell_become_a_column():
    labels = ["down", "down on a linked key ", "down  "]
    events = upgrade("journal", {"events": pl.DataFrame({"label": labels})}, 2, "a block")["events"]
    assert events.rows() == [("down", OWN), ("down", CONTEXT), ("down", ELSEWHERE)]


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("folder", FORMATS[:2], ids=lambda folder: folder.name)
def test_a_followed_file_resumes_at_its_place(folder, tmp_path, rotated):
    """The place is what both releases noted after these two rows."""
    (log := tmp_path / "log.csv").write_text("key,label,time\nunit-0,tick,1.5\nunit-1,tick,2.5\n")
    place = {"offset": 47, "line": 4, "mark": "8d70faa68a25a017", "has_rows": True, "skipping": False}
    table = {"separator": ",", "columns": ["key", "label", "time"], "header_lines": 1, "description": "a table"}
    file = {"place": place | {"inode": log.stat().st_ino}, "clock": {"dated": False}, "format": table, "latest": None}
    stored = next((folder / "store" / "checkpoints" / "run").iterdir()).read_bytes()
    with mock.patch.object(checkpoints, "upgrade", lambda kind, content, *_: content):
        old = checkpoints.decode("checkpoint", stored, "") | {"place": {"file": file, "mark": [7, 1, 9, 9, 0]}}

    (older := tmp_path / "log.csv.2").write_text("key,label,time\nunit-0,history,0.5\n")
    os.utime(older, (0, 0))
    append(log, "unit-0,before,3\nbroken\n")
    if rotated:
        (tmp_path / "log.csv.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()
    append(log, "unit-0,after,4\n")
    with closing(Intake([str(log)], tmp_path, make_settings(follow=True), SILENT)) as intake:
        restore(intake, upgrade("checkpoint", old, int(folder.name), "")["place"])
        assert (intake.mark.watermark, intake.dated) == (7, False)
        decoded = intake.read()
    assert (sorted(decoded.events["label"]), decoded.rejected["position"].to_list()) == (["after", "before"], [5])


def test_pages_from_before_the_upgrade_resolve_after_it(tmp_path):
    events = pl.read_parquet(SECOND_STORE.parent / "events.parquet")
    before, store = written(SECOND_STORE, "situations"), shutil.copytree(SECOND_STORE, tmp_path / "store")
    with open_pipeline(store) as pipeline:
        pipeline.apply(EventBatch(CodedEvents.of(events.filter(events["time"] >= PAUSE)), False), Watermark(END))
    records = written(store, "situations")
    assert len({record["id"] for record in records}) == len(records)
    for paged in (record for record in before if record["kinds"] in (["burst"], ["silence"])):
        later = [record["status"] for record in records[len(before) :] if record["situation"] == paged["situation"]]
        assert later[-1] == "resolved" and "firing" not in later
    assert {"burst", "silence"} <= {kind for record in before for kind in record["kinds"]}


def test_a_drop_of_the_former_series_ends_at_the_upgrade():
    drop = {"kind": "drop", "row": -1, "score": 7.0, "opened": 0, "until": FOREVER}
    (ending,) = alerting.incidents({"open": [drop], "muted": 0}, PAUSE)["incidents"]["unresolved"]
    assert (ending["until"], ending["fewer"], ending["threshold"]) == (PAUSE, True, 7.0)


def test_former_peaks_start_the_calibration_and_the_former_default_budget_is_todays():
    (folder,) = (SECOND_STORE / "models").iterdir()
    fitted, stored = load_model(folder), safetensors.numpy.load_file(folder / "weights.safetensors")
    assert (fitted.version, fitted.budget, fitted.lessons["keys"].pace.events) == (folder.name, None, 316)
    nats, counts = stored["peaks/silence"] * np.log(10), fitted.lessons["keys"].peaks["silence"]
    assert counts.sum() == (nats >= EDGES[0]).sum() > 0
    assert EDGES[counts.nonzero()[0][-1]] == pytest.approx(nats.max(), rel=0.03)


@pytest.mark.parametrize("weekend", [1, 0.1])
def test_a_former_models_nights_and_weekends_stay_usual(weekend):
    (folder,) = (SECOND_STORE / "models").iterdir()
    content, width = json.loads((folder / "model.json").read_text()), 10 * MINUTE
    hours = np.arange(336) / 2
    shape = np.where((hours % 24 >= 8) & (hours % 24 < 18), np.where(hours < 120, 1, weekend), 0.1)
    content["origin"] |= {"since": 0, "until": 14 * DAY, "events": int(14 * DAY / width * 200 * shape.mean())}
    content["volumes"]["width"], content["arrays"] = width, safetensors.numpy.load_file(folder / "weights.safetensors")
    content["arrays"] |= {"volumes/cycles": shape[None] / shape.mean(), "volumes/variances": np.ones((1, 5, 4, 2))}
    arrays = upgrade("model", content, 2, "a model")["arrays"]
    stored = {name.removeprefix("volumes/"): array for name, array in arrays.items() if name.startswith("volumes/")}
    (volumes := Volumes()).serve(VolumeProfile.from_parts(Parts(content["volumes"], stored)), index_of(NO_FLEET), True)
    buckets = np.arange(14 * DAY // width, 23 * DAY // width)
    counts = np.random.default_rng(0).poisson(200 * shape[volumes.profile.slots(buckets)])
    counts[outage := (22 * DAY + 12 * HOUR) // width - buckets[0]] //= 3
    volumes.add(np.c_[buckets, np.full(len(buckets), 2 * ALL), counts])
    (found,) = (stretch.deviations for stretch in volumes.advance((buckets[outage] + 1) * width + 1, 10**6))
    assert found.times[found.statistics > 12].tolist() == [(buckets[outage] + 1) * width]
    assert volumes.profile.longest_cycle == (DAY if weekend == 1 else 7 * DAY)


def test_reports_of_format_2_are_read():
    def message(kind, table):
        head = json.dumps([2, 1, [5, 0, 0], 70, Setup().to_json(), kind]).encode()
        return decode_report(head + b"\n" + table.write_ipc_stream(None).getvalue(), "a report")[1]

    texts = dict.fromkeys(["status", "incident", "key", "kind", "label", "group", "severity", "message"], "silence")
    old = pl.DataFrame(texts | {"key_hash": np.array([3], np.uint64), "time": [60], "onset": [50]})
    changes = message("changes", old).changes
    assert changes.schema == NO_CHANGES.schema and changes[old.columns].equals(old)
    assert changes.select("fewer", "asked").row(0) == (True, False)
    counted = message("counts", pl.DataFrame({"bucket": 1, "cell": 2, "count": 3}))
    assert (counted.watermark, len(counted.counts)) == (70, 0)


@pytest.mark.parametrize(("stored", "below"), [(5.0, 4.0), (250.0, 9.0)])
def test_a_former_dismissal_keeps_its_incidents_score_within_reason(tmp_path, stored, below):
    (store := Store(tmp_path)).write(
        "mutes/a.json", json.dumps({"id": "a", "start": 0, "length": 0, "below": stored}).encode()
    )
    (mute,) = read_mutes(store)
    write_mute(store, mute)
    assert (mute.below, read_mutes(store)) == (below, (mute,))
