"""Wrong clocks and backlogs, as every live source meets them."""

import numpy as np
import polars as pl
import pytest

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import HOUR, MINUTE, SECOND
from foreshock.connectors.checkpoints import decode, encode
from foreshock.domain.coded import CodedEvents
from foreshock.settings import make_settings
from foreshock.streams.engine.inputs import Watermark
from foreshock.streams.runners.arrivals import Arrivals, as_inputs
from foreshock.streams.runners.clocks import Clocks
from foreshock.streams.runners.watermarks import SourceProgress, WatermarkTracker

START = 1_700_000_000 * SECOND
LATER = START + 1000 * HOUR


def fleet(seed, hosts=20, gap=5, minutes=60):
    """Hosts whose paces differ tenfold, in true order."""
    draw = np.random.default_rng(seed)
    paces = np.geomspace(3, 0.3, hosts)
    keys = draw.choice(hosts, int(minutes * 60 / gap * hosts), p=paces / paces.sum())
    times = START + np.sort(draw.integers(0, minutes * MINUTE, len(keys)))
    return pl.DataFrame({"key": [f"h{key}" for key in keys], "label": "x", "time": times, "true": times})


def moved(events, offset, *keys, until=LATER):
    wrong = pl.col("key").is_in(keys) & (pl.col("true") < until)
    return events.with_columns(time=pl.col("time") + wrong.cast(pl.Int64) * offset)


class Stream:
    def __init__(self, **options):
        self.settings, self.taken, self.rejected = make_settings(**options), [], []
        self.tracker = WatermarkTracker(self.settings, SourceProgress())
        self.clocks = Clocks(self.settings.lateness)

    def send(self, events, now):
        watermark = self.tracker.mark.watermark
        events = events.with_columns(position=pl.int_range(pl.len()))
        events, rejected = Arrivals(self.settings, self.tracker, self.clocks).take(events, "source", now)
        self.taken.append(events.with_columns(late=pl.col("time") < watermark))
        self.rejected.extend(rejected["reason"])

    def replay(self, events, size):
        """A minute apart on the wall clock, so that waiting for backlogs hides nothing."""
        for number, batch in enumerate(events.iter_slices(size)):
            self.send(batch, LATER + number * MINUTE)
        return self.events

    def live(self, events, every=SECOND, arrival="true"):
        for (tick,), batch in events.sort(arrival, maintain_order=True).group_by(
            pl.col(arrival) // every, maintain_order=True
        ):
            self.send(batch, (tick + 1) * every)
        return self.events

    @property
    def events(self):
        return pl.concat(self.taken, how="diagonal")


@pytest.mark.parametrize("size", [50, 1000])
@pytest.mark.parametrize("offset", [5 * MINUTE, -5 * MINUTE, -7 * HOUR])
@pytest.mark.parametrize("wrong", [["h0"], ["h19"], ["h3", "h9", "h12"]], ids=["busiest", "quietest", "three"])
def test_wrong_clocks_are_put_right_and_no_others(wrong, offset, size):
    events = Stream().replay(moved(fleet(size), offset, *wrong), size)
    assert set(events.filter(pl.col("written").is_not_null())["key"]) == set(wrong)
    assert events["late"].mean() < 0.005
    settled = events.filter(pl.col("true") > START + 10 * MINUTE)
    assert (settled["time"] - settled["true"]).abs().max() < 5 * SECOND
    corrected = settled.drop_nulls("written")
    assert (corrected["written"] - corrected["true"] == offset).all()


def test_a_clock_in_the_wrong_zone_is_rejected_only_until_its_offset_is_known():
    stream = Stream()
    events = stream.live(moved(fleet(1, minutes=5), 2 * HOUR, "h2"))
    assert 4 <= len(stream.rejected) <= 15 and "--max-ahead" in stream.rejected[0]
    assert (events["time"] - events["true"]).abs().max() < 2 * SECOND and not events["late"].any()


