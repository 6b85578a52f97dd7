import logging
import warnings

import numpy as np
import pytest
import torch

from foreshock.basics.errors import InputError
from foreshock.basics.machine import cgroup_limits
from foreshock.connectors.reading import limits, open_log
from foreshock.connectors.reading.formats import lines
from foreshock.connectors.store import Store
from foreshock.models.neural.devices import choose_device
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Activation
from foreshock.streams.runners.watermarks import SourceProgress, WatermarkTracker
from foreshock.streams.state import key_states
from foreshock.streams.store.shard import Shard
from foreshock.streams.training.scheduling import finite_schedule
from tests.streaming import batches, chain_model, fit_on


def test_the_share_of_rejected_rows_is_of_all_rows_even_if_they_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "STRETCH", 2**17)
    (path := tmp_path / "log.csv").write_text("label,time\n" + "a,x\n" * 40_000 + "a,1\n" * 1_000_000)
    with open_log([str(path)], make_settings()) as log:
        assert (log.count, log.rejected_count) == (1_000_000, 40_000)


def test_a_live_source_whose_clock_is_stuck_cannot_fill_memory(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_AT_AN_INSTANT", 100)
    tracker, passed = WatermarkTracker(make_settings(), SourceProgress()), []
    for _ in range(3):
        tracker.see(np.full(40, 10**12), np.zeros(40, np.uint64), 10**18)
        passed.append(tracker.mark.watermark > 10**12)
    assert passed == [False, False, True]


def test_a_gpu_that_cannot_be_used_is_reported_with_its_cause(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("the driver is too old", stacklevel=1))
    with caplog.at_level(logging.WARNING):
        assert choose_device("auto").type == "cpu"
    assert "the driver is too old" in caplog.text
    with pytest.raises(InputError, match="too old"):
        choose_device("cuda")


def test_the_default_cap_on_keys_follows_the_memory_and_says_what_to_do(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(key_states, "usable_memory", lambda: 10_000_000)
    settings = make_settings()
    shard = Shard(settings, finite_schedule(settings), Store(tmp_path), 0, 1)
    list(shard.apply(Activation(chain_model()), *batches([(f"job-{n}", "tick", n) for n in range(5_000)])))
    counts = shard.processor.counts
    assert 1_000_000 < counts["live"] * shard.processor.states.columns.row_bytes <= 2_000_000
    assert (counts["live"] + counts["evicted"], caplog.text.count("--key-ttl")) == (5_000, 1)


def test_the_limits_of_a_control_group_and_of_those_above_it_are_found(tmp_path):
    files = {"a/b/memory.max": "max", "a/memory.max": "500", "memory/c/memory.limit_in_bytes": "700"}
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(limit + "\n")
    assert cgroup_limits("0::/a/b\n4:cpu,memory:/c\n3:pids:/a\n", tmp_path) == [500, 700]


def test_labels_that_look_like_free_text_are_refused_before_any_learning():
    with pytest.raises(InputError, match=r"25,000 labels are too many.*--message"):
        fit_on([(f"unit-{n % 9}", f"took {n} ms", n) for n in range(25_000)], "auto")
