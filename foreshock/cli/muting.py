"""Commands that silence keys for a time."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from foreshock.basics.durations import describe_duration, describe_time
from foreshock.basics.errors import InputError
from foreshock.basics.text import counted
from foreshock.cli.console import note, print_table
from foreshock.cli.options import Settings, command, required, required_store
from foreshock.domain.mutes import Mute, by_action, describe_subject

commands = typer.Typer()
mute = typer.Typer(no_args_is_help=True, help="Keep keys from alerting, or from being learned from, for a time.")
commands.add_typer(mute, name="mute")

_MOST_WINDOWS = 1_000
_Id = Annotated[str, typer.Argument(metavar="ID", help="Of an incident or a situation, or the start of one.")]


@command(mute, "mute add")
def add(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A key, a glob such as 'pump-*', or a group.")],
    settings: Settings,
    label: Annotated[str, typer.Argument(metavar="[LABEL]", help="Mute only alerts about these labels.")] = "*",
) -> None:
    """Add a mute, and print its id. A live deployment takes it up within seconds."""
    from secrets import token_hex

    from foreshock.connectors.mutes import add_mutes
    from foreshock.streams.engine.processor import ALERT_KINDS
    from foreshock.streams.training.scheduling import parse_time

    store, length = required_store(settings), required(settings.lasting, "--lasting")
    narrow = label != "*" or settings.kind
    stops = settings.stops or ("alerts" if narrow else "both")
    if narrow and stops != "alerts":
        raise InputError("learning stops for whole keys, so a mute with a label or a kind takes only --stops alerts")
    if settings.kind not in (None, *ALERT_KINDS):
        raise InputError(f"--kind: there is no kind {settings.kind!r}; the kinds are {', '.join(ALERT_KINDS)}")
    if settings.every and settings.every <= length:
        raise InputError("--every must be longer than --lasting")
    start = parse_time(settings.starting, settings, "--starting") if settings.starting else time.time_ns()
    added = Mute(token_hex(4), start, length, key, label, every=settings.every, timezone=settings.timezone)
    added = replace(added, stops_alerts=stops != "learning", stops_learning=stops != "alerts", reason=settings.reason)
    add_mutes(store, [added := replace(added, kind=settings.kind or "*")])
    note(f"Muted {describe_subject([added])} {_when(added)}. It stops {_stops(added)}.")
    print(added.id)


@command(mute, "mute load")
def load(
    table: Annotated[Path, typer.Argument(metavar="FILE", help="A table of `start`, `end` and optionally `key`.")],
    settings: Settings,
) -> None:
    """Mute each maintenance window in a table. They replace those that a file of this name gave before."""
    from foreshock.connectors.mutes import replace_mutes
    from foreshock.connectors.reading import read_incidents

    store, windows, stops = required_store(settings), read_incidents(table, settings), settings.stops or "both"
    if windows.height > _MOST_WINDOWS:
        raise InputError(
            f"{table} has {windows.height:,} windows, and the limit is {_MOST_WINDOWS:,}; leave out those that are "
            "past, or name many keys with one glob"
        )
    how = Mute("", 0, 0, timezone=settings.timezone, reason=settings.reason or table.name)
    how = replace(how, stops_alerts=stops != "learning", stops_learning=stops != "alerts")
    rows = windows.select("start", "end", "key").iter_rows()
    mutes = [replace(how, start=start, length=end - start, key=key or "*") for start, end, key in rows]
    removed = replace_mutes(store, table.name, mutes)
    gone = f" Removed {counted(removed, 'earlier one')} that it no longer lists." if removed else ""
    note(f"Muted {counted(len(mutes), 'window')} from {table}.{gone}")


@command(mute, "mute list")
def list_mutes(settings: Settings) -> None:
    """Print the mutes in the store."""
    from foreshock.connectors.mutes import read_mutes

    if listed := by_action(read_mutes(required_store(settings))):
        rows = [
            (name, describe_subject(its), _when(its[0]), _stops(its[0]), its[0].reason) for name, its in listed.items()
        ]
        print_table(("Id", "Of", "When", "Stops", "Reason"), rows)
    else:
        note(f"There are no mutes in {settings.store}.")


@command(mute, "mute remove")
def remove(mute_id: Annotated[str, typer.Argument(metavar="ID")], settings: Settings) -> None:
    """End a mute, or undo an acknowledgement or a dismissal, by its id or by that of its incident or situation."""
    from foreshock.streams.store.feedback import undo

    removed = undo(required_store(settings), mute_id)
    note(f"Removed {counted(len(removed), 'mute')} of {describe_subject(removed)}.")


@command(commands, "ack")
def ack(name: _Id, settings: Settings) -> None:
    """Say that a page was real, and that somebody has it in hand. Its like pages sooner from now on."""
    from foreshock.streams.store.feedback import acknowledge

    message, mutes = acknowledge(required_store(settings), name, settings.reason)
    note(f"Acknowledged: {message} To undo it: foreshock mute remove {mutes[0].action}")


@command(commands, "dismiss")
def dismiss(name: _Id, settings: Settings) -> None:
    """Say that an incident or a situation was a false alarm. It ends, and its like needs more evidence from now on."""
    from foreshock.streams.store import feedback

    mutes = feedback.dismiss(required_store(settings), name, settings.reason).mutes
    note(f"Dismissed {describe_subject(mutes)}. To undo it: foreshock mute remove {mutes[0].action}")


def _when(muted: Mute) -> str:
    if muted.about:
        return f"since {describe_time(muted.made, timezone=muted.timezone)}" if muted.made else "from now on"
    again = f", every {describe_duration(muted.every)}" if muted.every else ""
    return f"for {describe_duration(muted.length)} from {describe_time(muted.start, timezone=muted.timezone)}{again}"


def _stops(muted: Mute) -> str:
    return " and ".join(["alerts"] * muted.stops_alerts + ["learning"] * muted.stops_learning) or "notices"
