import json
import signal
import subprocess
import sys

import polars as pl
import pytest

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.mutes import write_mute
from foreshock.connectors.store import Store
from foreshock.domain.frames import SCHEMAS
from foreshock.domain.mutes import Mute
from foreshock.streams.store.model_folders import load_model, save_model
from tests.commands import FORESHOCK, command, summary, written
from tests.logs import chain_events
from tests.programs import eventually
from tests.streaming import chain_model, eventful, write_log


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.csv", eventful())


@pytest.fixture
def model(tmp_path):
    save_model(chain_model(), tmp_path / "model")
    return tmp_path / "model"


def test_the_demo_catches_what_it_planted_and_says_that_it_is_simulated(tmp_path):
    printed = command("demo", "--out", tmp_path / "demo")
    assert any(f"Caught {caught} of 9 planted incidents" in printed for caught in (8, 9))
    assert "situation, after" in printed
    assert "simulated" in (tmp_path / "demo" / "report.html").read_text(encoding="utf-8")
    assert written(tmp_path / "demo", "risks")


def test_a_log_with_no_options_gives_alerts_forecasts_and_a_summary(log, tmp_path):
    with log.open("a") as file:
        file.write("unit-1,tick,soon\n")
    printed, counted = command("run", log, "--out", tmp_path / "out"), summary(tmp_path / "out")
    assert f"Read {len(eventful()):,} events: 12 keys, 4 labels." in printed
    assert (counted["events"], counted["rejected"], len(counted["models"])) == (len(eventful()), 1, 1)
    assert [row["raw"] for row in written(tmp_path / "out", "rejected")] == ["unit-1,tick,soon"]
    assert "soon" in (report := (tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert "unit-1,tick,soon" not in report
    assert counted["alerts"] == sum(alert["status"] == "firing" for alert in written(tmp_path / "out", "alerts")) > 0
    assert min(row["t"] for row in written(tmp_path / "out", "forecasts")) >= eventful()[len(eventful()) * 3 // 10][2]


@pytest.mark.parametrize("option", [("--batch-size", 50), ("--shards", 3)])
def test_batches_and_shards_change_no_record_of_a_frozen_model(log, model, tmp_path, option):
    for name, extra in [("plain", ()), ("other", option)]:
        command("run", log, "--out", tmp_path / name, "--model", model, "--half-life", "never", *extra)
    for name in ("alerts", "forecasts"):
        assert written(tmp_path / "other", name) == written(tmp_path / "plain", name) != []


def test_records_are_copied_to_parquet_even_after_the_run(log, model, tmp_path):
    out = tmp_path / "run [1]"
    for more in (), ("--parquet",):
        command("run", log, "--out", out, "--model", model, *more)
    for kind, schema in SCHEMAS.items():
        found, records = pl.read_parquet(out / f"{kind}.parquet", glob=False), written(out, kind)
        assert found.schema == schema | {"datetime": pl.Datetime("ns", "UTC")}
        assert found.select(list(records[0]) if records else pl.all()).to_dicts() == records
    assert written(out, "alerts") and not written(out, "risks")


def test_a_mute_keeps_its_time_out_of_the_first_model(tmp_path):
    flood = [(f"unit-{n % 12}", "fire", 2_000 + n / 4) for n in range(4_000)]
    log, out = write_log(tmp_path / "log.csv", [*chain_events(), *flood]), tmp_path / "out"
    write_mute(Store(out), Mute("id", 1_999 * SECOND, 1_002 * SECOND))
    command("run", log, "--out", out, "--model", "poisson", "--warmup", "10000s")
    basis = load_model(next((out / "models").iterdir())).model.basis
    fires = sum(label == "fire" and t < 10_000 and not 1_999 <= t < 3_001 for _, label, t in chain_events())
    assert basis.counts[basis.names.index("fire")] == pytest.approx(fires, abs=3)


def test_a_step_that_outlasts_the_grace_is_cut_short():
    script = """
import hashlib
from foreshock.cli import signals
signals.GRACE_SECONDS = 0.2
with signals.stop_requests():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**30)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert (process.wait(30), b"the same command resumes" in process.stderr.read()) == (1, True)


def test_snapshots_are_files_that_evaluate_accepts(log, model, tmp_path):
    command("run", log, "--out", tmp_path / "out", "--model", model, "--snapshot-every", "1h")
    from_snapshots = command("evaluate", model, tmp_path / "out" / "snapshots", "--json")
    assert json.loads(from_snapshots) == json.loads(command("evaluate", model, log, "--json"))


def test_a_finished_job_is_left_alone_and_another_is_refused(log, model, tmp_path):
    job = "run", log, "--out", tmp_path / "out", "--model", model
    first, alerts = command(*job), written(tmp_path / "out", "alerts")
    assert command(*job) == command(*job, "--batch-size", 7) == first
    with pytest.raises(InputError, match=r"other options \(--key-ttl\)"):
        command(*job, "--key-ttl", "1h")
    write_log(log, eventful(seed=3))
    with pytest.raises(InputError, match="other input"):
        command(*job)
    assert written(tmp_path / "out", "alerts") == alerts


def test_a_run_that_is_stopped_and_then_killed_resumes_to_the_same_files(model, tmp_path):
    swap = {"tick": "spark", "spark": "tick"}
    events = [(key, swap.get(label, label) if t > 70_000 else label, t) for key, label, t in chain_events(20, 120_000)]
    options = "--model", model, "--retrain-every", "10h", "--forecast-every", "event", "--batch-size", 300
    job = "run", write_log(tmp_path / "log.csv", events), *options, "--checkpoint-every", "100ms", "--out"
    command(*job, tmp_path / "whole")
    whole, broken = (tmp_path / name / "forecasts.jsonl" for name in ("whole", "broken"))
    for share, stop, status in [(0.2, signal.SIGTERM, 1), (0.5, signal.SIGKILL, -signal.SIGKILL)]:
        with subprocess.Popen([*FORESHOCK, *map(str, job), broken.parent]) as process:
            eventually(lambda share=share: broken.stat().st_size > share * whole.stat().st_size, seconds=300)
            process.send_signal(stop)
        assert process.returncode == status
    command(*job, broken.parent)
    assert len(summary(whole.parent)["models"]) > 1
    assert (summary(broken.parent), broken.read_bytes()) == (summary(whole.parent), whole.read_bytes())
    assert written(broken.parent, "alerts") == written(whole.parent, "alerts")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "pgme"), "did you mean pgem"),
        (("--warmup", "100%"), "not a share below 100%"),
        (("--warmup", "90d"), "leaves nothing to stream"),
        (("--warmup", "10s"), "too few events"),
        (("--false-alarms", "lots"), "--false-alarms: 'lots' is neither"),
        (("--key-ttl", "5"), "--key-ttl: '5' is not a duration"),
        (("--label", "code"), "key.*label.*time"),
    ],
)
def test_a_wrong_option_is_named_and_the_folder_stays_usable(log, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        command("run", log, "--out", tmp_path / "out", *options)
    assert "Report" in command("run", log, "--out", tmp_path / "out", "--model", "poisson")


def test_a_wrong_file_gives_one_line_and_status_2(tmp_path):
    done = subprocess.run([*FORESHOCK, "run", "absent.csv", "--out", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "absent.csv" in done.stderr


def test_a_run_with_a_saved_model_imports_no_library_that_it_does_without(log, model, tmp_path):
    command("run", log, "--model", model, "--out", tmp_path / "compiling")
    script = "import sys, foreshock.cli.app as cli; cli.app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    arguments = "run", log, "--model", model, "--out", tmp_path / "out"
    imported = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    unused = {"aiohttp", "fastexcel", "google.protobuf", "lightgbm", "networkx", "scipy.optimize", "torch"}
    assert not unused & set(imported)


def test_a_run_says_what_its_budget_comes_to_and_what_it_spent(log, model, tmp_path):
    printed = command("run", log, "--out", tmp_path, "--model", model, "--false-alarms", "48/d")
    budget = summary(tmp_path)["budget"]
    assert budget["allowed"] == pytest.approx(48 * eventful()[-1][2] / 86_400, rel=0.2)
    assert f"Budget: 48 pages a day, so {budget['allowed']:.2g} in this run. Spent {budget['budgeted']}" in printed
