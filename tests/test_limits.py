import logging
import warnings

import numpy as np
import pytest
import torch

from foreshock.connectors.reading import limits, open_log
from foreshock.connectors.reading.formats import lines
from foreshock.errors import InputError
from foreshock.models.neural.devices import choose_device
from foreshock.settings import make_settings
from foreshock.streams.runners.watermarks import SourceProgress, WatermarkTracker


def test_the_share_of_rejected_rows_is_of_all_rows_even_if_they_come_first(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "STRETCH", 2**17)
    (path := tmp_path / "log.csv").write_text("label,time\n" + "a,x\n" * 40_000 + "a,1\n" * 1_000_000)
    with open_log([str(path)], make_settings()) as log:
        assert (log.count, log.rejected_count) == (1_000_000, 40_000)


def test_a_live_source_whose_clock_is_stuck_cannot_fill_memory(monkeypatch):
    monkeypatch.setattr(limits, "EVENTS_AT_AN_INSTANT", 100)
    tracker, passed = WatermarkTracker(make_settings(), SourceProgress()), []
    for _ in range(3):
        tracker.see(np.full(40, 10**12), 10**18)
        passed.append(tracker.mark.watermark > 10**12)
    assert passed == [False, False, True]


def test_a_gpu_that_cannot_be_used_is_reported_with_its_cause(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("the driver is too old", stacklevel=1))
    with caplog.at_level(logging.WARNING):
        assert choose_device("auto").type == "cpu"
    assert "the driver is too old" in caplog.text
    with pytest.raises(InputError, match="too old"):
        choose_device("cuda")
