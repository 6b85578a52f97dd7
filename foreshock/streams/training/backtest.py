"""Replays a log through the live code, learning afresh at each origin, and scores the risks that it gives."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foreshock.compiled import Ints
from foreshock.connectors.reading import SortedLog
from foreshock.connectors.store import Store
from foreshock.durations import SECOND, describe_duration, seconds
from foreshock.errors import InputError
from foreshock.feedback import Feedback
from foreshock.fleet import Fleet
from foreshock.models.registry import model_class
from foreshock.settings import Settings
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Input, RiskRequest, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.risk.accuracy import Outcomes
from foreshock.streams.risk.baselines import Baselines
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.state.fleet_index import index_of
from foreshock.streams.training.fitting import train
from foreshock.streams.training.fleet_checks import fleet_of
from foreshock.streams.training.logs import build_log, read_log
from foreshock.streams.training.risk_fitting import with_risks
from foreshock.streams.training.scheduling import warmup_end

_ORIGINS, _MOST_ORIGINS = 3, 100
_MOST_RISKS = 20_000_000


@dataclass(frozen=True)
class Backtest:
    scores: dict[str, Any]
    """Plain data, with times and durations in seconds."""
    at_risk: pl.DataFrame
    """Risk records at the last event, the highest first for each target and horizon."""


def backtest(source: SortedLog, settings: Settings, feedback: Feedback) -> Backtest:
    if settings.names_saved_model and Store(settings.model).list(""):
        raise InputError("--model: a backtest takes a model's name, since a saved model may have seen the future")
    model_class(settings.model)
    events = source.slice(0, source.count)
    whole, end = Past.of(build_log(events, settings, source.clock.dated), settings), int(events["time"][-1])
    origins = _origins(warmup_end(source, settings.warmup or "50%"), end, whole, settings)
    replay = _Replay(source, settings, feedback, events["key"].unique().sort(), fleet_of(source, settings, feedback))
    baselines = []
    for origin, following in pairwise([*origins, end + 1]):
        past = replay.learn_before(origin)
        baselines.append({question: Baselines.learn(past, question, settings.seed) for question in replay.risks})
        replay.stream_until(following)
    scored = [
        _score(whole, question, pl.concat(tables), origins, [each[question] for each in baselines], settings)
        for question, tables in replay.risks.items()
    ]
    replay.learn_before(end + 1)
    scores = {
        "dated": source.clock.dated,
        "origins": [seconds(origin) for origin in origins],
        "until": seconds(end),
        "risk_every": settings.risk_interval / SECOND,
        "threshold": settings.risk_threshold,
        "results": scored,
    }
    return Backtest(scores, replay.at_risk(end))


def _origins(first: int, end: int, whole: Past, settings: Settings) -> list[int]:
    if first + -first % settings.risk_interval + max(settings.horizon) > end:
        raise InputError(
            f"only {describe_duration(end - first)} of the log follow the warm-up, so no horizon ends inside it; "
            "give a shorter --horizon, --risk-every or --warmup"
        )
    if not (settings.key_ttl or settings.end_label):
        lives = end - np.maximum(whole.log.starts, first)
        _check_size((lives / settings.risk_interval).sum())
    if settings.retrain_every == "never":
        return [first]
    origins = range(first, end, settings.retrain_every or (end - first) // _ORIGINS + 1)
    if len(origins) > _MOST_ORIGINS:
        raise InputError(f"--retrain-every would make {len(origins):,} origins, and the limit is {_MOST_ORIGINS}")
    return list(origins)


def _check_size(risks: float) -> None:
    if risks > _MOST_RISKS:
        raise InputError(f"that is over {_MOST_RISKS:,} risks to score; give a longer --risk-every, or a --key-ttl")


class _Replay:
    def __init__(
        self, source: SortedLog, settings: Settings, feedback: Feedback, keys: pl.Series, fleet: Fleet
    ) -> None:
        self._source, self._settings, self._feedback, self._keys = source, settings, feedback, pl.Enum(keys)
        self._processor, self._read = Processor(settings.changed(forecast_every="never")), 0
        self.risks: dict[Question, list[pl.DataFrame]] = {question: [] for question in questions(settings)}
        self._apply(FleetChange(fleet))

    def learn_before(self, origin: int) -> Past:
        """Serve what the events before this time teach. After the first origin, the model's rates adapt online."""
        source, settings, feedback, serving = self._source, self._settings, self._feedback, self._processor.fitted
        log = read_log(source, settings, source.position(origin), feedback, self._processor.fleet)
        fitted = with_risks(serving, log, settings, feedback) if serving else train(log, settings, feedback)
        if not serving:
            self._apply(Activation(fitted, quiet=True))
            self.stream_until(origin)
        self._apply(Activation(fitted))
        return Past.of(log, settings)

    def stream_until(self, time: int) -> None:
        processor, source, stop = self._processor, self._source, self._source.position(time)
        while processor.watermark < time:
            events = source.slice(self._read, min(self._settings.batch_size, stop - self._read))
            self._read += events.height
            watermark = time if self._read == stop else int(events["time"][-1])
            self._apply(
                EventBatch(index_of(processor.fleet).with_context(events), source.clock.dated), Watermark(watermark)
            )
            self._feedback.progress("Replaying", self._read / source.count)

    def at_risk(self, time: int) -> pl.DataFrame:
        (output,) = self._processor.apply(RiskRequest(time))
        return output.records.risks.sort("target", "horizon", -pl.col("p"), "key")

    def _apply(self, *inputs: Input) -> None:
        for records, *_ in self._processor.apply(*inputs):
            for question, tables in self.risks.items():
                its = records.risks.filter(target=question.target, horizon=question.horizon / SECOND)
                codes = pl.col("key").cast(self._keys, strict=False).to_physical().cast(pl.Int64)
                tables.append(its.select(codes, "t", "p").drop_nulls())
                _check_size(sum(map(len, tables)))


