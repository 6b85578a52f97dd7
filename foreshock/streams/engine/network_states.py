"""Keys' state under the network that forecasts beside the model. Nothing that judges or explains an event reads it."""

import numpy as np

from foreshock.basics.compiled import Flags, Ints
from foreshock.models.contract import PointProcess, State
from foreshock.models.log import Batch
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_states import KeyStates

_COLUMN = "network"


def serve_network(states: KeyStates, network: PointProcess | None) -> None:
    """Rebuild each key's state from its history, and from what the outgoing network knew of a longer past."""
    outgoing, states.network = states.network, network
    former = states.columns.remove(_COLUMN) if outgoing else None
    if network is None:
        return
    states.columns.add(_COLUMN, network.new_state(1)[0])
    for rows in in_groups(states.keys.live_rows()):
        owners, labels, times = states.history.recall(rows)
        network.advance(state := network.new_state(len(rows)), Batch(owners, states.labels.codes[labels], times))
        if outgoing and former is not None:
            network.inherit(state, outgoing, former[rows])
        states.columns[_COLUMN][rows] = state


def advance_network(states: KeyStates, rows: Ints, codes: Ints, times: Ints, keep: Flags | None = None) -> State | None:
    """The state after each event to `keep`, if a network serves. The events are those that the model takes."""
    if states.network is None:
        return None
    state = states.columns[_COLUMN]
    return states.network.advance(state, Batch(rows, codes, np.maximum(times, state[rows, 0])), keep).kept


def start_of(
    states: KeyStates, rows: Ints, time: int, model: PointProcess | None
) -> tuple[PointProcess | None, PathStart]:
    """What forecasts for these keys, and where they stand with it. A network's habits do the work of a factor."""
    keys, times = states.keys.hashes[rows], np.full(len(rows), time)
    if states.network:
        return states.network, PathStart(states.columns[_COLUMN].take(rows, axis=0), np.ones(len(rows)), keys, times)
    state = states.model_state.take(rows, axis=0) if model else np.zeros((len(rows), 0), np.int64)
    return model, PathStart(state, states.factors.current(rows), keys, times)
