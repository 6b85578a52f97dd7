import tracemalloc
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from foreshock.basics.declared import Rows
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.store import Store


@pytest.fixture
def saved(tmp_path):
    """Five were saved; gives those that were kept."""
    for position in range(5):
        Checkpoints(Store(tmp_path), "owner").save(position, {"position": position})
    return sorted((tmp_path / "checkpoints" / "owner").iterdir())


def load(tmp_path):
    return Checkpoints(Store(tmp_path), "owner").load()


def test_values_arrays_and_tables_come_back_exactly(tmp_path):
    array, table = np.arange(12).reshape(3, 4)[:, ::2], pl.DataFrame({"key": ["Größe", ""], "time": [1, 2**62]})
    Checkpoints(Store(tmp_path), "owner").save(1, {"deep": [{"array": array, "table": table}], "big": 2**64 - 1})
    tree = load(tmp_path)
    assert (tree["deep"][0]["array"].tolist(), tree["big"]) == (array.tolist(), 2**64 - 1)
    assert tree["deep"][0]["table"].equals(table)


def test_loading_takes_no_more_memory_than_the_file_and_its_arrays(tmp_path):
    checkpoints, state = Checkpoints(Store(tmp_path), "run"), np.arange(1_000_000)
    checkpoints.save(1, {"state": state})
    tracemalloc.start()
    checkpoints.load()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.1 * state.nbytes


def test_chosen_rows_are_saved_without_a_copy_of_them_all(tmp_path):
    table, rows = np.arange(8_000_000).reshape(-1, 8), np.arange(1_000_000)[::-1]
    tracemalloc.start()
    Checkpoints(Store(tmp_path), "owner").save(1, {"rows": Rows(table, rows)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 3
    assert np.array_equal(Checkpoints(Store(tmp_path), "owner").load()["rows"], table[::-1])


def test_a_few_are_kept_and_the_newest_is_loaded(tmp_path, saved):
    assert (len(saved), load(tmp_path)) == (3, {"position": 4})


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data[:-2] + b"77"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, saved, damage, caplog):
    saved[-1].write_bytes(damage(saved[-1].read_bytes()))
    assert load(tmp_path) == {"position": 3}
    assert saved[-1].name in caplog.text


def test_it_never_starts_afresh_because_all_are_damaged(tmp_path, saved):
    for path in saved:
        path.write_bytes(b"nothing")
    with pytest.raises(ForeshockError, match="every checkpoint"):
        load(tmp_path)


def test_a_newer_format_is_refused_and_not_taken_for_damage(tmp_path, saved, monkeypatch):
    monkeypatch.setattr("foreshock.migrations.FORMAT", 0)
    with pytest.raises(ForeshockError, match="upgrade Foreshock"):
        load(tmp_path)


def test_the_draft_that_a_kill_left_is_removed_by_the_next_owner(tmp_path, monkeypatch):
    checkpoints = Checkpoints(Store(tmp_path), "run")
    checkpoints.save(1, {"position": 1})
    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        for call in "os.fsync", "pathlib.Path.unlink":
            killed.setattr(call, Mock(side_effect=KeyboardInterrupt))
        checkpoints.save(2, {"position": 2})
    assert len(list(tmp_path.glob("checkpoints/run/*"))) == 2
    assert Checkpoints(Store(tmp_path), "run").load() == {"position": 1}
    assert len(list(tmp_path.glob("checkpoints/run/*"))) == 1
