"""The two passes over all series: one foretells a window, and one learns from it when it has closed."""

import math
from typing import Any

import numpy as np

from foreshock.basics.compiled import Floats, Ints, compiled, step
from foreshock.streams.counts import cycles, experts, mixing
from foreshock.streams.counts.experts import ASLEEP
from foreshock.streams.counts.mixing import POOL
from foreshock.streams.counts.quantiles import pinball, quantiles
from foreshock.streams.counts.series import EXPERTS, ROOT, SPEEDS, TOTAL, is_before
from foreshock.streams.state.columns import Table

_ROOT_TOTAL, _ROOT_LABEL, _OTHER_TOTAL, _OTHER_LABEL, _KINDS = range(5)
POOLS = 2 * _KINDS
"""Each kind of series has a second pool for the times when the outside expert foresees a rise. Those are few, and who
is right at other times says little about them."""
_RISE, _LEAST_RISE = 3.0, 0.1
SCORE = np.dtype([(name, "f8") for name in ("forecasts", "loss", "baseline_loss", "covered", "expected", "observed")])
"""Sums over totals."""
_BASELINE_KEPT = 0.9, 0.98
"""Of its rate, and of its errors."""


@compiled
def foretell(
    series: Table,
    heads: Table,
    pools: Table,
    outside: Table,
    horizon: int,
    over: int,
    opens: bool,
    changes: Ints,
    offsets: Ints,
    room: Table,
) -> Floats:
    """For each series, of the time `over` from its subject's now: the mean, the three quantiles and the dispersion.

    If it `opens` a window, what was said is kept for `settle`.
    """
    said, pulls = np.empty((len(series), 5)), np.empty((POOLS, EXPERTS))
    guesses, scales, found = np.empty(EXPERTS), np.empty(SPEEDS), np.empty(7)
    for pool in range(POOLS):
        mixing.pull_of(pools[pool], pool >= _KINDS, pulls[pool])
    # The lifts of the root's series, row for row; then that of the present subject's total, and that of no series.
    lifts, own_total, none = np.full((len(heads) + 2, 2), ASLEEP), -2, -1
    place, taken, in_root, label, has_outside = -1, 0, 0, 0, False
    for row in range(len(series)):
        one, kind = series[row], _kind_of(series[row])
        place += kind != _OTHER_LABEL
        head, is_total = heads[place], one["label"] == TOTAL
        while taken < len(outside) and is_before(outside[taken], one):
            taken += 1
        is_given = taken < len(outside) and not is_before(one, outside[taken])
        if is_total:
            label, has_outside = 0, is_given
            for speed in range(SPEEDS):
                scales[speed] = over / experts.exposure(head, speed, horizon)
        while label < in_root and series[label]["label"] < one["label"]:
            label += 1
        across = label if label < in_root and series[label]["label"] == one["label"] else none

        experts.guess_smoothed(one, scales, over / horizon, guesses)
        if kind != _OTHER_LABEL:
            cycles.lay_out(room[0], head["now"], head["now"] + over, horizon, changes, offsets)
            experts.guess_cycles(one, head, room[0], horizon, found, guesses)
        experts.guess_shares(lifts[across if is_total else own_total], lifts[none if is_total else across], guesses)
        quick, slow, age = guesses[experts.QUICK], guesses[experts.SLOW], head["now"] - head["born"]
        foreseen, usual = (outside[taken]["mean"], outside[taken]["usual"]) if is_given else (0.0, 0.0)
        if has_outside:
            experts.guess_outside(foreseen, usual, age < horizon / 2, guesses)
        experts.allow_for_age(age, horizon, guesses)
        pool = kind + _KINDS * (foreseen > _RISE * max(slow, usual) + _LEAST_RISE)
        centre, error = mixing.mix(one, pulls[pool], pools[pool]["shifts"], guesses, said[row])
        mean = said[row, 0]
        said[row, 0] += mixing.top_up(pools[pool], slow)

        if is_total:
            experts.note_lift(mean, quick, slow, lifts[own_total])
        if kind <= _ROOT_LABEL:
            experts.note_lift(mean, quick * (age >= horizon), slow, lifts[row])  # a younger root's rates are too low
            in_root += 1
        if opens:
            one["pool"], one["centre"], one["usual_error"], one["came"] = pool, centre, error, 0
            one["mean"], one["slow"] = mean, max(slow, mean)
            for expert in range(EXPERTS):
                one["guesses"][expert] = guesses[expert]
            for level in range(3):
                one["bounds"][level] = said[row, 1 + level]
            for figure in range(4 * is_total):
                head["said"][figure] = math.floor(said[row, figure]) if figure else said[row, 0]
    return said


@compiled
def settle(series: Table, heads: Table, pools: Table, scores: Table, slot: int) -> None:
    """Close the open window. The scores are the root's and the other subjects'. `slot` is its place in the trace."""
    lessons, found, place = np.zeros(POOLS, POOL), np.empty(3), -1
    for one in series:
        place += _kind_of(one) != _OTHER_LABEL
        was_foretold, head = one["usual_error"] > 0, heads[place]
        if one["label"] == TOTAL:
            for figure in range(4):
                head["trace"][slot, figure] = head["said"][figure] if was_foretold else np.nan
            head["trace"][slot, 4] = one["came"]
            if was_foretold:
                _score(head, one["came"], scores[_kind_of(one) // _OTHER_TOTAL], found)
        if was_foretold:
            mixing.learn(one, lessons[one["pool"]])
            experts.note_window(one)
        one["usual_error"] = 0
    for pool in range(POOLS):
        if lessons[pool]["weight"][0]:
            mixing.teach(pools[pool], lessons[pool])


@step
def _kind_of(one: Any) -> int:
    return _OTHER_TOTAL * int(one["subject"] != ROOT) + int(one["label"] != TOTAL)


@step
def _score(head: Any, came: float, score: Any, found: Floats) -> None:
    """The baseline is a rate smoothed over ten windows, with the variance of its own past errors."""
    said, plain = head["said"], head["plain"]
    mean = plain[0] / plain[1] if plain[1] else said[0]
    quantiles(mean, max((plain[3] + 1) / (plain[2] + 1), 1), found)
    score["forecasts"] += 1
    score["baseline_loss"] += pinball(came, found)
    score["loss"] += pinball(came, said[1:])
    score["covered"] += said[1] <= came <= said[3]
    score["expected"] += said[0]
    score["observed"] += came
    plain[0], plain[1] = plain[0] * _BASELINE_KEPT[0] + came, plain[1] * _BASELINE_KEPT[0] + 1
    plain[2], plain[3] = plain[2] * _BASELINE_KEPT[1] + mean, plain[3] * _BASELINE_KEPT[1] + (came - mean) ** 2
