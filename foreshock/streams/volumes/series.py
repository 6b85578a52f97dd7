"""Holds each subject's counts against what is usual, bucket by bucket.

Keys rise and fall together, so a sum over keys varies far more than a Poisson count, and a self-exciting model would
follow a surge up. So a series is held against its cycle times a slow level. Its statistic is half the square of its
deviation over the latest few buckets, in units of the spread that it has itself had over such stretches. So a label
that often spikes needs more, and all series can share one scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Ints, compiled, step
from foreshock.streams.state.columns import Table
from foreshock.streams.volumes.counting import BUCKET, CELL, COUNT
from foreshock.streams.volumes.cycles import MEMORY, REACH, apart, learn, usual, within
from foreshock.streams.volumes.profile import ALL, BLOCK, FIRST_LABEL, HEARD, MISFIT, UNIT

_LENGTHS = 1.0, BLOCK**1.0, BLOCK**2.0, BLOCK**3.0
"""In buckets: the stretches over which a series is judged."""
_LEVEL_MEMORY, _SETTLED = 3 * _LENGTHS[-1], 3 * BLOCK
"""In buckets. The level is slower than the longest stretch, or it would follow trouble; and it needs a start."""
_LEAST_RATIO = 1.2
"""A smaller change is no evidence, however certain."""
_OBSERVED, _EXPECTED, _BUCKETS, _CREDIT = range(4)

SERIES = np.dtype(
    [
        ("level", "f4", 2),  # observed, and what the cycle gave
        ("lasting", "f4", 2),  # the same, over `MEMORY`
        ("age", "f4"),
        ("recent", "f4", (len(_LENGTHS), 2)),  # observed and expected
        ("squares", "f4", (len(_LENGTHS), 2)),  # the sum of squared deviations, and their number
        ("run", "f4", 4),  # the latest buckets that have been off in one way
    ]
)


class Deviations(NamedTuple):
    """Evidence at the ends of buckets, in time order."""

    times: Ints
    subjects: Ints
    columns: Ints
    rising: Flags
    statistics: Floats
    observed: Floats
    expected: Floats
    spans: Ints


@step
def _variance(series: Any, length: int) -> float:
    """It starts at twice Poisson's. Clocked events vary less than that, but not without limit."""
    squares, prior = series["squares"][length], 2 * _LENGTHS[length]
    return float(max((squares[0] + 2 * prior) / (squares[1] + prior), 0.4))


@step
def _deviation(count: float, mean: float, along: float, column: int) -> float:
    """The signed root of the deviance. A label that only goes `along` with the others says nothing new."""
    if column < ALL:
        return (count - mean) / math.sqrt(mean + _SETTLED)
    mean = min(max(count, (mean + 0.3) * min(along, 1)), (mean + 0.3) * max(along, 1))
    own = count * math.log(count / mean) if count > 1e-9 else 0.0
    return math.copysign(math.sqrt(max(2 * (own + mean - count), 0.0)), count - mean)


@step
def _extend(run: Any, column: int, observed: float, expected: float, spread: float) -> bool:
    """Say whether a bucket adds to the run, or begins one.

    A run lasts while its buckets are more like it than like the usual (a CUSUM), and say more with it than alone.
    """
    off = apart(observed, expected) / spread
    shift = apart(expected * run[_OBSERVED] / (run[_EXPECTED] + 1e-9), expected) / spread
    shift = min(max(shift, -REACH), REACH)
    gain = shift * (off - shift / 2)
    run[_CREDIT] = min(run[_CREDIT] + gain, REACH**2 / 2)
    count, mean = run[_OBSERVED] + observed, run[_EXPECTED] + expected
    if run[_CREDIT] <= 0 or abs(apart(count, mean)) <= abs(off) * spread or not _is_large(count, mean, column):
        run[_OBSERVED], run[_EXPECTED], run[_BUCKETS] = observed, expected, 1
        run[_CREDIT] = min(abs(off), REACH) ** 2 / 2
        return True
    run[_OBSERVED], run[_EXPECTED], run[_BUCKETS] = count, mean, run[_BUCKETS] + 1
    return gain >= 0


@step
def _is_large(count: float, mean: float, column: int) -> bool:
    return column < ALL or count > _LEAST_RATIO * mean or count * _LEAST_RATIO < mean


@step
def _due(series: Any, ratio: float) -> float:
    """What the run is held against. The level follows a long drop down, and its end must not pass for a surge."""
    run, lasting = series["run"], (series["lasting"][0] + ratio) / (series["lasting"][1] + 1)
    return float(max(min(run[_OBSERVED], run[_EXPECTED] * lasting / ratio), run[_EXPECTED]))


@step
def _along(series: Any, total: Any, column: int, length: int) -> float:
    """How the subject's other labels have lately gone, against what is usual."""
    recent, others = series["recent"][length], total["recent"][length]
    if column < FIRST_LABEL:
        return 1.0
    return float((max(others[0] - recent[0], 0) + 1) / (max(others[1] - recent[1], 0) + 1))


