"""A run of events that the model has just scored, which can be rewound to any of them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.models.contract import PointProcess, Scores, State
from foreshock.models.log import Batch
from foreshock.streams.state.history import History
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.keys import Admission

Advance = Callable[[State, Batch], Scores]


class ScoredBatch:
    """Making one advances the state. Rewinding replays only the keys asked for, from a copy.

    An integral here runs from the key's previous event, across any context events.
    """

    def __init__(
        self, model: PointProcess, states: KeyStates, admission: Admission, labels: Ints, codes: Ints, advance: Advance
    ) -> None:
        self.model, state = model, states.model_state
        self.rows, self.times, self.previous = admission
        self.labels = labels
        """As the shard numbers them; `batch` has the model's codes."""
        self.touched, local_rows, self.predecessors = _thread(self.rows, len(state))
        """The rows with events; and for each event, the one before it of the same key, or -1."""
        self.batch = Batch(local_rows, codes, self.times)
        """Its rows index `touched`."""
        self._before = state.take(self.touched, axis=0)
        self.scores = advance(state, Batch(self.rows, codes, self.times))
        self.linked = (codes >= model.basis.own) & (codes < model.basis.unknown)
        self.carried = np.zeros(len(codes))
        """The part of each integral that lies before the key's previous instant."""
        if model.basis.context:
            _carry(states.carried, self.rows, self.times, self.linked, self.scores.integral, self.carried)

    def own(self) -> "ScoredBatch":
        """Without context."""
        return _OwnEvents(self) if self.linked.any() else self

    def with_context(self, own: Ints) -> Ints:
        """The places of some of the events of `own()`, and of all context events."""
        return np.union1d(np.flatnonzero(~self.linked)[own], np.flatnonzero(self.linked)) if self.linked.any() else own

    @cached_property
    def known(self) -> Flags:
        """The events whose label the model has."""
        return np.not_equal(self.batch.labels, self.model.basis.unknown)

    @cached_property
    def _instant_starts(self) -> Ints:
        return self.batch.instant_starts()

    def states_before(self, events: Ints) -> State:
        """Each event's key as it was just before that instant."""
        earlier = self.predecessors[self._instant_starts[events]]
        states = self._before[self.batch.rows[events]]
        if len(wanted := np.unique(earlier[earlier >= 0])):
            state, batch, replayed = self.replay(wanted)
            kept = self.model.advance(state, batch, np.isin(replayed, wanted)).kept
            states[earlier >= 0] = kept[np.searchsorted(wanted, earlier[earlier >= 0])]
        return states

    def earlier_codes(self, states: KeyStates) -> Ints:
        """For each event that is not its key's first: the code of the key's event before. As with `recent`."""
        codes, firsts = self.batch.labels[self.predecessors], np.flatnonzero(self.predecessors < 0)
        codes[firsts] = states.labels.codes[states.history.latest(self.rows[firsts])]
        return codes

    def recent(self, events: Ints, history: History, older: int) -> tuple[Ints, Ints]:
        """What `History.recent` will give just after each of these events. It must not have recorded them yet."""
        theirs = np.flatnonzero(np.isin(self.rows, self.rows[events], kind="table"))
        by_row = np.argsort(self.rows[theirs], kind="stable")
        places, which = np.unique(np.argsort(by_row)[theirs.searchsorted(events)], return_inverse=True)
        batch = Batch(self.rows, self.labels, self.times).take(theirs[by_row])
        return History.at(batch, places, history).recent(which, older)

    def replay(self, events: Ints) -> tuple[State, Batch, Ints]:
        """For the keys of these events: a copy of their state from before, all their events, and where those are."""
        chosen = np.zeros(len(self.touched), np.bool_)
        chosen[self.batch.rows[events]] = True
        keys, replayed = np.flatnonzero(chosen), np.flatnonzero(chosen[self.batch.rows])
        batch = self.batch.take(replayed)
        return self._before[keys], batch._replace(rows=np.searchsorted(keys, batch.rows)), replayed


class _OwnEvents(ScoredBatch):
    def __init__(self, whole: ScoredBatch) -> None:
        self._whole, self._events = whole, (events := np.flatnonzero(~whole.linked))
        self.model, self.labels, self.batch = whole.model, whole.labels[events], whole.batch.take(events)
        self.rows, self.times, self.previous = whole.rows[events], whole.times[events], whole.previous[events]
        own, total, integral, kept = whole.scores
        self.scores = Scores(own[events], total[events], integral[events], kept)
        self.predecessors = _thread(self.batch.rows, len(whole.touched))[2]

    def states_before(self, events: Ints) -> State:
        return self._whole.states_before(self._events[events])


@compiled
def _carry(carried: Floats, rows: Ints, times: Ints, linked: Flags, integrals: Floats, before: Floats) -> None:
    for event in range(len(rows)):
        tied = event > 0 and rows[event - 1] == rows[event] and times[event - 1] == times[event]
        before[event] = before[event - 1] if tied else carried[rows[event]]
        integrals[event] += carried[rows[event]]
        carried[rows[event]] = integrals[event] if linked[event] else 0


@compiled
def _thread(rows: Ints, capacity: int) -> tuple[Ints, Ints, Ints]:
    # A sparse set: `places` may hold anything, so a million keys need no clearing for ten events.
    places = np.empty(capacity, np.int64)
    touched, latest = np.empty_like(rows), np.empty_like(rows)
    local_rows, predecessors = np.empty_like(rows), np.empty_like(rows)
    count = 0
    for event in range(len(rows)):
        place = places[rows[event]]
        if not (0 <= place < count and touched[place] == rows[event]):
            place = places[rows[event]] = count
            touched[place], latest[place] = rows[event], -1
            count += 1
        local_rows[event], predecessors[event], latest[place] = place, latest[place], event
    return touched[:count], local_rows, predecessors
