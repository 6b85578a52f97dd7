"""Replays a log through the live code, learning afresh at each origin, and scores the risks that it gives."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from foreshock.basics.durations import SECOND, describe_duration, seconds
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts
from foreshock.basics.progress import SILENT, Feedback
from foreshock.connectors.reading import SortedLog
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import Fleet
from foreshock.models.registry import model_class
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Input, RiskRequest, Watermark
from foreshock.streams.engine.processor import Processor
from foreshock.streams.engine.risk_answers import estimator_for
from foreshock.streams.risk.baselines import Baselines
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question, questions
from foreshock.streams.risk.thresholds import Balance
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.training.backtest_scores import score
from foreshock.streams.training.fitting import train
from foreshock.streams.training.fleet_checks import fleet_of
from foreshock.streams.training.logs import build_log, read_log
from foreshock.streams.training.risk_fitting import columns_of, describe_columns, with_risks
from foreshock.streams.training.scheduling import warmup_end

_ORIGINS, _MOST_ORIGINS = 3, 100
_MOST_RISKS = 20_000_000


@dataclass(frozen=True)
class Backtest:
    scores: dict[str, Any]
    """Plain data, with times and durations in seconds."""
    at_risk: pl.DataFrame
    """Risk records at the last event, the highest first for each target and horizon."""
    rows: pl.DataFrame
    """Each risk scored: `key`, `t`, `target`, `horizon`, `p`, `threshold`, `followed`, and the `wait` for a target."""


def backtest(source: SortedLog, settings: Settings, feedback: Feedback) -> Backtest:
    if settings.names_saved_model and Store(settings.model).list(""):
        raise InputError("--model: a backtest takes a model's name, since a saved model may have seen the future")
    model_class(settings.model)
    events, fleet = source.slice(0, source.count), fleet_of(source, settings, feedback)
    whole, end = (
        Past.of(build_log(CodedEvents.of(events), settings, source.clock.dated), settings, fleet),
        int(events["time"][-1]),
    )
    origins = _origins(warmup_end(source, settings.warmup or "50%"), end, whole, settings)
    names = pl.concat([events["key"].unique(), fleet.keys["key"]]).unique()
    hashes = hash_texts(names)
    names = names.gather(np.argsort(hashes)[np.sort(hashes).searchsorted(whole.keys)])
    replay, baselines = _Replay(source, settings, feedback, names, fleet), {}
    for origin, following in pairwise([*origins, end + 1]):
        past = replay.learn_before(origin)
        baselines[origin] = {question: Baselines.learn(past, question, settings.seed) for question in replay.risks}
        replay.stream_until(following)
    scored, rows = [], []
    for question, tables in replay.risks.items():
        learned = {origin: each[question] for origin, each in baselines.items()}
        result, table = score(whole, question, pl.concat(tables), learned, settings, settings.seed)
        if fleet.attributes.width or fleet.left_out:
            result |= _columns([replay.served[origin] for origin in origins], question, result["notes"])
        about = {"target": pl.lit(question.target), "horizon": pl.lit(question.horizon / SECOND)}
        table = table.with_columns(key=names.gather(table["sequence"]), **about)
        scored.append(result)
        rows.append(table.select("key", "t", *about, "p", "threshold", "followed", "wait"))
    replay.learn_before(end + 1)
    scores = {
        "dated": source.clock.dated,
        "origins": [seconds(origin) for origin in origins],
        "until": seconds(end),
        "risk_every": settings.risk_interval / SECOND,
        "threshold": settings.risk_threshold,
        "results": scored,
    }
    return Backtest(scores, replay.at_risk(end), pl.concat(rows))


def _columns(served: list[Fitted], question: Question, notes: list[str]) -> dict[str, Any]:
    """Which of the key table's columns the risks rested on, at any origin."""
    found = [columns_of(fitted, question) for fitted in served]
    used = sorted({column for columns, _ in found for column in columns})
    left_out = {column: why for _, reasons in found for column, why in reasons.items() if column not in used}
    sentences = " ".join(describe_columns(question, used, left_out))
    return {"columns_used": used, "columns_left_out": left_out, "notes": [*notes, sentences]}


def _origins(first: int, end: int, whole: Past, settings: Settings) -> list[int]:
    if first + -first % settings.risk_interval + max(settings.horizon) > end:
        raise InputError(
            f"only {describe_duration(end - first)} of the log follow the warm-up, so no horizon ends inside it; "
            "give a shorter --horizon, --risk-every or --warmup"
        )
    if not (settings.key_ttl or settings.end_label):
        lives = np.maximum(np.minimum(whole.left, end) - np.maximum(whole.starts, first), 0)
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
        self.served: dict[int, Fitted] = {}
        """By origin."""
        self._balances, self._starts = (
            {question: Balance() for question in self.risks},
            dict[Question, tuple[float, float]](),
        )
        self._apply(FleetChange(fleet))

    def learn_before(self, origin: int) -> Past:
        """Serve what the events before this time teach. After the first origin, the model's rates adapt online."""
        source, settings, feedback, serving = self._source, self._settings, self._feedback, self._processor.fitted
        log = read_log(source, settings, source.position(origin), feedback, self._processor.fleet)
        fleet = self._processor.fleet
        fitted = (
            with_risks(serving, log, settings, replace(SILENT, progress=feedback.progress), fleet)
            if serving
            else train(log, settings, feedback, fleet=fleet)
        )
        if not serving:
            self._apply(Activation(fitted, quiet=True))
            self.stream_until(origin)
        self._apply(Activation(fitted))
        estimators = {question: estimator_for(fitted, question) for question in self.risks}
        self._starts = {question: (each.threshold, each.base_rate) for question, each in estimators.items()}
        self.served[origin] = fitted
        return Past.of(log, settings, fleet)

    def stream_until(self, time: int) -> None:
        processor, source, stop = self._processor, self._source, self._source.position(time)
        while processor.watermark < time:
            events = source.slice(self._read, min(self._settings.batch_size, stop - self._read))
            self._read += events.height
            watermark = time if self._read == stop else int(events["time"][-1])
            self._apply(
                EventBatch(with_context(events, processor.fleet), source.clock.dated),
                Watermark(watermark),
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
                thresholds = self._thresholds(question, its)
                tables.append(its.select(codes.alias("sequence"), "t", "p", threshold=thresholds).drop_nulls())
                _check_size(sum(map(len, tables)))

    def _thresholds(self, question: Question, risks: pl.DataFrame) -> pl.Series:
        """The default that each of these risks was held to. They are whole rounds, in order."""
        balance, chances, found = self._balances[question], risks["p"].to_numpy(), np.zeros(risks.height)
        for start, end in pairwise([0, *risks["t"].rle().struct["len"].cum_sum()]):
            found[start:end] = balance.threshold(*self._starts[question])
            balance.add_round(chances[start:end], self._settings.risk_interval / question.horizon)
        return pl.Series(found)
