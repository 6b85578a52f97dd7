"""Programs that some tests drive, and that Python's packages do not bring."""

import os
import shutil

import pytest


def need(program):
    """The program's path. Without it the test skips, or fails where `CI` is set, so that CI never passes unchecked."""
    if path := shutil.which(program):
        return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(f"{program} is not on PATH")
