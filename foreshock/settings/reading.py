"""Options that say how sources are read."""

import io
import json
from pathlib import PurePath
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator

from foreshock.basics.text import matches
from foreshock.settings.fields import PositiveDuration, Repeatable
from foreshock.settings.options import READERS, STREAMS, Group, Topic, Use, option


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one like Europe/Berlin or UTC") from None


def _encoding(name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding; write one like utf-8, cp1252 or utf-16") from None


def _underscored(table: object) -> object:
    return {key.replace("-", "_"): value for key, value in table.items()} if isinstance(table, dict) else table


def _tables(tables: object) -> object:
    """A variable holds them as JSON."""
    tables = json.loads(tables) if isinstance(tables, str) else tables
    return list(map(_underscored, tables)) if isinstance(tables, list | tuple) else tables


class Zoned(Group):
    use = Use(Topic.READING, (*READERS, "worker"))

    timezone: Annotated[str, AfterValidator(_zone)] = option(
        "UTC",
        "Zone of times that name none, and of daily cycles.",
        "ZONE",
        also=("trainer", "score", "mute add", "mute load", "handover"),
    )


class Layout(Zoned):
    """Where one source keeps its events, and how it writes them."""

    use = Use(Topic.READING, (*READERS, "worker"))

    key: Repeatable[str] = option(
        (), "Column that says whose event it is; repeat to join several. Default: `key`, else one key.", "COLUMN"
    )
    label: Repeatable[str] = option(
        (), "Column that says what happened; repeat to join several. Default: `label`.", "COLUMN"
    )
    time: Repeatable[str] = option(
        (), "Column that says when; repeat for a date and a time of day. Default: `time`.", "COLUMN"
    )
    message: str | None = option(None, "Column of free text, whose template is the label.", "COLUMN", also=("trainer",))
    lines: Literal["syslog", "logfmt", "access", "cri", "otlp"] | None = option(
        None, "Read a text log in this layout. otlp is for topics.", also=("trainer",)
    )
    level: str | None = option(
        None, "Column of log levels. Default: `level` or `severity` if it holds them, or syslog's priority.", "COLUMN"
    )
    pattern: str | None = option(
        None,
        "Read a text log. The named groups, such as time, key and message, are its columns.",
        "REGEX",
        also=("trainer",),
    )
    key_pattern: str | None = option(
        None, "The key is its first match in the message, or failing that in the file's path.", "REGEX"
    )
    keep_lines: Literal["never"] | PositiveDuration | None = option(
        None,
        "Event time for which the store keeps the text of lines. Default: for good with files, 7d live.",
        "DURATION|never",
        only=(*STREAMS, "read_events"),
        shapes_result=False,
    )
    year: int | None = option(None, "Year of the first line, for times that have none.", ge=1900, le=2100)
    end: Repeatable[str] = option((), "Column that says when it ended, which gives the event LABEL_end.", "COLUMN")
    count: str | None = option(None, "Column that says how many events the row stands for.", "COLUMN")
    where: str | None = option(None, "Read only the rows that meet this SQL condition.", "EXPRESSION")
    label_prefix: str = option("", "Text put before every label.", "CONFIG", only=READERS)
    time_unit: Literal["s", "ms", "us", "ns", "m", "h", "d"] | None = option(
        None, "Unit of times that are numbers.", also=("score", "mute load")
    )
    time_format: str | None = option(
        None, "Format of times that are text, like %d/%m/%Y %H:%M.", "FORMAT", also=("score", "mute load")
    )
    decimal_comma: bool = option(False, "A time such as 1,250 is one and a quarter.")
    encoding: Annotated[str, AfterValidator(_encoding)] = option(
        "utf-8", "Encoding of text files.", "NAME", only=(*READERS, "score")
    )
    sheet: str | None = option(
        None, "Sheet of a workbook. Default: the one that has the columns.", "NAME", only=READERS
    )

    @property
    def is_text_log(self) -> bool:
        return bool(self.lines or self.pattern)


class FileMapping(Layout):
    """Options for the sources whose name matches. What it leaves out comes from the general options."""

    match: str

    def applies_to(self, source: str) -> bool:
        return any(matches(name, self.match) for name in (source, PurePath(source).name))


class Observation(Group):
    use = Use(Topic.READING, (*READERS, "worker", "trainer"))

    ties: Literal["simultaneous", "ordered"] = option(
        "simultaneous", "Whether a key's events at one instant follow each other in row order."
    )
    key_ends: Literal["log-end", "last-event"] = option("log-end", "How long each key is observed.", also=("Monitor",))


class Reading(Observation, Layout):
    use = Use(Topic.READING, READERS)

    mapping: Annotated[tuple[FileMapping, ...], BeforeValidator(_tables)] = option(
        (), "Options for single files or topics.", "CONFIG", also=("worker",)
    )
    max_rejected: float = option(0.05, "Stop when more than this share of rows is rejected.", "SHARE", ge=0, le=1)
    max_gap: Literal["never"] | PositiveDuration | None = option(
        None, "Reject a few rows that lie further than this from all others. Default: from the log.", "DURATION|never"
    )

    @property
    def has_messages(self) -> bool:
        """Whether labels may be templates."""
        return any(layout.message or layout.is_text_log for layout in (self, *self.mapping))

    def layouts(self, source: str) -> list[Layout]:
        """How to read a source: once for each matching mapping that names a sheet, else by the first that matches."""
        general = {name: getattr(self, name) for name in Layout.model_fields}
        matching = [mapping for mapping in self.mapping if mapping.applies_to(source)]
        if not matching:
            return [Layout.model_construct(**general)]
        chosen = [mapping for mapping in matching if mapping.sheet] or matching[:1]
        own = ({name: getattr(each, name) for name in each.model_fields_set - {"match"}} for each in chosen)
        return [Layout.model_construct(**general | options) for options in own]
