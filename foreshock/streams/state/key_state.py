"""All that a shard knows about its keys."""

from typing import Any

import numpy as np

from foreshock.models.contract import State
from foreshock.settings.running import Running
from foreshock.streams.alerting.incidents import Incident, Incidents
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.factors import Factors
from foreshock.streams.state.history import History
from foreshock.streams.state.keys import Keys
from foreshock.streams.state.labels import Labels


class Fleet:
    """Rows from `keys` index every column, and label numbers from `labels` are what `history` holds."""

    def __init__(self, settings: Running, shards: int) -> None:
        self.columns = Columns()
        self.keys = Keys(self.columns, max(settings.max_keys // shards, 1), settings.key_ttl)
        self.labels = Labels(settings.max_labels)
        self.history = History(self.columns)
        self.factors = Factors(self.columns)
        self.incidents = Incidents(lambda row: int(self.keys.retired_at[row]))

    @property
    def state(self) -> State:
        """The serving model's."""
        return self.columns["model"]

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self.keys.nbytes

    def save(self) -> dict[str, Any]:
        return {"keys": self.keys.save(), "labels": self.labels.seen, "incidents": self.incidents.save()}

    def restore(self, saved: dict[str, Any]) -> None:
        """Every column must have been added first."""
        self.labels.add(saved["labels"])
        self.keys.restore(saved["keys"])
        rows = self.keys.live_rows()
        hashes = self.keys.hashes[rows]
        self.incidents.restore(saved["incidents"], lambda key: int(rows[hashes.searchsorted(np.uint64(key))]))

    def evidence(
        self,
        kind: str,
        row: int,
        label: str | None,
        time: int,
        until: int,
        score: float,
        observed: float,
        expected: float,
        span: int,
    ) -> Incident:
        key = self.keys.names[row], int(self.keys.hashes[row])
        return Incident(kind, *key, label, time, until, score, observed, expected, span, row)
