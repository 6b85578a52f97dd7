"""From tables of events to the logs that models learn from and are scored on."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Ints
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.basics.errors import InputError
from foreshock.basics.progress import SILENT, Feedback
from foreshock.domain.coded import CONTEXT, CodedEvents, Names
from foreshock.domain.fleet import NO_FLEET, Fleet
from foreshock.domain.levels import FATAL
from foreshock.models.contract import Basis
from foreshock.models.log import LINKED, EventLog, clock_resolution
from foreshock.settings.parts import TrainingSettings
from foreshock.streams.state.fleet_index import with_context
from foreshock.streams.state.ordering import TIE_STEPS, space_ties
from foreshock.templates import Merges, learn_merges

if TYPE_CHECKING:
    from foreshock.connectors.reading import SortedLog

MOST_EVENTS = 2_000_000
MOST_KEYS = 100_000
"""A fit takes this many events and keys at most, so that its memory does not grow with the log."""
_FEWEST_KEYS, _PART = 20, 2**17
_MOST_CONTEXT_LABELS, _MOST_LABELS_WITH_CONTEXT = 100, 900


class Sample(NamedTuple):
    events: CodedEvents
    coverage: float
    """The share of all the events of its span that it holds."""


def sample_keys(parts: Iterable[CodedEvents], most_events: int | None = None) -> Sample:
    """Whole keys, up to the limits, so that the span and its cycles are kept. Of a few busy keys, the latest events."""
    held, size, highest, coverage = list[CodedEvents](), 0, np.uint64(2**64 - 1), 1.0
    most_events = most_events or MOST_EVENTS
    for part in chain(parts, [None]):
        if part is not None:
            held.append(part if coverage == 1 else part.take(part.key_hashes <= highest).compact())
            size += len(held[-1])
        if size > (min(most_events, MOST_KEYS) if part is None else 2 * most_events):
            events = CodedEvents.join(held)
            keys, counts = np.unique(hashes := events.key_hashes, return_counts=True)
            fitting = int(np.cumsum(counts).searchsorted(most_events, "right"))
            if (kept := min(max(fitting, _FEWEST_KEYS), MOST_KEYS)) < len(keys):
                highest = keys[kept - 1]
                events = events.take(hashes <= highest)
            coverage *= len(events) / size
            held = [events.take(np.argsort(events.times, kind="stable")[-most_events:]).compact()]
            size = len(held[0])
    events = CodedEvents.join(held)
    return Sample(events.take(np.argsort(events.times, kind="stable")), coverage)


def read_log(
    source: "SortedLog",
    settings: TrainingSettings,
    stop: int | None = None,
    feedback: Feedback = SILENT,
    fleet: Fleet = NO_FLEET,
) -> EventLog:
    """The log to learn from: the source's events before position `stop`."""
    stop = source.count if stop is None else stop
    parts = (source.bare(source.slice(start, min(_PART, stop - start))) for start in range(0, stop, _PART))
    events, coverage = sample_keys(with_context(part, fleet) for part in parts)
    if len(own := events.own) < stop:
        keys = f"a sample of {len(np.unique(own.key_hashes)):,} keys" if coverage < 1 else "the latest"
        feedback.note(f"Learning from {len(own):,} of {stop:,} events: {keys}.")
    return replace(build_log(events, settings, source.clock.dated), coverage=coverage)


def build_log(
    events: CodedEvents,
    settings: TrainingSettings,
    dated: bool,
    basis: Basis | None = None,
    end: int | None = None,
    merging: type[Merges] = Merges,
) -> EventLog:
    """One sequence for each key, in the order of their names. With a basis, label codes are that model's."""
    events = events.relabelled(_merges(events, settings, basis, merging).apply)
    own, context, open_ended = events.own, events.take(events.kinds == CONTEXT), settings.key_ends == "log-end"
    if len(own) == 0:
        raise InputError("there are no events to learn from before that time; give a later --warmup or --until")
    names, copied = _label_names(own, context, basis)
    key_names, unknown = _sorted(own.key_names, own.keys), len(names) + len(copied)
    keys, times = _places(own.key_names, key_names, -1)[own.keys], own.times
    labels = _places(own.label_names, names, unknown)[own.labels]
    resolution = basis.resolution if basis else clock_resolution(times)
    if settings.ties == "ordered":
        resolution = resolution if basis else max(resolution // TIE_STEPS, 1)
        order = np.lexsort((times, keys))
        keys, labels, times = keys[order], labels[order], space_ties(keys[order], times[order], resolution)
    end = int(times.max()) if end is None else max(end, int(times.max()))
    if len(context):
        hearers = _places(context.key_names, key_names, -1)[context.keys]
        codes = _places(context.label_names, copied, -1)[context.labels]
        # As in a stream, context reaches a key only while it is live. The last entry is for a key that never is.
        first, last = np.full(len(key_names) + 1, FOREVER), np.full(len(key_names) + 1, end if open_ended else NEVER)
        owners = _places(own.key_names, key_names, -1)[own.keys]
        np.minimum.at(first, owners, own.times)
        np.maximum.at(last, owners, own.times)
        heard = (codes >= 0) & (first[hearers] < context.times) & (context.times <= last[hearers])
        keys, labels = np.r_[keys, hearers[heard]], np.r_[labels, len(names) + codes[heard]]
        times = np.r_[times, context.times[heard]]
    shown = (*names, *(name + LINKED for name in copied))
    log = EventLog.build(
        shown,
        keys,
        labels,
        times,
        end=end,
        resolution=resolution,
        dated=dated,
        open_ended=open_ended,
        context=len(copied),
    )
    # A label counts as an error only if all its events were.
    levels, codes = np.full(unknown + 1, FATAL + 3, np.int8), _places(own.label_names, names, unknown)[own.labels]
    np.minimum.at(levels, codes, own.levels) if own.levels.any() else levels.fill(0)
    return replace(log, keys=np.array(key_names, object), levels=levels)


def _merges(events: CodedEvents, settings: TrainingSettings, basis: Basis | None, merging: type[Merges]) -> Merges:
    if basis or not settings.has_messages:
        return merging(basis.names[: basis.own] if basis else (), settings.spared_labels)
    names, numbers = events.label_names.used(events.own.labels)
    counts = dict(zip(names.texts, np.bincount(numbers).tolist(), strict=True))
    return merging(learn_merges(counts), settings.spared_labels)


def _label_names(own: CodedEvents, context: CodedEvents, basis: Basis | None) -> tuple[list[str], list[str]]:
    """The labels, and those that are context too: the commonest, or none where they would not fit beside the others."""
    if basis:
        return list(basis.names[: basis.own]), [name.removesuffix(LINKED) for name in basis.names[basis.own :]]
    names = _sorted(own.label_names, own.labels)
    if len(names) > _MOST_LABELS_WITH_CONTEXT:
        return names, []
    counts = np.bincount(_places(context.label_names, names, len(names))[context.labels], minlength=len(names) + 1)[:-1]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CONTEXT_LABELS])
    return names, [names[place] for place in commonest if counts[place]]


def _sorted(names: Names, numbers: Ints) -> list[str]:
    return names.used(numbers)[0].texts.sort().to_list()


def _places(names: Names, among: list[str], otherwise: int) -> Ints:
    places = names.texts.cast(pl.Enum(among), strict=False).to_physical()
    return places.cast(pl.Int64).fill_null(otherwise).to_numpy()
