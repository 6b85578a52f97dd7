import json
import os
import subprocess
import sys
from importlib.metadata import version

from tests.commands import FORESHOCK, command


def test_version():
    assert command("--version") == f"foreshock {version('foreshock')}\n"


def test_the_shell_completes_commands_and_options():
    def complete(line):
        asking = {"_FORESHOCK_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.run(FORESHOCK, env=os.environ | asking, capture_output=True, text=True).stdout.split()

    assert complete("foreshock wor") == ["worker"]
    assert complete("foreshock run --false") == ["--false-alarms"]


def test_json_logs_take_in_the_error_that_ends_a_command(tmp_path):
    arguments = "run", "no\x1bsuch.csv", "--out", "out", "--log-format", "json"
    done = subprocess.run([*FORESHOCK, *arguments], cwd=tmp_path, capture_output=True, text=True)
    line = json.loads(done.stderr)
    assert (done.returncode, line["level"], line["message"]) == (2, "error", "no\x1bsuch.csv: there is no such file")


def test_json_logs_take_in_warnings_and_a_crash():
    script = "import warnings, foreshock.cli.logs as logs; logs.start_logging('json'); warnings.warn('hm'); 1 / 0"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    warning, crash = map(json.loads, done.stderr.splitlines())
    assert (done.returncode, warning["level"], crash["level"]) == (1, "warning", "critical")
    assert "ZeroDivisionError" in crash["message"]
