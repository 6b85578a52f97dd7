"""Decides whether a network forecasts better than the model beside it, by what users would have been told.

Each is served by the stream's own code, so the model has its online learning, its keys' factors and its chain, and both
have their waits corrected.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import FOREVER, SECOND, describe_duration, seconds
from foreshock.models.contract import QUANTILES, PointProcess
from foreshock.models.log import EventLog
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Input, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.training.gate import STANDARD_ERRORS, compare_counts, standard_error
from foreshock.streams.training.window import Window

FEWEST_FORECASTS = 100
_WORTHWHILE, _SLIGHT = 0.02, 0.01
"""Shares of the model's loss."""
_STRETCHES, _FEWEST_KEYS, _BATCH = 30, 10, 16_384


class Loss(NamedTuple):
    """Means over the forecasts that were judged."""

    of: str
    model: float
    network: float
    standard_error: float
    """Of their difference."""

    @property
    def gain(self) -> float:
        """As a share of the model's loss."""
        return (self.model - self.network) / max(self.model, 1e-9)

    def is_clear(self, least: float) -> bool:
        return abs(self.model - self.network) > max(STANDARD_ERRORS * self.standard_error, least * self.model)

    def __str__(self) -> str:
        if abs(self.gain) <= _SLIGHT:
            return f"{self.of} alike"
        noise = "" if self.is_clear(_SLIGHT) else " (within noise)"
        return f"{self.of} {abs(self.gain):.0%} {'better' if self.gain > 0 else 'worse'}{noise}"


@dataclass(frozen=True)
class ForecastVerdict:
    forecasts: int
    losses: tuple[Loss, ...]

    @property
    def is_ahead(self) -> bool:
        """Taken together, and with nothing clearly worse."""
        harms = any(loss.gain < 0 and loss.is_clear(_SLIGHT) for loss in self.losses)
        return sum(loss.gain for loss in self.losses) > _SLIGHT and not harms

    def passed(self, serving: bool) -> bool:
        """One that is `serving` need not prove itself anew, or noise would take it in and out."""
        if serving:
            return self.is_ahead or not self.losses
        return self.is_ahead and any(loss.gain > 0 and loss.is_clear(_WORTHWHILE) for loss in self.losses)

    def __str__(self) -> str:
        if not self.losses:
            return f"only {self.forecasts} forecasts to judge it on"
        return f"{', '.join(map(str, self.losses))}, on {self.forecasts:,} forecasts"


def judge_network(
    fitted: Fitted, network: PointProcess, window: Window, cut: int, settings: Settings
) -> ForecastVerdict:
    """On the forecasts from `cut` on. Neither has learned from that time, and the window is as `fitted` sees it."""
    log = window.log(settings, fitted.model.basis, incidents=True).without_context()
    outcomes = _outcomes(log).filter(pl.col("time") >= cut)
    rivals = tuple(replace(fitted, network=each) for each in (None, network))
    theirs, ours = (outcomes.join(_forecasts(r, window, settings), ["key", "t"], maintain_order="left") for r in rivals)
    if ours.height < FEWEST_FORECASTS:
        return ForecastVerdict(ours.height, ())
    keys, times, told = ours["sequence"].to_numpy(), ours["time"].to_numpy(), ours["came"].is_not_null().to_numpy()
    least = log.resolution / SECOND
    losses = [_compared("waits", _wait_losses(theirs, least), _wait_losses(ours, least), times, keys)]
    if told.sum() >= FEWEST_FORECASTS:
        losses.append(_compared("next labels", _misses(theirs)[told], _misses(ours)[told], times[told], keys[told]))
    for horizon, before, after in compare_counts(rivals, window, cut, settings.count_over):
        losses.append(_compared(f"counts over {describe_duration(horizon)}", before, after, np.arange(len(after))))
    return ForecastVerdict(ours.height, tuple(losses))


def _forecasts(fitted: Fitted, window: Window, settings: Settings) -> pl.DataFrame:
    """As in a deployment, the time that the model has learned from only builds the keys' state."""
    events, learned = window.events, min(fitted.origin.until + 1, window.until)
    inputs: list[Input] = [FleetChange(window.fleet), Activation(fitted, quiet=True)]
    inputs.append(EventBatch(events, window.dated))
    for time in sorted({*events.times[::_BATCH].tolist(), learned, window.until}):
        inputs += [Watermark(time), *([Activation(fitted)] if time == learned else [])]
    processor = Processor(settings.model_copy(update={"count_over": (), "target": (), "max_keys": FOREVER}))
    said = "key", "t", pl.col("wait").struct.unnest(), pl.col("next").list.first().struct.field("label")
    return pl.concat(output.records.forecasts.select(*said) for output in processor.apply(*inputs))


def _outcomes(log: EventLog) -> pl.DataFrame:
    """What followed each instant: its wait, the labels that `came` if any did, and the time that was `left` to see."""
    assert log.keys is not None
    ends = log.batch.instant_ends()
    labels = pl.Series([*log.names, ""]).gather(log.labels)
    events = pl.DataFrame({"instant": np.cumsum(ends) - ends, "labels": labels})
    rows, times = log.rows[ends], log.times[ends]
    left = log.ends[rows] - times if log.open_ended else np.full(len(rows), np.ptp(log.times))
    instants = events.group_by("instant", maintain_order=True).agg("labels")
    followed = np.r_[np.diff(rows) == 0, False]
    outcomes = {
        "key": pl.Series(log.keys.tolist(), dtype=pl.String).gather(rows),
        "t": seconds(times),
        "time": times,
        "sequence": rows,
        "waited": np.where(followed, np.roll(times, -1) - times, left) / SECOND,
        "left": left / SECOND,
        "came": instants.select(pl.when(pl.Series(followed)).then(pl.col("labels").shift(-1))).to_series(),
    }
    return pl.DataFrame(outcomes).filter((times >= log.starts[rows]) & (followed | log.open_ended))


def _wait_losses(judged: pl.DataFrame, least: float) -> Floats:
    """The pinball loss of the three quantiles, between logarithms, so that long waits do not decide alone."""
    waited, left = (np.maximum(judged[[name]].to_numpy(), least) for name in ("waited", "left"))
    errors = np.log(waited / judged.select("p10", "p50", "p90").fill_null(np.inf).to_numpy().clip(least, left))
    losses: Floats = np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean(axis=1)
    return losses


def _misses(judged: pl.DataFrame) -> Floats:
    hits = judged.select(pl.col("came").list.contains(pl.col("label")).fill_null(False)).to_series()
    return 1 - hits.to_numpy().astype(np.float64)


def _compared(of: str, theirs: Floats, ours: Floats, times: Ints, keys: Ints | None = None) -> Loss:
    """Neither a key's forecasts nor those of one time are independent, so the larger of the two errors counts."""
    groupings = [np.argsort(np.argsort(times, kind="stable")) * min(_STRETCHES, len(times)) // len(times)]
    if keys is not None and len(np.unique(keys)) >= _FEWEST_KEYS:
        groupings.append(np.unique(keys, return_inverse=True)[1])
    errors = (standard_error(np.bincount(g, ours - theirs).astype(np.float64), np.bincount(g)) for g in groupings)
    return Loss(of, float(theirs.mean()), float(ours.mean()), max(errors))
