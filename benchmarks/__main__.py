"""Runs benchmarks one after another, each in a process of its own.

python -m benchmarks [NAME...]
"""

import subprocess
import sys

from benchmarks.harness import ROOT, chosen

_NAMES = (
    *("whole_job", "training", "scoring", "kafka", "intake", "reading", "sizing", "pages"),
    *("fleet", "budget", "detection", "roots", "risk", "discovery"),
    *("graphical", "graphical_accuracy", "next_label", "drift", "templates", "hawkes", "neural", "lantern"),
    *("incidents", "waits", "counts", "challenger"),
)


def main() -> None:
    failed = []
    for name in chosen((*_NAMES, "soak")) if sys.argv[1:] else _NAMES:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
