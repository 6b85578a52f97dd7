"""The short cut must never read a message otherwise than the parser does."""

import pytest

from foreshock.connectors.reading.formats import json_objects, uniform_json

WANTED = ["host.id", "label", "time"]
SHAPES = [
    b'{"host":{"id":%s},"label":"a:","time":17}',
    b' { "Label" : "x", "more": [1.5, {"label": "no"}, %s], "host.id": 7, "time": "2024-01-01" }\n',
    b'{"label":"first","label":%s,"a\\"(b":null,"host":{"id":"h"},"time":1}',
]
VALUES = [
    *(b'"plain"', '"Größe ✓"'.encode(), b'""', b'"a\\nb"', b'"\\u00e9"', b'"\\ud800"', b'"\\x"', b'"\xff"', b'"a\tb"'),
    *(b"0", b"-0", b"007", b"-12", b"1.50", b"1e3", b"1.", b"9" * 30, b"true", b"null", b"NaN", b"[]", b"{}", b""),
    *(b'"a"}{"b"', b'1,"time":2', b'"a","time":"b"'),
]


@pytest.fixture
def read(monkeypatch):
    monkeypatch.setattr(uniform_json, "_SAMPLED", 1)

    def read(values, short_cut):
        monkeypatch.setattr(uniform_json, "_FEWEST", 0 if short_cut else 9)
        rows = json_objects.parse_objects(values, range(len(values)), WANTED, skip_blank=False)
        return {name: field.to_list() for name, field in rows.fields.items()}, rows.faults

    return read


@pytest.mark.parametrize("shape", SHAPES)
def test_it_agrees_with_the_parser(shape, read):
    for usual in b'"text"', b"5":
        for odd in [None, *(shape % value for value in VALUES)]:
            for values in [shape % usual, odd], [odd, shape % usual]:
                assert read(values, short_cut=True) == read(values, short_cut=False)


@pytest.mark.parametrize("shape", SHAPES)
def test_it_is_taken_for_objects_of_one_shape(shape, read, monkeypatch):
    monkeypatch.delattr(json_objects, "_with_all_digits")
    fields, faults = read([shape % b'"one"', shape % b'"two"'], short_cut=True)
    assert (list(fields), faults) == (WANTED, {})
