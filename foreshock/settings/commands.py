"""Where a command's input and output go. Python has arguments and return values for these."""

from pathlib import Path
from typing import Literal

from foreshock.settings.fields import Duration, PositiveDuration, Repeatable
from foreshock.settings.options import Group, Topic, Use, option


class CommandOptions(Group):
    use = Use(Topic.COMMAND, shapes_result=False)

    out: Path | None = option(
        None, "Where to write the result.", only=("demo", "convert", "run", "fit", "simulate", "backtest")
    )
    grace: Duration = option("0s", "A page this long before or after an incident counts.", "DURATION", only=("score",))
    excuse: Path | None = option(
        None, "A table like --incidents, of times in which a page is not false.", "FILE", only=("score",)
    )
    follow: bool = option(False, "Keep reading as the files grow and rotate, and take up new ones.", only=("run",))
    until: str | None = option(None, "Take only what came before this time.", "TIME", only=("fit", "handover"))
    since: str | None = option(
        None, "Take what came from this time on; the rest is history only.", "TIME", only=("evaluate", "handover")
    )
    as_json: bool = option(
        False, "Print JSON.", alias="json", only=("evaluate", "backtest", "score", "independent", "equivalent")
    )
    format: Literal["table", "csv", "json", "dot", "graphml"] = option(
        "table", "How to print the graph.", only=("discover", "graph")
    )
    all: bool = option(False, "Add the candidates that were rejected.", only=("discover", "graph"))
    maximal: bool = option(False, "Print the largest graph that no test could tell from this one.", only=("graph",))
    given: Repeatable[str] = option((), "A label whose past is known.", "LABEL", only=("independent",))
    log_format: Literal["text", "json"] = option(
        "text", "How log lines are written to standard error.", only=("run", "worker", "trainer", "serve")
    )
    once: bool = option(False, "Do what is due now, wait for it, and exit.", only=("trainer", "tail"))
    hold: bool = option(False, "Keep retraining from replacing it until `models resume`.", only=("models promote",))
    keys: int = option(100, "How many keys to simulate.", ge=1, only=("simulate",))
    span: PositiveDuration | None = option(None, "How long to simulate.", "DURATION", only=("simulate",))
