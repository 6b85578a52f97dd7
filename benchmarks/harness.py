"""Runs whole processes and their peers, and measures what they cost."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(folder).absolute() if (folder := os.environ.get("BENCH_DATA")) else None
"""The folder of public logs. What needs them is skipped without it."""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    """Never less than the peak of the process that started it."""
    output: str


def chosen(parts: Collection[str]) -> list[str]:
    """The parts that the command line names, or else all."""
    if unknown := set(sys.argv[1:]).difference(parts):
        sys.exit(f"There is no part named {min(unknown)}; the parts are {', '.join(parts)}.")
    return sys.argv[1:] or list(parts)


def run_in_a_folder(parts: Mapping[str, Callable[[Path], None]]) -> None:
    """The chosen parts, in one temporary folder, so that they share the logs and models that they make."""
    with tempfile.TemporaryDirectory() as folder:
        for part in chosen(parts):
            parts[part](Path(folder))


def measure(*command: object) -> Cost:
    """Run a command to its end. Its CPU time includes that of every child that it waited for."""
    started = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True, cwd=ROOT)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def foreshock(*arguments: object) -> Cost:
    return measure(sys.executable, "-m", "foreshock", *arguments)


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use. Peer scripts are in `peers/`."""
    environment = ROOT / f".venv-{name}"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if not environment.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, environment], check=True)
    subprocess.run([*uv, "pip", "install", "--python", environment, *requirements], check=True)
    return environment / "bin" / "python"


def report(what: str, ours: float, peer: str, theirs: float, unit: str = "events per CPU-second") -> None:
    print(f"{what}: {ours:,.0f} {unit}; {peer}: {theirs:,.0f}; ratio {ours / theirs:.2f}", flush=True)


def least(*ways, rounds=3):
    """Each way's lowest cost in some rounds. They take turns, so that a slow minute of the machine favours none."""
    costs = [[way() for way in ways] for _ in range(rounds)]
    return [min(each) for each in zip(*costs, strict=True)]


def cpu_seconds(work, repeats=1):
    """The least CPU time that some runs in this process took, and the result."""
    costs = []
    for _ in range(repeats):
        started = time.process_time()
        result = work()
        costs.append(time.process_time() - started)
    return min(costs), result
