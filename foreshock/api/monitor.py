"""The processor of `foreshock run`, fed by the caller."""

import logging
from collections import deque
from collections.abc import Iterator

from foreshock.api.events import Events, Time
from foreshock.api.model import Model
from foreshock.api.options import settings_from
from foreshock.connectors.reading import read_fleet
from foreshock.durations import NEVER
from foreshock.records import Records, merge
from foreshock.settings.fleet import FleetFiles
from foreshock.settings.paging import Paging
from foreshock.settings.risk import Risk
from foreshock.settings.running import KeyLimits, Scoring
from foreshock.streams.engine.fleet_stage import FleetStage
from foreshock.streams.engine.inputs import Activation, EventBatch, FleetChange, Watermark
from foreshock.streams.engine.processor import Output, Processor
from foreshock.streams.state.fleet_index import index_of
from foreshock.streams.training.saved_models import check_fits, check_risks, check_topology

_OPTIONS = "name", "false_alarms", "lateness", "seed", "key_ends", Scoring, KeyLimits, Risk, FleetFiles, Paging
_MOST_RISKS = 1_000_000


class Monitor:
    """Turns batches of events into alerts, situations, forecasts and risks. How they are cut changes nothing.

    It keeps its state in memory and does no I/O. `history` builds each key's state and emits nothing.
    """

    def __init__(self, model: Model, history: Events | None = None, **options: object) -> None:
        self._fitted = model._fitted
        self._settings = settings_from(options, *_OPTIONS).changed(ties=self._fitted.origin.ties)
        check_risks(self._fitted, self._settings)
        self._processor, self._latest, self._last_fed = Processor(self._settings), NEVER, history
        fleet = history._fleet(self._settings) if history else read_fleet(self._settings, self._settings)
        check_topology(self._fitted, fleet)
        self._stage = FleetStage(self._settings, 1, lambda _: self._fitted, lambda _: fleet)
        self._index = index_of(fleet)
        self._work: deque[Iterator[Output]] = deque([self._processor.apply(FleetChange(fleet))])
        if history:
            self._work.append(self._processor.apply(Activation(self._fitted, quiet=True)))
            self.feed(history)
            self.flush()
        self._work.append(self._processor.apply(Activation(self._fitted)))
        self._collect()

    @property
    def pending(self) -> bool:
        """Whether the last call stopped at about a million risks. The next goes on from there, so none is lost."""
        return bool(self._work)

    def feed(self, events: Events) -> Records:
        """The records up to `lateness` before the latest event so far. Newer events wait for stragglers."""
        if events:
            check_fits(self._fitted, events._settings, events._clock.dated)
            batch = EventBatch(self._index.with_context(events._table), events._clock.dated)
            self._work.append(self._processor.apply(batch))
            self._latest, self._last_fed = max(self._latest, events._table["time"][-1]), events
        return self._records_before(self._latest - self._settings.lateness)

    def flush(self, until: Time | None = None) -> Records:
        """The records up to the latest event, or up to `until`, which shows silences. Earlier events are then late."""
        if until is not None and self._last_fed:
            self._latest = max(self._latest, self._last_fed._parse(until, "until"))
        return self._records_before(self._latest + 1)

    def _records_before(self, time: int) -> Records:
        if self._latest != NEVER:
            self._work.append(self._processor.apply(Watermark(time)))
        return self._collect()

    def _collect(self) -> Records:
        parts: list[Records] = []
        risks = 0
        while self._work and risks < _MOST_RISKS:
            if output := next(self._work[0], None):
                parts += output.records, self._stage.apply(output.report)
                risks += output.records.risks.height
            else:
                self._work.popleft()
        if self._work:
            logging.getLogger(__name__).warning("More records are due; call `flush` until `pending` is false.")
        return merge(parts)
