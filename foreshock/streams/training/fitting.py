"""From events and settings to a model that is ready to serve."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from foreshock.basics.durations import SECOND
from foreshock.basics.errors import ForeshockError, InputError
from foreshock.basics.progress import SILENT, Feedback
from foreshock.basics.text import matches
from foreshock.connectors.holidays import read_holidays
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.models.contract import FitOptions, PointProcess
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.derived.markov import learn_chain
from foreshock.models.log import HELD_OUT, EventLog
from foreshock.models.registry import model_class
from foreshock.models.tuning import check_names
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.engine.fitted import Fitted, Origin
from foreshock.streams.risk.questions import check_targets
from foreshock.streams.state.factors import estimate_label_shape, estimate_shape
from foreshock.streams.state.time_scales import TimeScales
from foreshock.streams.training.calibration import calibrated
from foreshock.streams.training.change import Change, follow_change
from foreshock.streams.training.known_incidents import KnownIncidents
from foreshock.streams.training.label_counting import count_labels
from foreshock.streams.training.risk_fitting import with_risks
from foreshock.streams.training.volume_fitting import outline_volumes
from foreshock.streams.volumes.profile import BLOCK

FEWEST_EVENTS = 20
_TRIAL_TIME = 0.75
"""The share of `--train-time` for the first of the two fits."""
_MOST_EDGES = 5_000_000
_CHECKED_EVENTS = 3_000


def train(
    log: EventLog,
    settings: TrainingSettings,
    feedback: Feedback = SILENT,
    *,
    start: PointProcess | None = None,
    whole: EventLog | None = None,
    change: Change | None = None,
    unattended: bool = False,
    fleet: Fleet = NO_FLEET,
    bucket: int | None = None,
) -> Fitted:
    """Judge a trial on the later part, learn from all of the log, and calibrate alerts by streaming it.

    `start` is a model to begin from, of the kind that the settings name. Where incidents were cut
    out of `log`, `whole` is the log with them: calibrating without its false alarms would make
    them seem rare. Known incidents are no false alarms, and are cut out of both.
    If the log has a `change`, the model goes by what came after it.
    `bucket` is the width in which volumes have been counted so far.
    A target that no label matches is refused as a likely typo, unless the training is `unattended`:
    a stream must not go without a model until its first failure.
    """
    log = learnable(log, settings)
    whole = learnable(whole, settings) if whole else log
    if not unattended:
        check_targets(log.names[: log.own], settings)
    with_incidents = whole.without_context()
    if known := KnownIncidents.read(settings, whole, feedback):
        normal = learnable(known.cut_from(log, settings.target), settings)
        log, whole = normal, normal if whole is log else known.cut_from(whole, settings.target)
    options, alone = fit_options(settings, log.names, feedback, unattended), whole.without_context()
    # Across a change, the trial's misfit would pass for the stream's usual likelihood.
    early, late = _longer_side(log, change).split(HELD_OUT)
    if not (early.scored.any() and late.scored.any()):
        early = late = log
    elif whole is not log:
        late = _longer_side(whole, change).split(HELD_OUT)[1]
    trial, model = _fit_twice(start or model_class(settings.model), early, late, log, change, options)

    feedback.progress("Calibrating alerts", 0)
    held_out = _finite(likelihood(trial, late).per_event, trial)
    _finite(likelihood(model, late.sample(_CHECKED_EVENTS)).per_event, model)
    span = int(log.times.min()), int(log.ends.max())
    origin = Origin(int((~log.linked).sum()), *span, settings.ties, held_out, settings.timezone)
    shape, volumes = _prior_shape(trial, _longer_side(log, change)), outline_volumes(alone, options.zone(log), bucket)
    fitted = Fitted(model, origin, TimeScales.of(alone), shape, volumes, settings.false_alarms)
    counts = count_labels(log.without_context(), len(log.names), BLOCK * volumes.width)
    # Other models are asked for by name, so their forecasts stay their own.
    chain = learn_chain(trial, early, late, log) if settings.model == "auto" else None
    fitted = replace(fitted, label_shape=estimate_label_shape(alone), counts=counts, chain=chain)
    fitted = calibrated(fitted, whole, fleet)
    fitted = known.teach(fitted, fleet, feedback) if known else fitted
    return with_risks(fitted, with_incidents, settings, feedback, fleet)


def _fit_twice(
    start: PointProcess | type[PointProcess],
    early: EventLog,
    late: EventLog,
    log: EventLog,
    change: Change | None,
    options: FitOptions,
) -> tuple[PointProcess, PointProcess]:
    """A trial on the early part, and the model to serve."""
    trial_notes: list[str] = []
    notes: list[str] = []
    first, second = (replace(options, feedback=replace(options.feedback, note=n.append)) for n in (trial_notes, notes))
    first = first.within(_TRIAL_TIME)
    trial = start.refit(early, first) if isinstance(start, PointProcess) else start.trial(early, late, first)
    second = second.within((1 - _TRIAL_TIME) / (1 if change is None else 2))
    model = trial.refit(log, second)
    if model.name != trial.name:
        # With more events `auto` chose another family, and the held-out figures must be of the one that serves.
        trial = model.trial(early, late, first)
    # What was said of the trial may not hold for the model that serves.
    for note in notes or trial_notes:
        options.feedback.note(note)
    return trial, model if change is None else follow_change(model, log, change, second)


def fit_options(
    settings: TrainingSettings, names: Sequence[str], feedback: Feedback = SILENT, unattended: bool = False
) -> FitOptions:
    """An edge may name a label that this stretch of the stream lacks, unless it is required and someone can be told."""
    for option, patterns in ("--forbid", settings.forbid), ("--require", settings.require):
        for glob in sorted({glob for edge in patterns for glob in edge if not any(matches(n, glob) for n in names)}):
            if option == "--require" and not unattended:
                raise InputError(f"{option}: no label matches {glob!r}")
            feedback.warn(f"{option}: no label matches {glob!r}.")
    forbidden, required = _edges(settings.forbid, names, "--forbid"), _edges(settings.require, names, "--require")
    if both := forbidden & required:
        raise InputError("{} -> {} is named by both --forbid and --require".format(*min(both)))
    return FitOptions(
        seed=settings.seed,
        device=settings.device,
        timezone=settings.timezone,
        time_budget=settings.train_time and settings.train_time / SECOND,
        max_parents=settings.max_parents,
        forbidden=forbidden,
        required=required,
        tuning=dict(settings.model_option),
        feedback=feedback,
        holidays=read_holidays(settings.holidays) if settings.holidays else (),
    )


def learnable(log: EventLog, settings: TrainingSettings) -> EventLog:
    """The log as the settings' model takes it. One that it cannot learn from is refused."""
    kind = model_class(settings.model)
    log = log if kind.takes_context else log.without_context()
    if (scored := int(log.scored.sum())) < FEWEST_EVENTS:
        raise InputError(
            f"too few events to learn from: {scored} follow an earlier event of their key, and at least "
            f"{FEWEST_EVENTS} are needed. Give a longer log or --warmup, and check that --key names the right column"
        )
    if len(log.names) > kind.max_labels:
        raise InputError(
            f"{len(log.names):,} labels are too many for {kind.name}, which takes {kind.max_labels:,}. If they are "
            "free text, give the column as --message, not --label. If they are all different things, use "
            "--model lantern (in the extra foreshock[neural])"
        )
    check_names(dict(settings.model_option), kind.tunable, kind.name)
    return log


