"""Programs that some tests drive, and that Python's packages do not bring."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import pytest


def need(program):
    """The program's path. Without it the test skips, or fails where `CI` is set, so that CI never passes unchecked."""
    if path := shutil.which(program):
        return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"{program} is not on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """The first true result of `check`. A server that is not up yet counts as a false one."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if result := check():
                return result
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read()


@contextmanager
def running(*command, log, **options):
    """A process that is killed at the end, with its output in the file `log`."""
    with log.open("ab") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def alertmanager(config, folder, port):
    """A real Alertmanager on loopback; gives its address."""
    address = f"127.0.0.1:{port}"
    flags = f"--config.file={config}", f"--storage.path={folder}", f"--web.listen-address={address}"
    with running(need("prometheus-alertmanager"), *flags, "--cluster.listen-address=", log=folder / "alertmanager.log"):
        eventually(lambda: fetch(f"http://{address}/-/ready"))
        yield f"http://{address}"


def self_signed(folder):
    """The files of a key, and of its certificate for 127.0.0.1."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [need("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return key, certificate
