import bz2
import csv
import gzip
import io
import lzma
import re
from itertools import product
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock.basics.errors import InputError
from foreshock.connectors.reading import limits
from foreshock.connectors.reading.formats import lines
from foreshock.connectors.reading.formats.delimited import is_plainly_quoted

CLEAN = "key,label,time\n007,NA,1\n7,Größe,2.5\nm 2,null,3\n"
EVENTS = [("007", "NA", 10**9), ("7", "Größe", 25 * 10**8), ("m 2", "null", 3 * 10**9)]
SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": 'Alarms; "plant 4, all\nTime,2024\n\n' + CLEAN,
    "header": CLEAN.replace("key,label,time", " KEY,Label ,TIME"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "quoted after a space": '"' + CLEAN.replace(",", '", "').replace("\n", '" \n"')[:-1],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    "other order": 'x,time,label,key\n5" disk,3,null,m 2\n,1,NA,007\n"a\nb",2.5,Größe,7\n',
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_exports_read_like_the_clean_file(read, name):
    log = read(SAVED_AS[name])
    assert (log.events, log.rejected) == (EVENTS, [])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_seen_from_the_content(read, pack):
    packed = pack(CLEAN.encode())
    assert read(packed).events == EVENTS
    with pytest.raises(InputError, match="damaged or cut short"):
        read(packed[:-12])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).events == EVENTS


@pytest.mark.parametrize("note", ["plain", '"two\nlines"'], ids=["in bulk", "record by record"])
def test_bad_rows_keep_their_line_number_reason_and_text(read, note):
    bad = ["1,a,disk full, again", "2,,b", "3,a,", "soon,a,b", "4,a", "5,a," + "x" * (limits.NAME_LENGTH + 1)]
    text = "\n".join(["Title", "time,key,label", *bad, "", f"6,a,{note}", "NaN,a,b"])
    log = read(text, max_rejected=1)
    assert len(log.events) == 1
    assert [row["raw"] for row in log.rejected[:5]] == bad[:5]
    causes = ["more fields", "key is missing", "label is missing", "'soon'", "label is missing", "limit", "'NaN'"]
    assert list(log.reasons) == [3, 4, 5, 6, 7, 8, text.count("\n") + 1]
    assert all(cause in reason for cause, reason in zip(causes, log.reasons.values(), strict=True))


@pytest.mark.parametrize("later", ["b", '"b"', '"b\nc"'])
def test_a_stray_quote_costs_one_row(read, later):
    log = read(f'key,label,time\nm,"open,1\nm,a,2\nm,{later},3\nm,d,4\n', max_rejected=1)
    assert [label for _, label, _ in log.events] == ["a", later.strip('"'), "d"]
    assert log.reasons == {2: "a quote is opened and never closed"}


def test_a_long_record_is_rejected_and_an_endless_one_refused(read):
    log = read(f"key,label,time,note\nm,a,1,{'x' * limits.RECORD_LENGTH}\nm,b,2,\n", max_rejected=1)
    assert log.reasons == {2: limits.RECORD_TOO_LONG} and len(log.events) == 1
    assert len(log.rejected[0]["raw"]) == limits.RAW_LENGTH
    bomb = gzip.compress(b"x" * 2**20) * 10_000
    with pytest.raises(InputError, match="longer than the limit"):
        read(bomb)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        ("key,label,time\n\n", "a header, but no rows"),
        ("Export\n\nalpha;beta;gamma\n1;2;3\n4;5;6\n", "--label and --time. The columns are: 'alpha', 'beta', 'gamma'"),
        ("key,label,label,time\nm,a,b,1\n", "several columns match 'label'"),
    ],
)
def test_files_that_cannot_be_read_say_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


_names = st.text(st.sampled_from('ab0 ,;|\t"\n=ß#\\'), min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    rows=st.lists(st.tuples(_names, _names, st.integers(-5, 5)), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    stretch=st.sampled_from([25, 60, 10_000]),
)
def test_whatever_a_csv_writer_writes_is_read_back(read, rows, delimiter, line_end, quoting, stretch):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
    writer.writerows([("key", "label", "time"), *rows])
    with patch.object(lines, "STRETCH", stretch):
        log = read(file.getvalue())
    assert log.events == [(key, label, time * 10**9) for key, label, time in sorted(rows, key=lambda row: row[2])]


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.text(st.sampled_from('a1,", \x00\ufeff'), max_size=9), max_size=6))
def test_no_good_row_is_lost_to_the_noise_after_it(read, noise):
    log = read("key,label,time\n" + "".join(f"m,good,{i}\n" for i in range(5)) + "\n".join(noise), max_rejected=1)
    assert sum(label == "good" for _, label, _ in log.events) == 5
    assert len(log.events) + len(log.rejected) <= 5 + len(noise)
    assert all(noise[row["position"] - 7] == row["raw"].split("\n")[0] for row in log.rejected)


def test_padding_is_no_part_of_a_name(read):
    assert read("key,label,time\n 7 \0\0,a b\0,1\n7,a b,1\n").events == [("7", "a b", 10**9)] * 2


def test_plain_quoting_is_told_from_any_other():
    plain = re.compile(r'(?:(?:"(?:[^"\n]|"")*"|[^"\n,]*)[,\n])*')
    for text in ("".join(signs) + "\n" for size in range(7) for signs in product('",\na', repeat=size)):
        assert is_plainly_quoted(text.encode(), ",") == bool(plain.fullmatch(text)), text
