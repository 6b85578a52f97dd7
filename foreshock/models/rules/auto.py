"""The default model: whichever quick model best explains the latest part of the log."""

from dataclasses import replace

import numpy as np

from foreshock.basics.compiled import Ints
from foreshock.basics.errors import InputError
from foreshock.models.contract import FitOptions, PointProcess
from foreshock.models.derived.likelihood import Likelihood, likelihood
from foreshock.models.log import HELD_OUT, EventLog
from foreshock.models.registry import is_available, model_class
from foreshock.models.rules.model import RuleModel
from foreshock.models.rules.pcim import Pcim, grow_rules
from foreshock.models.search.trees import Rule, recoded

_CLEAR_GAIN = 3.0
"""Nats over the held-out events."""
_NEAR, _MANY_CHANGES = 0.025, 100
"""Trees that lead by fewer nats an event do not serve if the clock changes their rates so often in a wait.
Their forecasts would cost ten times as much."""
_PARTS = 8
_FEWEST_EVENTS, _MOST_EVENTS = 300, 200_000
"""A smaller log has too little to hold out; of a larger one, only a part is compared on."""
_MOST_LABELS = 12
"""The likelihood is a sum over labels, so the commonest decide it."""


class Auto(RuleModel):
    """The trees of `pcim`. `fit` gives a `hawkes` or `lantern` model where that is better."""

    name = "auto"
    max_labels = 20_000
    """More take minutes, and are far likelier to be free text than things that `lantern` should learn."""

    @classmethod
    def fit(cls, log: EventLog, options: FitOptions) -> PointProcess:
        if len(log.names) <= RuleModel.max_labels and _comparable(*(parts := log.split(HELD_OUT))):
            return cls.trial(*parts, options).refit(log, options)
        return cls.trial(log, log, options)

    @classmethod
    def trial(cls, early: EventLog, late: EventLog, options: FitOptions) -> PointProcess:
        """The family that does better on the late part."""
        if len(early.names) > RuleModel.max_labels:
            return _fit_lantern(early, options)
        rules = grow_rules(early, options)
        if not _comparable(early, late):
            options.feedback.note(f"There are too few events to compare models on, so {Pcim.name} is used.")
            return cls.of(early, options, rules, compared=False)
        ranked = _ranked(early)
        training, held_out = (_commonest(part.sample(_MOST_EVENTS), ranked) for part in (early, late))
        codes = np.argsort(ranked).tolist()
        common = [rules[z]._replace(tree=recoded(rules[z].tree, codes), links=()) for z in ranked[: training.own]]
        trees = Pcim.of(training, options, common + [Rule(0, np.zeros((2, 1)))] * training.context)
        kernels = model_class("hawkes").trial(training, held_out, options)
        fits = {model.name: likelihood(model, held_out) for model in (trees, kernels)}
        ours, theirs = fits[kernels.name], fits[trees.name]
        cheaper = ours.per_event > theirs.per_event - _NEAR and trees.clock_changes_in_a_wait > _MANY_CHANGES
        chosen = kernels if cheaper or _clearly_better(ours, theirs, held_out) else trees
        scores = {"poisson": _constant_score(training, held_out)} | {name: fit.total for name, fit in fits.items()}
        options.feedback.note(_comparison(scores, int(held_out.counts.sum()), early.own, chosen.name))
        if chosen is trees:
            return cls.of(early, options, rules, compared=True)
        return kernels if training is early else kernels.trial(early, late, options)

    def refit(self, log: EventLog, options: FitOptions) -> PointProcess:
        """The trees grow on from these. If the first log was too small to choose on, the choice is made now."""
        compared = self.to_parts().fields.get("compared", False)
        if len(log.names) > RuleModel.max_labels or (not compared and _comparable(*log.split(HELD_OUT))):
            return self.fit(log, options)
        return self.of(log, options, grow_rules(log, options, self), compared=compared)


def _fit_lantern(log: EventLog, options: FitOptions) -> PointProcess:
    size = f"{len(log.names):,} labels are more than the {RuleModel.max_labels:,} that the graphical models take"
    if not is_available("lantern"):
        raise InputError(
            f"{size}. If they are free text, give the column as --message. "
            "The model lantern takes them, and needs the extra foreshock[neural]"
        )
    options.feedback.note(f"{size}, so lantern is used.")
    return model_class("lantern").fit(log, options)


def _comparable(early: EventLog, late: EventLog) -> bool:
    sizes = early.counts.sum(), late.counts.sum()
    return early is not late and min(sizes) > 0 and sum(sizes) >= _FEWEST_EVENTS


def _ranked(log: EventLog) -> Ints:
    """The labels, with the commonest first where there are too many to compare on all."""
    own = np.argsort(-log.counts[: log.own], kind="stable") if log.own > _MOST_LABELS else np.arange(log.own)
    return np.concatenate([own, np.arange(log.own, len(log.names))])


def _commonest(log: EventLog, ranked: Ints) -> EventLog:
    """The log in which the rarer labels are context: they can be causes, and are neither learned nor scored."""
    if log.own <= _MOST_LABELS:
        return log
    labels = np.argsort(ranked)[log.labels]
    # Only the events of an instant change places.
    labels = labels[np.argsort(log.batch.instant_starts() * len(ranked) + labels, kind="stable")]
    return replace(log, names=tuple(log.names[z] for z in ranked), labels=labels, context=len(ranked) - _MOST_LABELS)


def _clearly_better(ours: Likelihood, theirs: Likelihood, held_out: EventLog) -> bool:
    """In all, and in most parts of the time: one incident can outweigh everything else in a sum."""
    leads = ours.log_rates - ours.integrals - (theirs.log_rates - theirs.integrals)
    parts = np.array_split(leads[np.argsort(held_out.times[held_out.scored], kind="stable")], _PARTS)
    return ours.total > theirs.total + _CLEAR_GAIN and sum(part.sum() > 0 for part in parts) > _PARTS // 2


def _constant_score(training: EventLog, held_out: EventLog) -> float:
    rates = (training.counts[: training.own] + 0.5) / training.exposure
    return float(held_out.counts[: training.own] @ np.log(rates) - rates.sum() * held_out.exposure)


def _comparison(scores: dict[str, float], events: int, labels: int, chosen: str) -> str:
    some = f" of the {_MOST_LABELS} commonest labels" if labels > _MOST_LABELS else ""
    lines = [f"Log-likelihood per event (higher is better), on {events:,} held-out events{some}:"]
    lines += [f"  {name:<10}{score / events:9.3f}{'  chosen' * (name == chosen)}" for name, score in scores.items()]
    if round(scores["hawkes"] / events, 3) > round(scores[chosen] / events, 3):
        lines.append(
            "The score of hawkes was passed over, since its lead is slight, or does not hold for most of the time."
        )
    elif scores["pcim"] > scores[chosen]:
        lines.append("The score of pcim was passed over, since its lead is slight and its forecasts would be slow.")
    return "\n".join(lines)
