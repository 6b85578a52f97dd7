"""Starts the long-running commands as processes, and watches them through their metrics."""

import signal
import subprocess
import time
from contextlib import suppress
from urllib.error import HTTPError

from prometheus_client.parser import text_string_to_metric_families

from tests.commands import FORESHOCK
from tests.programs import eventually, fetch, free_port

PATIENCE = 300
"""Seconds. Long enough to compile everything on a busy machine; a test that passes never waits it out."""


def get(port, path):
    """The status and the text."""
    try:
        return 200, fetch(f"http://127.0.0.1:{port}{path}").decode()
    except HTTPError as error:
        return error.code, error.read().decode()


def wait_for(condition, *services):
    """Its first true value. The services must stay alive meanwhile, and the log of one that does not is shown."""

    def check():
        for service in services:
            assert service.process.poll() is None, service.log
        # Asking costs the service time, so it is asked less often than a plain condition would be.
        return condition() or time.sleep(0.15)

    return eventually(check, PATIENCE)


class Service:
    def __init__(self, folder, *arguments, program=FORESHOCK, env=None):
        self.port = free_port()
        self._log = folder / f"{arguments[0]}-{self.port}.log"
        with self._log.open("wb") as log:
            command = [*program, *map(str, arguments), "--metrics", str(self.port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)

    @property
    def log(self):
        return self._log.read_text()

    def metric(self, name, **labels):
        """The sum of its matching series. NaN until the process listens."""
        with suppress(OSError):
            families = text_string_to_metric_families(get(self.port, "/metrics")[1])
            samples = (sample for family in families for sample in family.samples)
            names = name, f"foreshock_{name}"
            return sum(s.value for s in samples if s.name in names and labels.items() <= s.labels.items())
        return float("nan")

    def reaches(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, self)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
