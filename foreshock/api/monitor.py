"""The processor of `foreshock run`, fed by the caller."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import timedelta

import polars as pl

from foreshock.api.events import Events, Source, Time, events_for
from foreshock.api.feedback import FEEDBACK
from foreshock.api.forecasting import Forecasting
from foreshock.api.model import Model
from foreshock.api.options import keywords_of, settings_from, split_reading
from foreshock.api.stream_time import StreamTime
from foreshock.basics.durations import NEVER, SECOND, describe_time
from foreshock.basics.errors import InputError
from foreshock.basics.text import counted
from foreshock.connectors.reading import read_fleet
from foreshock.connectors.rules import read_rules
from foreshock.domain.frames import as_frames
from foreshock.domain.records import Records, merge
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.fleet_stage import FleetStage
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Rules, Watermark
from foreshock.streams.engine.processor import Output, Processor
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.training.saved_models import check_risks, check_topology

_MOST_RISKS = 1_000_000
_USUAL_GAPS, _SHORTEST_LEAP = 20, 600 * SECOND


class Monitor:
    """Turns batches of events into alerts, situations, forecasts, risks and counts, however they are cut.

    It keeps its state in memory and does no I/O. `history` builds each key's state and emits nothing.
    Frames are read like the history, or else like the model's events, unless options of reading say otherwise.
    """

    def __init__(self, model: Model, history: Events | Source | None = None, **options: object) -> None:
        if not isinstance(model, Model):
            raise InputError(f"a monitor needs a model from `fit` or `load`, not a {type(model).__name__}")
        self._fitted, (reading, others) = model._fitted, split_reading(options)
        self._reading = (history._reading if isinstance(history, Events) else model._reading) | reading
        history = None if history is None else events_for(self._fitted, history, self._reading)
        options = others | {name: reading[name] for name in keywords_of("Monitor") if name in reading}
        origin, dated = self._fitted.origin, self._fitted.model.basis.dated
        self._settings = settings_from(options, "Monitor").changed(ties=origin.ties, timezone=origin.timezone or "UTC")
        self._processor, self._last_fed = Processor(self._settings), history
        self._time, self._late = StreamTime(_longest_usual_gap(self._fitted)), 0
        layout = self._settings.changed(key=self._reading.get("key", ()))
        fleet = history._fleet(self._settings) if history else read_fleet(self._settings, layout, dated)
        check_topology(self._fitted, fleet)
        check_risks(self._fitted, self._settings, fleet, FEEDBACK)
        self._stage = FleetStage(self._settings, 1, lambda _: self._fitted, lambda _: fleet)
        self._forecasting = Forecasting(self._processor, self._stage, self._fitted, self._settings.count_over)
        rules = Rules(read_rules(self._settings.rules))
        self._work: deque[Iterator[Output]] = deque([self._processor.apply(FleetChange(fleet), rules)])
        if history:
            self._work.append(self._processor.apply(Activation(self._fitted, quiet=True)))
            self.feed(history)
            self.flush()
        self._work.append(self._processor.apply(Activation(self._fitted)))
        self._collect()

    @property
    def pending(self) -> bool:
        """Whether the last call stopped at about a million risks and counts. The next goes on, so none is lost."""
        return bool(self._work)

    def feed(self, events: Events | Source) -> Records:
        """The records up to `lateness` before the latest event that is believed. Newer events wait for stragglers."""
        # As in a live run, bad rows are only warned of: in a small batch even one is a large share.
        if events := events_for(self._fitted, events, {"max_rejected": 1} | self._reading):
            batch = EventBatch(with_context(events._table, self._processor.fleet), events._clock.dated)
            self._work.append(self._processor.apply(batch))
            self._forecasting.see(batch.events)
            self._time.see(events._table["time"].to_numpy())
            self._last_fed = events
        return self._records_before(self._time.latest - self._settings.lateness)

    def flush(self, until: Time | None = None) -> Records:
        """The records up to the latest event, or up to `until`, which shows silences. Earlier events are then late."""
        time = self._time
        if until is not None and self._last_fed:
            time.believe(self._last_fed._parse(until, "until"))
        elif time.latest == NEVER and len(time.doubted):
            time.believe(int(time.doubted[0]))
        if len(time.doubted):
            first = describe_time(int(time.doubted[0]), self._fitted.model.basis.dated, self._settings.timezone)
            FEEDBACK.warn(
                f"Held back, as far ahead of all others: {counted(len(time.doubted), 'event')}, from {first}. "
                "Each is scored when the stream reaches its time, or `flush(until=...)` does."
            )
        return self._records_before(time.latest + 1)

    def forecast(
        self, key: str | None = None, over: str | timedelta | None = None, given: str | Sequence[str] = ()
    ) -> pl.DataFrame:
        """Counts from where `feed` or `flush` has reached: of a key, a group or `*`, or else of all. Nothing changes.

        `over` is by default the first of `count_over`. `given` are labels that are supposed to happen to the key now.
        """
        return self._forecasting.answer(key, over, given)

    def _records_before(self, time: int) -> Records:
        if self._time.latest != NEVER:
            self._work.append(self._processor.apply(Watermark(time)))
        return self._collect()

    def _collect(self) -> Records:
        parts: list[Records] = []
        risks = 0
        while self._work and risks < _MOST_RISKS:
            if output := next(self._work[0], None):
                parts += output.records, self._stage.apply(output.report)
                risks += output.records.risks.height + output.records.counts.height
            else:
                self._work.popleft()
        if self._work:
            FEEDBACK.warn("More records are due; call `flush` until `pending` is false.")
        if late := self._processor.counts["late"] - self._late:
            self._late += late
            FEEDBACK.warn(f"Late, so given no forecast: {counted(late, 'event')}. A longer `lateness` waits for such.")
        return as_frames(merge(parts))


def _longest_usual_gap(fitted: Fitted) -> int:
    """Between any two events of the fleet."""
    origin = fitted.origin
    return max(_USUAL_GAPS * (origin.until - origin.since) // origin.events, _SHORTEST_LEAP * fitted.model.basis.dated)
