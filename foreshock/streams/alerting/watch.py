"""Runs the detectors, has their evidence calibrated, and reports what passes the bar as incidents."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER
from foreshock.basics.text import in_sentence
from foreshock.streams.alerting.budget import eased
from foreshock.streams.alerting.calibration import Calibration, Lessons
from foreshock.streams.alerting.detectors import DETECTORS, AnyDetector
from foreshock.streams.alerting.detectors.base import Baseline, Subjects
from foreshock.streams.alerting.evidence import ENOUGH, FADING, LASTING, OVER, PASSING, Evidence
from foreshock.streams.alerting.incidents import RETIRED, Incident, Incidents
from foreshock.streams.state.key_states import KeyStates


class _Source(NamedTuple):
    rank: int
    detector: AnyDetector
    sight: object
    evidence: Evidence
    """With scores in place of its statistics."""
    news: Ints
    """The entries that are strong enough for an alert."""


class _Finding(NamedTuple):
    incident: Incident
    phase: int
    rank: int
    source: int = -1
    place: int = 0


class Watch(Part):
    """A shard has one for its keys, and the fleet stage has one for its counts."""

    detectors: Saved[dict[str, AnyDetector]]
    calibration: Saved[Calibration]
    incidents: Saved[Incidents]
    _slack: Saved[float]
    _epoch_alerts: Saved[int]

    def __init__(self, subjects: Subjects, shards: int = 1) -> None:
        self._subjects, self._shards = subjects, shards
        self.detectors = {kind.name: kind(subjects) for kind in DETECTORS if isinstance(subjects, kind.subjects)}
        names = [name for name, detector in self.detectors.items() if detector.calibrated]
        self.calibration = Calibration(names, subjects.columns if isinstance(subjects, KeyStates) else None)
        self.incidents, self._slack, self._epoch_alerts = Incidents(), 0.0, 0
        self.baseline: Baseline | None = None
        self.hold, self.bar, self._wanted, self._quiet = 0, math.inf, 0.0, True

    def serve(self, baseline: Baseline, lessons: Lessons | None, hold: int, quiet: bool) -> None:
        """A calibration that is running goes on. While `quiet`, evidence raises nothing."""
        self.baseline, self.hold, self._quiet, calibration = baseline, hold, quiet, self.calibration
        # A warm-up of few blocks has too few peaks to fit a tail to, and would let routine pass for incidents.
        longest = max(baseline.scales.memory // (5 * ENOUGH), 1) if isinstance(self._subjects, KeyStates) else FOREVER
        calibration.block, calibration.hold = min(baseline.block, longest), hold
        if lessons and not calibration.pace.events:
            calibration.start_from(lessons, self._shards)
        calibration.resume()
        self.resume()

    def resume(self) -> None:
        if baseline := self.baseline:
            pace = self.calibration.pace if self.calibration.pace.events else baseline.pace
            pace = pace._replace(events=pace.events * self._shards)
            self.bar = pace.score(pace.alerts(baseline.budget)) - max(self._slack, 0)
            # The shards answer for half of the pages, and the fleet stage for the other half.
            self._wanted = pace.pages(baseline.budget) / max(pace.events, 1) / 2
            for detector in self.detectors.values():
                detector.baseline = baseline
                detector.floor = self.calibration.statistic(detector.name, self.bar) if detector.calibrated else 0

    def turn(self, time: int, elapsed: int) -> None:
        """Let an epoch pass. The calibration remembers enough pages, or it would know nothing of what is that rare."""
        assert self.baseline
        half_life = self.baseline.pace.span * max(2, ENOUGH / self.baseline.pace.pages(self.baseline.budget))
        if self.calibration.learning and not self._quiet:
            self._slack = eased(self._slack, self._wanted * self.calibration.events, self._epoch_alerts)
        self.calibration.turn(time, elapsed, elapsed / half_life)
        self._epoch_alerts = 0
        self.resume()

    def look(self, *sights: object, retired: Sequence[tuple[int, int]] = ()) -> list[tuple[int, int]]:
        """Show each detector what it watches. Nothing earlier may come later. `retired` are keys' hashes and ends.

        Gives the events that are part of an abnormal spell, each with the time to which that reaches.
        """
        sources = [
            _Source(rank, detector, sight, *self._judge(detector, evidence))
            for sight in sights
            for rank, detector in enumerate(self.detectors.values())
            if isinstance(sight, detector.watches) and (evidence := detector.inspect(sight)) and len(evidence.rows)
        ]
        sources = [each for each in sources if not (self._quiet and each.detector.needs_model)]
        fired, troubled = defaultdict[int, dict[int, Incident]](dict), []
        for incident, phase, _, source, index in self._findings(sources, retired):
            self.incidents.settle(incident.opened)
            if phase == OVER:
                abnormal, incident.until = self._end(incident), incident.opened
            elif phase == FADING and not self.incidents.find(incident):
                continue
            else:
                facts = incident.label and in_sentence(incident.label), incident.observed, incident.expected
                incident.clause = incident.clause or sources[source].detector.describe(*facts, incident.span)
                if alert := self.incidents.report(incident, self.hold):
                    fired[source][index] = alert
                    self._epoch_alerts += bool(alert.threshold)
                abnormal = (self.incidents.find(incident) or incident).abnormal
            if abnormal and source >= 0 and (event := sources[source].evidence.events[index]) >= 0:
                troubled.append((int(event), incident.until))
        for source, alerts in fired.items():
            _, detector, sight, evidence, _ = sources[source]
            detector.explain(sight, evidence.take(np.array(list(alerts))), list(alerts.values()))
            self.incidents.take_onsets(list(alerts.values()))
        return troubled

    def _judge(self, detector: AnyDetector, evidence: Evidence) -> tuple[Evidence, Ints]:
        if not detector.calibrated:
            scores = (evidence.statistics / math.log(10)).clip(0)
            return evidence._replace(statistics=scores), np.flatnonzero(evidence.phases < FADING)
        # A subject's episode says nothing of its labels apart.
        apart, always = detector.by_label, detector.always
        evidence, stronger, again = self.calibration.judge(detector.name, evidence, detector.floor, apart or always)
        scores, phases = evidence.statistics, evidence.phases
        news = ((stronger | apart | (phases == LASTING)) & (scores >= self.bar)) | always
        phases = np.where((again | apart) & ~news & (phases == PASSING), FADING, phases)
        return evidence._replace(statistics=scores.clip(0), phases=phases), np.flatnonzero(news & (phases < FADING))

    def _findings(self, sources: list[_Source], retired: Sequence[tuple[int, int]]) -> list[_Finding]:
        found = [one for i, each in enumerate(sources) if len(each.news) for one in self._of(i, each, each.news)]
        fresh = {each.incident.subject for each in found}
        known, keys = self.incidents.by_subject, {key for key, _, _ in fresh}

        @cache
        def may_be_open(detector: AnyDetector, key: int, row: int, label: int) -> bool:
            sought = key, detector.kind, (detector.by_label and detector.about(row, label).get("label")) or ""
            return sought in fresh or any(each.subject == sought for each in known.get(key, ()))

        for i, (_, detector, _, evidence, _) in enumerate(sources):
            # Most evidence that wanes or ends is of no incident, and not worth making into one.
            if len(waning := np.flatnonzero(evidence.phases >= FADING)) and evidence.notes is None:
                rows, labels = evidence.rows[waning], evidence.labels[waning]
                entries = zip(self._subjects.hashes[rows].tolist(), rows.tolist(), labels.tolist(), strict=True)
                waning = waning[[(k in known or k in keys) and may_be_open(detector, k, *its) for k, *its in entries]]
            found += self._of(i, sources[i], waning) if len(waning) else ()
        ends = (Incident(kind="", key_hash=key, opened=time) for key, time in retired if key in known or key in keys)
        found += (_Finding(end, OVER, len(self.detectors)) for end in ends)
        return sorted(found, key=lambda each: (each.incident.opened, each.rank, each.source, each.place))

    def _of(self, number: int, source: _Source, chosen: Ints) -> Iterator[_Finding]:
        (rank, detector, _, evidence, _), bar = source, self.bar if source.detector.calibrated else 0
        shared = {"kind": detector.kind, "fewer": detector.fewer, "abnormal": detector.abnormal, "threshold": bar}
        entries = zip(chosen.tolist(), *(column[chosen].tolist() for column in evidence[:8]), strict=True)
        for index, row, time, score, observed, expected, label, span, phase in entries:
            about: Any = shared | detector.about(row, label) | (evidence.notes[index] if evidence.notes else {})
            incident = Incident(opened=time, span=span, score=score, observed=observed, expected=expected, **about)
            incident.topic = incident.topic or (detector.by_label and incident.label) or ""
            incident.clause = incident.clause or (detector.ended if phase == OVER else "")
            if "until" not in about and phase != LASTING:
                # Evidence that was slow to gather will be slow to gather again, and a long spell has its pauses.
                slow = min(span, int(4 * span / max(observed, expected, 1)))
                incident.until = min(time + max(self.hold, slow, min(span // 4, 4 * self.hold)), FOREVER - 1)
            yield _Finding(incident, phase, rank, number, index)

    def _end(self, end: Incident) -> bool:
        """Close what this says is over, and say whether that was abnormal. One of no kind ends all of a key's."""
        if not end.kind:
            for each in [each for each in self.incidents.by_subject.get(end.key_hash, ()) if each.opened <= end.opened]:
                self.incidents.close(each, end.opened, RETIRED)
        elif incident := self.incidents.find(end):
            incident.score, incident.expected = max(incident.score, end.score), max(incident.expected, end.expected)
            self.incidents.close(incident, end.opened, end.clause)
            return incident.abnormal
        return False
