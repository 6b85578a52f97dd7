"""As much of a schema registry as Confluent's serializers and a reader use, on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

LOGIN, AUTHORIZATION = "reader:p%40ss", "Basic cmVhZGVyOnBAc3M="
CONTEXT = SerializationContext("events", "value")


def record(name="Event", **fields):
    specs = [{"name": n} | (t if isinstance(t, dict) and "aliases" in t else {"type": t}) for n, t in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": specs})


class Registry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.schemas, self.subjects, self.reads, self.down = [], {}, 0, False
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"http{'s' * bool(tls)}://{LOGIN}@127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def client(self):
        return SchemaRegistryClient(
            {"url": f"http://127.0.0.1:{self.server_port}", "basic.auth.user.info": "reader:p@ss"}
        )

    def avro(self, schema):
        serialize = AvroSerializer(self.client, schema, conf={"subject.name.strategy.type": "TOPIC"})
        return lambda **fields: serialize(fields, CONTEXT)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.schemas.append(entry := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        subject = self.path.split("/")[2].partition("?")[0]
        self.server.subjects[subject] = entry | {"id": len(self.server.schemas), "version": 1, "subject": subject}
        self._answer(200, self.server.subjects[subject])

    def do_GET(self):
        self.server.reads += 1
        path, numbered = self.path.partition("?")[0].split("/"), dict(enumerate(self.server.schemas, 1))
        if self.server.down or self.headers["Authorization"] != AUTHORIZATION:
            self._answer(503 if self.server.down else 401, {})
        elif path[1] not in ("schemas", "subjects"):
            self._answer(404, {"error_code": 404})
        elif entry := numbered.get(int(path[3])) if path[1] == "schemas" else self.server.subjects.get(path[2]):
            self._answer(200, entry)
        else:
            self._answer(404, {"error_code": 40403})

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
