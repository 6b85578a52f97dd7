"""All that a shard knows about its keys."""

import numpy as np

from foreshock.compiled import Flags, Floats, Hashes, Ints
from foreshock.models.contract import State
from foreshock.settings.running import KeyLimits
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.factors import Factors
from foreshock.streams.state.hashing import places_in
from foreshock.streams.state.history import History
from foreshock.streams.state.keys import Keys
from foreshock.streams.state.labels import Labels


class KeyStates:
    """Rows from `keys` index every column, and label numbers from `labels` are what `history` holds."""

    def __init__(self, limits: KeyLimits, shards: int) -> None:
        self.columns = Columns()
        self.keys = Keys(self.columns, max(limits.max_keys // shards, 1), limits.key_ttl)
        self.labels = Labels(limits.max_labels)
        self.history = History(self.columns)
        self.factors = Factors(self.columns)
        self.columns.add("carried", np.array(0.0))

    @property
    def model_state(self) -> State:
        return self.columns["model"]

    @property
    def carried(self) -> Floats:
        """The integral from each key's latest event to the latest context event since."""
        return self.columns["carried"]

    def among(self, keys: Hashes, rows: Ints) -> Flags:
        """Which rows are those of these few sorted keys."""
        return places_in(keys, self.keys.hashes[rows]) >= 0 if len(keys) else np.zeros(len(rows), np.bool_)

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.keys.nbytes
