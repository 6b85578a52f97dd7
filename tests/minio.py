"""A real MinIO on loopback."""

import os
import uuid
from contextlib import contextmanager

import fsspec

from tests.programs import eventually, fetch, free_port, need, running

_USER, _SECRET = "tester", "a-secret-for-tests"


@contextmanager
def minio(folder):
    address = f"127.0.0.1:{free_port()}"
    own = {"MINIO_ROOT_USER": _USER, "MINIO_ROOT_PASSWORD": _SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = need("minio"), "server", folder / "data", "--address", address, "--certs-dir", folder / "certificates"
    with running(*command, log=folder / "minio.log", env=os.environ | own):
        eventually(lambda: fetch(f"http://{address}/minio/health/cluster") == b"")
        yield f"http://{address}"


def new_place(endpoint, monkeypatch):
    variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": _USER, "SECRET_ACCESS_KEY": _SECRET}
    for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    bucket = uuid.uuid4().hex
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    fsspec.filesystem("s3").call_s3("create_bucket", Bucket=bucket)
    return f"s3://{bucket}/plant"
