"""What `Monitor.forecast` answers from."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from foreshock.api.options import settings_from
from foreshock.basics.compiled import Hashes, Ints
from foreshock.basics.durations import NEVER
from foreshock.basics.errors import InputError
from foreshock.basics.hashing import hash_texts
from foreshock.domain.coded import CodedEvents
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.frames import as_frame
from foreshock.streams.counts.answering import Question
from foreshock.streams.counts.asking import suits
from foreshock.streams.counts.rehearsing import Walk
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.fleet_stage import FleetStage
from foreshock.streams.engine.network_states import start_of
from foreshock.streams.engine.processor import Processor
from foreshock.streams.state.ordering import arrange

_MOST_EVENTS, _SMALL_BATCH = 500_000, 1_000


class Forecasting:
    """It keeps the latest events, so that it can answer for a horizon that `count_over` does not follow."""

    def __init__(self, processor: Processor, stage: FleetStage, fitted: Fitted, horizons: tuple[int, ...]) -> None:
        self._processor, self._stage, self._fitted, self._horizons = processor, stage, fitted, horizons
        self._batches, self._held = deque[CodedEvents](), 0

    def see(self, events: CodedEvents) -> None:
        latest = replace(events, details=None).take(slice(-_MOST_EVENTS, None))
        self._held += len(latest)
        if self._batches and len(self._batches[-1]) + len(latest) < _SMALL_BATCH:
            latest = CodedEvents.join([self._batches.pop(), latest])
        self._batches.append(latest.compact())
        while self._held - len(self._batches[0]) >= _MOST_EVENTS:
            self._held -= len(self._batches.popleft())

    def answer(self, key: str | None, over: str | timedelta | None, given: str | Sequence[str]) -> pl.DataFrame:
        processor, given = self._processor, [given] if isinstance(given, str) else list(given or ())
        if processor.watermark == NEVER:
            raise InputError("there is nothing to forecast from yet; give the monitor a `history`, or `feed` it")
        question, keys = Question(processor.watermark - 1, self._over(over), processor.header), processor.states.keys
        rows = keys.live_rows() if key is None else keys.rows_of(hash_texts(pl.Series([str(key)])))
        if is_key := key is not None and rows[0] >= 0:
            parts = [self._of_keys(question, rows, given)]
        elif key is None or key == WHOLE_FLEET or key in processor.in_service.index.groups:
            parts = [self._of_groups(question, key), *([self._of_keys(question, rows, ())] if key is None else ())]
        else:
            raise InputError(f"key: {key!r} is neither a live key nor a group")
        if given and not is_key:
            raise InputError("given: events happen to one key, so name it")
        return as_frame("counts", pl.concat(parts).lazy()).collect()

    def _over(self, over: str | timedelta | None) -> int:
        if over is None and not self._horizons:
            raise InputError("over: say how far ahead to count, like '6h'")
        try:
            return self._horizons[0] if over is None else settings_from({"count_over": [over]}, "Monitor").count_over[0]
        except InputError:
            raise InputError(f"over: {over!r} is not a duration above zero, like '6h'") from None

    def _of_keys(self, question: Question, rows: Ints, given: Sequence[str]) -> pl.DataFrame:
        processor, fitted = self._processor, self._fitted
        model, start = start_of(processor.states, rows, question.now, processor.model)
        feed = processor.count_rounds and processor.count_rounds.feed
        if not (feed and suits(feed, question.over)):
            walk = Walk(fitted.forecaster, self._past(question.now, start.keys), fitted.forecaster_shape)
            feed = question.feed_of_keys(walk, fitted.volumes.zone)
        given = [processor.states.labels.merges.label_for(label) for label in given]
        return question.of_keys(feed, processor.states.keys.names[rows], start, model, given)

    def _of_groups(self, question: Question, name: str | None) -> pl.DataFrame:
        index, feed = self._processor.in_service.index, self._stage.counts and self._stage.counts.feed
        if not (feed and suits(feed, question.over)):
            feed = question.feed_of_groups(self._past(question.now), index, self._fitted.volumes.zone)
        return question.of_groups(feed, index, name)

    def _past(self, now: int, keys: Hashes | None = None) -> CodedEvents:
        events = CodedEvents.join(self._batches)
        wanted = events.times <= now
        if keys is not None:
            wanted &= np.isin(events.key_names.hashes, keys)[events.keys]
        return arrange(events.take(wanted).compact().relabelled(self._processor.states.labels.merges.apply), False)
