"""How soon a stream with daily retraining adapts to a lasting change, and how many alerts it raises on the way.

python -m benchmarks.drift [DRIFT...]

It has adapted from the first day on which its forecasts are as good as those of a run that knew only the new world:
within 0.03 nats for the next label, and 10% for the median wait.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import chosen, foreshock

DAY, START, WARMUP, CHANGE, END = 86_400, 1_704_067_200, 7, 12, 18
KEYS, PER_DAY = 30, 16
DRIFTS = "none", "new-label", "renamed-label", "new-dependency", "rate-doubles", "fleet-doubles"


def world(drift, since, until, rng):
    """`a` brings `b` within five minutes, and `c` is independent."""
    events = []
    for key in range(KEYS * (2 if drift == "fleet-doubles" else 1)):
        rate = PER_DAY * (2 if drift == "rate-doubles" else 1) * (until - since)
        a, c, d = (rng.uniform(since * DAY, until * DAY, rng.poisson(rate)) for _ in range(3))
        times = {"a": a, "b": a + rng.uniform(1, 300, len(a)), "c2" if drift == "renamed-label" else "c": c}
        if drift == "new-label":
            times["d"] = d
        if drift == "new-dependency":
            times["b"] = np.r_[times["b"], c + rng.uniform(1, 300, len(c))]
        events += [(f"m{key}", label, round(START + t, 3)) for label, its in times.items() for t in its]
    return events


def run(folder, events, *options):
    log = pl.DataFrame(events, ["key", "label", "time"], orient="row").sort("time")
    folder.mkdir()
    log.write_csv(folder / "log.csv")
    foreshock(
        "run", folder / "log.csv", "--out", folder, "--warmup", f"{WARMUP}d", "--forecast-every", "event", *options
    )
    following = log.select("key", t=pl.col("time").round(3), came=pl.col("label").shift(-1).over("key")).drop_nulls()
    forecasts = (
        pl.read_ndjson(folder / "forecasts.jsonl").with_columns(pl.col("t").round(3)).join(following, ["key", "t"])
    )
    chances = (
        forecasts.select("id", "came", "next").explode("next").unnest("next").filter(pl.col("label") == pl.col("came"))
    )
    days = forecasts.join(chances.select("id", "p"), "id", "left").group_by(day=(pl.col("t") - START) // DAY - CHANGE)
    loss, wait = -pl.col("p").fill_null(0).clip(1e-4).log().mean(), pl.col("wait").struct["p50"].log().mean()
    alerts = pl.read_ndjson(folder / "alerts.jsonl", schema={"t": pl.Float64, "status": pl.String})
    raised = alerts.filter(pl.col("t") >= START + CHANGE * DAY, status="firing").height
    return days.agg(loss=loss, wait=wait).filter(pl.col("day").is_between(0, END - CHANGE - 1)).sort("day"), raised


def days_to_adapt(days, ideal):
    behind = (days["loss"] > ideal["loss"] + 0.03) | ((days["wait"] - ideal["wait"]).abs() > np.log(1.1))
    return f"over {len(behind) - 1}" if behind[-1] else max((day + 1 for day in behind.arg_true()), default=0)


def main():
    print("| Drift | Days to adapt | Alerts | Without retraining: days | Alerts |\n|-|-:|-:|-:|-:|")
    for drift in chosen(DRIFTS):
        rng = np.random.default_rng(0)
        after = world(drift, CHANGE, END, rng)
        with tempfile.TemporaryDirectory() as place:
            ideal, _ = run(Path(place, "ideal"), world(drift, 0, CHANGE, rng) + after)
            events, cells = world("none", 0, CHANGE, rng) + after, []
            for every in "1d", "never":
                days, alerts = run(Path(place, every), events, "--retrain-every", every)
                cells += days_to_adapt(days, ideal), alerts
        print(f"| {drift} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
