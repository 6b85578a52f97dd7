"""`Monitor.forecast`."""

from datetime import timedelta
from functools import cache

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foreshock
from foreshock.basics.errors import InputError
from tests.logs import chain_events

EVENTS = chain_events(seconds=40_000)
A_KEY_AN_HOUR = len(EVENTS) / 12 / 40_000 * 3_600
SITES = pl.DataFrame({"key": [f"unit-{number}" for number in range(12)], "site": ["north"] * 4 + ["south"] * 8})


def read(events):
    return foreshock.read_events(pl.DataFrame(events, ["key", "label", "time"], orient="row"), time_unit="s")


@cache
def model():
    return foreshock.fit(read(EVENTS), "pgem")


def monitor(**options):
    return foreshock.Monitor(model(), read(EVENTS), key_table=SITES, group="site", **options)


def means(counts):
    return dict(counts.select("label", "mean").rows())


@pytest.mark.parametrize("options", [{}, {"count_over": "1h"}, {"count_over": "30m"}, {"count_over": "1m"}])
def test_it_answers_for_keys_groups_and_the_fleet_whatever_horizons_the_feed_follows(options):
    watching = monitor(**options)
    counts = watching.forecast(over=timedelta(hours=1))
    totals = dict(counts.filter(pl.col("label").is_null()).select("key", "mean").rows())
    assert len(totals) == 12 + 2 + 1 and counts.schema == watching.flush().counts.schema
    assert counts["t"].unique().to_list() == [pytest.approx(EVENTS[-1][2])]
    expected = {"unit-3": A_KEY_AN_HOUR, "site=south": 8 * A_KEY_AN_HOUR, "*": 12 * A_KEY_AN_HOUR}
    for key, mean in expected.items():
        assert [totals[key], means(watching.forecast(key, "1h"))[None]] == pytest.approx([mean, mean], rel=0.25)


def test_it_answers_for_now_and_not_for_the_last_event():
    watching = monitor(count_over="1h")
    watching.flush(until=80_000)
    counts = watching.forecast("unit-3")
    assert counts["t"][0] == 80_000 and counts["mean"][0] < A_KEY_AN_HOUR / 10


def test_a_supposed_event_brings_what_it_causes_and_nothing_else():
    watching = monitor(count_over="2m")
    calm, after_a_tick, after_a_spark = (means(watching.forecast("unit-3", given=g)) for g in ((), "tick", ["spark"]))
    assert after_a_tick == calm
    assert [after_a_spark[label] - calm.get(label, 0) for label in ("fire", None)] == pytest.approx([1, 1], abs=0.25)
    assert after_a_spark["tick"] == calm["tick"]


def test_asking_changes_nothing():
    asked, left_alone = monitor(count_over="10m"), monitor(count_over="10m")
    for question in (None,), ("unit-1", "15m", ["spark"]), ("*", "1d"):
        asked.forecast(*question)
    later = read([(key, label, 40_000 + t) for key, label, t in EVENTS[:500]])
    assert_frame_equal(asked.feed(later).counts, left_alone.feed(later).counts, check_exact=True)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (("nobody", "1h"), "'nobody' is neither a live key nor a group"),
        (("unit-1",), "over: say how far ahead"),
        (("unit-1", "soon"), "over: 'soon' is not a duration"),
        (("unit-1", "4000d"), "at most ten years"),
        (("unit-1", "1h", ["sprak"]), "has not learned the label 'sprak'"),
        (("site=north", "1h", ["spark"]), "events happen to one key"),
    ],
)
def test_a_bad_question_is_refused_by_name(question, words):
    with pytest.raises(InputError, match=words):
        monitor().forecast(*question)


def test_there_is_no_answer_before_the_first_event():
    with pytest.raises(InputError, match="nothing to forecast from yet"):
        foreshock.Monitor(model()).forecast(over="1h")
