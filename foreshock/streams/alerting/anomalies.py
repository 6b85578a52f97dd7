"""Runs the detectors over scored events, and reports what they find as explained incidents."""

import numpy as np

from foreshock.compiled import Flags, Ints, compiled
from foreshock.durations import NEVER
from foreshock.models.contract import Model
from foreshock.streams.alerting.detectors import DETECTORS
from foreshock.streams.alerting.detectors.base import NO_LABEL, Observations
from foreshock.streams.alerting.explanations import give_reasons, give_roots
from foreshock.streams.alerting.incidents import NEW_NORMAL, Incident
from foreshock.streams.alerting.shifts import Shifts
from foreshock.streams.state.key_state import Fleet
from foreshock.streams.state.scored_batch import Stretch
from foreshock.streams.state.time_scales import Pace
from foreshock.text import in_sentence


class Anomalies:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._detectors = [detector(fleet.columns) for detector in DETECTORS]
        self._shifts = Shifts(fleet.columns)
        fleet.columns.add("alerting_until", np.array(NEVER))

    def serve(self, model: Model, pace: Pace, thresholds: dict[str, float]) -> None:
        """A kind with no threshold raises nothing."""
        self._model, self._pace, self._thresholds = model, pace, thresholds

    def alerting(self, rows: Ints, time: int) -> Flags:
        return self._fleet.columns["alerting_until"][rows] >= time

    def inspect(self, stretch: Stretch, learnable: Flags) -> Flags:
        """Report what these events show, and mark those that fall within an incident."""
        until = np.full(len(stretch.rows), NEVER)
        events, fired = [], []
        for event, rank, evidence in self._hits(stretch, learnable):
            detector, senior = self._detectors[rank], tuple(other.kind for other in self._detectors[:rank])
            if alert := self._fleet.incidents.report(evidence, detector.cumulative, senior):
                label = alert.label and in_sentence(alert.label)
                alert.clause = detector.describe(label, alert.observed, alert.expected, alert.span)
                events.append(event)
                fired.append(alert)
            until[event] = max(until[event], evidence.until)
        if fired:
            at = np.array(events)
            give_reasons(fired, self._model, stretch.states_before(at), stretch.batch.labels[at])
            give_roots(fired, self._model, self._fleet.labels, *stretch.recent(at, self._fleet.history))
        return _within_incidents(self._fleet.columns["alerting_until"], stretch.rows, stretch.times, until)

    def watch_for_shifts(self, stretch: Stretch, troubled: Flags) -> None:
        gaps = stretch.times - stretch.previous
        self._shifts.watch(stretch.rows, gaps, stretch.scores.integral, troubled, self._pace.patience)

    def accept_the_lasting(self, time: int) -> None:
        """Trouble that has gone on for too long becomes its key's normal."""
        fleet = self._fleet
        rows, factors = self._shifts.take_lasting(self._pace.patience)
        shape, rate = fleet.factors.lagged(rows)
        fleet.factors.accept(rows, factors)
        fleet.columns["alerting_until"][rows] = NEVER
        for row, rise in zip(rows.tolist(), (factors * rate / shape).tolist(), strict=True):
            for detector in self._detectors:
                if incident := fleet.incidents.find((row, detector.kind, ""), time):
                    if incident.label is not None:
                        excess = incident.observed / incident.expected / rise
                        detector.accept(row, fleet.labels.names.index(incident.label), excess)
                    fleet.incidents.close(incident, time, NEW_NORMAL)

    def _hits(self, stretch: Stretch, learnable: Flags) -> list[tuple[int, int, Incident]]:
        """Each piece of evidence that reaches its threshold, by event and then by its detector's rank."""
        events = np.flatnonzero(stretch.scored)
        some = slice(None) if len(events) == len(stretch.rows) else events
        rows, times = stretch.rows[some], stretch.times[some]
        known = stretch.batch.labels[some] != self._model.basis.unknown
        about = rows, stretch.labels[some], times, times - stretch.previous[some], known, learnable[some]
        own, total, integral, _ = stretch.scores
        seen = Observations(*about, own[some], total[some], integral[some], *self._fleet.factors.lagged(rows))
        hits = []
        for rank, detector in enumerate(self._detectors):
            threshold = self._thresholds.get(detector.kind, np.inf)
            evidence = detector.inspect(seen, threshold, self._pace, self._model.basis.resolution)
            found = np.flatnonzero(evidence.scores >= threshold)
            columns = [column[found].tolist() for column in (events, rows, times, *evidence)]
            for event, row, time, score, observed, expected, label, span in zip(*columns, strict=True):
                name = None if label == NO_LABEL else self._fleet.labels.names[label]
                # Evidence that was slow to gather will be slow to gather again.
                until = time + max(self._pace.calm, 2 * span)
                hit = self._fleet.evidence(detector.kind, row, name, time, until, score, observed, expected, span)
                hits.append((event, rank, hit))
        return sorted(hits, key=lambda hit: hit[:2])


@compiled
def _within_incidents(alerting_until: Ints, rows: Ints, times: Ints, until: Ints) -> Flags:
    within = np.empty(len(rows), np.bool_)
    for event in range(len(rows)):
        alerting_until[rows[event]] = max(alerting_until[rows[event]], until[event])
        within[event] = times[event] <= alerting_until[rows[event]]
    return within
