"""Serves one model to a shard's keys: scores events, raises alerts, forecasts, and learns as it goes."""

from functools import partial
from typing import cast

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Floats, Ints
from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.domain.coded import CodedEvents
from foreshock.domain.record_fields import RecordHeader
from foreshock.models.contract import PointProcess
from foreshock.models.log import Batch
from foreshock.settings.parts import ProcessorSettings
from foreshock.streams.alerting.detectors.silence import Silence
from foreshock.streams.alerting.detectors.stall import Stall
from foreshock.streams.alerting.evidence import Arrived, Clock, Scored
from foreshock.streams.alerting.incidents import NEW_NORMAL
from foreshock.streams.alerting.watch import Watch
from foreshock.streams.engine.count_rounds import CountRounds
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.forecast_records import Forecasts, forecast_records
from foreshock.streams.engine.forecasts import Forecaster, Learning, Occasion
from foreshock.streams.engine.in_service import InService
from foreshock.streams.engine.network_states import advance_network, serve_network
from foreshock.streams.engine.new_labels import NewLabels
from foreshock.streams.engine.one_pass import OnePass
from foreshock.streams.engine.online_learning import OnlineLearner
from foreshock.streams.engine.risk_rounds import RiskRounds
from foreshock.streams.engine.swapping import take_over
from foreshock.streams.engine.usual_waits import UsualWaits
from foreshock.streams.risk.paths import PathStart
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.keys import Admission
from foreshock.streams.state.marks import Marks
from foreshock.streams.state.scored_batch import ScoredBatch
from foreshock.streams.state.shifts import Shifts
from foreshock.streams.state.time_scales import TimeScales
from foreshock.streams.volumes.counting import VolumeCounter