@step
def _judge(series: Any, total: Any, column: int, observed: float, expected: float, due: float) -> float:
    """Learn the spreads from a bucket, and give the run's deviation in units of the one for its length."""
    run, longest, its_variance = series["run"], 0, 1.0
    for length in range(len(_LENGTHS)):
        recent, squares, kept = series["recent"][length], series["squares"][length], 1 - 1 / _LENGTHS[length]
        recent[_OBSERVED], recent[_EXPECTED] = recent[_OBSERVED] * kept + observed, recent[_EXPECTED] * kept + expected
        if run[_BUCKETS] >= _LENGTHS[length]:
            longest, its_variance = length, _variance(series, length)
        # Where next to nothing is expected, as at night, nothing coming says nothing of the spread.
        if max(recent[_OBSERVED], recent[_EXPECTED]) > 0.5:
            along = _along(series, total, column, length)
            deviation = _deviation(recent[_OBSERVED] * (1 + kept), recent[_EXPECTED] * (1 + kept), along, column)
            squares[0] = squares[0] * (1 - 1 / MEMORY) + min(deviation**2, REACH**2 * _variance(series, length))
            squares[1] = squares[1] * (1 - 1 / MEMORY) + 1
    if not _is_large(run[_OBSERVED], due, column):
        return 0.0
    found = _deviation(run[_OBSERVED], due, _along(series, total, column, longest), column) / math.sqrt(its_variance)
    # No spread is known beyond the longest stretch, so a run gains nothing by lasting longer.
    return found / math.sqrt(max(run[_BUCKETS] / (2 * _LENGTHS[-1]), 1.0))


@compiled
def judge_buckets(
    table: Table, cycles: Table, trace: Table, counts: Ints, first: int, slots: Ints, skips_fleet: bool
) -> tuple[Floats, Flags]:
    """The buckets from `first` on, one for each slot, with their counts in order.

    Gives rows of bucket, subject, column, signed statistic, observed, expected and buckets; and the fleet's lulls.
    """
    (subjects, columns), busy, taken = table.shape, len(cycles) - table.shape[1], 0
    found, lulls = [(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0) for _ in range(0)], np.zeros(len(slots), np.bool_)
    sums, bases, seen = np.zeros(2 * table.size), np.zeros(len(cycles)), np.zeros(len(cycles))
    for turn in range(len(slots)):
        while taken < len(counts) and counts[taken, BUCKET] == first + turn:
            sums[counts[taken, CELL]] += counts[taken, COUNT]
            taken += 1
        for place in range(ALL, len(cycles)):
            bases[place], seen[place] = usual(cycles[place], slots[turn])
        for subject in range(subjects):
            events, is_key = sums[2 * (subject * columns + ALL)], 0 < subject <= busy
            # With no label apart, the other labels are the total.
            for column in range(MISFIT, columns - (columns == FIRST_LABEL + 1)):
                if column == HEARD and subject:
                    continue
                series, cell = table[subject, column], 2 * (subject * columns + column)
                observed, troubled = sums[cell], sums[cell + 1]
                sums[cell], sums[cell + 1], series["age"] = 0, 0, min(series["age"] + 1, _SETTLED + 1)
                # Groups follow the fleet's cycle of the same label, and a busy key's labels follow its own.
                place = columns + subject - 1 if is_key else column
                base, had = (bases[place], seen[place]) if column >= ALL else (events, events)
                # Events count for more or less by their marks, which makes a sum of marks a count like any other.
                observed = observed if column >= ALL else max(events + observed / UNIT, 0.0)
                settled, level, lasting = series["age"] > _SETTLED, series["level"], series["lasting"]
                ratio, spread = (level[0] + 0.5) / (level[1] + 0.5), math.sqrt(_variance(series, 0))
                expected, before, shown = base * ratio, had * ratio, observed + troubled
                if column >= ALL:
                    # A key that has its own incident must not raise its groups' counts, nor lower them.
                    observed = min(max(expected, observed), shown)
                if abs(apart(before, expected)) > spread or seen[ALL] == 0 or before == 0 < expected - 1:
                    expected = min(max(observed, min(before, expected)), max(before, expected))
                clipped = within(observed, expected, REACH * spread) if settled else observed
                level[0] = level[0] * (1 - 1 / _LEVEL_MEMORY) + clipped
                level[1] = level[1] * (1 - 1 / _LEVEL_MEMORY) + expected / ratio
                lasting[0] = lasting[0] * (1 - 1 / MEMORY) + clipped
                lasting[1] = lasting[1] * (1 - 1 / MEMORY) + expected / ratio
                if (subject == 0 and column >= ALL) or (is_key and column == ALL):
                    learn(cycles[place], slots[turn], observed, clipped, ratio, spread)
                if column == ALL:
                    trace[subject, (first + turn) % trace.shape[1], 0] = shown
                    trace[subject, (first + turn) % trace.shape[1], 1] = expected if settled else np.nan
                    lulls[turn] |= subject == 0 and observed == 0 and expected < 1
                if not settled or (skips_fleet and subject == 0) or level[0] == 0:
                    continue
                run = series["run"]
                adds = _extend(run, column, observed, expected, spread)
                due = _due(series, ratio)
                deviation = _judge(series, table[subject, ALL], column, observed, expected, due)
                if adds and abs(deviation) > REACH:
                    statistic, got, long = deviation * abs(deviation) / 2, run[0] * 1.0, run[2] * 1.0
                    found.append((float(turn), float(subject), float(column), statistic, got, due, long))
    return np.array(found).reshape(-1, 7) if found else np.zeros((0, 7)), lulls
