import pytest

from tests.minio import minio, new_place


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as address:
        yield address


@pytest.fixture
def place(s3_endpoint, monkeypatch):
    """An empty s3:// store."""
    return new_place(s3_endpoint, monkeypatch)
