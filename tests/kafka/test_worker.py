import json
import os
import shutil
import time
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition

from foreshock.basics.errors import ForeshockError, InputError
from foreshock.connectors.store import Store
from foreshock.domain.fleet import NO_FLEET
from foreshock.settings import make_settings
from foreshock.streams.runners.kafka.deployment import open_deployment
from tests.commands import command
from tests.kafka import sabotage
from tests.kafka.rig import keyed
from tests.kafka.story import PASSWORD, Story, by_id, counted
from tests.logs import chain_events
from tests.services import get, wait_for
from tests.streaming import eventful, fit_on, write_log

pytestmark = pytest.mark.kafka

QUICKLY_IDLE = "--lateness", "0s", "--idle-after", "1s"


def test_nested_fields_from_two_topics_give_the_output_of_run(site):
    risk = {"target": "fire", "horizon": "60s"}
    fitted = fit_on(chain_events(keys=20, seconds=60_000, seed=1), **risk)
    story = Story(site, fitted, options=("--target", "fire", "--horizon", "60s", "--risk-every", "10m"))
    nested = [(None, json.dumps({"host": {"id": k}, "what": w, "at": t}).encode()) for k, w, t in story.events]
    site.create(other := f"{site.name}-other", 3)
    # Neither keyed nor balanced: a key's events are in every partition, and one partition stays empty.
    site.send({0: nested[0::4], 1: nested[1::4]}, compression="zstd")
    site.send({0: nested[2::4], 2: nested[3::4]}, other, compression="snappy")
    fields = "--key", "host.id", "--label", "what", "--time", "at"
    worker = site.worker(*story.options, *fields, "--topic", site.events, "--topic", other, *QUICKLY_IDLE)
    wait_for(lambda: len(site.published("forecasts")) == len(story.expected["forecasts"]), worker)
    worker.reaches("events_total", len(story.events))
    worker.reaches("alerts_total", sum(alert["status"] == "firing" for alert in story.expected["alerts"].values()))
    assert (worker.metric("keys"), worker.metric("model_info", version=fitted.version)) == (12, 1)
    assert get(worker.port, "/readyz")[0] == 200
    worker.stop()
    for kind, expected in story.expected.items():
        assert len(published := site.published(kind)) == len(expected) > 0
        assert by_id(published) == expected


def test_bad_messages_are_set_aside_and_aborted_ones_unseen(site, broker):
    story = Story(site)
    with broker.admin() as admin:
        admin.create_topics({(wide := f"{site.name}-wide"): {"configs": {"max.message.bytes": "4000000"}}})
    good = [value for _, value in keyed([("a", "tick", 1_700_000_000 + n) for n in range(9)], 1)[0]]
    bad = {
        b'{"key": "a", ': "broken JSON",
        None: "no value",
        b'{"key": "a", "time": 1700000001}': "label is missing",
        b'{"key": "a", "label": "tick", "time": "2099-01-01"}': "in the future",
        b'{"key": "a", "label": "tick", "time": "1970-01-01"}': "clock was probably wrong",
        b'{"key": "' + b"a" * 2_000_000 + b'"}': "longer than the limit",
    }
    values = [value for pair in zip(good, bad, strict=False) for value in pair] + good[len(bad) :]
    site.send({0: [(None, value) for value in values]}, wide)
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=site.name)) as producer:
        producer.init_transactions()
        for value, end in (b"taken back", producer.abort_transaction), (good[-1], producer.commit_transaction):
            producer.begin_transaction()
            producer.send(wide, value).get()
            end()
    worker = story.worker("--topic", wide)
    worker.reaches("events_total", len(good) + 1)
    worker.reaches("rejected_total", len(bad))
    rejected = site.published("rejected")
    assert [(record["source"], record["position"]) for record in rejected] == [
        (f"{wide}:0", n) for n in (1, 3, 5, 7, 9, 11)
    ]
    assert all(reason in record["reason"] for reason, record in zip(bad.values(), rejected, strict=True))
    assert worker.metric("late_events_total") == 0


def test_a_partition_far_ahead_waits_in_kafka_and_not_in_memory(story):
    ahead, behind = keyed(story.events, 2).values()
    story.site.send({0: ahead})
    worker = story.worker("--batch-size", 50, program=sabotage.program("little-room"))
    wait_for(lambda: worker.metric("events_total") > 100, worker)
    time.sleep(2)
    read = worker.metric("events_total")
    assert read <= 200  # Its share is 100, and one round more gets through.
    worker.reaches("source_lag_messages", len(ahead) - read)
    story.site.send({1: behind})
    story.told = len(story.events)
    story.finish(worker)


