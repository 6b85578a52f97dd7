"""Events from messages that hold one JSON object, one line of a text log, one Avro record or OTLP's records each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from foreshock.basics.errors import InputError
from foreshock.connectors.reading import limits
from foreshock.connectors.reading.columns import choose_columns, named_columns
from foreshock.connectors.reading.decoding import RowDecoder
from foreshock.connectors.reading.formats.json_objects import parse_objects
from foreshock.connectors.reading.formats.text_logs import TextLog, text_log
from foreshock.connectors.reading.rows import Rows, nothing
from foreshock.connectors.reading.times.numbers import EPOCH_FLOOR
from foreshock.connectors.reading.times.settling import stated_clock
from foreshock.connectors.reading.times.strays import Screen
from foreshock.connectors.reading.times.zones import ClockChanges
from foreshock.domain.events import Decoded
from foreshock.settings.reading import Layout, Reading

if TYPE_CHECKING:
    from foreshock.connectors.reading.formats.schemas import SchemaRegistry


class _Topic(NamedTuple):
    decoder: RowDecoder
    text: TextLog | None


class MessageDecoder:
    """Decodes each message on its own merits, since workers meet the same messages in different batches.

    So nothing is settled from a column: the key field must be there, 01/02/2024 needs `--time-format`,
    and an hour that the clocks repeat is taken as its first pass.
    """

    def __init__(
        self,
        reading: Reading,
        max_ahead: int | None = None,
        registry: "SchemaRegistry | None" = None,
        placed: bool = False,
    ) -> None:
        """If `placed`, every event has its message's `position`."""
        self._reading, self._max_ahead, self._registry, self._placed = reading, max_ahead, registry, placed
        self._topics: dict[str, _Topic] = {}
        self._dated_lead: int | None = None
        # Wrong options must show now, and not with the first message.
        for source in "", *(mapping.match for mapping in reading.mapping):
            topic = self._topic(reading.layouts(source)[0])
            fields = {name: pl.Series(name, ["2000-01-01"]) for name in topic.decoder.columns.used}
            topic.decoder.decode(Rows(fields, [0], lambda _: [None]), source)

    @property
    def dated(self) -> bool | None:
        """Whether most events so far had dates. None before the first."""
        return None if self._dated_lead is None else self._dated_lead >= 0

    def takes_partitions_alone(self, source: str) -> bool:
        """It must if a message's year follows from those before it, or if a message is more than one row."""
        layout = self._reading.layouts(source)[0]
        return layout.year is not None or layout.lines == "otlp"

    def decode(
        self,
        values: Sequence[bytes | None],
        source: str,
        positions: Sequence[int],
        screen: Screen | None = None,
        latest: int | None = None,
    ) -> Decoded:
        """A mapping in the config applies where it matches `source`. `latest` is about the time of the one before."""
        if not values:
            return nothing()
        if source not in self._topics:
            self._topics[source] = self._topic(self._reading.layouts(source)[0])
        decoder, text = self._topics[source]
        decoder.zone.latest, faults = latest, dict[int, str]()
        if decoder.layout.lines == "otlp":
            from foreshock.connectors.reading.formats.otlp import otlp_rows

            rows = otlp_rows(values, positions, decoder.columns)
        elif text:
            rows = _lines(text, values, positions, decoder.columns.used)
        else:
            values, faults = self._registry.as_json(values) if self._registry else (values, {})
            rows = parse_objects(values, positions, decoder.columns.used, skip_blank=False)
        decoded = decoder.decode(replace(rows, faults=rows.faults | faults), source, screen)
        if count := len(decoded.events):
            dated = int((decoded.events["time"] >= EPOCH_FLOOR).sum())
            self._dated_lead = (self._dated_lead or 0) + dated - (count - dated)
        return decoded

    def _topic(self, layout: Layout) -> _Topic:
        is_otlp = layout.lines == "otlp"
        text = text_log(layout) if layout.is_text_log and not is_otlp else None
        if layout.key_pattern and not (layout.is_text_log or layout.message):
            raise InputError("--key-pattern looks in a message's text; name that field with --message")
        if is_otlp:
            from foreshock.connectors.reading.formats.otlp import otlp_columns  # Protobuf is slow to import.

            columns = otlp_columns(layout)
        else:
            columns = choose_columns(text.columns, layout) if text else named_columns(layout)
        clock = replace(stated_clock(layout, live=True), mixed=True)
        zone, counted = ClockChanges(layout.timezone), bool(layout.count)
        return _Topic(RowDecoder(columns, layout, clock, zone, self._max_ahead, counted, self._placed), text)


def _lines(text: TextLog, values: Sequence[bytes | None], positions: Sequence[int], wanted: list[str]) -> Rows:
    starts = [(value or b"")[: limits.RECORD_LENGTH + 1].decode(errors="backslashreplace") for value in values]
    return text.parse_messages(pl.Series(starts), positions, wanted)