@pytest.mark.parametrize("offset", [5 * MINUTE, -5 * MINUTE])
def test_an_offset_ends_when_the_clock_is_set_and_survives_a_restart(offset):
    stream, events = Stream(), moved(fleet(2, minutes=10), offset, "h4", until=START + 6 * MINUTE)
    stream.live(events.filter(pl.col("true") < START + 3 * MINUTE))
    saved, stream.clocks, stream.taken = encode(state_of(stream.clocks)), Clocks(0), []
    restore(stream.clocks, decode("checkpoint", saved, ""))
    after = stream.live(events.filter(pl.col("true") >= START + 3 * MINUTE))
    assert (after["time"] - after["true"]).abs().max() < 2 * SECOND


@pytest.mark.parametrize("every", [5, 60])
@pytest.mark.parametrize("together", [False, True])
def test_senders_that_batch_have_no_wrong_clock(every, together):
    phase = 0 if together else pl.col("key").str.slice(1).cast(pl.Int64) * every * SECOND // 20
    sent = ((pl.col("true") - phase) // (every * SECOND) + 1) * every * SECOND + phase
    events = fleet(3, minutes=15).with_columns(sent=sent).sort("sent", "key", "time")
    assert "written" not in Stream().live(events, arrival="sent")


def test_one_hosts_backlog_is_no_wrong_clock():
    """It is cut off for half an hour, and then sends ten times as fast as it wrote."""
    back = START + 35 * MINUTE
    catching_up = pl.max_horizontal("true", back + (pl.col("true") - START - 5 * MINUTE) // 10)
    cut_off = (pl.col("key") == "h0") & (pl.col("true") > START + 5 * MINUTE)
    events = fleet(4, minutes=40).with_columns(sent=pl.when(cut_off).then(catching_up).otherwise("true"))
    assert "written" not in Stream().live(events, 3 * SECOND, "sent")


@pytest.mark.parametrize("at_once", [1, 5], ids=["hosts", "racks"])
@pytest.mark.parametrize(("now", "apart"), [(START + 70 * MINUTE, 20), (LATER, 5)], ids=["outage", "replay"])
def test_an_hours_backlog_that_comes_host_by_host_is_on_time(now, apart, at_once):
    stream, events = Stream(), fleet(5, minutes=70)
    stream.send(events.filter(pl.col("true") < START + 10 * MINUTE), now - HOUR)
    for first in range(0, 20, at_once):
        keys = [f"h{number}" for number in range(first, first + at_once)]
        stream.send(events.filter(pl.col("true") >= START + 10 * MINUTE, pl.col("key").is_in(keys)), now)
        now += apart * SECOND
    assert not stream.events["late"].any() and "written" not in stream.events
    stream.tracker.advance(now + MINUTE)
    assert stream.tracker.mark.watermark == events["time"].max() - 5 * SECOND


def test_a_request_that_others_overtook_is_on_time():
    stream, batches = Stream(), list(fleet(7).iter_slices(500))
    for number in 0, 1, 3, 4, 2, 6, 5:
        stream.send(batches[number], LATER)
    assert not stream.events["late"].any()


def test_events_in_order_are_not_held():
    stream = Stream()
    for batch in fleet(6).iter_slices(2000):
        stream.send(batch, LATER)
        assert stream.tracker.mark.watermark == batch["time"].max() - 5 * SECOND


def test_no_more_is_held_than_memory_allows():
    tracker = WatermarkTracker(make_settings(), SourceProgress(), most_held=1000)
    for first in range(0, 2000, 100):
        tracker.see(START + np.arange(first, first + 100) * SECOND, np.full(100, first, np.uint64), LATER)
        assert first < 1000 or START + (first - 1000) * SECOND <= tracker.mark.watermark < START + first * SECOND


def test_an_end_does_not_move_time():
    stream = Stream(end="until")
    rows = [("m", label, START + t * SECOND + late) for t in range(9) for label, late in [("a", 0), ("a_end", HOUR)]]
    stream.send(pl.DataFrame(rows, ["key", "label", "time"], orient="row"), START + 9 * SECOND)
    assert (stream.events.height, stream.tracker.mark.watermark) == (18, START + 3 * SECOND)


def test_large_counts_reach_the_shards_in_pieces():
    rows = pl.DataFrame({"key": "m", "label": "x", "time": [3, 1, 2, 9], "count": 1_500_000})
    steps = [(len(batch.events), mark.time) for batch, mark in as_inputs(CodedEvents.of(rows), True, Watermark(5))]
    assert steps == [(3_000_000, 3), (3_000_000, 5)]
