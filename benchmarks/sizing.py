"""What each key adds to a process's peak memory and to its checkpoint, with a pgem model of 50 labels.

python -m benchmarks.sizing
"""

import json
import multiprocessing
import tempfile
from pathlib import Path

from benchmarks.scoring import QUIET, run, workload

EVENTS = 3_000_000


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), []
        for keys in (10_000, 300_000):
            # In a process of its own, since a child's peak memory starts from its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                job = pool.apply(workload, (folder, 50, keys, EVENTS))
            peak = run(folder, *job, *QUIET, "--checkpoint-every", "1s").peak_megabytes * 2**20
            held = json.loads((folder / "out/summary.json").read_text())["keys"]
            checkpoint = max((folder / "out/checkpoints/run").iterdir()).stat().st_size
            print(f"{held:,} keys: peak memory {peak / 2**20:,.0f} MB, checkpoint {checkpoint / 2**20:,.0f} MB")
            sizes.append((held, peak, checkpoint))
        keys, memory, stored = (more - fewer for fewer, more in zip(*sizes, strict=True))
        print(f"Each key: {memory / keys:,.0f} bytes of peak memory, {stored / keys:,.0f} of checkpoint")


if __name__ == "__main__":
    main()
