"""Options that say how sources are read."""

from typing import Literal

from foreshock.settings.fields import Group, option


class Reading(Group):
    key: str | None = option(None, "Column that says whose event it is. Default: `key`, else one key for all.")
    label: str | None = option(None, "Column that says what happened. Default: `label`.")
    time: str | None = option(None, "Column that says when. Default: `time`.")
    time_unit: Literal["s", "ms", "us", "ns", "m", "h", "d"] | None = option(None, "Unit of times that are numbers.")
    time_format: str | None = option(None, "Format of times that are text, like %d/%m/%Y %H:%M.")
    timezone: str = option("UTC", "Zone of times that name none, and of daily cycles.")
    ties: Literal["simultaneous", "ordered"] = option(
        "simultaneous", "Whether a key's events at one instant follow each other in row order."
    )
    key_ends: Literal["log-end", "last-event"] = option("log-end", "How long each key is observed.")
