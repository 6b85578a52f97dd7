"""Events from messages that hold one JSON object each."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from foreshock.connectors.reading.columns import named_columns
from foreshock.connectors.reading.json_objects import parse_objects
from foreshock.connectors.reading.numbers import EPOCH_FLOOR
from foreshock.connectors.reading.rows import RowDecoder, nothing
from foreshock.connectors.reading.settling import stated_clock
from foreshock.connectors.reading.strays import Screen
from foreshock.connectors.reading.zones import ClockChanges
from foreshock.events import Decoded
from foreshock.settings.reading import Layout, Reading


class MessageDecoder:
    """Decodes each message on its own merits, since workers meet the same messages in different batches.

    So nothing is settled from a column: the key field must be there, 01/02/2024 needs `--time-format`,
    and an hour that the clocks repeat is taken as its first pass.
    """

    def __init__(self, reading: Reading, max_ahead: int | None = None) -> None:
        self._reading, self._max_ahead = reading, max_ahead
        self._decoders: dict[str, RowDecoder] = {}
        self._dated_lead: int | None = None
        # Wrong options must show now, since `decode` never raises.
        for layout in [*reading.layouts(""), *(reading.layouts(mapping.match)[0] for mapping in reading.mapping)]:
            _decoder(layout).clock.read(pl.Series(["2000-01-01"]))

    @property
    def dated(self) -> bool | None:
        """Whether most events so far had dates. None before the first."""
        return None if self._dated_lead is None else self._dated_lead >= 0

    def decode(
        self, values: Sequence[bytes | None], source: str, positions: Sequence[int], screen: Screen | None = None
    ) -> Decoded:
        """A mapping in the config applies where it matches `source`."""
        if not values:
            return nothing()
        if source not in self._decoders:
            self._decoders[source] = replace(_decoder(self._reading.layouts(source)[0]), max_ahead=self._max_ahead)
        decoder = self._decoders[source]
        rows = parse_objects(values, positions, decoder.columns.used, skip_blank=False)
        decoded = decoder.decode(rows, source, screen)
        if count := len(decoded.events):
            dated = int((decoded.events["time"] >= EPOCH_FLOOR).sum())
            self._dated_lead = (self._dated_lead or 0) + dated - (count - dated)
        return decoded


def _decoder(layout: Layout) -> RowDecoder:
    clock = replace(stated_clock(layout, dated=True), mixed=True)
    return RowDecoder(named_columns(layout), layout.label_prefix, clock, ClockChanges(layout.timezone))
