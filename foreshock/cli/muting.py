"""Commands that silence keys for a time."""

import time
from dataclasses import replace
from typing import Annotated

import typer

from foreshock.cli.console import note, print_table
from foreshock.cli.options import required, with_options
from foreshock.durations import describe_duration, describe_time
from foreshock.errors import InputError
from foreshock.mutes import Mute
from foreshock.settings import Settings
from foreshock.settings.muting import Muting

commands = typer.Typer()
mute = typer.Typer(no_args_is_help=True, help="Keep keys from alerting, or from being learned from, for a time.")
commands.add_typer(mute, name="mute")


@mute.command()
@with_options("store", Muting, "timezone")
def add(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A key, or a glob such as 'pump-*'.")],
    settings: Settings,
    label: Annotated[str, typer.Argument(metavar="[LABEL]", help="Mute only alerts about these labels.")] = "*",
) -> None:
    """Add a mute, and print its id. A live deployment takes it up within seconds."""
    from secrets import token_hex

    from foreshock.connectors.mutes import write_mute
    from foreshock.connectors.store import Store
    from foreshock.streams.training.scheduling import parse_time

    store, length = Store(required(settings.store, "--store")), required(settings.lasting, "--lasting")
    stops = settings.stops or ("both" if label == "*" else "alerts")
    if label != "*" and stops != "alerts":
        raise InputError("learning stops for whole keys, so a mute with a label takes only --stops alerts")
    if settings.every and settings.every <= length:
        raise InputError("--every must be longer than --lasting")
    start = parse_time(settings.starting, settings, "--starting") if settings.starting else time.time_ns()
    added = Mute(token_hex(4), start, length, key, label, every=settings.every, timezone=settings.timezone)
    added = replace(added, stops_alerts=stops != "learning", stops_learning=stops != "alerts", reason=settings.reason)
    write_mute(store, added)
    note(f"Muted {_subject(added)} {_when(added)}. It stops {_stops(added)}.")
    print(added.id)


@mute.command("list")
@with_options("store")
def list_mutes(settings: Settings) -> None:
    """Print the mutes in the store."""
    from foreshock.connectors.mutes import read_mutes
    from foreshock.connectors.store import Store

    mutes = sorted(read_mutes(Store(required(settings.store, "--store"))), key=lambda each: each.start)
    if mutes:
        rows = [(each.id, _subject(each), _when(each), _stops(each), each.reason) for each in mutes]
        print_table(("Id", "Of", "When", "Stops", "Reason"), rows)
    else:
        note(f"There are no mutes in {settings.store}.")


@mute.command()
@with_options("store")
def remove(mute_id: Annotated[str, typer.Argument(metavar="ID")], settings: Settings) -> None:
    """End a mute."""
    from foreshock.connectors.mutes import read_mutes, remove_mute
    from foreshock.connectors.store import Store

    store = Store(required(settings.store, "--store"))
    found = next((each for each in read_mutes(store) if each.id == mute_id), None)
    if found is None:
        raise InputError(f"there is no mute {mute_id!r} in {store.place}; see `foreshock mute list`")
    remove_mute(store, found)
    note(f"Removed the mute of {_subject(found)}.")


def _subject(muted: Mute) -> str:
    return muted.key if muted.label == "*" else f"{muted.label} on {muted.key}"


def _when(muted: Mute) -> str:
    again = f", every {describe_duration(muted.every)}" if muted.every else ""
    return f"for {describe_duration(muted.length)} from {describe_time(muted.start, timezone=muted.timezone)}{again}"


def _stops(muted: Mute) -> str:
    return " and ".join(["alerts"] * muted.stops_alerts + ["learning"] * muted.stops_learning)
