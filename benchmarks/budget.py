"""How many incidents the default budget of false alarms really gives on public logs, as a Markdown table.

python -m benchmarks.budget [LOG...]

No incident is planted, so those that fire are false, or real trouble that nobody labelled.
"""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, chosen, foreshock

BUDGET, WARMUP = 0.002, 0.5
LOGS = {
    **dict.fromkeys(("azure_pdm", "usgs_quakes_2018", "pcic_18v_wireless", "pcic_24v_microwave", "pcic_synth_3"), ()),
    **dict.fromkeys(("hdfs_hosts", "cern_converters", "sepsis"), ()),
    "hdfs_2pct": ("--ties", "ordered"),
}


def main():
    print("| Log | Allowed | Incidents | Ratio | Pages | By kind |\n|-|-:|-:|-:|-:|-|")
    for name in chosen(LOGS):
        options = "--warmup", f"{WARMUP:.0%}", "--false-alarms", BUDGET, "--forecast-every", "never", *LOGS[name]
        with tempfile.TemporaryDirectory() as out:
            foreshock("run", DATA / name / "events.csv.gz", "--out", out, *options)
            summary = json.loads(Path(out, "summary.json").read_text())
        kinds = {kind: count for kind, count in summary["alerts_by_kind"].items() if kind != "new_label"}
        allowed, fired = BUDGET * (1 - WARMUP) * summary["events"], sum(kinds.values())
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(
            f"| {name} | {allowed:.0f} | {fired} | {fired / allowed:.2f} | {summary['situations']} | {listed} |",
            flush=True,
        )


if __name__ == "__main__" and DATA:
    main()