def _longer_side(log: EventLog, change: Change | None) -> EventLog:
    if change is None:
        return log
    return max(log.until(change.time), log.since(change.time), key=lambda side: int(side.scored.sum()))


def _edges(patterns: Sequence[tuple[str, str]], names: Sequence[str], option: str) -> frozenset[tuple[str, str]]:
    sides = [[[name for name in names if matches(name, glob)] for glob in edge] for edge in patterns]
    if (count := sum(len(causes) * len(effects) for causes, effects in sides)) > _MOST_EDGES:
        raise InputError(f"{option} names {count:,} edges, and at most {_MOST_EDGES:,} can be held; narrow its globs")
    return frozenset(edge for causes, effects in sides for edge in product(causes, effects))


def _finite(log_likelihood: float, model: PointProcess) -> float:
    if not math.isfinite(log_likelihood):
        raise ForeshockError(f"fitting {model.name} failed: its likelihood is not finite, so no model was kept")
    return log_likelihood


def _prior_shape(model: PointProcess, log: EventLog) -> float:
    fit, rows = likelihood(model, log), log.rows[log.scored]
    observed = np.bincount(rows, minlength=log.sequences).astype(np.float64)
    return estimate_shape(observed, np.bincount(rows, fit.integrals, log.sequences) + fit.tails)
