import subprocess

import numba
import pytest

from foreshock.cli import compiling_ahead as module
from foreshock.cli.compiling_ahead import compiling_ahead, rehearse


@pytest.fixture
def started(monkeypatch):
    processes, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: processes.append(start(*a, **k)) or processes[-1])
    monkeypatch.setattr(module, "usable_cores", lambda: 2)
    monkeypatch.setattr(module, "usable_memory", lambda: 2**32)
    return processes


def compile_something():
    assert numba.njit(lambda value: value + 1)(1) == 2


def test_one_process_starts_at_the_first_compiling_and_ends_with_the_run(started):
    with compiling_ahead():
        assert not started
        compile_something()
        compile_something()
    compile_something()
    assert [process.returncode is not None for process in started] == [True]


@pytest.mark.parametrize(("limit", "value"), [("usable_cores", 1), ("usable_memory", 2**30)])
def test_none_starts_on_a_small_machine(started, monkeypatch, limit, value):
    monkeypatch.setattr(module, limit, lambda: value)
    with compiling_ahead():
        compile_something()
    assert not started


def test_the_rehearsal_reaches_forecasts_and_an_explained_alert():
    records = rehearse()
    assert records.forecasts.height > 1_000 and records.alerts.filter(kind="burst")["roots"].list.len().sum() > 0
