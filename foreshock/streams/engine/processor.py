"""A shard's computation: inputs in, records out. It does no I/O and reads no clock.

Its state and output are a function of its inputs. How events are cut into batches, and how often
the watermark moves, change nothing.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from typing import NamedTuple, cast

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.domain.coded import CONTEXT, OWN, CodedEvents, Names
from foreshock.domain.fleet import Fleet
from foreshock.domain.mutes import Mute
from foreshock.domain.record_fields import RecordHeader
from foreshock.domain.records import Records, merge
from foreshock.domain.rules import Rule
from foreshock.models.contract import PointProcess
from foreshock.models.log import Batch
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.alert_records import alert_records, change_table, news_of
from foreshock.streams.alerting.detectors import KINDS
from foreshock.streams.alerting.detectors.rules import RuleDetector
from foreshock.streams.alerting.detectors.told import NO_KEY, SourceStalled
from foreshock.streams.alerting.evidence import Arrived
from foreshock.streams.alerting.incidents import FIRING, Incident, Incidents
from foreshock.streams.alerting.severity import Severities
from foreshock.streams.alerting.watch import Watch
from foreshock.streams.counts.scores import Sums, sums_of
from foreshock.streams.counts.subjects import NO_SHARES
from foreshock.streams.engine.count_rounds import CountRounds
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.fleet_stage import NO_CHANGES, Report, Setup
from foreshock.streams.engine.in_service import InService
from foreshock.streams.engine.inputs import (
    Activation,
    EventBatch,
    FleetChange,
    Input,
    Mutes,
    Resume,
    RiskRequest,
    Rules,
    Stall,
    Watermark,
)
from foreshock.streams.engine.scorer import Scorer
from foreshock.streams.lines.memory import LineMemory
from foreshock.streams.lines.sampling import LineSampler
from foreshock.streams.lines.tables import lines_of
from foreshock.streams.state.fleet_index import index_of
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.keys import Admission
from foreshock.streams.state.labels import OTHER
from foreshock.streams.state.marks import Marks
from foreshock.streams.state.ordering import ReorderBuffer, arrange, space_ties

ALERT_KINDS = sorted(KINDS)
_NO_ROUNDS = Records().counts, NO_SHARES

AlertingTime = tuple[str, int, int]
"""A key, and the start and end of a time in which it was abnormal."""


class _Timing(Enum):
    ON_TIME, LATE, OUT_OF_ORDER = range(3)
    """The last are late, and behind an event of their own key too."""


class Output(NamedTuple):
    records: Records
    alerting: list[AlertingTime]
    """Of the incidents that ended, muted ones too."""
    accepted: list[AlertingTime]
    """Trouble that has just become its key's normal."""
    report: Report


