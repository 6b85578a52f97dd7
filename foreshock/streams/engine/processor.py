"""The heart of a shard: events in, records out. It does no I/O and reads no clock.

Its state and output are a function of the calls made on it. How events are cut into calls, and
how often the watermark moves, change nothing.
"""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from foreshock.durations import FOREVER, NEVER, describe_duration
from foreshock.models.log import Batch
from foreshock.mutes import Mute
from foreshock.records import Records, merge
from foreshock.settings import Settings
from foreshock.streams.alerting.alert_records import alert_records
from foreshock.streams.alerting.detectors import DETECTORS, silence
from foreshock.streams.alerting.incidents import NO_ROW, Incident
from foreshock.streams.engine import risk_rounds
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.scorer import NEW_LABEL, Scorer
from foreshock.streams.state.key_state import Fleet
from foreshock.streams.state.labels import OTHER
from foreshock.streams.state.ordering import Arrivals, WaitingRoom, arrange, space_ties

_STALL = (NO_ROW, "source_stalled", "")
ALERT_KINDS = *(detector.kind for detector in DETECTORS), silence.KIND, NEW_LABEL, risk_rounds.KIND, _STALL[1]


class Processor:
    def __init__(self, settings: Settings, shards: int = 1) -> None:
        self._settings = settings
        self._room = WaitingRoom()
        self.fleet = Fleet(settings, shards)
        self.scorer = Scorer(self.fleet, settings)
        self.counts: Counter[str] = Counter()
        """Of `events`, of `late` ones, and of `unnamed` ones past the label limit."""
        self.fired: Counter[str] = Counter()
        """Incidents, by kind."""
        self._records: list[Records] = []

    @property
    def watermark(self) -> int:
        return self._room.watermark

    @property
    def fitted(self) -> Fitted | None:
        """None while warming."""
        return self.scorer.fitted

    @property
    def stride(self) -> int:
        """How far to advance before draining, or a leap in time would fill memory with risks."""
        return self.scorer.risks.stride(self._room.earliest)

    def add(self, events: pl.DataFrame) -> None:
        """Events wait for the watermark. One already behind it enters the state at once, unscored."""
        late = self._room.add(events)
        self.counts.update(events=events.height, late=late.height)
        if events.height:
            self.resume()
        if late.height:
            self._take(self._arrange(late), late=True)
            self._settle(self.watermark)

    def advance(self, watermark: int) -> None:
        """Process all that happened before this time."""
        if watermark <= self.watermark:
            return
        due = self._room.release(watermark)
        if due.height:
            arrivals, start = self._arrange(due), 0
            while start < due.height:
                first = int(arrivals.times[start])
                self._pass_time(first)
                stop = int(np.searchsorted(arrivals.times, self.scorer.begin(first)))
                self._take(arrivals.part(start, stop), late=False)
                start = stop
        self._pass_time(watermark)

    def activate(self, fitted: Fitted, quiet: bool = False) -> None:
        """Serve this model from now on. While `quiet`, events build state and nothing is emitted."""
        self._flush_alerts()
        self.scorer.serve(fitted, quiet, self.watermark)

    def mute(self, mutes: tuple[Mute, ...]) -> None:
        """Replace the mutes in force."""
        self.fleet.incidents.mutes = mutes

    def stall(self, quiet_for: int) -> None:
        """Say that no source has had an event for this long on the wall clock."""
        clause = f"No source has had an event for {describe_duration(quiet_for)}"
        self.fleet.incidents.report(Incident(_STALL[1], "", 0, None, self._now(), FOREVER, 0, 0, 0, 0, clause=clause))

    def resume(self) -> None:
        """Say that some source has events again, if perhaps none for this shard."""
        if stall := self.fleet.incidents.open.get(_STALL):
            self.fleet.incidents.close(stall, self._now(), "events have resumed")

    def drain(self) -> Records:
        """The records made since the last call."""
        self._flush_alerts()
        self.fleet.incidents.ended.clear()
        records, self._records = self._records, []
        return merge(records)

    def save(self) -> dict[str, Any]:
        """Everything but the model and the mutes. Drain first."""
        return {
            "watermark": self.watermark,
            "waiting": self._room.waiting,
            "counts": dict(self.counts),
            "fired": dict(self.fired),
            "fleet": self.fleet.save(),
            "scorer": self.scorer.save(),
        }

    def restore(self, saved: dict[str, Any], fitted: Fitted | None) -> None:
        """On a new processor, given the model that was serving."""
        self._room.add(saved["waiting"])
        self._room.watermark = saved["watermark"]
        self.counts.update(saved["counts"])
        self.fired.update(saved["fired"])
        if fitted:
            self.scorer.restore(saved["scorer"], fitted)
        self.fleet.restore(saved["fleet"])
        self.scorer.silences.deadlines.reindex()

    def _now(self) -> int:
        return 0 if self.watermark == NEVER else self.watermark

    def _arrange(self, events: pl.DataFrame) -> Arrivals:
        return arrange(events, self._settings.ties == "ordered")

    def _take(self, arrivals: Arrivals, late: bool) -> None:
        fleet = self.fleet
        if self._settings.ties == "ordered" and self.fitted:
            step = self.fitted.model.basis.resolution
            arrivals = arrivals._replace(times=space_ties(arrivals.keys, arrivals.times, step))
        labels, firsts = fleet.labels.number(arrivals)
        self.counts["unnamed"] += int(np.count_nonzero(labels == OTHER))
        admission = fleet.keys.admit(arrivals, fleet.labels.matching(self._settings.end_label)[labels])
        if self.fitted:
            if late:
                self.scorer.absorb(admission, labels, self.watermark)
            else:
                self._records.append(Records(forecasts=self.scorer.score(admission, labels)))
            times = np.full(len(firsts), self.watermark) if late else admission.times[firsts]
            self.scorer.announce(admission.rows[firsts], labels[firsts], times)
        fleet.history.record(Batch(admission.rows, labels, admission.times))

    def _pass_time(self, time: int) -> None:
        """Do all that falls due before this time, given that no event comes earlier."""
        while (due := self.scorer.risks.next_round) < time:
            self._settle(due + 1)
            self._records.append(Records(risks=self.scorer.risks.run(self.scorer.model, self.scorer.stamp, time)))
        self._settle(time)

    def _settle(self, time: int) -> None:
        fleet = self.fleet
        retired = fleet.keys.expire(time)
        if self.fitted:
            self.scorer.silences.settle(time)
        if len(retired):
            fleet.incidents.retire(set(retired.tolist()))
            fleet.keys.release(retired)
        fleet.incidents.settle(time)

    def _flush_alerts(self) -> None:
        transitions, self.fleet.incidents.transitions = self.fleet.incidents.transitions, []
        if transitions:
            self.fired.update(t.incident.kind for t in transitions if t.status == "firing")
            self._records.append(Records(alerts=alert_records(transitions, self.scorer.stamp)))
