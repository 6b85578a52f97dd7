"""A ring of keys on which a `down` makes its neighbours `reroute`, and trouble to plant in it."""

from functools import cache

import numpy as np

from tests.streaming import fit_on, fleet_of

KEYS, SPAN = [f"n{number:02}" for number in range(40)], 200_000
LINKS = [(key, KEYS[place - 1]) for place, key in enumerate(KEYS)]
SITES = {key: ("north", "south", "east", "west")[place // 10] for place, key in enumerate(KEYS)}
RING = fleet_of(LINKS, site=SITES)


def ring_events(seed, span=SPAN):
    rng, events = np.random.default_rng(seed), []
    for place, key in enumerate(KEYS):
        events += [(key, "tick", t) for t in rng.uniform(0, span, rng.poisson(span / 1_500))]
        for t in rng.uniform(0, span - 30, rng.poisson(span / 12_000)):
            events.append((key, "down", t))
            events += [(KEYS[(place + side) % 40], "reroute", t + rng.uniform(1, 30)) for side in (-1, 1)]
    return sorted(((key, label, round(t, 3)) for key, label, t in events), key=lambda event: event[2])


@cache
def ring_model(model="pgem"):
    return fit_on(ring_events(1), model, RING)


def outage(origin, start, reach=6):
    """A flood of ticks that moves round the ring, one key in 20 seconds."""
    steps = range(-reach, reach + 1)
    return [(KEYS[(origin + step) % 40], "tick", start + 20 * abs(step) + 3 * n) for step in steps for n in range(12)]


def write_fleet(folder):
    """The options that name its files."""
    (folder / "keys.csv").write_text("key,site\n" + "".join(f"{key},{site}\n" for key, site in SITES.items()))
    (folder / "links.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in LINKS))
    return "--key-table", folder / "keys.csv", "--group", "site", "--topology", folder / "links.csv"
