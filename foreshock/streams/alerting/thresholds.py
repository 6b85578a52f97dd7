"""Turns a budget of false alarms into thresholds, from how detectors scored on held-out data."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from foreshock.compiled import Flags, Floats, Ints, compiled
from foreshock.durations import NEVER
from foreshock.models.contract import Model
from foreshock.models.log import EventLog
from foreshock.settings.fitting import Budget
from foreshock.streams.alerting.detectors import DETECTORS, silence
from foreshock.streams.alerting.detectors.base import Observations
from foreshock.streams.state.columns import Columns
from foreshock.streams.state.factors import Factors
from foreshock.streams.state.time_scales import Pace

_LOWEST_THRESHOLD = 2.0
"""What happens one time in a hundred is no anomaly, whatever the budget."""
_AIM = 0.9
"""Thresholds are estimates, and overspending is the worse mistake."""
_TAIL = 30
"""Peaks from which the tail is extrapolated, where the budget allows fewer than this."""
_FEWEST_PEAKS = 8
_EXACT_DECAY, _PRIOR_PEAKS = 1 / np.log(10), 3
"""How the tail would decay if scores were exact, and how many peaks that belief is worth."""
_IMPLAUSIBLE = 0.002
_NEAR_PEAK = 0.7
_COMPARED, _AGREEMENT = (30, 300), 3.5
"""The ranks at which held-out peaks are compared with all, and the standard errors by which they may differ."""


@dataclass(frozen=True, eq=False)
class Calibration:
    peaks: dict[str, Floats]
    """For each kind, the highest scores of separate episodes, highest first."""
    events: int
    span: int

    @classmethod
    def measure(cls, model: Model, log: EventLog, pace: Pace, prior_shape: float) -> Self:
        """Run the detectors over a log, as a stream would, and keep the peaks among its scored events."""
        state, columns = model.new_state(log.sequences), Columns(log.sequences)
        scores = model.advance(state, log.batch)
        factors, detectors = Factors(columns), [detector(columns) for detector in DETECTORS]
        factors.prior_shape = prior_shape
        previous = _previous_instants(log)
        order = np.flatnonzero(previous != NEVER)
        order = order[np.argsort(log.times[order], kind="stable")]
        found = {kind: np.zeros(len(log.times)) for kind in (*(d.kind for d in detectors), silence.KIND)}
        spans = {detector.kind: np.zeros(len(log.times), np.int64) for detector in detectors}
        turns = np.flatnonzero(np.diff((log.times[order] - log.times.min()) // pace.epoch)) + 1
        for start, stop in pairwise([0, *turns, len(order)]):
            events = order[start:stop]
            rows, labels, times = log.batch.take(events)
            everything = np.ones(len(events), np.bool_)
            about = rows, labels, times, times - previous[events], labels != model.basis.unknown, everything
            rates = scores.own[events], scores.total[events], scores.integral[events]
            seen = Observations(*about, *rates, *factors.lagged(rows))
            for detector in detectors:
                evidence = detector.inspect(seen, np.inf, pace, model.basis.resolution)
                found[detector.kind][events], spans[detector.kind][events] = evidence.scores, evidence.spans
            # A deadline lies one step of the clock later than the integral alone would put it.
            waited = seen.integral * np.maximum(1 - model.basis.resolution / seen.gaps, 0)
            found[silence.KIND][events] = silence.score(waited, seen.shape, seen.rate)
            factors.learn(rows, seen.integral, everything)
            factors.turn(pace.epoch / pace.memory, forget=True)

        def peaks_among(chosen: Flags) -> dict[str, Floats]:
            peaks = {kind: _episode_peaks(log, chosen, found[kind], spans[kind], pace.calm) for kind in spans}
            if log.open_ended:
                peaks[silence.KIND] = _highest(np.r_[found[silence.KIND][chosen], unended])
            return peaks

        unended = silence.score(model.integral(state, log.ends), *factors.lagged(np.arange(log.sequences)))
        judged, overall = log.times[log.scored], peaks_among(previous != NEVER)
        share = len(judged) / max(len(order), 1)
        steadied = {kind: _steadied(peaks, overall[kind], share) for kind, peaks in peaks_among(log.scored).items()}
        return cls(steadied, len(judged), int(log.ends.max() - judged.min()) if len(judged) else 0)

    def below(self, ceilings: dict[str, float]) -> Self:
        """Without the peaks that are known to be real incidents."""
        return replace(self, peaks={kind: p[p < ceilings.get(kind, np.inf)] for kind, p in self.peaks.items()})

    def thresholds(self, budget: Budget) -> dict[str, float]:
        """Kinds share the budget equally; what one cannot use goes to the others."""
        events = max(self.events, 1)
        allowed = _AIM * budget.count * (max(self.span, 1) / budget.period if budget.period else events)
        tails = {kind: _Tail(peaks, events) for kind, peaks in self.peaks.items()}
        thresholds = {}
        for rank, kind in enumerate(sorted(tails, key=lambda kind: tails[kind].count(_LOWEST_THRESHOLD))):
            share = min(allowed / (len(tails) - rank), tails[kind].count(_LOWEST_THRESHOLD))
            thresholds[kind] = max(tails[kind].threshold(share), _LOWEST_THRESHOLD)
            allowed -= share
        return thresholds


class _Tail:
    """How many episodes pass a threshold: counted where there are many, and extrapolated beyond.

    The tail is exponential with a decay that is itself uncertain, so the fewer the peaks, the heavier it is.
    """

    def __init__(self, peaks: Floats, events: int) -> None:
        self._peaks = peaks = _without_incidents(peaks)
        self._size = min(_TAIL, len(peaks) - 1)
        if self._size < _FEWEST_PEAKS:
            # Too little was seen: take the scores for p-values, though no further than the peaks allow.
            self._size, self._weight, self._scale = 1, _PRIOR_PEAKS, _PRIOR_PEAKS * _EXACT_DECAY
            self._base = max(np.log10(events), peaks[1] if len(peaks) > 1 else 0)
            self._peaks = peaks[:0]
            return
        self._base, self._weight = peaks[self._size], self._size + _PRIOR_PEAKS
        self._scale = (peaks[: self._size] - self._base).sum() + _PRIOR_PEAKS * _EXACT_DECAY

    def count(self, threshold: float) -> float:
        if threshold < self._base:
            return float((self._peaks >= threshold).sum() or 10 ** (self._base - threshold))
        return float(self._size * (1 + (threshold - self._base) / self._scale) ** -self._weight)

    def threshold(self, count: float) -> float:
        if count > self._size and len(self._peaks):
            # Scores can repeat exactly, so stay a little above the first that the budget cannot pay for.
            return float(self._peaks[min(int(count), len(self._peaks) - 1)]) + 0.02
        return float(self._base + self._scale * ((self._size / count) ** (1 / self._weight) - 1))


def _without_incidents(peaks: Floats) -> Floats:
    """Held-out data may hold real incidents. Peaks that no tail of the others could reach are taken for such."""
    if len(peaks) <= _FEWEST_PEAKS:
        return peaks
    size = min(2 * _TAIL, len(peaks) - 1)
    decay = max((peaks[size // 2] - peaks[size]) / np.log(2), _EXACT_DECAY)
    ordinary: Floats = peaks[peaks < peaks[size] + decay * np.log(size / _IMPLAUSIBLE)]
    return ordinary


def _previous_instants(log: EventLog) -> Ints:
    opening = log.batch.instant_starts()
    return np.where(opening > log.offsets[log.rows], log.times[opening - 1], NEVER)


def _highest(scores: Floats) -> Floats:
    return np.sort(scores[scores > 0])[::-1][: max(len(scores) // 20, 10 * _TAIL)].copy()


def _episode_peaks(log: EventLog, chosen: Flags, scores: Floats, spans: Ints, calm: int) -> Floats:
    events = np.flatnonzero(chosen & (scores > 0))
    reaches = np.maximum(spans[events], calm)
    return _highest(_merge_episodes(log.rows[events], log.times[events], scores[events], reaches))


def _steadied(held_out: Floats, overall: Floats, share: float) -> Floats:
    """The held-out peaks, or the whole log's thinned to as many, which are less noisy, where the two agree.

    They differ when the model is overfitted or the log has drifted, and then only the held-out ones count.
    """
    if len(held_out) < _TAIL:
        return held_out
    for rank in _COMPARED:
        level = overall[min(rank, len(overall) - 1)]
        passing = np.count_nonzero(overall >= level)
        if abs(np.count_nonzero(held_out >= level) - share * passing) > _AGREEMENT * np.sqrt(
            passing * share * (1 - share)
        ):
            return held_out
    return overall[np.arange(0.5 / share, len(overall), 1 / share).astype(np.int64)]


@compiled
def _merge_episodes(rows: Ints, times: Ints, scores: Floats, reaches: Ints) -> Floats:
    """Scores of one key that reach back to a high one would be one incident. The first takes their peak; others, 0."""
    peaks, first, last_high = np.zeros(len(rows)), 0, NEVER
    for event in range(len(rows)):
        if rows[event] != rows[first] or times[event] - last_high > reaches[event]:
            first = event
        peaks[first] = max(peaks[first], scores[event])
        if scores[event] >= _NEAR_PEAK * peaks[first]:
            last_high = times[event]
    return peaks
