"""Commands that read a source and do no more."""

import json
import shlex
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import typer

from foreshock.basics.durations import UNITS, describe_duration
from foreshock.basics.errors import InputError
from foreshock.basics.progress import Feedback
from foreshock.basics.text import counted, printable
from foreshock.cli.console import note, terminal_feedback
from foreshock.cli.options import Settings, Sources, command, required

if TYPE_CHECKING:
    from foreshock.connectors.reading.inspection.survey import Guesses, Survey

commands = typer.Typer()

_SHOWN_LABELS = 8


@command(commands, "inspect")
def inspect(context: typer.Context, sources: Sources, settings: Settings) -> None:
    """Show how a log is read and what it holds, and suggest the columns to use."""
    from foreshock.connectors.reading.inspection.survey import guess, survey
    from foreshock.connectors.reading.sources import open_files
    from foreshock.settings.reading import Reading

    notes: list[str] = []
    with open_files(sources) as files, terminal_feedback() as terminal:
        guesses = guess(files, settings, terminal)
        if any(guesses.values()):
            likely = dict.fromkeys(shlex.join(_flags(columns)) for columns in guesses.values() if columns)
            terminal.note(f"Likely options: {'; '.join(likely)}")
        found, guesses = survey(files, settings, guesses, Feedback(terminal.progress, notes.append))
    given = {name: context.params.get(name) for name in (*Reading.model_fields, "config")}
    for line in [*"\n".join(notes).split("\n"), "", *_facts(found), "", *_advice(sources, given, guesses)]:
        print(printable(line))


@command(commands, "convert")
def convert(sources: Sources, settings: Settings) -> None:
    """Write the events as they are read to the file --out, as CSV, JSON Lines or Parquet."""
    from foreshock.connectors.reading import open_log
    from foreshock.connectors.reading.inspection.survey import label_counts, merges_of
    from foreshock.connectors.reading.writing import check_suffix, write_events

    check_suffix(out := required(settings.out, "--out"))
    if out.exists() and any(Path(source).is_file() and out.samefile(source) for source in sources):
        raise InputError(f"--out: {out} is being read; choose another name")
    with terminal_feedback() as feedback, open_log(sources, settings, feedback, ordered=True) as log:
        merges = merges_of(label_counts(log), settings)
        parts = (log.bare(part).with_columns(merges.apply(part["label"])) for part in log.in_source_order(feedback))
        write_events(out, parts, log.clock.dated)
        if log.rejected_count:
            with (aside := out.with_name(f"{out.name}.rejected.jsonl")).open("wb") as file:
                for rejected in log.rejected():
                    rejected.write_ndjson(file)
            feedback.note(f"The rejected rows are in {aside}.")
    note(f"Wrote {counted(log.count, 'event')} to {out}.")


def _facts(found: "Survey") -> list[str]:
    from foreshock.connectors.reading.writing import time_text

    first, last, *early = time_text([found.first, found.last, *found.start["time"]], found.dated)
    commonest = ", ".join(f"{label[:60]!r} {count:,}" for label, count in found.labels[:_SHOWN_LABELS])
    ties = f"{found.ties:,} events share an instant with an earlier one of their key"
    facts = {
        "Events": f"{found.events:,}",
        "Rejected": f"{found.rejected:,}",
        "Keys": f"{found.keys:,}",
        "Labels": f"{len(found.labels):,}: {commonest}{', ...' * (len(found.labels) > _SHOWN_LABELS)}",
        "Span": f"{describe_duration(found.last - found.first)}, from {first} to {last}",
        "Resolution": _exact(found.resolution) if found.resolution else "none: all events are at one instant",
        "Ties": f"{ties}; if their row order counts, give --ties ordered" if found.ties else "none",
    }
    if found.levels:
        facts["Levels"] = ", ".join(f"{name} {count:,}" for name, count in found.levels)
    if groups := found.lookalikes:
        alike = "; ".join(" and ".join(repr(label[:60]) for label in group[:3]) for group in groups[:3])
        facts["Alike"] = f"{alike}{'; ...' * (len(groups) > 3)}. These count as different labels"
    starts = [
        f"{time}  {key[:60]!r}  {label[:60]!r}" for time, (key, label, _) in zip(early, found.start.rows(), strict=True)
    ]
    rows = [*facts.items(), *zip(["Starts with", "", ""], starts, strict=False)]
    return [f"{name:<12}{value}" for name, value in rows]


def _advice(sources: list[str], given: dict[str, Any], guesses: "Guesses") -> list[str]:
    command = ["foreshock", "run", *sources, "--out", "out", *_flags(given)]
    first, *others = [*guesses.values()] or [{}]
    if all(columns == first for columns in others) and not (first and given["config"]):
        return ["To run it:", f"  {shlex.join(command + _flags(first))}"]
    lines = [f"The files have different columns. Add this to {given['config'] or 'foreshock.toml'}:"]
    for name, columns in guesses.items():
        table = {"match": name} | {
            part: value[0] if isinstance(value, tuple) and len(value) == 1 else value for part, value in columns.items()
        }
        if columns:
            lines += ["", "[[mapping]]", *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in table.items())]
            prefix = json.dumps(PurePath(name).name.partition(".")[0] + ":", ensure_ascii=False)
            lines.append(f"# label_prefix = {prefix}  # keeps its labels apart from those of the other files")
    config = [] if given["config"] else ["--config", "foreshock.toml"]
    return [*lines, "", "Then run:", f"  {shlex.join(command + config)}"]


def _flags(options: dict[str, Any]) -> list[str]:
    from foreshock.settings import flag

    words = []
    for name, value in options.items():
        for item in value if isinstance(value, list | tuple) else [] if value in (None, False) else [value]:
            words += [flag(name)] if item is True else [flag(name), str(item)]
    return words


def _exact(nanoseconds: int) -> str:
    unit = next(unit for unit in reversed(UNITS) if nanoseconds % UNITS[unit] == 0)
    return f"{nanoseconds // UNITS[unit]}{unit}"
