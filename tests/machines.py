"""A fleet whose failures can be foretold."""

import numpy as np

HOUR = 3600
ASKED = {"target": "fail*", "horizon": "8h"}


def machine_events(keys=30, hours=1000, seed=0):
    """(key, label, seconds) on an hourly clock. A `knock` within 4 hours of a `leak` brings a `fail` 8 hours later."""
    rng, events = np.random.default_rng(seed), []
    for key in range(keys):
        leaks, knocks, ticks = (np.flatnonzero(rng.random(hours) < chance) for chance in (0.04, 0.04, 0.1))
        fails = [knock + 8 for knock in knocks if ((leaks <= knock) & (leaks > knock - 4)).any()]
        for label, times in [("start", [0]), ("leak", leaks), ("knock", knocks), ("tick", ticks), ("fail", fails)]:
            events += [(f"machine-{key}", label, int(time) * HOUR) for time in times if time < hours]
    return sorted(events, key=lambda event: event[2])


def followed(risks, events):
    """For each risk record, whether a label that starts with `fail` came within its horizon."""
    fails = {}
    for key, label, time in events:
        if label.startswith("fail"):
            fails.setdefault(key, []).append(time)
    rows = risks.select("key", "t", "horizon").iter_rows()
    return np.array([any(t < time <= t + horizon for time in fails.get(key, ())) for key, t, horizon in rows])
