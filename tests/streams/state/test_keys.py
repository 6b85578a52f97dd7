import uuid

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock.basics.durations import NEVER, SECOND
from foreshock.basics.hashing import hash_texts, shards_of
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import EVENTS
from foreshock.models.log import Batch
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.history import LABELS, RECENT, History
from foreshock.streams.state.keys import Keys
from tests.logs import chain_events
from tests.streaming import feed, play, serving, without

quickly = settings(max_examples=60, derandomize=True, deadline=None)


@quickly
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 9), st.booleans()), min_size=1, max_size=200), st.data())
def test_keys_are_kept_and_retired_as_a_plain_dictionary_would(steps, data):
    limit, time_to_live = data.draw(st.integers(1, 80)), data.draw(st.integers(5, 500))
    keys, latest, time = Keys(Columns(4), lambda: limit, time_to_live), {}, 0
    for number, gap, ends in steps:
        time, name = time + gap, str(number)
        latest = {key: last for key, last in latest.items() if time - last <= time_to_live}
        previous = latest.pop(name, NEVER)
        latest = dict(list(latest.items())[max(len(latest) - limit + 1, 0) :]) | ({} if ends else {name: time})
        admitted = keys.admit(CodedEvents.of(pl.DataFrame([[name], ["x"], [time]], EVENTS)), np.array([ends]))
        keys.release(keys.expire(time))
        assert admitted.previous[0] == previous
        assert set(keys.names[keys.live_rows()]) == set(latest)


@quickly
@given(st.lists(st.integers(0, LABELS - 1), min_size=1, max_size=150))
def test_history_recalls_the_recent_events_and_every_labels_last_time(labels):
    history = History(Columns(1))
    history.record(Batch(np.zeros(len(labels), np.int64), np.array(labels), np.arange(len(labels))))
    _, recalled, times = history.recall(np.zeros(1, np.int64))
    assert recalled[-RECENT:].tolist() == labels[-RECENT:]
    assert dict(zip(recalled, times, strict=True)) == {label: time for time, label in enumerate(labels)}


def test_hashes_and_shards_never_change():
    names = pl.Series(["", "pump-01", "Größe"])
    assert hash_texts(names).tolist() == [17665956581633026203, 10418592705040241636, 3656002072048574569]
    assert hash_texts(pl.concat([names] * 1_000)).tolist() == hash_texts(names).tolist() * 1_000
    assert shards_of(hash_texts(names), 4).tolist() == [1, 1, 3]


def test_a_key_that_outlives_its_time_to_live_is_freed_and_its_incident_resolves():
    processor = serving(key_ttl="1h", false_alarms="0.0001")
    alerts = feed(processor, without(chain_events(), "unit-0", 5_000)).alerts.filter(key="unit-0")
    last = max(t for key, _, t in chain_events() if key == "unit-0" and t <= 5_000)
    assert alerts["status"].to_list() == ["firing", "resolved"]
    assert round(alerts["t"][1] - last, 3) == 3_600
    assert processor.states.keys.count("live") == 11


def test_a_key_that_has_ended_is_not_missed():
    events = [*without(chain_events(), "unit-0", 5_000), ("unit-0", "tick:done", 5_001)]
    alerts = feed(serving(end_label="*:done", false_alarms="0.0001"), events).alerts
    assert alerts.filter(kind="silence", key="unit-0").is_empty()


def flood(processor, rounds, key, label):
    """Bytes of state after each round of 5,000 events."""
    sizes = []
    for turn in range(rounds):
        numbers = range(turn * 5_000, (turn + 1) * 5_000)
        columns = [[key(n) for n in numbers], [label(n) for n in numbers], [n * SECOND // 100 for n in numbers]]
        play(
            processor,
            EventBatch(CodedEvents.of(pl.DataFrame(columns, EVENTS)), False),
            Watermark(numbers.stop * SECOND // 100),
        )
        sizes.append(processor.states.nbytes)
    return sizes


def test_one_off_keys_level_off_at_the_cap_and_are_counted():
    processor = serving(max_keys=2_000, forecast_every="never")
    sizes = flood(processor, 8, str, lambda n: "tick")
    assert sizes[-1] == sizes[2]
    assert (processor.states.keys.count("live"), processor.states.keys.count("evicted")) == (2_000, 38_000)


def test_labels_that_never_repeat_level_off_at_the_cap_and_are_counted():
    processor = serving(max_labels=100, forecast_every="never")
    flood(processor, 2, lambda n: str(n % 500), lambda n: str(uuid.UUID(int=n)))
    assert (len(processor.states.labels.seen), processor.counts["unnamed"]) == (100, 9_900)
    assert processor.fired["new_label"] <= 100