def test_a_lone_worker_warms_up_on_a_backlog_then_scores_the_rest_and_reports_a_stall(site, broker, tmp_path):
    events = [*chain_events(seconds=40_000, seed=1), *((key, label, 40_000 + t) for key, label, t in eventful())]
    where = "--name", site.name, "--brokers", broker.address
    command("produce", write_log(tmp_path / "log.csv", events), *where)
    worker = site.worker("--model", "pgem", "--warmup", "40000s", "--shards", 2, "--stalled-after", "3s", *QUICKLY_IDLE)
    worker.reaches("warming", 1)
    worker.reaches("trainings_total", 1, outcome="promoted")
    worker.reaches("alerts_total", 1, kind="source_stalled")
    site.send(keyed([("unit-1", "tick", 60_001)], 4))
    wait_for(lambda: [a["status"] for a in site.published("alerts") if a["kind"] == "source_stalled"][1:], worker)
    worker.stop()
    alerts = [json.loads(line) for line in command("tail", "alerts", "--once", *where).splitlines()]
    assert [a["status"] for a in alerts if a["kind"] == "source_stalled"][:2] == ["firing", "resolved"]
    assert {("burst", "unit-1"), ("silence", "unit-2")} <= {(alert["kind"], alert["key"]) for alert in alerts}
    assert counted(site) == (len(events) + 1, 0)


def test_a_neural_model_serves(site):
    pytest.importorskip("torch")
    story = Story(site, fit_on(chain_events(seed=1), "neural", model_option="epochs=2"))
    story.tell()
    story.wait(worker := story.worker())
    worker.stop()
    for name, forecast in by_id(site.published("forecasts")).items():
        assert forecast["wait"] == pytest.approx(story.expected["forecasts"][name]["wait"], rel=1e-4)


def test_tls_and_sasl_reach_every_client_and_the_password_no_log(story, broker, monkeypatch):
    secure = "--brokers", f"127.0.0.1:{broker.secure_port}", "--name", story.site.name, "--sasl-user", "tester"
    secure += "--tls-ca", broker.folder / "certificate.pem", "--tls-cert", broker.folder / "both.pem"
    monkeypatch.setenv("FORESHOCK_SASL_PASSWORD", PASSWORD)
    worker = story.worker(*secure)
    mistaken = story.worker(*secure, env=os.environ | {"FORESHOCK_SASL_PASSWORD": PASSWORD + "-not"})
    command("produce", write_log(story.site.folder / "log.csv", story.events), *secure)
    worker.reaches("events_total", len(story.events))
    worker.stop()
    assert '"burst"' in command("tail", "alerts", "--once", *secure)
    assert mistaken.process.wait() == 1
    assert "--sasl" in mistaken.log and "Traceback" not in mistaken.log
    assert PASSWORD not in worker.log + mistaken.log


def test_what_does_not_belong_together_is_refused(site, broker, tmp_path):
    def start(store="store", **options):
        settings = make_settings(**{"name": site.name, "brokers": broker.address, "warmup": "1d"} | options)
        return open_deployment(Store(tmp_path / store), settings, NO_FLEET)

    journal = start(shards=3).topics["journal"].name
    assert start().shards == 3
    shutil.copytree(tmp_path / "store", tmp_path / "ahead")
    Store(tmp_path / "ahead").write("checkpoints/shard-0/1", b"")
    with pytest.raises(ForeshockError, match="made again or repartitioned"):
        start("ahead")
    site.send({0: [(None, b"anything")]}, journal)
    mistakes = {
        "has 3 shards": {"shards": 2},
        "no topic 'evnets'": {"topic": "evnets"},
        "cannot be its source": {"topic": f"{site.name}.alerts"},
        "belongs to the deployment": {"name": "another"},
        "must share one --store": {"store": "elsewhere"},
        "needs a saved --model": {"warmup": None},
    }
    for complaint, options in mistakes.items():
        with pytest.raises(InputError, match=complaint):
            start(**options)
    with broker.admin() as admin:
        admin.create_partitions({journal: 4})
        wait_for(lambda: len(admin.describe_topics([journal])[0]["partitions"]) == 4)
    with pytest.raises(ForeshockError, match="made again or repartitioned"):
        start()


def test_offsets_that_expire_unread_are_reported(story, broker):
    story.tell(3_000)
    story.wait(worker := story.worker())
    worker.stop()
    read = len(keyed(story.events[: story.told], 2)[0])
    story.tell()
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(story.site.events, 0): read + 7})
    (worker := story.worker()).reaches("missed_offsets_total", 7)
    assert f"Offsets {read} to {read + 6} of {story.site.events}" in worker.log
