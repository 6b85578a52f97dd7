"""Turns files, frames and messages into events.

Every format is a `Table` that gives `Rows`. A `RowDecoder` makes events of those, with a `Clock` for their times.
"""

from foreshock.connectors.reading.cursor import Cursor
from foreshock.connectors.reading.in_memory import read_frame
from foreshock.connectors.reading.log import open_log
from foreshock.connectors.reading.messages import MessageDecoder
from foreshock.connectors.reading.side_tables import read_fleet, read_incidents
from foreshock.connectors.reading.sorted_log import SortedLog
from foreshock.connectors.reading.times.clock import Clock
from foreshock.connectors.reading.writing import write_events

__all__ = [
    "Clock",
    "Cursor",
    "MessageDecoder",
    "SortedLog",
    "open_log",
    "read_fleet",
    "read_frame",
    "read_incidents",
    "write_events",
]
