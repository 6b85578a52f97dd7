"""Serves one model to a fleet: scores events, raises alerts, forecasts, and learns as it goes."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from foreshock.compiled import Flags, Ints
from foreshock.durations import FOREVER, NEVER
from foreshock.models.contract import Model
from foreshock.models.log import Batch
from foreshock.records import Records
from foreshock.settings import Settings
from foreshock.streams.alerting.anomalies import Anomalies
from foreshock.streams.alerting.detectors import silence
from foreshock.streams.alerting.incidents import NO_ROW
from foreshock.streams.alerting.silences import Silences
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.forecasts import Forecaster
from foreshock.streams.engine.online_learning import Learner
from foreshock.streams.engine.risk_rounds import RiskRounds
from foreshock.streams.risk.counts import count_columns
from foreshock.streams.risk.paths import Outset
from foreshock.streams.state.columns import in_groups
from foreshock.streams.state.key_state import Fleet
from foreshock.streams.state.keys import Admission
from foreshock.streams.state.scored_batch import Stretch
from foreshock.streams.state.stamps import Stamp
from foreshock.text import in_sentence

NEW_LABEL = "new_label"


class Scorer:
    """Time runs in epochs. Within one, rates and lagged factors hold still, so events can be scored in bulk."""

    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self._fleet, self._settings = fleet, settings
        self._anomalies, self._forecaster = Anomalies(fleet), Forecaster(fleet.columns)
        self.silences, self.risks = Silences(fleet), RiskRounds(fleet, settings)
        self.fitted: Fitted | None = None
        self.stamp = Stamp(settings.name, "", dated=True)
        self._quiet = True
        self._epoch_end = NEVER

    @property
    def model(self) -> Model:
        """The fitted model, with the rates learned since."""
        return self._learner.model

    def serve(self, fitted: Fitted, quiet: bool, now: int) -> None:
        """A new model's state is rebuilt from each key's history, so there is no second warm-up."""
        rebuild, waking = not self.fitted or self.fitted.version != fitted.version, self._quiet and not quiet
        if not rebuild and quiet == self._quiet:
            return
        self._configure(fitted, quiet, now, rebuild)
        rows = self._fleet.keys.live_rows()
        if rebuild:
            for some in in_groups(rows):
                owners, labels, times = self._fleet.history.recall(some)
                self.model.advance(self._fleet.state, Batch(some[owners], self._fleet.labels.codes[labels], times))
        if waking:
            self.silences.schedule(rows, not_before=now)
        if not quiet:
            self.risks.serve(fitted, now)

    def begin(self, time: int) -> int:
        """Prepare for an event at this time, and say before when the events scored with it must be."""
        if self.fitted and time >= self._epoch_end:
            length = self.fitted.pace.epoch
            if self._epoch_end != NEVER:
                self._turn_epoch(self.fitted, time)
            self._epoch_end = time + length - (time - self.fitted.origin.until) % length
        return min(self._epoch_end, self.risks.begin(time) + 1) if self.fitted else FOREVER

    def score(self, admission: Admission, labels: Ints) -> pl.DataFrame:
        """Take in events that are on time, and give the forecasts that follow them."""
        fleet, (rows, times, previous) = self._fleet, admission
        due = self._forecaster.due(Batch(rows, labels, times)) if self._forecasting else None
        learnable, targets = ~self._unlearnable(rows, times), fleet.labels.matching(self._settings.target)[labels]
        hoped = (previous != NEVER) & (learnable | targets)
        advance = partial(self._learner.advance, keep=due, counted=hoped)
        stretch = Stretch(self.model, fleet.state, admission, labels, fleet.labels.codes[labels], advance)
        in_incident = self._anomalies.inspect(stretch, learnable) | self.silences.inspect(stretch)
        counted = hoped & (~in_incident | targets)
        factors = fleet.factors.learn(rows, stretch.scores.integral, counted)
        self._anomalies.watch_for_shifts(stretch, in_incident & learnable)
        self._learner.correct(stretch, hoped, counted)
        self.silences.schedule(stretch.touched)
        if due is None or not due.any():
            return Records().forecasts
        outset = Outset(stretch.scores.kept, factors[due], fleet.keys.hashes[rows[due]], times[due])
        common = self.stamp.columns(["forecast"], fleet.keys.names[rows[due]].tolist(), outset.keys, outset.times)
        forecasts = common.hstack(self._forecaster.columns(self.model, outset.state, outset.factors))
        if horizon := self._settings.count_over:
            return forecasts.hstack(count_columns(self.model, outset, horizon, self._settings.seed))
        return forecasts

    def absorb(self, admission: Admission, labels: Ints, now: int) -> None:
        """Take in late events: they change the state, but are neither judged nor learned from."""
        self.model.advance(self._fleet.state, Batch(admission.rows, self._fleet.labels.codes[labels], admission.times))
        rows = np.unique(admission.rows)
        self.silences.hear_from(rows, now)
        self.silences.schedule(rows, not_before=now)

    def announce(self, rows: Ints, labels: Ints, times: Ints) -> None:
        """Raise `new_label` for those of these first sightings that the model does not know."""
        if self._quiet or not self.fitted:
            return
        fleet, basis = self._fleet, self.model.basis
        chance = 1 / (int(basis.counts.sum()) + 1)
        unknown = fleet.labels.codes[labels] == basis.unknown
        for row, label, time in zip(*(column[unknown].tolist() for column in (rows, labels, times)), strict=True):
            name, until = fleet.labels.names[label], time + self.fitted.pace.calm
            evidence = fleet.evidence(NEW_LABEL, row, name, time, until, float(-np.log10(chance)), 1, 0, 0)
            evidence.row, evidence.topic = NO_ROW, name
            evidence.clause = f"had {in_sentence(name)}, a label never seen before"
            fleet.incidents.report(evidence)

    def save(self) -> dict[str, Any]:
        if not self.fitted:
            return {}
        own = {"quiet": self._quiet, "epoch_end": self._epoch_end}
        return own | {"learner": self._learner.save(), "risks": self.risks.save()}

    def restore(self, saved: dict[str, Any], fitted: Fitted) -> None:
        self.serve(fitted, saved["quiet"], NEVER)
        self._epoch_end = saved["epoch_end"]
        self._learner.restore(saved["learner"])
        self.risks.restore(saved["risks"])
        self._share_model(fitted)

    def _configure(self, fitted: Fitted, quiet: bool, now: int, rebuild: bool) -> None:
        fleet, settings, model = self._fleet, self._settings, fitted.model
        self.fitted, self._quiet = fitted, quiet
        self.stamp = Stamp(settings.name, fitted.version, model.basis.dated)
        self._learner = Learner(model, adapt=not quiet and settings.half_life != "never", since=now)
        if rebuild:
            fleet.columns.add("model", model.new_state(1)[0])
            fleet.labels.serve(model.basis.names)
            fleet.factors.prior_shape = fitted.prior_shape
        every = settings.forecast_every or fitted.pace.forecast_every
        self._forecasting = not quiet and every != "never"
        self._forecaster.serve(model.basis.names, every if isinstance(every, int) else 1)
        budget = settings.false_alarms if "false_alarms" in settings.model_fields_set else fitted.budget
        self._thresholds = {} if quiet else fitted.calibration.thresholds(budget)
        if settings.key_ends == "last-event":
            self._thresholds.pop(silence.KIND, None)
        self._share_model(fitted)

    def _share_model(self, fitted: Fitted) -> None:
        self._anomalies.serve(self.model, fitted.pace, self._thresholds)
        self.silences.serve(self.model, fitted.pace, self._thresholds.get(silence.KIND))

    def _turn_epoch(self, fitted: Fitted, time: int) -> None:
        fleet, half_life = self._fleet, self._settings.half_life
        open_ended = self._settings.key_ends == "log-end"
        if self._learner.adapts and open_ended:
            rows = fleet.keys.live_rows()
            unusual = self._anomalies.alerting(rows, time) | self.silences.silent(rows)
            rows = rows[~(unusual | self._unlearnable(rows, np.full(len(rows), time)))]
            for some in in_groups(rows):
                self._learner.observe_waiting(fleet.state.take(some, axis=0), time)
        half_lives = fitted.pace.epoch / (half_life if isinstance(half_life, int) else fitted.pace.memory)
        self._learner.turn(half_lives, since=time if open_ended else NEVER)
        fleet.factors.turn(half_lives, forget=half_life != "never")
        self.silences.turn(half_lives)
        self._share_model(fitted)
        self._anomalies.accept_the_lasting(time)
        self.silences.retire_the_gone(time)

    def _unlearnable(self, rows: Ints, times: Ints) -> Flags:
        """Which of these keys are under a mute that stops learning, each at its time."""
        muted = np.zeros(len(rows), np.bool_)
        for mute in self._fleet.incidents.mutes if len(rows) else ():
            for start, end in mute.windows(int(times.min()), int(times.max())) if mute.stops_learning else ():
                within = (times >= start) & (times < end)
                keys = np.unique(rows[within])
                matching = [mute.matches_key(name) for name in self._fleet.keys.names[keys]]
                muted |= within & np.isin(rows, keys[np.array(matching, np.bool_)])
        return muted
