"""Options that single commands take."""

from pathlib import Path
from typing import Literal

from foreshock.settings.fields import Group, PositiveDuration, Repeatable, option


class CommandOptions(Group):
    out: Path | None = option(None, "Where to write the result.")
    incidents: Path | None = option(None, "A table of known incidents: `start`, `end`, optionally `key`.", "FILE")
    follow: bool = option(False, "Keep reading as the file grows, through rotation.")
    until: str | None = option(None, "Learn only from events before this.", "TIME")
    since: str | None = option(None, "Score events from this time on; earlier ones are history only.", "TIME")
    as_json: bool = option(False, "Print JSON.", alias="json")
    format: Literal["table", "csv", "json", "dot", "graphml"] = option("table", "How to print the graph.")
    all: bool = option(False, "Add the candidates that were rejected.")
    maximal: bool = option(False, "Print the largest graph that no test could tell from this one.")
    given: Repeatable[str] = option((), "A label whose past is known.", "LABEL")
    log_format: Literal["text", "json"] = option("text", "How log lines are written to standard error.")
    once: bool = option(False, "Do what is due now, wait for it, and exit.")
    hold: bool = option(False, "Keep retraining from replacing it until `models resume`.")
    keys: int = option(100, "How many keys to simulate.", ge=1)
    span: PositiveDuration | None = option(None, "How long to simulate.", "DURATION")
