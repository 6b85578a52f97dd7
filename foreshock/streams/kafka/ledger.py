"""A shard's account of each source partition. It makes exactly-once of an ingest that is at-least-once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from foreshock.durations import FOREVER, NEVER
from foreshock.streams.kafka.journal import Block, Span, source_name


class Ledger:
    def __init__(self, saved: Mapping[str, list[Any]]) -> None:
        self.taken = {source: Span(*span) for source, span in saved.items()}
        """For each source, all its spans so far as one."""
        self.watermark, self.first, self.stalled = NEVER, FOREVER, False
        """Of all sources together, as of the latest block."""

    def missed(self, block: Block) -> dict[str, range]:
        """The offsets that it leaps over. Ingest writes in order, so no later block can bring them."""
        known = ((span, self.taken[span.source]) for span in block.spans if span.source in self.taken)
        return {span.source: range(taken.end, span.start) for span, taken in known if span.start > taken.end}

    def take(self, block: Block) -> pl.DataFrame:
        """The block's events that are new."""
        events = block.events
        ends = [self.taken[span.source].end if span.source in self.taken else span.start for span in block.spans]
        if any(span.start < end for span, end in zip(block.spans, ends, strict=True)):
            events = events.filter(events["offset"].to_numpy() >= np.array(ends)[events["span"].to_numpy()])
        for span in block.spans:
            self.taken[span.source] = _joined(self.taken.get(span.source, span), span)
        sources = [source_name(topic, index) for topic, count in block.topics.items() for index in range(count)]
        spans = [self.taken.get(source) or Span(source, 0, 0, NEVER, FOREVER, False) for source in sources]
        self.watermark, self.first = min(span.watermark for span in spans), min(span.first for span in spans)
        self.stalled = all(span.stalled for span in spans)
        return events.drop("span", "offset")


def _joined(taken: Span, span: Span) -> Span:
    # A repeat of old offsets says nothing about whether the source is flowing now.
    stalled = span.stalled if span.end > taken.end else taken.stalled or (span.stalled and span.end == taken.end)
    watermark, first = max(taken.watermark, span.watermark), min(taken.first, span.first)
    return Span(span.source, taken.start, max(taken.end, span.end), watermark, first, stalled)
