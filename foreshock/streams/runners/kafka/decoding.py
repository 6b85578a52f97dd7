"""Decodes a round of messages, and keeps track of which offset each event and each reject came from."""

from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np
import polars as pl

from foreshock.connectors.kafka.reader import Messages, Partition
from foreshock.connectors.reading import MessageDecoder
from foreshock.connectors.reading.strays import Screen
from foreshock.events import Decoded


def decode_round(
    decoder: MessageDecoder, gathered: Mapping[Partition, Messages], screens: Mapping[Partition, Screen]
) -> dict[Partition, Decoded]:
    """The events gain a column `offset`. A topic is decoded in one go, since a call costs as much as 500 messages."""
    decoded: dict[Partition, Decoded] = {}
    for topic in {topic for topic, _ in gathered}:
        its = {key: messages for key, messages in gathered.items() if key[0] == topic}
        decoded |= zip(
            its, _decode_topic(decoder, topic, list(its.values()), [screens[key] for key in its]), strict=True
        )
    return decoded


def _decode_topic(
    decoder: MessageDecoder, topic: str, partitions: list[Messages], screens: list[Screen]
) -> Iterator[Decoded]:
    values = list(chain.from_iterable(messages.values for messages in partitions))
    offsets = np.concatenate([messages.offsets for messages in partitions])
    bounds = np.cumsum([0, *(len(messages.offsets) for messages in partitions)])

    def screen(times: pl.Series) -> pl.Series:
        return pl.concat(its(times[a:b]) for its, (a, b) in zip(screens, pairwise(bounds.tolist()), strict=True))

    whole = decoder.decode(values, topic, range(len(values)), screen)
    bad = whole.rejected["position"].to_numpy()
    events = whole.events.insert_column(3, pl.Series("offset", np.delete(offsets, bad)))
    rejected = whole.rejected.replace_column(1, pl.Series("position", offsets[bad]))
    bad_bounds = bad.searchsorted(bounds)
    for good, set_aside in zip(pairwise((bounds - bad_bounds).tolist()), pairwise(bad_bounds.tolist()), strict=True):
        yield Decoded(events[slice(*good)], rejected[slice(*set_aside)])