def _score(
    whole: Past,
    question: Question,
    risks: pl.DataFrame,
    origins: list[int],
    learned: list[Baselines],
    settings: Settings,
) -> dict[str, Any]:
    log, horizon, every = whole.log, question.horizon, settings.risk_interval
    keys, times, chances = (column.to_numpy() for column in risks.sort("key", "t"))
    times = np.rint(times * SECOND / every).astype(np.int64) * every
    targets = question.marks(log)
    # A listed key has risks before its first event too, but no baseline has.
    known = whole.known(targets, keys, times, horizon) & (times >= log.starts[keys])
    keys, times, chances = keys[known], times[known], chances[known]
    if len(keys) == 0:
        raise InputError(f"no key is live after the warm-up with a whole horizon ahead, so {question} cannot be scored")
    outcomes = Outcomes(keys, times, whole.waits(targets, keys, times), horizon)

    held, by_rule, by_rate = np.zeros(len(keys), np.bool_), np.zeros(len(keys)), np.zeros(len(keys))
    for origin, baselines in zip(origins, learned, strict=True):
        later = times >= origin
        held[later] = baselines.holds(whole, keys[later], times[later], horizon)
        by_rule[later] = np.where(held[later], baselines.when_held, baselines.otherwise)
        by_rate[later] = baselines.base_rate
    return {
        "target": question.target,
        "horizon": horizon / SECOND,
        "risks": len(keys),
        "followed": float(outcomes.followed.mean()),
        "failures": _failures(log.rows[targets], log.times[targets], outcomes, every),
        "foreshock": outcomes.accuracy(chances) | outcomes.callouts(chances >= settings.risk_threshold),
        "rule": {"labels": sorted({label for each in learned for label in each.labels})}
        | outcomes.accuracy(by_rule)
        | outcomes.callouts(held),
        "base_rate": outcomes.accuracy(by_rate),
        "precision_by_recall": {"foreshock": outcomes.curve(chances), "rule": outcomes.curve(by_rule)},
        "calibration": outcomes.calibration(chances),
        "thresholds": outcomes.trade_offs(chances, settings.risk_threshold),
    }


def _failures(keys: Ints, times: Ints, outcomes: Outcomes, every: int) -> int:
    """In the time that was scored. A key's targets between one round and the next count as one."""
    inside = (times > outcomes.times.min()) & (times <= outcomes.times.max() + outcomes.horizon)
    return len(np.unique(np.c_[keys[inside], (times[inside] - 1) // every], axis=0))