class Scorer(Part):
    """Time runs in epochs. Within one, rates and lagged factors hold still, so events can be scored in bulk."""

    _epoch_end: Saved[int]
    _new_labels: Saved[NewLabels]
    _learner: Saved[OnlineLearner | None]
    _forecaster: Saved[Forecaster]
    _usual_waits: Saved[UsualWaits]
    marks: Saved[Marks]
    risks: Saved[RiskRounds]
    counts: Saved[CountRounds | None]

    def __init__(self, states: KeyStates, watch: Watch, in_service: InService, settings: ProcessorSettings) -> None:
        self._states, self._watch, self._settings = states, watch, settings
        self._forecaster, self._shifts = Forecaster(states.columns), Shifts(states.columns)
        self.volumes, self.marks = VolumeCounter(states.columns), Marks(states.columns)
        self.risks = RiskRounds(states, watch, in_service, settings, settings.seed)
        self.counts = CountRounds(states, in_service, settings) if settings.count_over else None
        self.fitted: Fitted | None = None
        self.header = RecordHeader(settings.name, "", dated=True)
        self.quiet, self._epoch_end, self._forecasting = True, NEVER, False
        adapts = settings.half_life != "never"
        self._forecasts_learn = Learning(waits=adapts, ends=adapts and settings.key_ends == "log-end")
        self._new_labels, self._usual_waits, self._learner = NewLabels(), UsualWaits(states), None
        self._forecasts: list[Forecasts] = []
        self.accepted: list[tuple[str, int, int]] = []
        """(key, start, end) of trouble that has just become a new normal."""

    @property
    def model(self) -> PointProcess:
        """The fitted model, with the rates learned since."""
        return self._learning.model

    @property
    def _learning(self) -> OnlineLearner:
        assert self._learner, "no model serves yet"
        return self._learner

    @property
    def _silence(self) -> Silence:
        return cast(Silence, self._watch.detectors[Silence.name])

    def resume(self) -> None:
        if self.fitted:
            self._forecaster.expect_new(self._states.labels.names, self._new_labels.shares)
            self._note_learning(self.fitted)

    def serve(self, fitted: Fitted, quiet: bool, now: int) -> None:
        """A new model's state is rebuilt from each key's history, so there is no second warm-up."""
        if self.fitted and (self.fitted.version, self.quiet) == (fitted.version, quiet):
            return
        rebuild = not (self.fitted and self.fitted.has_model_of(fitted))
        new_network = rebuild or not (self.fitted and self.fitted.has_network_of(fitted))
        outgoing = (self.model, self._states.labels.codes) if self.fitted else None
        self._configure(fitted, quiet, now, rebuild)
        rows = self._states.keys.live_rows()
        for some in in_groups(rows) if rebuild else ():
            take_over(self._states, some, self.model, outgoing)
        if new_network:
            serve_network(self._states, fitted.network)
        if outgoing is None:
            # Later, deadlines that are set stay, so that a new model raises no flood.
            self._silence.schedule(self.model, rows, not_before=now)
        if not quiet:
            self.risks.serve(fitted, now)

    def begin(self, time: int) -> int:
        """Prepare for an event at this time, and say before when the events scored with it must be."""
        if self.fitted and time >= self._epoch_end:
            length, ended = self.fitted.scales.epoch, self._epoch_end
            self._epoch_end = time + length - (time - self.fitted.origin.until) % length
            if ended != NEVER:
                self._turn_epoch(self.fitted, time, min(self._epoch_end - ended, self.fitted.scales.memory))
            self._note_learning(self.fitted)
        return min(self._epoch_end, self.risks.begin(time) + 1) if self.fitted else FOREVER

    def score(self, admission: Admission, labels: Ints, codes: Ints, arrived: Arrived) -> None:
        """Take in events that are on time, context among them, and make the forecasts that follow them."""
        states, basis, fitted = self._states, self.model.basis, self.fitted
        assert fitted
        is_own = (codes < basis.own) | (codes == basis.unknown)
        own = slice(None) if is_own.all() else is_own
        rows, times, due = admission.rows[own], admission.times[own], np.zeros(len(codes), np.bool_)
        if self._forecasting:
            due[own] = self._forecaster.due(Batch(rows, labels[own], times))
        learnable = ~self._unlearnable(admission.rows, admission.times)
        targets = states.labels.matching(self._settings.target)[labels] & is_own
        provisional = (admission.previous != NEVER) & (learnable | targets)
        advance = partial(self._learning.advance, keep=due if self._forecasting else None, counted=provisional)
        everything = ScoredBatch(self.model, states, admission, labels, codes, advance)
        beside = advance_network(states, admission.rows, codes, admission.times, due)
        scored, learnable, counted, due = everything.own(), learnable[own], provisional.copy(), due[own]
        in_incident = self._judge(everything, scored, learnable, arrived)
        counted[own] &= ~in_incident | targets[own]
        factors = states.factors.learn(rows, scored.scores.integral, counted[own], scored.known)
        self._shifts.track(scored, in_incident & learnable, fitted.scales.new_normal_after)
        self._learning.correct(everything, provisional, counted)
        final = states.labels.matching(self._settings.end_label)[scored.labels]
        kept, paces = (scored.scores.kept, factors[due]) if beside is None else (beside, np.ones(len(beside)))
        forecaster = states.network or scored.model
        occasion = Occasion(scored, due, learnable, final, forecaster, kept, paces) if self._forecasting else None
        if occasion and self.quiet:
            self._forecaster.rehearse(occasion)
        if self.quiet or not occasion or (foreseen := self._forecaster.foresee(occasion)) is None:
            return
        start = PathStart(kept, paces, states.keys.hashes[rows[due]], times[due])
        events = Batch(rows, scored.labels, arrived.events.times)
        counts = self.counts.columns(forecaster, start, events, due) if self.counts else None
        about = states.keys.names[rows[due]], start.keys, start.times
        self._forecasts.append(Forecasts(self._forecaster.label_names, foreseen, *about, counts))

    def drain_forecasts(self) -> pl.DataFrame:
        """Ask before another model serves."""
        pieces, self._forecasts = self._forecasts, []
        return forecast_records(pieces, self.header)

    def follow_their_keys(self, events: CodedEvents) -> Flags:
        """Which of these events are later than all that their keys have had."""
        states, rows = self._states, self._states.keys.rows_of(events.key_hashes)
        follow, known = np.full(len(rows), self.fitted is not None), np.flatnonzero(rows >= 0)
        if self.fitted:
            latest = np.maximum(states.keys.latest[rows[known]], states.model_state[rows[known], 0])
            follow[known] = events.times[known] > latest
        return follow

    def take_late(self, admission: Admission, labels: Ints, arrived: Arrived, now: int) -> None:
        """Take in late events that are out of order for their keys: they change the state, and are not judged."""
        states, rows = self._states, admission.rows
        times = np.maximum(admission.times, states.model_state[rows, 0])
        self.model.advance(states.model_state, Batch(rows, states.labels.codes[labels], times))
        advance_network(states, rows, states.labels.codes[labels], times)
        rows = np.unique(rows)
        states.carried[rows] = 0
        self._watch.look(arrived)
        self._silence.schedule(self.model, rows, not_before=now)

    def score_late(self, admission: Admission, labels: Ints, arrived: Arrived, now: int) -> None:
        """Judge late events that are in order for their keys. Nothing learns from them, and they get no forecast."""
        states, codes = self._states, self._states.labels.codes[labels]
        scored = ScoredBatch(self.model, states, admission, labels, codes, self.model.advance)
        advance_network(states, admission.rows, codes, admission.times)
        self._forecaster.waits.drop(scored.rows)
        sight, marks = self._observe(scored, scored, np.zeros(len(labels), np.bool_), now)
        # The fleet's past counts are closed. One that is only a little late belongs as well to the present count.
        recent = np.flatnonzero(scored.times > now - cast(Fitted, self.fitted).volumes.width)
        counted = Batch(scored.rows, labels, arrived.times).take(recent)
        within = self._shifts.alerting(counted.rows, now)
        self.volumes.count(counted, states.labels.names, marks.take(recent, axis=1), within)
        self._watch.incidents.present = now
        self._watch.look(arrived, sight)
        self._watch.incidents.present = NEVER

    def look(self, time: int, *sights: object) -> list[tuple[int, int]]:
        """Show the detectors these, and that no event comes before this time any more."""
        keys = self._states.keys
        rows = keys.expire(time)
        retired = list(zip(keys.hashes[rows].tolist(), keys.retired_at[rows].tolist(), strict=True))
        return self._watch.look(*sights, *[Clock(time, self.model)] if self.fitted else (), retired=retired)

    def see_off(self, rows: Ints) -> None:
        """These keys have retired, and their rows are about to be freed."""
        self._note_waiting(rows, self._states.keys.retired_at[rows])

    def _note_waiting(self, rows: Ints, times: Ints) -> None:
        """Tell the forecasts that these keys have had no event up to these times. Past `--key-ttl`, they never will."""
        if self._forecasting and self._forecasts_learn.ends:
            self._forecaster.waits.drop(rows[self._unlearnable(rows, times)])
            over = times - self._states.keys.latest[rows] >= (self._settings.key_ttl or FOREVER)
            self._forecaster.waits.still_waiting(rows, np.where(over, FOREVER, times))

    def _judge(self, everything: ScoredBatch, scored: ScoredBatch, learnable: Flags, arrived: Arrived) -> Flags:
        """Count and inspect a key's own events, and mark those that fall within an incident."""
        sight, marks = self._observe(everything, scored, learnable)
        # Ordered ties are spaced a little past the time at which they came.
        now = int(arrived.events.times[-1] if len(scored.rows) else everything.times[-1])
        within = self._shifts.within_incidents(scored, self.look(now, arrived, sight))
        counted = Batch(scored.rows, scored.labels, arrived.events.times)
        self.volumes.count(counted, self._states.labels.names, marks, within)
        return within

    def _observe(
        self, whole: ScoredBatch, scored: ScoredBatch, learnable: Flags, late_at: int = NEVER
    ) -> tuple[Scored, Floats]:
        """What the detectors see, and the marks of the keys' own events."""
        watch = self._watch
        assert watch.baseline
        usual_until = self._usual_waits.follow(whole, learnable & self.marks.learning, watch.baseline, late_at)
        theirs = usual_until if usual_until is None or scored is whole else usual_until[~whole.linked]
        read, marks = OnePass(self._states, watch, self.marks, self._new_labels).over(scored, learnable, theirs)
        watch.calibration.count(len(scored.rows))
        return Scored(read, scored, whole, usual_until, late_at != NEVER), marks

    def _configure(self, fitted: Fitted, quiet: bool, now: int, rebuild: bool) -> None:
        states, settings, model = self._states, self._settings, fitted.model
        if rebuild or quiet != self.quiet:
            self._learner = OnlineLearner(model, adapt=not quiet and settings.half_life != "never", since=now)
        if self.quiet and not quiet:
            self._forecaster.start_over()
        self.fitted, self.quiet = fitted, quiet
        self.header = RecordHeader(settings.name, fitted.version, model.basis.dated)
        if rebuild:
            states.columns.add("model", model.new_state(1)[0])
            states.labels.serve(model.basis, fitted.merging)
            states.carried[:] = 0
            self._forecaster.waits.serve_new_model()
            self.marks.serve(len(model.basis.names), fitted.losses)
            states.factors.prior_shape, self._new_labels = fitted.prior_shape, NewLabels()
        every = settings.forecast_every or fitted.scales.forecast_every
        self._forecasting = every != "never" and (self._forecasts_learn.waits or not quiet)
        chain = None if fitted.network else fitted.chain
        self._forecaster.serve(model, chain, every if isinstance(every, int) else 1, self._forecasts_learn)
        hold = max(fitted.scales.resolve_after, fitted.volumes.width)
        self._watch.serve(fitted.baseline_for(settings), fitted.lessons.get("keys"), hold, quiet)
        if self.counts:
            self.counts.serve(fitted)
        self.resume()

    def _note_learning(self, fitted: Fitted) -> None:
        """The model has the lessons of its own warm-up already. A frozen one keeps to them, so shards all agree."""
        self.marks.learning = self._settings.half_life != "never"
        again = self.quiet and self._epoch_end <= fitted.origin.until
        self._watch.calibration.learning = not fitted.lessons or (self.marks.learning and not again)

    def _turn_epoch(self, fitted: Fitted, time: int, elapsed: int) -> None:
        states, half_life = self._states, self._settings.half_life
        open_ended = self._settings.key_ends == "log-end"
        if self._learning.adapts and open_ended:
            rows = states.keys.live_rows()
            silent = [each.key_hash for each in self._watch.incidents.unresolved if each.kind == Silence.kind]
            unusual = self._shifts.alerting(rows, time) | states.among(np.sort(np.array(silent, np.uint64)), rows)
            rows = rows[~(unusual | self._unlearnable(rows, np.full(len(rows), time)))]
            for some in in_groups(rows):
                self._learning.observe_waiting(states.model_state.take(some, axis=0), time)
        half_lives = fitted.scales.epoch / (half_life if isinstance(half_life, int) else fitted.scales.memory)
        self._learning.turn(half_lives, since=time if open_ended else NEVER)
        states.factors.turn(half_lives, forget=half_life != "never")
        self._new_labels.turn(0 if half_life == "never" else half_lives)
        self._forecaster.expect_new(states.labels.names, self._new_labels.shares)
        if self._forecasting:
            rows = np.flatnonzero(states.keys.retired_at == FOREVER)
            self._note_waiting(rows, np.full(len(rows), time))
            self._forecaster.waits.turn(half_lives)
        self._watch.turn(time, elapsed)
        self._accept_what_lasts(fitted.scales, time)

    def _accept_what_lasts(self, scales: TimeScales, time: int) -> None:
        """Trouble that lasts too long is its key's normal, and a key that stays silent has stopped for good."""
        states, incidents = self._states, self._watch.incidents
        rows, factors, starts = self._shifts.take_lasting(scales.new_normal_after)
        states.factors.accept(rows, factors)
        for row, start in zip(rows.tolist(), starts.tolist(), strict=True):
            for each in incidents.by_subject.get(int(states.keys.hashes[row]), ()):
                if each.abnormal and each.threshold and not each.fewer:
                    incidents.close(each, time, NEW_NORMAL)
                    start = min(start, each.opened)
            self.accepted.append((states.keys.names[row], min(start, time), time))
        longest = max(scales.memory, scales.new_normal_after)
        stopped = {
            i.key_hash
            for i in incidents.unresolved
            if i.kind in (Silence.kind, Stall.kind) and time - i.opened > longest
        }
        for row in states.keys.rows_of(np.array(sorted(stopped), np.uint64)).tolist():
            if row >= 0:
                states.keys.retire(row, time - 1)

    def _unlearnable(self, rows: Ints, times: Ints) -> Flags:
        """Which of these keys are under a mute that stops learning, each at its time."""
        muted = np.zeros(len(rows), np.bool_)
        for mute in self._watch.incidents.mutes if len(rows) else ():
            for start, end in mute.windows(int(times.min()), int(times.max())) if mute.stops_learning else ():
                within = (times >= start) & (times < end)
                keys = np.unique(rows[within])
                matching = [mute.matches_key(key, self._watch.incidents.fleet) for key in self._states.keys.names[keys]]
                muted |= within & np.isin(rows, keys[np.array(matching, np.bool_)])
        return muted
