"""What `foreshock inspect` finds out about a log."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foreshock.connectors.reading.guessing import guess_columns
from foreshock.connectors.reading.log import SortedLog, read_files
from foreshock.connectors.reading.sources import Source, blaming
from foreshock.feedback import Feedback
from foreshock.settings.reading import FileMapping, Reading

_STEP = 2**19
Guesses = dict[str, dict[str, tuple[str, ...]]]
"""For each file, the columns to name in its options."""


@dataclass(frozen=True)
class Survey:
    events: int
    rejected: int
    keys: int
    labels: list[tuple[str, int]]
    """With their counts, commonest first."""
    dated: bool
    first: int
    last: int
    ties: int
    """Events at the same instant as an earlier event of their key."""
    resolution: int
    """The step that all times are a multiple of, counted from the first. 0 where they are all the same."""
    start: pl.DataFrame

    @property
    def lookalikes(self) -> list[list[str]]:
        """Groups of labels that differ only in case, spacing, width or a closing mark, and so may be meant as one."""
        groups: dict[str, list[str]] = {}
        for label, _ in self.labels:
            plain = re.sub(r"\s|[.,;:!]+$", "", unicodedata.normalize("NFKC", label).casefold())
            groups.setdefault(plain, []).append(label)
        return [group for group in groups.values() if len(group) > 1]


def guess(files: Sequence[Source], reading: Reading) -> Guesses:
    """Files with the same columns get the same guess. One that the config maps gets none."""
    by_header: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {}
    guesses: Guesses = {}
    for file in files:
        if any(mapping.applies_to(file.name) for mapping in reading.mapping):
            continue
        with blaming(file.name):
            table = file.table(reading)
            if (header := tuple(table.columns)) not in by_header:
                by_header[header] = guess_columns(table, reading)
        if header:
            guesses[file.name] = by_header[header]
    return guesses


def survey(files: Sequence[Source], reading: Reading, guesses: Guesses, feedback: Feedback) -> Survey:
    guessed = (FileMapping.model_validate({"match": name, **columns}) for name, columns in guesses.items() if columns)
    with read_files(files, reading.model_copy(update={"mapping": (*reading.mapping, *guessed)}), feedback) as log:
        return _measure(log)


def _measure(log: SortedLog) -> Survey:
    start, last = log.slice(0, 3), log.slice(log.count - 1, 1)["time"][0]
    keys, labels = pl.Series(dtype=pl.UInt64), Counter[str]()
    ties = resolution = done = 0
    while done < log.count:
        # A stretch ends with an instant, so that no tie is split.
        end = log.position(log.slice(min(done + _STEP, log.count) - 1, 1)["time"][0] + 1)
        events = log.slice(done, end - done)
        keys = keys.append(events["key"].hash()).unique()
        labels.update(dict(events["label"].value_counts().iter_rows()))
        ties += len(events) - events.n_unique(["key", "time"])
        resolution = int(np.gcd.reduce(events["time"].to_numpy() - start["time"][0], initial=resolution))
        done = end
    commonest = sorted(labels.items(), key=lambda item: (-item[1], item[0]))
    return Survey(
        events=log.count,
        rejected=log.rejected_count,
        keys=len(keys),
        labels=commonest,
        dated=log.clock.dated,
        first=start["time"][0],
        last=last,
        ties=ties,
        resolution=resolution,
        start=start,
    )
