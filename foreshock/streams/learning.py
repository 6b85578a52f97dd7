"""Lets a model's rates follow the stream: counts and exposures that fade with a half-life."""

from typing import Any

import numpy as np

from foreshock.compiled import Flags
from foreshock.models.contract import AdaptiveModel, Model, State
from foreshock.models.log import Batch


class Learner:
    """Evidence gathers during an epoch and takes effect at its end. A model that cannot adapt stays as it is."""

    def __init__(self, model: Model, adapt: bool, since: int) -> None:
        self.model, self._since = model, since
        self._fitted = model if adapt and isinstance(model, AdaptiveModel) else None
        self._settled = self._fitted.tallies if self._fitted else np.zeros(0)
        self._fresh = np.zeros_like(self._settled)

    @property
    def adapts(self) -> bool:
        return self._fitted is not None

    def observe(self, state: State, batch: Batch, counted: Flags) -> None:
        """`state` is a copy from before the batch, and is used up."""
        if self.adapts and isinstance(self.model, AdaptiveModel):
            self.model.tally(state, batch, counted, self._since, self._fresh)

    def observe_waiting(self, state: State, time: int) -> None:
        """Count the time that these keys have waited since their last event, or rates would drift upward."""
        rows = np.arange(len(state))
        probes = Batch(rows, np.full(len(rows), self.model.basis.unknown), np.maximum(state[:, 0], time))
        self.observe(state, probes, state[:, 0] < time)

    def turn(self, half_lives: float, since: int) -> None:
        if self._fitted:
            self._settled = self._settled * 0.5**half_lives + self._fresh
            self._fresh, self._since = np.zeros_like(self._fresh), since
            self.model = self._fitted.with_tallies(self._settled)

    def save(self) -> dict[str, Any]:
        turned = self._fitted is not None and self.model is not self._fitted
        return {"settled": self._settled, "fresh": self._fresh, "since": self._since, "turned": turned}

    def restore(self, saved: dict[str, Any]) -> None:
        self._since = saved["since"]
        if self._fitted and saved["settled"].size:
            self._settled, self._fresh = saved["settled"], saved["fresh"].copy()
            self.model = self._fitted.with_tallies(self._settled) if saved["turned"] else self._fitted
