"""Risk for every live key, at each multiple of `--risk-every`."""

from typing import Any

import polars as pl

from foreshock.durations import FOREVER
from foreshock.models.contract import Model
from foreshock.records import Records
from foreshock.settings import Settings
from foreshock.streams.fitted import Fitted
from foreshock.streams.fleet import Fleet
from foreshock.streams.stamps import Stamp


class RiskRounds:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings = fleet, settings
        self.next_round = FOREVER

    def serve(self, fitted: Fitted, now: int) -> None:
        """Use this model's estimators from `now` on, which is `NEVER` before the first event."""

    def begin(self, time: int) -> int:
        """Note an event at this time, and give `next_round`, which is not before it."""
        return self.next_round

    def run(self, model: Model, stamp: Stamp, before: int) -> pl.DataFrame:
        """Hold the round that is due, and move `next_round` on. No event comes before `before`."""
        return Records().risks

    def save(self) -> dict[str, Any]:
        return {"next_round": self.next_round}

    def restore(self, saved: dict[str, Any]) -> None:
        self.next_round = saved["next_round"]
