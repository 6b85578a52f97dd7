"""A shard's computation: inputs in, records out. It does no I/O and reads no clock.

Its state and output are a function of its inputs. How events are cut into batches, and how often
the watermark moves, change nothing.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foreshock.durations import NEVER, describe_duration
from foreshock.models.log import Batch
from foreshock.mutes import Mute
from foreshock.records import Records, merge
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.alert_records import alert_records
from foreshock.streams.alerting.anomalies import OnEvidence
from foreshock.streams.alerting.detectors import DETECTORS, silence
from foreshock.streams.alerting.incidents import NO_ROW, Incident, Incidents
from foreshock.streams.engine import risk_rounds
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.inputs import Activation, EventBatch, Input, Mutes, Resume, RiskRequest, Stall, Watermark
from foreshock.streams.engine.scorer import NEW_LABEL, Scorer
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.labels import OTHER
from foreshock.streams.state.ordering import Arrivals, ReorderBuffer, arrange, space_ties

_STALLED = "source_stalled"
ALERT_KINDS = *(detector.kind for detector in DETECTORS), silence.KIND, NEW_LABEL, risk_rounds.KIND, _STALLED

AlertingTime = tuple[str, int, int]
"""A key, and the start and end of a time in which it was abnormal."""


class Output(NamedTuple):
    records: Records
    alerting: list[AlertingTime]
    """Of the incidents that ended, muted ones too."""
    accepted: list[AlertingTime]
    """Trouble that has just become its key's normal."""


