import signal

import pytest

from tests.kafka.story import Story
from tests.networks import SITES, outage, ring_events, ring_model, write_fleet
from tests.streaming import without

pytestmark = pytest.mark.kafka


def test_an_outage_across_workers_gives_the_situations_of_run_through_a_kill_and_a_rebalance(site):
    events = [
        event for event in ring_events(2, span=80_000) if SITES[event[0]] != "west" or not 50_000 < event[2] < 65_000
    ]
    events = sorted(
        [*without(events, "n02", 9_000, 40_000), *outage(15, 30_000), ("n03", "panic", 7_000)],
        key=lambda event: event[2],
    )
    story = Story(site, ring_model(), events, (*write_fleet(site.folder), "--checkpoint-every", "1s"))
    first, second = story.worker(), story.worker()
    first.reaches("shards", 1)
    story.tell(30_070)
    story.wait(first, second)
    holder, other = (first, second) if first.metric("situations_open") else (second, first)
    story.tell(56_000)
    holder.process.send_signal(signal.SIGKILL)
    story.finish(other)
    situations = story.expected["situations"].values()
    assert max(each["size"] for each in situations) >= 13
    assert "site=west" in {each["group"] for each in situations}
