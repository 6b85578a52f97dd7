from dataclasses import replace

import numpy as np
import polars as pl

from foreshock.basics.durations import NEVER
from foreshock.basics.hashing import hash_texts
from foreshock.streams.risk.causes import describe_causes
from foreshock.streams.risk.surroundings import FleetTargets, Surroundings
from foreshock.streams.state.fleet_index import index_of
from tests.streaming import fleet_of


def test_each_subject_is_told_only_for_the_keys_that_have_it():
    fleet = fleet_of(links=[("a", "c")], rack={"a": "1", "b": "1", "c": "2"})
    table = fleet.keys.with_columns(since=pl.Series([NEVER, 5, 7]))
    fleet = replace(fleet, keys=table, attributes=pl.DataFrame({"volts": ["12", None, "24"]}))
    keys, around = hash_texts(table["key"]), Surroundings(10, fleet.group_columns, True, True, {}, ["volts"])
    targets = FleetTargets(keys[:1], np.array([90]), index_of(fleet))
    assert around.subjects.shape == (4, len(around.kinds))
    told = [around.tell(subject, "fail", targets, keys, 100) for subject in range(4)]
    assert [[row for row in zip("abc", *each[:2], strict=True) if row[2] != NEVER] for each in told] == [
        [("b", "fail in rack=1", 90)],
        [("c", "fail on a linked key", 90)],
        [("a", "volts=12 in the key table", 100), ("c", "volts=24 in the key table", 100)],
        [("b", "entered service", 5), ("c", "entered service", 7)],
    ]


def test_what_the_key_table_says_has_no_age():
    assert describe_causes([("make=x in the key table", 0), ("leak", 0)]) == "make=x in the key table, leak just now"