class Processor:
    def __init__(self, settings: ProcessorSettings, shards: int = 1, on_evidence: OnEvidence | None = None) -> None:
        self._ordered_ties, self._end_labels = settings.ties == "ordered", settings.end_label
        self._buffer = ReorderBuffer()
        self.states = KeyStates(settings, shards)
        self.incidents = Incidents(self.states.keys)
        self._scorer = Scorer(self.states, self.incidents, settings, on_evidence)
        self._counts: Counter[str] = Counter()
        self.fired: Counter[str] = Counter()
        """Incidents, by kind."""
        self._records: list[Records] = []

    @property
    def watermark(self) -> int:
        return self._buffer.watermark

    @property
    def fitted(self) -> Fitted | None:
        """None while warming."""
        return self._scorer.fitted

    @property
    def mutes(self) -> tuple[Mute, ...]:
        return self.incidents.mutes

    @property
    def stride(self) -> int:
        """How far to advance before draining, or a leap in time would fill memory with risks."""
        return self._scorer.risks.stride(self._buffer.earliest)

    @property
    def counts(self) -> Counter[str]:
        """Of `events`, `late` ones, `unnamed` ones past the label limit, `muted` incidents, and `Keys.count`."""
        keys = {what: self.states.keys.count(what) for what in ("live", "admitted", "evicted")}
        return self._counts + Counter(keys | {"muted": self.incidents.muted})

    def still_alerting(self) -> list[AlertingTime]:
        return [_times(i, min(i.until, self.watermark)) for i in self.incidents.open.values() if _is_anomaly(i)]

    def apply(self, *inputs: Input) -> Iterator[Output]:
        """It works as its output is asked for, in pieces of bounded size. Save it only after the last."""
        for item in inputs:
            match item:
                case EventBatch(events):
                    self._add(events)
                case Watermark(time, hold):
                    while (stride := self.stride) < min(time, hold):
                        self._advance(stride)
                        yield self._drain()
                    self._advance(min(time, hold))
                case Activation(fitted, _, quiet):
                    self._scorer.serve(fitted, quiet, self.watermark)
                case Mutes(in_force):
                    self.incidents.mutes = in_force
                case Stall(quiet_for):
                    clause = f"No source has had an event for {describe_duration(quiet_for)}"
                    self.incidents.report(Incident(kind=_STALLED, opened=self._now(), clause=clause))
                case Resume():
                    self._resume()
                case RiskRequest(time):
                    risks = self._scorer.risks.assess_all(self._scorer.model, self._scorer.header, time)
                    self._records.append(Records(risks=risks))
            yield self._drain()

    def save(self) -> dict[str, Any]:
        """Everything but the model and the mutes."""
        keyed = {"keys": self.states.keys.save(), "labels": self.states.labels.seen}
        return {
            "watermark": self.watermark,
            "waiting": self._buffer.waiting,
            "counts": dict(self._counts),
            "fired": dict(self.fired),
            "fleet": keyed | {"incidents": self.incidents.save()},
            "scorer": self._scorer.save(),
        }

    def restore(self, saved: dict[str, Any], fitted: Fitted | None) -> None:
        """On a new processor, given the model that was serving."""
        self._buffer.add(saved["waiting"])
        self._buffer.watermark = saved["watermark"]
        self._counts.update(saved["counts"])
        self.fired.update(saved["fired"])
        self.states.labels.add(saved["fleet"]["labels"])
        if fitted:
            self._scorer.restore(saved["scorer"], fitted)
        # Only now are all the columns there.
        self.states.keys.restore(saved["fleet"]["keys"])
        self.incidents.restore(saved["fleet"]["incidents"])
        self._scorer.silences.deadlines.reindex()

    def _add(self, events: pl.DataFrame) -> None:
        late = self._buffer.add(events)
        self._counts.update(events=events.height, late=late.height)
        if events.height:
            self._resume()
        if late.height:
            self._take(arrange(late, self._ordered_ties), late=True)
            self._settle(self.watermark)

    def _advance(self, watermark: int) -> None:
        if watermark <= self.watermark:
            return
        due = self._buffer.release(watermark)
        if due.height:
            arrivals, start = arrange(due, self._ordered_ties), 0
            while start < due.height:
                first = int(arrivals.times[start])
                self._pass_time(first)
                stop = int(np.searchsorted(arrivals.times, self._scorer.begin(first)))
                self._take(arrivals.part(start, stop), late=False)
                start = stop
        self._pass_time(watermark)

    def _resume(self) -> None:
        if stall := self.incidents.open.get((NO_ROW, _STALLED, "")):
            self.incidents.close(stall, self._now(), "events have resumed")

    def _now(self) -> int:
        return 0 if self.watermark == NEVER else self.watermark

    def _take(self, arrivals: Arrivals, late: bool) -> None:
        states = self.states
        if self._ordered_ties and self.fitted:
            step = self.fitted.model.basis.resolution
            arrivals = arrivals._replace(times=space_ties(arrivals.keys, arrivals.times, step))
        labels, firsts = states.labels.number(arrivals)
        self._counts["unnamed"] += int(np.count_nonzero(labels == OTHER))
        admission = states.keys.admit(arrivals, states.labels.matching(self._end_labels)[labels])
        if self.fitted:
            if late:
                self._scorer.take_late(admission, labels, self.watermark)
            else:
                self._records.append(Records(forecasts=self._scorer.score(admission, labels)))
            times = np.full(len(firsts), self.watermark) if late else admission.times[firsts]
            self._scorer.report_new_labels(admission.rows[firsts], labels[firsts], times)
        states.history.record(Batch(admission.rows, labels, admission.times))

    def _pass_time(self, time: int) -> None:
        """Do all that falls due before this time, given that no event comes earlier."""
        while (due := self._scorer.risks.next_round) < time:
            self._settle(due + 1)
            self._records.append(Records(risks=self._scorer.risks.run(self._scorer.model, self._scorer.header, time)))
        self._settle(time)

    def _settle(self, time: int) -> None:
        states = self.states
        retired = states.keys.expire(time)
        if self.fitted:
            self._scorer.silences.settle(time)
        if len(retired):
            self.incidents.retire(set(retired.tolist()))
            states.keys.release(retired)
        self.incidents.settle(time)

    def _drain(self) -> Output:
        incidents, records = self.incidents, self._records
        if transitions := incidents.transitions:
            self.fired.update(t.incident.kind for t in transitions if t.status == "firing")
            records.append(Records(alerts=alert_records(transitions, self._scorer.header)))
        alerting, accepted = [_times(i, i.until) for i in incidents.ended if _is_anomaly(i)], incidents.accepted
        incidents.transitions, incidents.ended, incidents.accepted, self._records = [], [], [], []
        return Output(merge(records), alerting, accepted)


def _is_anomaly(incident: Incident) -> bool:
    return incident.row != NO_ROW and incident.kind != risk_rounds.KIND


def _times(incident: Incident, end: int) -> AlertingTime:
    return incident.key, incident.opened - incident.span, end
