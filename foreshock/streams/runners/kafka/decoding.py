"""Decodes a round of messages, and keeps track of which offset each event and each reject came from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from foreshock.basics.durations import NEVER
from foreshock.connectors.kafka.reader import Messages, Partition
from foreshock.connectors.reading import MessageDecoder
from foreshock.domain.events import Decoded
from foreshock.streams.runners.kafka.journal import source_name
from foreshock.streams.runners.watermarks import WatermarkTracker


def decode_round(
    decoder: MessageDecoder, gathered: Mapping[Partition, Messages], trackers: Mapping[Partition, WatermarkTracker]
) -> dict[Partition, Decoded]:
    """Each `position` is an offset. A topic is decoded in one go, since a call costs as much as 500 messages."""
    groups = defaultdict(list)
    for key in gathered:
        groups[key if decoder.takes_partitions_alone(key[0]) else key[0]].append(key)
    decoded: dict[Partition, Decoded] = {}
    for keys in groups.values():
        parts = _decode_together(decoder, keys, [gathered[key] for key in keys], [trackers[key] for key in keys])
        decoded |= zip(keys, parts, strict=True)
    return decoded


def _decode_together(
    decoder: MessageDecoder, keys: list[Partition], partitions: list[Messages], trackers: list[WatermarkTracker]
) -> Iterator[Decoded]:
    offsets, values, _ = Messages.join(partitions)
    bounds = np.cumsum([0, *(len(messages.offsets) for messages in partitions)])

    def screen(times: pl.Series) -> pl.Series:
        if len(trackers) == 1:
            return trackers[0].screen(times)
        return pl.concat(
            its.screen(times[a:b]) for its, (a, b) in zip(trackers, pairwise(bounds.tolist()), strict=True)
        )

    latest = trackers[0].mark.watermark
    whole = decoder.decode(values, keys[0][0], range(len(values)), screen, None if latest == NEVER else latest)
    good = whole.events.get_column("position", default=pl.Series(dtype=pl.Int64)).to_numpy()
    bad = whole.rejected["position"].to_numpy()
    events = whole.events.with_columns(position=offsets[good])
    rejected = whole.rejected.replace_column(1, pl.Series("position", offsets[bad]))
    cuts = (pairwise(each.searchsorted(bounds).tolist()) for each in (good, bad))
    for key, taken, set_aside in zip(keys, *cuts, strict=True):
        its = events[slice(*taken)]
        its = its.with_columns(source=pl.lit(source_name(*key))) if "source" in its else its
        yield Decoded(its, rejected[slice(*set_aside)])
