"""Runs the `foreshock` command."""

import json
import sys

from typer.testing import CliRunner

from foreshock.cli.app import app

FORESHOCK = sys.executable, "-m", "foreshock"
"""For tests that need a process of its own."""


def command(*arguments):
    """Its standard output. It runs in this process, so an error of the user's is raised."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    return result.stdout


def written(out, name):
    """The records in a run's folder."""
    return [json.loads(line) for line in (out / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()]


def summary(out):
    return json.loads((out / "summary.json").read_text(encoding="utf-8"))
