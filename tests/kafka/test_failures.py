"""Whatever fails, the output is that of `foreshock run` once repeated ids are dropped."""

import signal

import pytest
from kafka import TopicPartition

from tests.kafka import sabotage
from tests.kafka.story import MID_BURST, MID_SILENCE
from tests.services import PATIENCE, wait_for

pytestmark = pytest.mark.kafka


def test_a_kill_at_each_step_from_journal_to_checkpoint(story):
    for fault, until in zip(sabotage.KILLS, (3_000, MID_BURST, 9_000, MID_SILENCE, 16_000), strict=True):
        story.tell(until)
        worker = story.worker("--checkpoint-every", "1s", program=sabotage.program(fault))
        assert worker.process.wait(PATIENCE) == -signal.SIGKILL, worker.log
    story.finish(story.worker())
    assert len(story.site.published("forecasts")) > len(story.expected["forecasts"])


def test_workers_join_and_leave_while_incidents_are_open(story):
    first = story.worker()
    story.tell(MID_BURST)
    story.wait(first)
    second = story.worker()
    second.reaches("shards", 1)
    story.tell(MID_SILENCE)
    story.wait(first, second)
    wait_for(lambda: second.metric("events_total") > 0, second)
    first.stop()
    story.finish(second)


def test_a_worker_is_frozen_past_its_session_timeout_and_wakes(story):
    frozen, other = story.worker(), story.worker()
    frozen.reaches("shards", 1)
    story.tell(MID_BURST)
    story.wait(frozen, other)
    story.tell(9_000)
    frozen.process.send_signal(signal.SIGSTOP)
    story.tell(MID_SILENCE)
    story.wait(other)
    assert other.metric("shards") == 2
    frozen.process.send_signal(signal.SIGCONT)
    story.tell(16_000)
    other.reaches("shards", 1)
    other.stop()
    story.finish(frozen)


def test_workers_outlive_a_restart_of_the_broker(story, broker):
    first, second = story.worker(), story.worker()
    first.reaches("shards", 1)
    story.tell(MID_BURST)
    story.wait(first, second)
    story.tell(MID_SILENCE)
    broker.stop()
    broker.start()
    story.tell(16_000)
    story.wait(first, second)
    first.stop()
    story.finish(second)


def test_ages_and_lags_go_on_rising_while_a_write_is_stuck(story):
    story.tell(MID_BURST)
    worker = story.worker(program=sabotage.program("stuck-write"))
    wait_for(lambda: worker.metric("stuck_seconds", loop="shards") > 3 and worker.metric("shards") == 2, worker)
    age = worker.metric("checkpoint_age_seconds")
    story.tell()
    wait_for(lambda: worker.metric("checkpoint_age_seconds") > age + 2, worker)
    assert worker.metric("journal_lag_blocks") > 0


def test_a_damaged_checkpoint_falls_back_unless_the_journal_no_longer_reaches_that_far(story, broker):
    def damage_the_newest():
        newest = max((story.site.store / "checkpoints" / "shard-0").glob("0*"))
        newest.write_bytes(newest.read_bytes()[:-9])
        return int(newest.name)

    worker = story.worker("--checkpoint-every", "100ms")
    for until in MID_BURST, MID_SILENCE:
        story.tell(until)
        story.wait(worker)
        wait_for(lambda: worker.metric("checkpoint_age_seconds") == 0, worker)
    worker.stop()
    damage_the_newest()
    story.finish(worker := story.worker())
    assert "is damaged; trying the one before it" in worker.log

    with broker.admin() as admin:
        admin.delete_records({TopicPartition(f"{story.site.name}.journal", 0): damage_the_newest()})
    worker = story.worker()
    assert worker.process.wait(PATIENCE) == 1
    assert "shard 0 must go on from offset" in worker.log and "Traceback" not in worker.log
