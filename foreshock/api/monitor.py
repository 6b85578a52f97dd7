"""The processor of `foreshock run`, fed by the caller."""

from foreshock.api.events import Events, Time
from foreshock.api.model import Model
from foreshock.api.options import settings_from
from foreshock.durations import NEVER
from foreshock.records import Records
from foreshock.settings.risk import Risk
from foreshock.streams.engine.processor import Processor
from foreshock.streams.training.saved_models import check_fits

_OPTIONS = (
    *("name", "false_alarms", "forecast_every", "half_life", "lateness", "seed"),
    *("key_ttl", "end_label", "max_keys", "max_labels", "key_ends"),
)


class Monitor:
    """Turns batches of events into alerts, forecasts and risks. How they are cut into batches changes nothing.

    It keeps its state in memory and does no I/O. `history` builds each key's state and emits nothing.
    """

    def __init__(self, model: Model, history: Events | None = None, **options: object) -> None:
        self._fitted = model._fitted
        self._settings = settings_from(options, *_OPTIONS, Risk).changed(ties=self._fitted.origin.ties)
        self._processor, self._latest, self._last_fed = Processor(self._settings), NEVER, history
        if history:
            self._processor.activate(self._fitted, quiet=True)
            self.feed(history)
            self.flush()
        self._processor.activate(self._fitted)

    def feed(self, events: Events) -> Records:
        """The records up to `lateness` before the latest event so far. Newer events wait for stragglers."""
        if events:
            check_fits(self._fitted, events._settings, events._clock.dated)
            self._processor.add(events._table)
            self._latest, self._last_fed = max(self._latest, events._table["time"][-1]), events
        return self._records_before(self._latest - self._settings.lateness)

    def flush(self, until: Time | None = None) -> Records:
        """The records up to the latest event, or up to `until`, which shows silences. Earlier events are then late."""
        if until is not None and self._last_fed:
            self._latest = max(self._latest, self._last_fed._parse(until, "until"))
        return self._records_before(self._latest + 1)

    def _records_before(self, time: int) -> Records:
        if self._latest != NEVER:
            self._processor.advance(time)
        return self._processor.drain()
