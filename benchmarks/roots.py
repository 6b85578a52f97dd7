"""How often a burst alert ranks the true root of a simulated cascade first, beside taking the earliest event.

python -m benchmarks.roots
"""

from itertools import product

import numpy as np
import polars as pl

import foreshock

DAY = 86_400
KEYS, WARMUP, END = 50, 10 * DAY, 20 * DAY
CHILDREN = {
    "power_dip": ("fan_stop", "link_down"),
    "fibre_cut": ("link_down",),
    "dust": ("fan_stop",),
    "fan_stop": ("hot",),
    "link_down": ("timeout",),
    "hot": ("timeout",),
}
ROOTS, NOISE = ("power_dip", "fibre_cut", "dust"), ("login", "poll", "backup")
MEAN_LAG, USUAL, STORM = 40, 0.7, 3.0
"""Seconds from an event to its child; and the children of each kind that it has, usually and in a storm."""
FLOOD_GAP = 3 * MEAN_LAG
"""The baseline's flood is the run of events before the alert with no longer gap than this."""


def cascade(rng, label, time, brood):
    yield label, time
    for child in CHILDREN.get(label, ()):
        for lag in rng.exponential(MEAN_LAG, rng.poisson(brood)):
            yield from cascade(rng, child, time + lag, brood)


def world(rng, noise_gap):
    """Events, each with the time of its cascade's root and whether that is a storm."""
    rows = []
    for key in range(KEYS):
        gaps = dict.fromkeys(ROOTS, DAY / 4) | dict.fromkeys(NOISE, noise_gap * len(NOISE))
        starts = [(label, t, False) for label, gap in gaps.items() for t in rng.uniform(0, END, int(END / gap))]
        starts += [(str(rng.choice(ROOTS)), t, True) for t in rng.uniform(WARMUP, END - DAY, 4)]
        for root, start, storm in starts:
            events = cascade(rng, root, start, STORM if storm else USUAL)
            rows += [(str(key), label, round(t, 3), round(start, 3), storm) for label, t in events]
    return pl.DataFrame(rows, ["key", "label", "time", "root", "storm"], orient="row").sort("time")


def main():
    # There are 20 storms a day.
    for noise_gap, budget in product((3_600, 300), ("400/d", "40/d", "2/d")):
        table = world(np.random.default_rng(0), noise_gap)
        past, future = foreshock.read_events(table).split(WARMUP)
        monitor = foreshock.Monitor(
            foreshock.fit(past), past, false_alarms=budget, forecast_every="never", lateness="0s"
        )
        alerts = monitor.feed(future).alerts.filter(kind="burst", status="firing")
        opens = pl.col("time").diff().over("key").fill_null(np.inf) > FLOOD_GAP
        floods = table.with_columns(earliest=pl.when(opens).then("time")).with_columns(
            pl.col("earliest").forward_fill().over("key")
        )
        ranked = alerts.select(
            "key", time=pl.col("t").round(3), first=pl.col("roots").list.first().struct["t"].round(3)
        )
        judged = ranked.join(floods.filter("storm"), ["key", "time"])
        ours, earliest = ((judged[column] == judged["root"]).sum() / judged.height for column in ("first", "earliest"))
        print(
            f"Unrelated events every {noise_gap} s, at {budget}, {judged.height} alerts:"
            f" true root first {ours:.0%}; earliest event of the flood {earliest:.0%}"
        )


if __name__ == "__main__":
    main()
