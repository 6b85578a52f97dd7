"""A shard's account of each source partition. It makes exactly-once of an ingest that is at-least-once."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.declared import Part, Saved
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.connectors.reading.times.strays import first_believed
from foreshock.domain.coded import CodedEvents
from foreshock.streams.runners.kafka.journal import LIFE, Block, Span, source_name

_UNHEARD = Span("", start=0, end=0, watermark=NEVER, first=FOREVER)


class Overall(NamedTuple):
    """Of all the sources that the latest block named."""

    watermark: int
    first: int
    stalled: bool
    rejected: int


class SourceOffsets(Part):
    _taken: Saved[dict[str, Span]]
    """For each source, all its spans so far as one."""
    _topics: Saved[dict[str, int]]

    def __init__(self, longest_gap: int) -> None:
        self._longest_gap, self._taken, self._topics = longest_gap, {}, {}

    def overall(self) -> Overall:
        sources = [source_name(topic, index) for topic, count in self._topics.items() for index in range(count)]
        spans = [self._taken.get(source, _UNHEARD) for source in sources] or [_UNHEARD]
        watermark = min(span.watermark for span in spans)
        first = first_believed((span.first for span in spans), self._longest_gap)
        return Overall(watermark, first, all(span.stalled for span in spans), sum(span.rejected for span in spans))

    def missed(self, block: Block) -> dict[str, range]:
        """The offsets that it leaps over. Ingest writes in order, so no later block can bring them."""
        ends = ((span, self._taken[span.source].end) for span in block.spans if span.source in self._taken)
        leaps = ((span, end) for span, end in ends if span.start > end and span.start // LIFE == end // LIFE)
        return {span.source: range(end % LIFE, span.start % LIFE) for span, end in leaps}

    def take(self, block: Block) -> CodedEvents:
        """The block's events that are new."""
        events = block.events
        starts = [(span.start, span.start_within) for span in block.spans]
        taken = (self._taken.get(span.source) for span in block.spans)
        ends = [(span.end, span.end_within) if span else start for span, start in zip(taken, starts, strict=True)]
        if any(start < end for start, end in zip(starts, ends, strict=True)):
            spans, offsets = events.spans, events.offsets
            (start, skipped), (end, had) = np.array(starts)[spans].T, np.array(ends)[spans].T
            places = pl.DataFrame({"span": spans, "offset": offsets})
            within = places.select(pl.int_range(pl.len()).over("span", "offset")).to_series().to_numpy()
            events = events.take((offsets > end) | ((offsets == end) & (within + skipped * (offsets == start) >= had)))
        for span in block.spans:
            self._taken[span.source] = _joined(self._taken.get(span.source, span), span, self._longest_gap)
        # Another worker may not yet know that a topic has grown.
        self._topics = {topic: max(size, self._topics.get(topic, 0)) for topic, size in block.topics.items()}
        return events.coded


def _joined(taken: Span, span: Span, longest_gap: int) -> Span:
    # A repeat of old offsets says nothing about whether the source is flowing now.
    stalled = span.stalled if span.end > taken.end else taken.stalled or (span.stalled and span.end == taken.end)
    watermark = max(taken.watermark, span.watermark)
    first = first_believed((taken.first, span.first), longest_gap)
    further = max(taken, span, key=lambda each: (each.end, each.end_within, each.rejected))
    return further._replace(start=taken.start, watermark=watermark, first=first, stalled=stalled)
