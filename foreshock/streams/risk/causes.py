"""What raises a risk: the key's own events, targets near it, and what the key table says of it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from foreshock.basics.compiled import Flags, Floats, Hashes, Ints
from foreshock.basics.durations import NEVER, describe_events
from foreshock.streams.risk.features import Features, Memory
from foreshock.streams.risk.surroundings import IN_THE_TABLE, FleetTargets

Because = tuple[tuple[str, int, float], ...]
"""Label, time and ratio, strongest first."""

LEAST_RATIO = 1.5
MOST_CAUSES = 3
_LABELS_TRIED, _OTHERS_TRIED = 8, 4
"""Each costs one more pass over the keys."""


class Suspect(NamedTuple):
    """A possible cause, with an entry for each key."""

    names: list[str]
    times: Ints
    """`NEVER` for a key that does not have it."""
    features: Flags
    """[keys, features]: those that tell of it."""


def suspects(
    features: Features, gains: Floats, memory: Memory, targets: FleetTargets, keys: Hashes, time: int
) -> Iterator[Suspect]:
    """Those whose features have the most `gains`."""
    subjects, latest = features.subjects, memory.latest
    for column in _most_telling([gains[subjects == column] for column in range(len(features.labels))], _LABELS_TRIED):
        # When this was the latest target too, that is the same fact told twice.
        is_target = (latest[:, column] == latest[:, -1])[:, None] & (subjects == len(features.labels))
        yield Suspect([features.labels[column]] * len(keys), latest[:, column], (subjects == column) | is_target)
    if around := features.surroundings:
        own = len(subjects) - len(around.kinds)
        for subject in _most_telling([gains[own:][its] for its in around.subjects], _OTHERS_TRIED):
            names, times, about = around.tell(subject, features.target, targets, keys, time)
            yield Suspect(names, times, np.c_[np.zeros((len(keys), own), np.bool_), about])


def strongest(tried: list[Suspect], ratio_of: Callable[[Ints, Flags], Floats], size: int) -> list[Because]:
    """For each key. `ratio_of` takes some of them, and the features to make typical."""
    ratios = np.zeros((size, len(tried)))
    for place, suspect in enumerate(tried):
        rows = np.flatnonzero(suspect.times != NEVER)
        ratios[rows, place] = ratio_of(rows, suspect.features[rows])
    places, times = np.argsort(-ratios, axis=1, kind="stable")[:, :MOST_CAUSES], [each.times.tolist() for each in tried]
    tops = map(zip, places.tolist(), np.take_along_axis(ratios, places, 1).tolist())
    return [
        tuple((tried[place].names[row], times[place][row], ratio) for place, ratio in top if ratio >= LEAST_RATIO)
        for row, top in enumerate(tops)
    ]


def describe_causes(causes: list[tuple[str, float]]) -> str:
    """Labels with their ages, for people. What the key table says has no age."""
    return ", ".join(
        label if label.endswith(IN_THE_TABLE) else describe_events([(label, age)]) for label, age in causes
    )


def _most_telling(gains: list[Floats], most: int) -> list[int]:
    totals = np.array([each.sum() for each in gains])
    return [place for place in np.argsort(-totals, kind="stable")[:most].tolist() if totals[place] > 0]
