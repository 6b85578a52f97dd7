"""A failure here means that a new aiokafka or Faust has moved something that `internals.py` reaches for."""

import ast
import asyncio
import inspect
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer import fetcher, group_coordinator
from aiokafka.protocol.metadata import MetadataRequest
from faust.transport.drivers import aiokafka as driver

from foreshock.connectors.kafka import internals

RECORDS = fetcher.PartitionRecords.__base__
RELIED_ON = [
    (fetcher.Fetcher, "= PartitionRecords("),
    (fetcher.Fetcher, "= FetchResult("),
    (fetcher.Fetcher, ".getall(max_records)"),
    (fetcher.FetchResult.__base__, "self._topic_partition = tp"),
    (fetcher.FetchResult.__base__, "state.consumed_to(self._partition_records.next_fetch_offset)"),
    (RECORDS, "self._key_deserializer = key_deserializer"),
    (RECORDS, "self._records_iterator = self._unpack_records()"),
    (RECORDS, "self._records = records"),
    (RECORDS, "self._consume_aborted_up_to(next_batch.base_offset)"),
    (RECORDS, "self._aborted_producers.add(producer_id)"),
    (faust.App, "self._create_directories()"),
    (driver.Consumer.__base__, "self._thread = "),
    (driver.AIOKafkaConsumerThread, "self._consumer = "),
    (AIOKafkaConsumer, "self._coordinator = GroupCoordinator("),
    (group_coordinator.GroupCoordinator, "def check_errors(self)"),
]


@pytest.mark.parametrize(("owner", "code"), RELIED_ON)
def test_a_private_name_is_where_it_was(owner, code):
    if code not in inspect.getsource(owner):
        pytest.fail(f"{owner.__module__}.{owner.__name__} no longer has `{code}`: mend {internals.__name__}")


def test_asking_about_a_topic_does_not_create_it():
    defaults = {name: each.default for name, each in inspect.signature(MetadataRequest).parameters.items()}
    assert defaults == {"topics": None, "allow_auto_topic_creation": False}


def test_an_app_that_has_not_started_has_no_error_of_its_group():
    async def ask():
        return internals.raise_group_error(faust.App("test", web_enabled=False, env={}))

    assert asyncio.run(ask()) is None


def test_no_other_module_reaches_for_a_private_name():
    home = Path(internals.__file__)
    reached = [
        f"{path.name}: {ast.unparse(node)}"
        for path in set(home.parent.glob("*.py")) - {home}
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) != "self"
    ]
    assert reached == []
