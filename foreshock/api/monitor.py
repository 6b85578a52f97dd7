"""The processor of `foreshock run`, fed by the caller."""

import logging
from collections import deque
from collections.abc import Iterator

from foreshock.api.events import Events, Time
from foreshock.api.model import Model
from foreshock.api.options import settings_from
from foreshock.durations import NEVER
from foreshock.records import Records, merge
from foreshock.settings.risk import Risk
from foreshock.settings.running import KeyLimits, Scoring
from foreshock.streams.engine.inputs import Activation, EventBatch, Watermark
from foreshock.streams.engine.processor import Output, Processor
from foreshock.streams.training.saved_models import check_fits, check_risks

_OPTIONS = "name", "false_alarms", "lateness", "seed", "key_ends", Scoring, KeyLimits, Risk
_MOST_RISKS = 1_000_000


class Monitor:
    """Turns batches of events into alerts, forecasts and risks. How they are cut into batches changes nothing.

    It keeps its state in memory and does no I/O. `history` builds each key's state and emits nothing.
    """

    def __init__(self, model: Model, history: Events | None = None, **options: object) -> None:
        self._fitted = model._fitted
        self._settings = settings_from(options, *_OPTIONS).changed(ties=self._fitted.origin.ties)
        check_risks(self._fitted, self._settings)
        self._processor, self._latest, self._last_fed = Processor(self._settings), NEVER, history
        self._work: deque[Iterator[Output]] = deque()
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
            self._work.append(self._processor.apply(EventBatch(events._table, events._clock.dated)))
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
        parts, risks = [], 0
        while self._work and risks < _MOST_RISKS:
            if output := next(self._work[0], None):
                parts.append(output.records)
                risks += output.records.risks.height
            else:
                self._work.popleft()
        if self._work:
            logging.getLogger(__name__).warning("More records are due; call `flush` until `pending` is false.")
        return merge(parts)
