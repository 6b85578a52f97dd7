"""Chooses the events after which a forecast is due, and works out what it says."""

import math
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.models.contract import QUANTILE_LEVELS, Forecast, PointProcess, State
from foreshock.models.derived.markov import MarkovChain, states_at
from foreshock.models.log import Batch
from foreshock.streams.engine.forecast_records import Foreseen
from foreshock.streams.engine.waits import WaitCalibration
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.labels import OTHER
from foreshock.streams.state.scored_batch import ScoredBatch

_TOP = 5
_LIKELY_END = 0.01


class Learning(NamedTuple):
    """What forecasts learn from the stream."""

    waits: bool
    ends: bool


class Occasion(NamedTuple):
    """Keys' own events, and the model that forecasts after those that are due."""

    scored: ScoredBatch
    due: Flags
    learnable: Flags
    final: Flags
    """Those with an `--end-label`."""
    model: PointProcess
    state: State
    factors: Floats
    """These two are after each that is due."""


class Forecaster(Part):
    waits: Saved[WaitCalibration]

    def __init__(self, columns: Columns) -> None:
        self._columns, self.waits = columns, WaitCalibration(columns)
        self.start_over()

    def start_over(self) -> None:
        """Every key's next event is due."""
        self._columns.add("forecasted", np.array(NEVER))

    def serve(self, model: PointProcess, chain: MarkovChain | None, every: int, learning: Learning) -> None:
        self._chain, self._every, self._learning = chain, every, learning
        self._known = list(model.basis.names[: model.basis.own])

    def expect_new(self, names: list[str], shares: Floats) -> None:
        """Take it that each label comes this many times for each event of a label that the model knows."""
        likeliest = np.argsort(-shares, kind="stable")[:_TOP]
        likeliest = likeliest[(shares[likeliest] > 0) & (likeliest != OTHER)]
        self.label_names = self._known + [names[number] for number in likeliest]
        self._new_shares, self._total = shares[likeliest], 1 + math.fsum(shares)

    def due(self, batch: Batch) -> Flags:
        """The last event of each instant that comes long enough after its key's previous forecast."""
        return _due(self._columns["forecasted"], batch.rows, batch.times, batch.instant_ends(), self._every)

    def rehearse(self, occasion: Occasion) -> None:
        """Learn from the waits that these events end, and go on as if the forecasts that are due were given."""
        levels = QUANTILE_LEVELS / (occasion.factors * self._total)[:, None]
        self._calibrated(occasion, occasion.model.waits(occasion.state, levels) if len(levels) else levels)

    def foresee(self, occasion: Occasion) -> Foreseen | None:
        """For the events that are due, if any are."""
        scored, due, factors = occasion.scored, occasion.due, occasion.factors * self._total
        if not due.any():
            self.rehearse(occasion)
            return None
        model, state = occasion.model, occasion.state
        forecast = model.forecast(state, factors, min(_TOP, len(self._known)))
        waits, ends = self._calibrated(occasion, forecast.waits)
        # Some models know of endings themselves, and have left room for them.
        foreseen, asked = np.zeros(len(ends)), (ends > _LIKELY_END) | np.isinf(waits[:, -1])
        if asked.any():
            foreseen[asked] = np.exp(-factors[asked] * model.integral(state[asked], np.full(asked.sum(), FOREVER)))
        ends = np.where(np.isnan(ends) & asked, foreseen, ends).round(4)
        if self._chain:
            forecast = self._chain.correct(forecast, states_at(self._chain.marks, scored.batch)[due])
        going_on = (1 - np.nan_to_num(ends)) / np.maximum(1 - foreseen, 1e-9)
        labels, chances, top = forecast.labels, forecast.chances * going_on[:, None], min(_TOP, len(self.label_names))
        if self._total > 1:
            new = np.tile(np.arange(len(self._known), len(self.label_names)), (len(state), 1))
            chances = np.hstack([chances, chances.any(axis=1, keepdims=True) * self._new_shares]) / self._total
            places, chances, _ = Forecast.of(chances, waits, top)
            labels = np.take_along_axis(np.hstack([labels, new]), places, 1)
        return Foreseen(labels, chances, waits, ends)

    def _calibrated(self, occasion: Occasion, waits: Floats) -> tuple[Floats, Floats]:
        """The model's waits as corrected, and the chance of no next event: NaN where the stream does not tell."""
        scored, due, ends = occasion.scored, np.flatnonzero(occasion.due), np.full(len(waits), np.nan)
        if occasion.final.any():
            finals = np.r_[0, np.cumsum(occasion.final)]
            retired = finals[due + 1] > finals[scored.batch.instant_starts()[due]]
            waits[retired], ends[retired] = np.inf, 1
        if self._learning.waits:
            events, finite = Batch(scored.rows, scored.labels, scored.times), np.isfinite(waits[:, -1])
            waits[finite], learned = self.waits.correct(events, occasion.learnable, due[finite], waits[finite])
            ends[finite] = learned if self._learning.ends else np.nan
        return waits, ends


@compiled
def _due(forecasted: Ints, rows: Ints, times: Ints, instant_ends: Flags, every: int) -> Flags:
    due = np.zeros(len(rows), np.bool_)
    for event in range(len(rows)):
        if instant_ends[event] and times[event] - forecasted[rows[event]] >= every:
            due[event], forecasted[rows[event]] = True, times[event]
    return due
