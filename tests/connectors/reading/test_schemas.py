import json
import ssl
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from foreshock.connectors.reading import MessageDecoder
from foreshock.connectors.reading.formats.schemas import RegistryUnavailableError, SchemaRegistry
from foreshock.settings import make_settings
from tests.programs import self_signed
from tests.schema_registry import CONTEXT, LOGIN, Registry, record

WHEN, MILLIS = datetime(2024, 1, 1, tzinfo=UTC), {"type": "long", "logicalType": "timestamp-millis"}
EVENT = "m", "jam", 1_704_067_200 * 10**9


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Registry() as registry:
        yield registry


def decoder_of(url, **options):
    settings = make_settings(schema_registry=url, **options)
    decoder = MessageDecoder(settings, registry=SchemaRegistry(settings))
    return lambda *values: decoder.decode(values, "events", range(len(values)))


def test_avro_evolves_beside_json_schema_and_each_schema_is_fetched_once(registry):
    first = registry.avro(record(key="string", label="string", time=MILLIS))
    renamed = {"type": ["null", "string"], "aliases": ["label"]}
    second = registry.avro(record(time="double", extra="bytes", code=renamed, key="string"))
    as_json = JSONSerializer(
        json.dumps({"title": "Event"}), registry.client, conf={"subject.name.strategy.type": "TOPIC"}
    )
    values = [
        first(key="m", label="jam", time=WHEN),
        second(key="m", code="jam", time=WHEN.timestamp(), extra=b"\xff"),
        as_json({"key": "m", "label": "jam", "time": WHEN.isoformat()}, CONTEXT),
    ]
    decode, registry.reads = decoder_of(registry.url), 0
    assert decode(*values).events.rows() == decode(*values).events.rows() == [EVENT] * 3
    assert registry.reads == 3


def test_a_schema_may_refer_to_another(registry):
    registry.client.register_schema("machine", Schema(record("Machine", id="string")))
    schema = Schema(
        record(on="Machine", label="string", time=MILLIS), "AVRO", [SchemaReference("Machine", "machine", 1)]
    )
    value = registry.avro(schema)(on={"id": "m"}, label="jam", time=WHEN)
    assert decoder_of(registry.url, key="on.id")(value).events.rows() == [EVENT]


def test_bad_messages_are_rejected_with_their_cause(registry):
    good = registry.avro(record(key="string", label="string", time=MILLIS))(key="m", label="jam", time=WHEN)
    registry.schemas.append({"schema": "message A {}", "schemaType": "PROTOBUF"})
    causes = {
        good[:-3]: "no Avro record",
        good + b"x": "no Avro record",
        b"\0\0\0\0\x02a": "PROTOBUF",
        b"\0\0\0\0\x09a": "schema 9: the registry does not have it",
        b'{"key": "m"}': "schema's number",
        None: "no value",
    }
    decoded = decoder_of(registry.url)(*causes, good)
    assert decoded.events.rows() == [EVENT]
    assert all(cause in reason for cause, reason in zip(causes.values(), decoded.rejected["reason"], strict=True))


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda url: url.replace("p%40ss", "no"), "401"), ("{}/v9".format, "404")]
)
def test_a_wrong_address_rejects_nothing(registry, change, cause):
    with pytest.raises(RegistryUnavailableError, match=cause) as raised:
        decoder_of(change(registry.url))(b"\0\0\0\0\x01a")
    assert LOGIN[:6] not in str(raised.value)


def test_tls(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    tls, (key, certificate) = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self_signed(tmp_path)
    tls.load_cert_chain(certificate, key)
    with Registry(tls) as registry:
        registry.schemas.append({"schema": "{}", "schemaType": "JSON"})
        value = b'\0\0\0\0\x01{"key": "m", "label": "jam", "time": 1704067200}'
        assert decoder_of(registry.url, schema_registry_ca=certificate)(value).events.rows() == [EVENT]
        with pytest.raises(RegistryUnavailableError, match="certificate"):
            decoder_of(registry.url)(value)
