import gzip
import io
import tempfile
import unicodedata
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock.basics.durations import FOREVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.reading import open_log, spool, write_events
from foreshock.connectors.reading.formats import lines
from foreshock.domain.events import EVENTS
from foreshock.settings import load_settings, make_settings


def table(times):
    return "key,label,time\n" + "".join(f"m,{row},{time}\n" for row, time in enumerate(times))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(times=st.lists(st.integers(0, 9), min_size=1, max_size=60), ordered=st.booleans(), step=st.integers(1, 9))
def test_the_log_is_sorted_with_ties_in_row_order(tmp_path_factory, times, ordered, step):
    times = sorted(times) if ordered else times
    path = tmp_path_factory.getbasetemp() / "sorted.csv"
    path.write_text(table(times))
    expected = sorted((("m", str(row), time * SECOND) for row, time in enumerate(times)), key=lambda event: event[2])
    with (
        patch.object(lines, "STRETCH", 60),
        patch.multiple(spool, BLOCK_ROWS=3, RUN_BLOCKS=4, _KEPT_IN_MEMORY=200),
        open_log([str(path)], make_settings()) as log,
    ):
        assert [row for start in range(0, log.count, step) for row in log.slice(start, step).rows()] == expected
        assert log.slice(log.count, 5).schema == EVENTS
        assert [log.position(t * SECOND) for t in range(-1, 11)] == [sum(x < t for x in times) for t in range(-1, 11)]


def test_what_waits_on_disk_has_no_name_to_be_left_behind(tmp_path, monkeypatch):
    (tmp_path / "log.csv").write_text(table(range(150_000)))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(spool, "_KEPT_IN_MEMORY", 0)
    with open_log([str(tmp_path / "log.csv")], make_settings()) as log:
        assert log.slice(149_999, 1).rows() == [("m", "149999", 149_999 * SECOND)]
        assert not list(scratch.iterdir())


def test_three_tables_make_one_log(tmp_path):
    (tmp_path / "errors.csv").write_text("machine;code;part;at\n7;E1;fan;1970-01-02 01:00\n")
    (tmp_path / "failures.jsonl").write_text('{"machine": 7, "part": "fan", "at": "03/01/1970"}\n')
    (tmp_path / "repairs.csv").write_text("unit,at\n7,1970-01-04 01:00\n")
    (tmp_path / "foreshock.toml").write_text("""
        key = "machine"
        time = "at"
        timezone = "Europe/Berlin"
        mapping = [
            { match = "errors*", label = ["part", "code"] },
            { match = "*.jsonl", label = "part", label-prefix = "failed ", time_format = "%d/%m/%Y", timezone = "UTC" },
            { match = "repairs.csv", key = "unit", label = "", label_prefix = "repair" },
        ]
    """)
    sources = [str(tmp_path / name) for name in ("repairs.csv", "*.jsonl", "*.csv")]
    with open_log(sources, load_settings(tmp_path / "foreshock.toml")) as log:
        labels = ["fan:E1", "failed fan", "repair"]
        assert log.slice(0, 9).rows() == [("7", label, day * 86400 * SECOND) for day, label in enumerate(labels, 1)]


def test_files_on_different_clocks_are_refused(read_files, tmp_path):
    (tmp_path / "a.csv").write_text(table([5]))
    (tmp_path / "b.csv").write_text(table([1700000000]))
    with pytest.raises(InputError, match=r"a\.csv are seconds on the log's own clock.*b\.csv are seconds since 1970"):
        read_files(tmp_path / "*.csv")


def test_an_empty_file_among_others_is_skipped_aloud(read_files, tmp_path):
    (tmp_path / "a [1].csv").write_text(table([5]))
    (tmp_path / "b.csv").touch()
    log = read_files(tmp_path / "a [1].csv", tmp_path / "b.csv", mapping=[{"match": "c.csv"}])
    assert len(log.events) == 1 and "Skipped as empty" in log.notes and "'c.csv' matches no file" in log.notes


@pytest.mark.parametrize(("name", "cause"), [("none.csv", "no such file"), ("*.csv", "no such"), ("", "no Parquet")])
def test_sources_that_name_nothing(read_files, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_files(tmp_path / name)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(read_files, tmp_path, monkeypatch, suffix, pack):
    events = [("m", "a", 5 * SECOND)]
    write_events(path := tmp_path / f"log.{suffix}", pl.DataFrame(events, EVENTS, orient="row"), dated=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(pack(path.read_bytes()))))
    assert read_files("-").events == events


def test_too_many_rejected_rows_stop_the_job(read, read_files, tmp_path):
    assert len(read(table([*range(95), *["soon"] * 5])).rejected) == 5
    with pytest.raises(InputError, match=r"(?s)6 of 100 rows.*--max-rejected.*6 like .*row 96: the time 'soon'"):
        read(table([*range(94), *["soon"] * 6]))
    (tmp_path / "large.csv").write_text(table(range(1000)))
    (tmp_path / "small.csv").write_text(table(["soon", "later"]))
    with pytest.raises(InputError, match=r"(?s)2 of 2 rows.*small\.csv"):
        read_files(tmp_path / "*.csv")


def test_the_fingerprint_follows_content_and_reading(read):
    first = read(table([1, 2])).fingerprint
    assert read(table([1, 2]), "other.csv", seed=1).fingerprint == first
    assert first not in (read(table([1, 3])).fingerprint, read(table([1, 2]), time_unit="h").fingerprint)


@pytest.mark.parametrize("option", [{"timezone": "Mars/Olympus"}, {"timezone": "../x"}, {"encoding": "hex"}])
def test_wrong_options_are_named(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))}"):
        make_settings(**option)


_names = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r"), max_size=5).map(
    lambda text: unicodedata.normalize("NFC", f"<{text}>")
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(data=st.data(), dated=st.booleans(), suffix=st.sampled_from(["csv", "jsonl", "parquet"]))
def test_written_events_read_back_exactly(read_files, tmp_path_factory, data, dated, suffix):
    times = st.integers(1 - FOREVER, FOREVER - 1) if dated else st.integers(-(10**17), 10**17)
    events = sorted(data.draw(st.lists(st.tuples(_names, _names, times), min_size=1, max_size=5)), key=lambda e: e[2])
    path = tmp_path_factory.getbasetemp() / f"written.{suffix}"
    write_events(path, pl.DataFrame(events, EVENTS, orient="row"), dated)
    log = read_files(path)
    assert (log.events, log.clock.dated) == (events, dated)
