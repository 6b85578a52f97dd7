"""Brings what an earlier release stored up to today's format. Nothing outside this package knows an old format.

Each module `to_N` has a function for every kind of object that changed from format N - 1. It edits plain data.
"""

from importlib import import_module
from typing import Any, Literal

from foreshock.basics.errors import ForeshockError

FORMAT = 3

Kind = Literal[
    "model",
    "checkpoint",
    "manifest",
    "journal",
    "events",
    "report",
    "fleet",
    "mute",
    "status",
    "details",
    "incidents",
    "rejected",
    "delivery",
    "parcel",
    "spooled",
]


def upgrade(
    kind: Kind, content: dict[str, Any], written_as: int, where: str, error: type[ForeshockError] = ForeshockError
) -> dict[str, Any]:
    """A newer format is refused by name."""
    if written_as > FORMAT:
        raise error(f"{where} has format {written_as}, newer than {FORMAT}; upgrade Foreshock")
    for number in range(max(written_as, 1) + 1, FORMAT + 1):
        if change := getattr(import_module(f"{__name__}.to_{number}"), kind, None):
            change(content)
    return content
