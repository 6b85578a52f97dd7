"""One key's timeline: its events, found in the snapshots, and the rates that the model gives when it replays them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.declared import Tree
from foreshock.basics.durations import FOREVER, NEVER, SECOND, seconds
from foreshock.basics.errors import ForeshockError
from foreshock.basics.hashing import hash_texts, shards_of
from foreshock.connectors.snapshots import Manifest, Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.events import EVENTS, no_events
from foreshock.models.log import Batch
from foreshock.streams.engine.fitted import Fitted
from foreshock.templates import Merges

BEFORE, AFTER = 120, 60
"""Events shown on either side of the moment asked for."""
MOST_IN_WINDOW = 2_000
LANES, STEPS = 12, 240
_UNSEEN = 200
"""Earlier events that are replayed but not shown, so that the model's state is right from the start."""
_MOST_READ, _MOST_PARTS = 5_000_000, 48
"""What one search reads of the snapshots."""
_SAMPLES = np.array([0, 1 / 256, 1 / 32, 1 / 8, 1 / 2])
"""Where steps are split after each event, in steps."""
_MOST_RATES = 2_000_000
"""A model gives every label's rate at once, so with very many labels only the total is drawn."""


class KeyEvents(NamedTuple):
    """All of a key's events for some time, in order, and up to when that is so."""

    events: pl.DataFrame
    until: int


class Burst(NamedTuple):
    fired: int
    events: int
    """By then."""
    ended: int


