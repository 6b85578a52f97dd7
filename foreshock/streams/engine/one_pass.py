"""One compiled pass over scored events, for all that must look at every one. Only what stands out comes back."""

from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import EVENTS_AHEAD, Flags, Floats, Hashes, Ints, for_each, kernel, plain, step
from foreshock.basics.durations import DAY, FOREVER, NEVER
from foreshock.streams.alerting.detectors.base import EachEvent
from foreshock.streams.alerting.evidence import LEAST, OVER, Evidence
from foreshock.streams.alerting.readings import Observation, Reading
from foreshock.streams.alerting.watch import Watch
from foreshock.streams.engine.new_labels import NewLabels, Tables, learn_share
from foreshock.streams.state.columns import Table
from foreshock.streams.state.factors import lagged_factor
from foreshock.streams.state.history import latest_label
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.marks import Marker, Marks, surprise_of, take_turn
from foreshock.streams.state.scored_batch import ScoredBatch

_NO_LIMITS = np.zeros(0, np.int64)


class _Events(NamedTuple):
    rows: Ints
    labels: Ints
    codes: Ints
    times: Ints
    previous: Ints
    predecessors: Ints
    usual_until: Ints
    learnable: Flags
    own: Floats
    total: Floats
    integral: Floats


class _Shard(NamedTuple):
    hashes: Hashes
    factors: Table
    prior_shape: float
    history: Table
    codes: Ints
    unknown: int
    clock_changes: Ints
    """Those within a day before any of the events."""
    marker: Marker
    new_labels: Tables


class _Found(NamedTuple):
    """Room for a reading of every event by every reader. Only the memory that is written to costs anything."""

    sizes: Ints
    figures: Floats
    numbers: Ints
    """[readers, entries, columns]: those of `Evidence` that are floats, and the others."""
    marks: Floats


class OnePass(NamedTuple):
    states: KeyStates
    watch: Watch
    marks: Marks
    new_labels: NewLabels

    def over(self, scored: ScoredBatch, learnable: Flags, limits: Ints | None) -> tuple[dict[str, Evidence], Floats]:
        """What each detector's reader found in keys' own events; and [2, events], their surprise and haste.

        `limits` are until when the wait before each was usual.
        """
        _, watch, marks, new_labels = self
        readers = {name: each.reader() for name, each in watch.detectors.items() if isinstance(each, EachEvent)}
        what = scored.rows, scored.labels, scored.batch.labels, scored.times, scored.previous, scored.predecessors
        limits, count, size = _NO_LIMITS if limits is None else limits, len(readers), len(scored.rows)
        events, shard = _Events(*what, limits, learnable, *map(plain, scored.scores[:3])), self._shard(scored)
        room = np.empty((count, size, 3)), np.empty((count, size, 6), np.int64)
        found = _Found(np.zeros(count, np.int64), *room, np.zeros((2, size)))
        marks.turns, new_labels.clock = _pass(events, shard, marks.turns, new_labels.clock, (*readers.values(),), found)
        return {name: _evidence(found, place) for place, name in enumerate(readers)}, found.marks

    def _shard(self, scored: ScoredBatch) -> _Shard:
        assert self.watch.baseline
        states, changes, times = self.states, self.watch.baseline.zone.changes, scored.times
        return _Shard(
            hashes=states.keys.hashes,
            factors=states.columns["factors"],
            prior_shape=states.factors.prior_shape,
            history=states.columns["history"],
            codes=states.labels.codes,
            unknown=scored.model.basis.unknown,
            clock_changes=changes[(changes >= times.min(initial=FOREVER) - DAY) & (changes < times.max(initial=NEVER))],
            marker=self.marks.marker(),
            new_labels=self.new_labels.tables(int(scored.labels.max(initial=-1)) + 1),
        )


def _evidence(found: _Found, place: int) -> Evidence:
    figures, numbers = (each[place, : found.sizes[place]].T.copy() for each in (found.figures, found.numbers))
    return Evidence(*numbers[:2], *figures, *numbers[2:])


@step
def _note(reading: Reading, place: int, given: tuple[int, int, int, _Found]) -> None:
    (event, row, time, found), (statistic, observed, expected, label, span, phase) = given, reading
    if statistic >= LEAST or phase == OVER:
        figures, numbers = found.figures[place, found.sizes[place]], found.numbers[place, found.sizes[place]]
        figures[0], figures[1], figures[2] = statistic, observed, expected
        numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5] = row, time, label, span, phase, event
        found.sizes[place] += 1


@step
def _off_by_an_hour(changes: Ints, time: int) -> bool:
    """On the day when the clocks change, all that runs by them is."""
    off = False
    for place in range(len(changes)):
        off |= time - DAY <= changes[place] < time
    return off


_read_all = for_each("read", _note)


@kernel
def _pass(events: _Events, shard: _Shard, turns: int, clock: float, readers: Any, found: _Found) -> tuple[int, float]:
    """Gives the shard's turns and the new labels' clock, as they are after the events."""
    rows, labels, codes, times, previous, predecessors, limits, learnable, owns, totals, integrals = events
    for event in range(len(rows)):
        row, label, code, time, before = rows[event], labels[event], codes[event], times[event], predecessors[event]
        own, total, integral, known = owns[event], totals[event], integrals[event], code != shard.unknown
        shape, rate = lagged_factor(shard.factors, row, shard.prior_shape)
        clock += integral * shape / rate
        if not known and learnable[event]:
            own += total * learn_share(shard.new_labels, label, shard.hashes[row], clock)
        found.marks[1, event], turns = take_turn(shard.marker, row, turns)
        if previous[event] == NEVER:
            continue
        surprise = 0.0
        if known and own / total > 0 and not _off_by_an_hour(shard.clock_changes, time):
            surprise = found.marks[0, event] = surprise_of(shard.marker, code, own / total)
        ahead, first = rows[min(event + EVENTS_AHEAD, len(rows) - 1)], before < 0
        earlier = shard.codes[latest_label(shard.history, row)] if first else codes[before]
        when = time, time - previous[event], limits[event] if len(limits) else FOREVER
        how = first, not first and times[before] == time, known, learnable[event]
        seen = Observation(row, ahead, label, code, earlier, *when, *how, own, total, integral, shape, rate, surprise)
        _read_all(readers, seen, (event, row, time, found))
    return turns, clock
