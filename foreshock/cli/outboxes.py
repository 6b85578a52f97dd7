"""Commands for the records that wait for a receiver."""

from typing import TYPE_CHECKING, Annotated

import typer

from foreshock.basics.errors import InputError
from foreshock.basics.text import counted
from foreshock.cli.console import note, print_table
from foreshock.cli.options import Settings, command, required_store

if TYPE_CHECKING:
    from foreshock.connectors.store import Store

commands = typer.Typer()
outbox = typer.Typer(no_args_is_help=True, help="List, move or drop the records that wait for a receiver.")
commands.add_typer(outbox, name="outbox")

_Name = Annotated[str, typer.Argument(metavar="OUTBOX", help="As `foreshock outbox list` names it.")]


@command(outbox, "outbox list")
def list_outboxes(settings: Settings) -> None:
    """Print each backlog in the store, and the outbox of each receiver that is given."""
    from foreshock.connectors.sinks import receivers_of
    from foreshock.connectors.sinks.backlogs import backlogs

    waiting = backlogs(_store(settings))
    options = {name: receiver.option for name, receiver in receivers_of(settings).items()}
    if rows := [(name, f"{waiting[name]:,}", options.get(name, "not given")) for name in sorted({*options, *waiting})]:
        print_table(("Outbox", "Waiting", "Receiver"), rows)
    else:
        note(f"Nothing waits in {settings.store}.")


@command(outbox, "outbox move")
def move(
    name: _Name,
    settings: Settings,
    to: Annotated[str, typer.Argument(metavar="[TO]", help="An outbox, where several receivers are given.")] = "",
) -> None:
    """Hand a backlog to the receiver that is given. The next start sends it."""
    from foreshock.connectors.sinks import receivers_of
    from foreshock.connectors.sinks.backlogs import kinds_in_backlog, move_backlog

    store, receivers = _store(settings), receivers_of(settings)
    waiting = _waiting(store, name)
    if not receivers:
        raise InputError("give the receiver that is to get it, with --alertmanager, --webhook or --notify")
    if not to and len(receivers) == 1:
        (to,) = receivers
    if to not in receivers:
        known = ", ".join(f"{each} ({receiver.option})" for each, receiver in receivers.items())
        raise InputError(f"after {name}, name the outbox that is to get it: one of {known}")
    if to == name:
        raise InputError(f"{name} is that receiver's outbox already")
    if to.startswith("notify-") and "alerts" in kinds_in_backlog(store, name):
        raise InputError(f"{name} holds alerts, and --notify takes only situations")
    move_backlog(store, name, to)
    note(f"Moved {waiting} to {to} ({receivers[to].option}). The next start sends them.")


@command(outbox, "outbox drop")
def drop(name: _Name, settings: Settings) -> None:
    """Delete a backlog. Its records stay in their files or topics."""
    from foreshock.connectors.sinks.backlogs import drop_backlog

    store = _store(settings)
    waiting = _waiting(store, name)
    drop_backlog(store, name)
    note(f"Dropped {waiting}.")


def _store(settings: Settings) -> "Store":
    store = required_store(settings)
    if not store.list(""):
        raise InputError(f"there is no store at {store.place}")
    return store


def _waiting(store: "Store", name: str) -> str:
    from foreshock.connectors.sinks.backlogs import backlogs

    if not (size := backlogs(store)[name]):
        raise InputError(f"nothing waits in an outbox {name!r} of {store.place}; see `foreshock outbox list`")
    return counted(size, "record")
