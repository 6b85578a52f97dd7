"""The store on S3, against moto's server on loopback."""

import uuid

import fsspec
import pytest
from moto.server import ThreadedMotoServer

from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.store import Store
from foreshock.streams.store.model_folders import write_model
from tests.commands import command, written
from tests.streaming import chain_model, eventful, write_log


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def place(endpoint, monkeypatch):
    variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bucket = uuid.uuid4().hex
    fsspec.filesystem("s3", skip_instance_cache=True).mkdir(bucket, region_name="eu-west-1")
    return f"s3://{bucket}/plant"


def test_another_process_finds_the_newest_whole_checkpoint(place):
    reader = Checkpoints(Store(place), "shard-0")
    assert reader.load() is None
    for position in range(5):
        Checkpoints(Store(place), "shard-0").save(position, {"position": position})
    names = Store(place).list("checkpoints/shard-0")
    assert (reader.load(), len(names)) == ({"position": 4}, 3)
    Store(place).write(f"checkpoints/shard-0/{names[-1]}", b"damaged")
    assert reader.load() == {"position": 3}


def test_of_two_that_create_one_name_the_first_wins(place):
    assert [Store(place).create("serving/1", data) for data in (b"first", b"second")] == [True, False]
    assert Store(place).read("serving/1") == b"first"


def test_a_run_with_its_store_on_s3_resumes_to_the_same_records(place, tmp_path):
    write_model(chain_model(), Store(tmp_path / "model"), "")
    job = "run", write_log(tmp_path / "log.csv", eventful()), "--model", tmp_path / "model"
    command(*job, "--out", tmp_path / "local")
    remote = *job, "--out", tmp_path / "remote", "--store", place, "--checkpoint-every", "1ms", "--batch-size", 20
    command(*remote)
    assert Checkpoints(Store(place), "run").load()["place"]["read"] > 0
    (tmp_path / "remote" / "summary.json").unlink()
    command(*remote)
    assert written(tmp_path / "remote", "alerts") == written(tmp_path / "local", "alerts") != []
