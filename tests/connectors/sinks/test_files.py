import polars as pl
import pytest

from foreshock.basics.errors import ForeshockError
from foreshock.connectors.sinks.files import FileSink


def test_large_and_small_tables_are_in_order_once_flushed(tmp_path):
    sink, rows = FileSink(tmp_path, {}), pl.DataFrame({"n": range(60_000)})
    for start, end in (0, 20_000), (20_000, 20_001), (20_001, 40_000), (40_000, 60_000):
        sink.add("forecasts", rows[start:end])
    sink.flush()
    assert pl.read_ndjson(tmp_path / "forecasts.jsonl").equals(rows)
    sink.close()


def test_no_flush_passes_after_a_large_table_could_not_be_written(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    sink = FileSink(tmp_path, {})
    monkeypatch.setattr(pl.DataFrame, "write_ndjson", fail)
    sink.add("forecasts", pl.DataFrame({"n": range(20_000)}))
    for _ in range(2):
        with pytest.raises(ForeshockError, match=r"forecasts\.jsonl: No space left"):
            sink.flush()
    sink.close()
