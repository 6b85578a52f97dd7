"""Fits a Hawkes model: each label's causes and baseline, then what ties the labels together."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import FOREVER, NEVER, SECOND, describe_duration, parse_duration
from foreshock.basics.errors import ForeshockError, InputError
from foreshock.models.clocks.calendar import Zone
from foreshock.models.clocks.weekly import HOURS, WeeklyShapes
from foreshock.models.contract import FitOptions
from foreshock.models.hawkes.design import MOST_EVENTS, MOST_SCALES, Design, time_scales
from foreshock.models.hawkes.parents import BACKGROUND, Effect, Parents, Selection, evidence_needed, select
from foreshock.models.hawkes.penalties import lower_rank, stabilise
from foreshock.models.hawkes.solver import one_blas_thread
from foreshock.models.log import EventLog
from foreshock.models.search.search import LabelSearch, Search

TUNABLE = ("scales", "evidence", "sparsity", "low-rank")
_WORTH_SHAPING = 2.0
"""Nats that a cause must gain with exponential kernels to be tried with all shapes."""


class Parameters(NamedTuple):
    """A fitted Hawkes model as arrays. Its parameters are each label's baseline, then the terms' weights."""

    scales: Floats
    terms: Ints
    """[terms, 4]: effect, cause, scale and stage, sorted by effect."""
    fitted: Floats
    """The parameters as first learned, towards which online estimates shrink."""
    tallies: Floats
    cyclic: Ints
    shapes: Floats
    """[cyclic labels, hours of the week], each of mean 1."""
    zone_changes: Ints
    zone_offsets: Ints
    candidates: Ints
    """[edges, 3]: effect, cause, and whether it was selected."""
    evidence: Floats


@dataclass(frozen=True)
class Tuning:
    scales: Floats
    evidence: float | None
    sparsity: float
    low_rank: float

    @classmethod
    def of(cls, log: EventLog, options: FitOptions) -> "Tuning":
        given = options.tuning.get("scales")
        scales = np.unique([parse_duration(part) for part in given.split(",")]) / SECOND if given else time_scales(log)
        if len(scales) > MOST_SCALES:
            raise InputError(f"the model option scales takes at most {MOST_SCALES} durations")
        if scales[0] < log.resolution / SECOND:
            raise InputError(f"no scale can be shorter than the log's clock step, {describe_duration(log.resolution)}")
        evidence, sparsity, low_rank = (_amount(options, name) for name in TUNABLE[1:])
        return cls(scales, evidence, sparsity or 0, low_rank or 0)


def _amount(options: FitOptions, name: str) -> float | None:
    if name not in options.tuning:
        return None
    try:
        if 0 <= (amount := float(options.tuning[name])) < math.inf:
            return amount
    except ValueError:
        pass
    raise InputError(f"the model option {name} must be a number, zero or more, not {options.tuning[name]!r}")


@one_blas_thread()
def learn(log: EventLog, options: FitOptions, stages: tuple[int, ...], most_events: int = MOST_EVENTS) -> Parameters:
    tuning, search = Tuning.of(log, options), Search(log, options)
    plain = Design(log, tuning.scales, np.array([0]), most_events)
    design = Design(log, tuning.scales, np.array(stages), most_events) if stages != (0,) else plain
    cycles = WeeklyShapes(log, search.zone) if log.dated else None

    def fit_label(target: LabelSearch) -> tuple[Parents, float, Floats]:
        effect, swing = effect_of(plain, cycles, target)
        needed = evidence_needed(len(effect.events), len(log.names)) if tuning.evidence is None else tuning.evidence
        most = target.most_parents(len(log.names), len(log.names))
        selection = Selection(target.required, most, needed, tuning.sparsity)
        return _find_parents(plain, design, effect, causes_of(plain, effect, target), selection), effect.share, swing

    found, shares, swings = zip(*search.each_label(fit_label, "Fitting Hawkes kernels"), strict=True)
    fits = [each.regression for each in found]
    if tuning.low_rank:
        fits = lower_rank(fits, np.array(shares), tuning.low_rank)
    fits = stabilise(fits, np.array(shares))
    final = [each._replace(regression=fit) for each, fit in zip(found, fits, strict=True)]
    learned = _assembled(design, cycles, final, np.array(swings))
    if not all(np.isfinite(array).all() for array in learned):
        raise ForeshockError("the Hawkes fit is not finite")
    return learned


def effect_of(design: Design, cycles: WeeklyShapes | None, target: LabelSearch) -> tuple[Effect, Floats]:
    """The label with its backgrounds, and how far its cycle swings above its lowest hour (zero without one)."""
    events, share = design.sample(target.label, np.random.default_rng([target.search.options.seed, target.label]))
    exposure = max(design.log.exposure, design.log.resolution / SECOND)
    if cycles is None or (shape := cycles.shape(events)) is None:
        return Effect(events, share, np.ones((1, len(events))), np.array([exposure])), np.zeros(HOURS)
    swing = shape - shape.min()
    backgrounds = np.array([np.ones(len(events)), swing[cycles.hours(events)]])
    return Effect(events, share, backgrounds, np.array([exposure, swing @ cycles.exposure])), swing


def causes_of(design: Design, effect: Effect, target: LabelSearch) -> Ints:
    """The candidates that ever share a key with the label, and those required."""
    met = design.cooccurring(effect.events)
    return np.array([cause for cause in target.candidates if met[cause] or cause in target.required], np.int64)


def _find_parents(plain: Design, design: Design, effect: Effect, causes: Ints, selection: Selection) -> Parents:
    """Shapes cost far more than exponentials, so only causes that show with the latter are tried with them."""
    if design is plain:
        return select(plain, effect, causes, selection)
    lenient = selection._replace(threshold=min(selection.threshold, _WORTH_SHAPING), most=len(causes))
    rough = select(plain, effect, causes, lenient)
    shaped = select(design, effect, np.array(rough.selected, np.int64), selection)
    return shaped._replace(evidence=rough.evidence | shaped.evidence)


def _assembled(design: Design, cycles: WeeklyShapes | None, found: list[Parents], swings: Floats) -> Parameters:
    log = design.log
    terms, weights, hourly = [], [], np.zeros_like(swings)
    for effect, (fit, _, _) in enumerate(found):
        backgrounds = fit.best.weights[fit.causes == BACKGROUND]
        hourly[effect] = backgrounds[0] + backgrounds[-1] * swings[effect]
        used = (fit.causes != BACKGROUND) & (fit.best.weights > 0)
        terms.append(np.c_[np.full(used.sum(), effect), fit.causes[used], fit.kernels[used]])
        weights.append(fit.best.weights[used])
    effects, causes, kernels = np.concatenate(terms).T
    scale, position = np.divmod(kernels, len(design.stages))
    used_scales, scale = np.unique(np.r_[scale, scale[:1].sum()], return_inverse=True)  # At least one.
    rates, cyclic = hourly.mean(axis=1), np.flatnonzero(np.ptp(hourly, axis=1) > 0)
    shapes = hourly[cyclic] / rates[cyclic, None]
    seconds = np.full(len(rates), log.exposure)
    if cycles is not None:
        seconds[cyclic] = shapes @ cycles.exposure
    fitted, exposures = np.r_[rates, np.concatenate(weights)], np.r_[seconds, design.exposures[causes, kernels]]
    candidates = [(x, z, z in each.selected) for x, each in enumerate(found) for z in sorted(each.evidence)]
    zone = cycles.zone if cycles and len(cyclic) else Zone(np.array([NEVER, FOREVER]), np.array([0]))
    return Parameters(
        scales=design.scales[used_scales],
        terms=np.c_[effects, causes, scale[:-1], design.stages[position]],
        fitted=fitted,
        tallies=np.array([fitted * exposures, exposures]),
        cyclic=cyclic,
        shapes=shapes,
        zone_changes=zone.changes,
        zone_offsets=zone.offsets,
        candidates=np.array(candidates, np.int64).reshape(-1, 3),
        evidence=np.array([found[x].evidence[z] for x, z, _ in candidates], np.float64),
    )