class Processor(Part):
    """Restore one only after giving it the `setup` that was in force, since that decides what state there is."""

    _buffer: Saved[ReorderBuffer]
    states: Saved[KeyStates]
    watch: Saved[Watch]
    _scorer: Saved[Scorer]
    _counts: Saved[Counter[str]]
    fired: Saved[Counter[str]]
    """Incidents, by kind."""
    rules: Saved[tuple[Rule, ...]]
    """The user's. The model's and those of `--alert-on` are in force beside them."""
    in_service: Saved[InService]
    _lines: Saved[LineMemory]
    _sampler: Saved[LineSampler]

    def __init__(self, settings: ProcessorSettings, shard: int = 0, shards: int = 1, keep_lines: int = FOREVER) -> None:
        self._ordered_ties, self._end_labels, self._shard = settings.ties == "ordered", settings.end_label, shard
        self._buffer, self._severities = ReorderBuffer(), Severities(settings, settings.target)
        self.states = KeyStates(settings, shards, settings.spared_labels)
        self.watch, self.in_service = Watch(self.states, shards), InService(self.states.keys, shard, shards)
        self._scorer = Scorer(self.states, self.watch, self.in_service, settings)
        self._short_rules, self.rules = tuple(Rule(glob, glob) for glob in settings.alert_on), ()
        self._counts, self.fired = Counter(), Counter()
        self._lines, self._sampler = LineMemory(keep_lines), LineSampler()
        self._records: list[Records] = []

    @property
    def incidents(self) -> Incidents:
        return self.watch.incidents

    @property
    def marks(self) -> Marks:
        return self._scorer.marks

    @property
    def fleet(self) -> Fleet:
        return self.in_service.index.fleet

    @property
    def watermark(self) -> int:
        return self._buffer.watermark

    @property
    def waiting(self) -> int:
        """How many of its keys' events are not yet behind the watermark."""
        return len(CodedEvents.of(self._buffer.waiting).own)

    @property
    def fitted(self) -> Fitted | None:
        """None while warming."""
        return self._scorer.fitted

    @property
    def model(self) -> PointProcess | None:
        """With the rates that it has learned since it was fitted."""
        return self._scorer.model if self.fitted else None

    @property
    def header(self) -> RecordHeader:
        return self._scorer.header

    @property
    def count_rounds(self) -> CountRounds | None:
        return self._scorer.counts

    @property
    def count_sums(self) -> list[Sums]:
        return sums_of(self.count_rounds.feed, None, "keys") if self.count_rounds else []

    @property
    def risk_sums(self) -> list[Sums]:
        return self._scorer.risks.sums

    @property
    def mutes(self) -> tuple[Mute, ...]:
        return self.incidents.mutes

    @property
    def setup(self) -> Setup:
        return Setup(self._scorer.header.model, self.fleet.version, self._scorer.quiet, self.mutes)

    @property
    def stride(self) -> int:
        """How far to advance before draining, or a leap in time would fill memory with risks and counts."""
        rounds = self._scorer.risks, self.count_rounds
        return min(each.stride(self._buffer.earliest) for each in rounds if each)

    @property
    def counts(self) -> Counter[str]:
        """Of `events`, `late` ones, `unnamed` ones past the label limit, `muted` incidents, and `Keys.count`."""
        keys = {what: self.states.keys.count(what) for what in ("live", "admitted", "evicted")}
        return self._counts + Counter(keys | {"muted": self.incidents.muted})

    def still_alerting(self) -> list[AlertingTime]:
        return [_times(i, min(i.until, self.watermark)) for i in self.incidents.unresolved if i.abnormal]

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
                    self._serve(fitted, quiet)
                case FleetChange(fleet) if fleet.version != self.fleet.version:
                    self.in_service.serve(index_of(fleet), self.watermark)
                    self.incidents.fleet = fleet
                    self._scorer.risks.begin(self.watermark)
                    self._count_volumes()
                case Mutes(in_force):
                    self.incidents.set_mutes(in_force, self._now())
                case Rules(in_force_rules):
                    self.rules = in_force_rules
                    self._take_up_rules()
                case Stall(quiet_for):
                    self.watch.look(SourceStalled.told(self._now(), quiet_for))
                case Resume():
                    self._resume()
                case RiskRequest(time):
                    risks = self._scorer.risks.assess_all(self._scorer.model, self._scorer.header, time)
                    self._records.append(Records(risks=risks))
            yield self._drain()

    def resume(self) -> None:
        self.in_service.serve(self.in_service.index, self.watermark)
        self._count_volumes()
        self._take_up_rules()

    def _take_up_rules(self) -> None:
        """An alert whose rule has gone would never be cleared."""
        named = {
            rule.name: rule for rule in (*(self.fitted.rules if self.fitted else ()), *self._short_rules, *self.rules)
        }
        cast(RuleDetector, self.watch.detectors[RuleDetector.name]).rules = tuple(named.values())
        for incident in self.incidents.unresolved:
            if (
                incident.rule
                and incident.until == FOREVER
                and not (incident.rule in named and named[incident.rule].until)
            ):
                self.incidents.close(incident, self._now(), "its rule has changed")

    def _serve(self, fitted: Fitted, quiet: bool) -> None:
        former = self.fitted
        self._scorer.serve(fitted, quiet, self.watermark)
        if not former or former.version != fitted.version:
            self._count_volumes()
            self._take_up_rules()

    def _count_volumes(self) -> None:
        rows = self.states.keys.live_rows()
        profile = self.fitted.volumes if self.fitted else None
        self._scorer.volumes.serve(profile, self.in_service.index, rows, self.states.keys.hashes[rows])

    def _add(self, events: CodedEvents) -> None:
        late = self._buffer.add(events).own
        self._counts.update(events=int(np.count_nonzero(events.kinds == OWN)), late=len(late))
        if len(events):
            self._resume()
        if len(late):
            arrivals, written = self._arrange(late)
            self._lines.add(lines_of(arrivals, written))
            in_order = self._scorer.follow_their_keys(arrivals)
            for some, how in (~in_order, _Timing.OUT_OF_ORDER), (in_order, _Timing.LATE):
                if some.any():
                    self._take(arrivals.take(some), written, how)
            self._scorer.risks.begin(self.watermark)
            self._settle(self.watermark)

    def _advance(self, watermark: int) -> None:
        if watermark <= self.watermark:
            return
        due = self._buffer.release(watermark)
        if len(due):
            self._scorer.risks.see(due)
            (arrivals, written), start = self._arrange(due), 0
            self._lines.add(lines := lines_of(arrivals, written))
            if self.fitted:
                self._sampler.see(lines, self.fitted.volumes, self.in_service.index)
            if arrivals.kinds.any():
                known = (arrivals.kinds == CONTEXT) & (self.states.labels.context_codes(arrivals) >= 0)
                arrivals = arrivals.take((arrivals.kinds == OWN) | known)
            while start < len(arrivals.times):
                first = int(arrivals.times[start])
                self._pass_time(first)
                next_count = self.count_rounds.feed.begin(first) if self.count_rounds else FOREVER
                end = min(self._scorer.begin(first), self.in_service.next_leaving + 1, next_count + 1)
                stop = int(np.searchsorted(arrivals.times, end))
                self._take(arrivals.take(slice(start, stop)), written, _Timing.ON_TIME)
                start = stop
        self._pass_time(watermark)

    def _arrange(self, events: CodedEvents) -> tuple[CodedEvents, Names]:
        """With their labels merged; and the labels as they were written."""
        return arrange(events.relabelled(self.states.labels.merges.apply), self._ordered_ties), events.label_names

    def _resume(self) -> None:
        if NO_KEY in self.incidents.by_subject:
            self.watch.look(SourceStalled.told(self._now(), None))

    def _now(self) -> int:
        return 0 if self.watermark == NEVER else self.watermark

    def _take(self, arrivals: CodedEvents, written: Names, timing: _Timing) -> None:
        states, fitted, arrived, late = self.states, self.fitted, arrivals.times, timing is not _Timing.ON_TIME
        own = arrivals.kinds == OWN if arrivals.kinds.any() else slice(None)
        if self._ordered_ties and fitted:
            arrivals = replace(arrivals, times=arrived.copy())
            arrivals.times[own] = space_ties(arrivals.key_hashes[own], arrived[own], fitted.model.basis.resolution)
        labels, firsts = states.labels.number(arrivals)
        self._counts["unnamed"] += int(np.count_nonzero(labels[own] == OTHER))
        admission = states.keys.admit(arrivals, states.labels.matching(self._end_labels)[labels])
        events = Batch(admission.rows, labels, admission.times)
        if fitted:
            new = np.flatnonzero(admission.previous == NEVER)
            self._scorer.volumes.admit(admission.rows[new], arrivals.take(new).key_hashes)
            rows, numbers, times = events.take(own)
            places = firsts if isinstance(own, slice) else np.cumsum(own)[firsts] - 1
            as_written = replace(arrivals, times=arrived, label_names=written).take(own)
            sight = Arrived(
                as_written, rows, numbers, np.full(len(rows), self.watermark) if late else times, places, late
            )
            if late:
                take = self._scorer.score_late if timing is _Timing.LATE else self._scorer.take_late
                take(admission, labels, sight, self.watermark)
            else:
                self._score(arrivals, admission, labels, sight)
        states.history.record(events.take(own))
        if self.count_rounds:
            self.count_rounds.see(arrivals.key_hashes[own], labels[own], arrived[own], self.watermark if late else None)

    def _score(self, arrivals: CodedEvents, admission: Admission, labels: Ints, sight: Arrived) -> None:
        codes = self.states.labels.codes[labels]
        if arrivals.kinds.any():
            codes = np.where(arrivals.kinds == OWN, codes, self.states.labels.context_codes(arrivals))
            live = admission.rows >= 0
            admission, labels, codes = admission.take(live), labels[live], codes[live]
        if len(codes):
            self._scorer.score(admission, labels, codes, sight)

    def _pass_time(self, time: int) -> None:
        """Do all that falls due before this time, given that no event comes earlier."""
        risks, counts, leaving = self._scorer.risks, self.count_rounds, self.in_service
        while (
            due := min(risks.next_round, counts.feed.next_round if counts else FOREVER, leaving.next_leaving)
        ) < time:
            if due == self.in_service.next_leaving:
                self._settle(due)
                self.in_service.retire_next()
            elif counts and due == counts.feed.next_round:
                self._settle(due + 1)
                counts.run(self.model, served=not self._scorer.quiet)
            else:
                self._settle(due + 1)
                self._records.append(Records(risks=risks.run(self._scorer.model, self._scorer.header)))
        self._settle(time)

    def _settle(self, time: int) -> None:
        self._scorer.look(time)
        if len(retired := self.states.keys.expire(time)):
            self._scorer.see_off(retired)
            self.states.keys.release(retired)
        self.incidents.settle(time)

    def _drain(self) -> Output:
        (transitions, ended), records, changes = self.incidents.drain(), self._records, NO_CHANGES
        if transitions := self._lines.quote(transitions, self.watermark):
            self.fired.update(t.incident.kind for t in transitions if t.status == FIRING)
            changes = change_table(news := news_of(transitions, self.header, self._severities))
            records.append(Records(alerts=alert_records(news, self.header)))
        alerting, accepted = [_times(i, i.until) for i in ended if i.abnormal], self._scorer.accepted
        self._records, self._scorer.accepted = [], []
        counts = self._scorer.volumes.drain()
        expected, shares = self.count_rounds.keys.drain(self.header) if self.count_rounds else _NO_ROUNDS
        report = Report(self._shard, self.watermark, self.setup, changes, counts, self._sampler.drain(), shares)
        records.append(Records(forecasts=self._scorer.drain_forecasts(), counts=expected))
        return Output(merge(records), alerting, accepted, report)


def _times(incident: Incident, end: int) -> AlertingTime:
    return incident.key, incident.opened - incident.span, end
