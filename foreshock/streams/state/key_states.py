"""All that a shard knows about its keys."""

from typing import Any

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.hashing import places_in
from foreshock.basics.machine import usable_memory
from foreshock.models.contract import PointProcess, State
from foreshock.settings.running import KeyLimits
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.factors import Factors
from foreshock.streams.state.history import History
from foreshock.streams.state.keys import Keys
from foreshock.streams.state.labels import Labels

_SHARE_OF_MEMORY = 0.2
"""For keys' state. Loading a checkpoint takes twice as much again, and a training may run beside it."""
_NAME_BYTES = 200


class KeyStates(Part):
    """Rows from `keys` index every column, and label numbers from `labels` are what `history` holds."""

    labels: Saved[Labels]
    keys: Saved[Keys]
    """With every live key's columns."""

    def __init__(self, limits: KeyLimits, shards: int, spared: tuple[str, ...] = ()) -> None:
        self.columns, self._max_keys, self._shards = Columns(), limits.max_keys, shards
        self.keys = Keys(self.columns, self._most_keys, limits.key_ttl)
        self.labels = Labels(limits.max_labels, spared)
        self.history = History(self.columns)
        self.factors = Factors(self.columns)
        self.columns.add("carried", np.array(0.0))
        self.network: PointProcess | None = None
        """One that forecasts beside the model, with that model's label codes."""
        self.bytes_elsewhere = 0
        """About what each key takes outside its row."""

    def _most_keys(self) -> int:
        """It depends on the model, since that decides how large a key's state is."""
        a_key = self.columns.row_bytes + self.bytes_elsewhere + _NAME_BYTES
        fitting = int(_SHARE_OF_MEMORY * usable_memory()) // a_key
        return max((self._max_keys or fitting) // self._shards, 1)

    @property
    def model_state(self) -> State:
        return self.columns["model"]

    @property
    def carried(self) -> Floats:
        """The integral from each key's latest event to the latest context event since."""
        return self.columns["carried"]

    @property
    def hashes(self) -> Hashes:
        return self.keys.hashes

    def about(self, row: int, label: int) -> dict[str, Any]:
        """A key and a label as an incident names them. Either is left out where it is negative."""
        key = {"key": self.keys.names[row], "key_hash": int(self.keys.hashes[row])} if row >= 0 else {}
        return key | ({"label": self.labels.names[label], "level": self.labels.level(label)} if label >= 0 else {})

    def among(self, keys: Hashes, rows: Ints) -> Flags:
        """Which rows are those of these few sorted keys."""
        return places_in(keys, self.keys.hashes[rows]) >= 0 if len(keys) else np.zeros(len(rows), np.bool_)

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.keys.nbytes + self.bytes_elsewhere * self.keys.count("live")
