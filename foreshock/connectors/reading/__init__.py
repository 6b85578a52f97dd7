"""Turns files, frames and messages into events.

Every format is a `Table` that gives `Rows`. A `RowDecoder` makes events of those, with a `Clock` for their times.
"""

from foreshock.connectors.reading.clock import Clock
from foreshock.connectors.reading.following import Follower
from foreshock.connectors.reading.frames import read_frame
from foreshock.connectors.reading.log import SortedLog, open_log
from foreshock.connectors.reading.messages import MessageDecoder
from foreshock.connectors.reading.side_tables import read_fleet, read_incidents
from foreshock.connectors.reading.writing import write_events

__all__ = [
    "Clock",
    "Follower",
    "MessageDecoder",
    "SortedLog",
    "open_log",
    "read_fleet",
    "read_frame",
    "read_incidents",
    "write_events",
]
