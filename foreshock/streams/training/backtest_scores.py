"""Holds a backtest's risks against what followed, beside simple rules, and says what a planner would ask."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from foreshock.basics.compiled import Flags, Floats, Ints, compiled
from foreshock.basics.durations import FOREVER, SECOND
from foreshock.basics.errors import InputError
from foreshock.basics.text import counted
from foreshock.settings.risk import Backtesting
from foreshock.streams.risk.accuracy import Outcomes, average_precision
from foreshock.streams.risk.baselines import Baselines
from foreshock.streams.risk.moments import Past
from foreshock.streams.risk.questions import Question

RULES = {"rule": "warning labels", "recency": "time since the last failure", "past_count": "number of past failures"}
_UNFORESEEABLE = {
    "unknown_key": "could not be foreseen, being their key's first event; a --key-table gives such keys a risk",
    "no_round": "could not be foreseen: the key was out of service, or no round fell in the horizon before",
    "no_sign": "came with no event of their key in the four horizons before, so its own log gave no sign",
}
_FEWEST_FAILURES, _FEWEST_KEYS = 10, 5
_SIGN_WITHIN = 4
_DEFAULT = "the default"

Scores = dict[str, Any]


def score(
    whole: Past,
    question: Question,
    risks: pl.DataFrame,
    learned: dict[int, Baselines],
    settings: Backtesting,
    seed: int,
) -> tuple[Scores, pl.DataFrame]:
    """The scores, and the rows that were scored.

    `risks` has each one's `sequence`, `t`, `p` and default `threshold`. Each origin has `learned` baselines.
    """
    horizon, every, targets = question.horizon, settings.risk_interval, question.marks(whole.log)
    keys, times, chances, defaults = (column.to_numpy() for column in risks.sort("sequence", "t"))
    times = np.rint(times * SECOND / every).astype(np.int64) * every
    known = whole.known(targets, keys, times, horizon)
    keys, times, chances, defaults = keys[known], times[known], chances[known], defaults[known]
    if len(keys) == 0:
        raise InputError(f"no key is live after the warm-up with a whole horizon ahead, so {question} cannot be scored")
    firsts = _episode_starts(whole.log.rows, whole.log.times, targets, horizon)
    waits = whole.waits(targets, keys, times)
    outcomes = Outcomes(keys, times, waits, horizon, whole.waits(firsts, keys, times))

    held, by_rule, by_rate = np.zeros(len(keys), np.bool_), np.zeros(len(keys)), np.zeros(len(keys))
    for origin, baselines in learned.items():
        later = times >= origin
        held[later] = baselines.holds(whole, keys[later], times[later], horizon)
        by_rule[later] = np.where(held[later], baselines.when_held, baselines.otherwise)
        by_rate[later] = baselines.base_rate
    counts = whole.within(firsts, keys, np.full(len(keys), -FOREVER), times)
    events = np.r_[0, np.flatnonzero(targets)]
    latest = whole.log.times[events[np.maximum(events.searchsorted(whole.places(keys, times)) - 1, 0)]]
    rankings = {"foreshock": chances, "rule": by_rule, "recency": np.where(counts > 0, latest - times, -np.inf)}
    rankings["past_count"] = counts

    failures, unforeseeable = _failures(whole, firsts, outcomes, min(learned))
    usual, origins = _middle(defaults), np.searchsorted(list(learned), times, "right").clip(1)
    thresholds = outcomes.trade_offs(chances, settings.risk_threshold or usual)
    costs = _costs(thresholds, outcomes.callouts(np.ones(len(keys), np.bool_)), failures, settings)
    fixed, why = _operating_point(costs, settings)
    in_force = np.full(len(keys), fixed) if fixed else defaults
    scores: Scores = {
        "target": question.target,
        "horizon": horizon / SECOND,
        "risks": len(keys),
        "followed": float(outcomes.followed.mean()),
        "failures": failures,
        "unforeseeable": unforeseeable,
        "threshold": fixed or usual,
        "threshold_by_origin": [_middle(in_force[origins == each]) for each in np.unique(origins)],
        "threshold_chosen_as": why,
        "foreshock": outcomes.accuracy(chances) | outcomes.callouts(chances >= in_force),
        "rule": {"labels": sorted({label for each in learned.values() for label in each.labels})}
        | outcomes.accuracy(by_rule)
        | outcomes.callouts(held),
        **{
            n: {"average_precision": average_precision(outcomes.followed, rankings[n])}
            for n in ("recency", "past_count")
        },
        "base_rate": outcomes.accuracy(by_rate),
        "precision_by_recall": {"foreshock": outcomes.curve(chances), "rule": outcomes.curve(by_rule)},
        "calibration": outcomes.calibration(chances),
        "thresholds": thresholds,
        "top": _top(outcomes, rankings, settings.top) if settings.top else None,
        "costs": costs,
    }
    scores["verdict"] = _verdict(scores, outcomes, rankings, seed)
    scores["notes"] = list(_notes(scores))
    rows = {"sequence": keys, "t": times / SECOND, "p": chances, "threshold": in_force, "followed": outcomes.followed}
    return scores, pl.DataFrame(rows | {"wait": np.where(waits == FOREVER, np.nan, waits / SECOND)}, nan_to_null=True)


def _verdict(scores: Scores, outcomes: Outcomes, rankings: dict[str, Floats], seed: int) -> Scores:
    failing = len(np.unique(outcomes.keys[outcomes.followed]))
    if scores["failures"] < _FEWEST_FAILURES or failing < _FEWEST_KEYS:
        size = f"{counted(scores['failures'], 'failure')}, with risks before them on {counted(failing, 'key')}"
        return {"finding": "too few", "sentence": f"Too few failures to tell whether Foreshock helps: {size}."}
    best = max(RULES, key=lambda name: scores[name]["average_precision"])
    resampled = outcomes.resampled(list(rankings.values()), seed)
    for name, column in zip(rankings, resampled.T, strict=True):
        scores[name]["interval"] = np.quantile(column, [0.025, 0.975]).round(4).tolist()
    low, high = np.quantile(resampled[:, 0] - resampled[:, list(rankings).index(best)], [0.025, 0.975]).tolist()
    finding = "better" if low > 0 else "worse" if high < 0 else "no different"
    ours, theirs = (scores[name]["average_precision"] for name in ("foreshock", best))
    sentence = (
        f"Foreshock is {finding} {'from' if finding == 'no different' else 'than'} the best simple rule, which goes by "
        f"{RULES[best]}: average precision {ours:.3f} against {theirs:.3f}, a difference of {low:+.3f} to {high:+.3f}."
    )
    return {"finding": finding, "best_rule": best, "difference": [low, high], "sentence": sentence}


def _notes(scores: Scores) -> Iterator[str]:
    """The figures that need words."""
    labels, failures = " or ".join(scores["rule"]["labels"]), counted(scores["failures"], "failure")
    rule = f"The rule of warning labels calls out after {labels}." if labels else "No label makes a warning rule."
    why = scores["threshold_chosen_as"]
    why += ", which follows the risks: that is its median" * (why == _DEFAULT)
    yield f"Foreshock calls out at a risk of {scores['threshold']:.4g} or more, {why}. {rule}"
    for reason, count in scores["unforeseeable"].items():
        if count:
            yield f"{count:,} of the {failures} {_UNFORESEEABLE[reason]}."
    if top := scores["top"]:
        best = max(RULES, key=top["caught"].__getitem__)
        yield (
            f"Visiting the {top['keys']:,} riskiest keys each round, {counted(top['visits'], 'visit')} in all, catches "
            f"{top['caught']['foreshock']:,} of the {failures}. Going by {RULES[best]} catches {top['caught'][best]:,}."
        )
    if costs := scores["costs"]:
        never, always = (costs[way] - costs["cost"] for way in ("never", "always"))
        savings = (f"{'saves' if saved >= 0 else 'loses'} {abs(saved):,.0f}" for saved in (never, always))
        yield (
            f"The cheapest threshold is {costs['threshold']:.4g}, at a cost of {costs['cost']:,.0f}. That "
            + "{} against never visiting, and {} against always visiting.".format(*savings)
        )


def _failures(whole: Past, firsts: Flags, outcomes: Outcomes, origin: int) -> tuple[int, dict[str, int]]:
    """The episodes in the time that was scored, and those of them that gave no chance or no sign, by reason."""
    log, horizon = whole.log, outcomes.horizon
    inside = firsts & (log.times > max(origin, outcomes.times.min())) & (log.times <= outcomes.times.max() + horizon)
    keys, times, foretold = log.rows[inside], log.times[inside], outcomes.leads <= horizon
    assessed = pl.DataFrame(
        {"key": outcomes.keys[foretold], "time": outcomes.times[foretold] + outcomes.leads[foretold]}
    )
    episodes = pl.DataFrame({"key": keys, "time": times})
    unassessed = episodes.join(assessed.unique().with_columns(had=True), ["key", "time"], "left", maintain_order="left")
    no_risk, is_first = unassessed["had"].is_null().to_numpy(), whole.unheard(keys, times - 1)
    since = np.maximum(times - min(_SIGN_WITHIN * horizon, FOREVER), -FOREVER)
    quiet = whole.within(np.ones(len(log.times)), keys, since, times - 1) == 0
    reasons = {"unknown_key": no_risk & is_first, "no_round": no_risk & ~is_first, "no_sign": ~no_risk & quiet}
    return len(keys), {reason: int(marked.sum()) for reason, marked in reasons.items()}


def _costs(thresholds: list[Scores], always: Scores, failures: int, settings: Backtesting) -> Scores | None:
    """A failure that is caught costs a visit."""
    if (visit := settings.visit_cost) is None or (failure := settings.failure_cost) is None:
        return None

    def cost(at: Scores) -> float:
        return float(visit * (at["caught"] + at["false_callouts"]) + failure * (failures - at["caught"]))

    cheapest = min(reversed(thresholds), key=cost)
    return {
        "threshold": cheapest["threshold"],
        "cost": cost(cheapest),
        "never": failure * failures,
        "always": cost(always),
    }


def _operating_point(costs: Scores | None, settings: Backtesting) -> tuple[float | None, str]:
    """A fixed threshold, if there is one, and how it was chosen."""
    if settings.risk_threshold:
        return settings.risk_threshold, "as given"
    return (float(costs["threshold"]), "the cheapest") if costs else (None, _DEFAULT)


def _middle(thresholds: Floats) -> float:
    return float(np.quantile(thresholds, 0.5, method="lower"))


def _top(outcomes: Outcomes, rankings: dict[str, Floats], size: int) -> Scores:
    chosen = {name: outcomes.among_top(ranking, size) for name, ranking in rankings.items()}
    caught = {name: outcomes.callouts(wanted)["caught"] for name, wanted in chosen.items()}
    return {"keys": size, "visits": int(chosen["foreshock"].sum()), "caught": caught}


@compiled
def _episode_starts(keys: Ints, times: Ints, targets: Flags, horizon: int) -> Flags:
    """A target that comes within a horizon of its episode's start is a repeat."""
    starts, key, began = np.zeros(len(keys), np.bool_), -1, 0
    for event in range(len(keys)):
        if targets[event] and (keys[event] != key or times[event] - began >= horizon):
            starts[event], key, began = True, keys[event], times[event]
    return starts