class SnapshotSearch:
    def __init__(self, store: Store) -> None:
        self._snapshots = Snapshots(store)
        self._keys: set[str] = set()
        self._read: dict[tuple[int, int], pl.DataFrame] = {}
        """What the last search read of its keys, since a page asks for the same again and again."""

    def around(
        self, moments: Sequence[tuple[str, int]], shards: int, details: Mapping[int, Tree], since: int | None = None
    ) -> list[KeyEvents]:
        """For each key, the parts at its time and then their neighbours. The first moments get to read first.

        With `since`, the events from then up to the moment are wanted.
        """
        keys, before, after = {key for key, _ in moments}, *((BEFORE, AFTER) if since is None else (MOST_IN_WINDOW, 0))
        manifests = sorted(self._snapshots.manifests(), key=lambda part: (part.shards, part.sequence))
        known = self._read if self._keys == keys else {}
        self._keys, self._read, budget = keys, {}, _MOST_READ

        def nearest(found: pl.DataFrame, more: pl.DataFrame, moment: int) -> pl.DataFrame:
            events = pl.concat([found, more.select(*EVENTS)]).sort("time")
            at = int(events["time"].search_sorted(moment, "right"))
            return events[max(at - before - _UNSEEN, 0) : at + after + 1]

        def events_of(part: Manifest) -> pl.DataFrame | None:
            nonlocal budget
            if (place := (part.shard, part.sequence)) not in self._read and budget > 0:
                budget -= max(part.events, _MOST_READ // _MOST_PARTS // len(moments))
                with suppress(ForeshockError):  # Retention may have removed it just now.
                    self._read[place] = known[place] if place in known else self._own(self._snapshots.events(part))
            return self._read.get(place)

        stretches = []
        for key, moment in moments:
            hashed = hash_texts(pl.Series([key]))
            shard_among = {
                count: int(shards_of(hashed, count)[0]) for count in {shards, *(p.shards for p in manifests)}
            }
            parts = [part for part in manifests if part.shard == shard_among[part.shards]]
            at = next((index for index, part in enumerate(parts) if part.watermark > moment), len(parts))
            found, until = no_events(), parts[at - 1].watermark if at else NEVER
            reached = False
            for part in parts[at:]:
                if (found["time"] > moment).sum() > after or (events := events_of(part)) is None:
                    break
                found, until = nearest(found, events.filter(key=key), moment), part.watermark
                reached = True
            else:
                tail, reached = details.get(shard_among[shards]), True
                if tail and (not parts or parts[-1].shards < shards or tail["sequence"] > parts[-1].sequence):
                    found, until = nearest(found, tail["events"].filter(key=key), moment), tail["now"]
            for part in reversed(parts[:at] if reached else []):
                enough = (found["time"] <= moment).sum() > before or (
                    since is not None and (found["time"] < since).any()
                )
                if enough or (events := events_of(part)) is None:
                    break
                found = nearest(found, events.filter(key=key), moment)
            stretches.append(KeyEvents(found, until))
        return stretches

    def _own(self, events: pl.DataFrame) -> pl.DataFrame:
        return events.filter(pl.col("key").is_in(list(self._keys)))


def describe_timeline(
    stretch: KeyEvents, moment: int | None, fitted: Fitted | None, window: tuple[int, int] | None, bursts: list[Burst]
) -> dict[str, Any]:
    """Lanes for the labels nearest the moment and the commonest, each with its events and expected rates.

    The model is not shown the bursts. One whose events excite each other would come to expect them.
    """
    times = stretch.events["time"].to_numpy()
    at = len(times) if moment is None else int(np.searchsorted(times, moment, "right"))
    start, stop = max(at - BEFORE, 0), min(at + AFTER, len(times))
    if window:
        at = stop = int(times.searchsorted(window[1], "right"))
        start = max(int(times.searchsorted(window[0])), stop - MOST_IN_WINDOW)
    if stop == 0:
        return {"since": None, "until": None, "known_until": None, "lanes": [], "others": [], "rates": None}
    labels = (fitted.merging(fitted.model.basis.names) if fitted else Merges()).apply(stretch.events["label"]).to_list()
    if window:
        since, until = window if start == times.searchsorted(window[0]) else (int(times[start]), window[1])
    else:
        since, last = int(times[start]), int(times[stop - 1])
        # The quiet after the last event is worth seeing, but not if it would squeeze the events into a corner.
        quiet = max(last - since, 0 if moment is None else 2 * (moment - last)) or FOREVER
        until = max(min(stretch.until, last + quiet) if stop == len(times) else last, last)
    until = max(until, since + STEPS)
    commonest = [label for label, _ in Counter(labels[start:stop]).most_common()]
    lanes = list(dict.fromkeys([*labels[max(at - 3, start) : at], *commonest]))[:LANES]
    lanes.sort(key=commonest.index)
    shown: dict[str | None, list[float]] = {label: [] for label in [*lanes, None]}
    for label, time in zip(labels[start:stop], times[start:stop].tolist(), strict=True):
        shown[label if label in shown else None].append(seconds(time))
    total = None
    by_label: dict[str, list[float]] = {}
    if fitted:
        usual = np.ones(len(times), np.bool_)
        for fired, events, ended in bursts:
            if by_then := int(times.searchsorted(fired, "right")):
                usual[(times >= times[max(by_then - max(events, 1), 0)]) & (times <= ended)] = False
        first = max(start - _UNSEEN, 0)
        replayed = np.union1d([first], first + np.flatnonzero(usual[first:stop]))
        edges = since + np.linspace(0, until - since, STEPS + 1).astype(np.int64)
        total, by_label = _rates(fitted, [labels[event] for event in replayed], times[replayed], edges, lanes)
    return {
        "since": seconds(since),
        "until": seconds(until),
        "known_until": seconds(max(stretch.until, int(times[-1]))),
        "lanes": [{"label": label, "events": shown[label], "rates": by_label.get(label)} for label in lanes],
        "others": shown[None],
        "rates": total,
    }


def _rates(
    fitted: Fitted, labels: list[str], times: Ints, edges: Ints, lanes: list[str]
) -> tuple[list[float], dict[str, list[float]]]:
    """Mean rates per second between the edges. The total is exact; a label's is sampled, densely after events.

    They are scaled by the key's own rate factor, as far as these events show it.
    """
    model = fitted.model
    names, present = model.basis.names, {*labels, *lanes}
    code_of = {label: code for code, label in enumerate(names) if label in present}
    codes = np.array([code_of.get(label, model.basis.unknown) for label in labels])
    batch = Batch(np.zeros(len(times), np.int64), codes, times.copy())
    instants = batch.instant_ends()
    scores, scored = model.advance(model.new_state(1), batch, instants), times > times[0]
    kept, known = scores.kept, np.count_nonzero(codes[scored] != model.basis.unknown)
    factor = (fitted.prior_shape + known) / (fitted.prior_shape + scores.integral[scored].sum())
    soon_after = (times[:, None] + (_SAMPLES * (edges[1] - edges[0])).astype(np.int64)).ravel()
    cuts = np.union1d(edges, soon_after[(soon_after > edges[0]) & (soon_after < edges[-1])])
    starts, ends = cuts[:-1], cuts[1:]
    # Before a key's first event there is no state, and nothing is expected.
    starts, ends = starts[starts >= times[0]], ends[starts >= times[0]]
    state = kept[np.searchsorted(times[instants], starts, "right") - 1]
    expected = np.maximum(model.integral(state, ends) - model.integral(state, starts), 0)
    steps, lengths = np.searchsorted(edges, starts, "right") - 1, np.diff(edges) / SECOND

    def mean(amounts: Floats) -> list[float]:
        return [float(f"{rate:.3g}") for rate in (factor * np.bincount(steps, amounts, STEPS) / lengths).tolist()]

    if len(state) * len(names) > _MOST_RATES:
        return mean(expected), {}
    amounts = model.intensities(state, ends - (ends - starts) // 2) * ((ends - starts) / SECOND)[:, None]
    return mean(expected), {label: mean(amounts[:, code_of[label]]) for label in lanes if label in code_of}
