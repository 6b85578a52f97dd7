"""Runs benchmarks one after another, each in a process of its own.

python -m benchmarks [NAME...] [--data FOLDER]
"""

import argparse
import subprocess
import sys

from benchmarks.harness import ROOT

_SUPPORT = {"harness", "worlds"}
_ON_REQUEST = {"soak"}


def main() -> None:
    scripts = {path.stem: path for path in sorted((ROOT / "benchmarks").glob("[a-z]*.py")) if path.stem not in _SUPPORT}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(scripts))
    parser.add_argument("--data", help="The folder of public logs. Parts that need it are skipped without it.")
    arguments, failed = parser.parse_args(), []
    for name in arguments.names or [name for name in scripts if name not in _ON_REQUEST]:
        print(f"\n== {name}", flush=True)
        data = ["--data", arguments.data] if arguments.data and '"--data"' in scripts[name].read_text() else []
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *data], cwd=ROOT).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
