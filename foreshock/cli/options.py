"""Turns the declared options into a command's flags."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from foreshock.basics.errors import InputError
from foreshock.cli.logs import start_logging

if TYPE_CHECKING:
    from foreshock.connectors.store import Store
    from foreshock.settings import Settings as Settings
    from foreshock.settings.options import Option
else:
    Settings = Any  # Declaring the options takes longer than all the rest of `foreshock --help`.

_Command = Callable[..., None]
_Value = TypeVar("_Value")
_MOST_WITHOUT_PANELS = 10

Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Files, globs, or - for standard input.")]
SavedModel = Annotated[str, typer.Argument(metavar="MODEL", help="The folder of a saved model.")]


def command(group: typer.Typer, name: str) -> Callable[[_Command], _Command]:
    """Add the command of this name. It gets `--config` and the flags that are declared for it, as `settings`."""

    def decorate(function: _Command) -> _Command:
        class Deferred(TyperCommand):
            """Its flags are made only once it is run, or its own help is shown."""

            def __init__(self, *arguments: Any, **keywords: Any) -> None:
                super().__init__(*arguments, **keywords)
                del self.params, self.callback

            def __getattr__(self, attribute: str) -> Any:
                if attribute in ("params", "callback"):
                    (alone := typer.Typer(add_completion=False)).command()(_with_flags(function, name))
                    made = typer.main.get_command(alone)
                    self.params, self.callback = made.params, made.callback
                return object.__getattribute__(self, attribute)

        group.command(name.split()[-1], cls=Deferred, help=inspect.getdoc(function))(lambda: None)
        return function

    return decorate


def required(value: _Value | None, option: str) -> _Value:
    """An option that this command cannot do without."""
    if value is None:
        raise InputError(f"{option} is required")
    return value


def required_store(settings: Settings) -> "Store":
    from foreshock.connectors.store import Store

    return Store(required(settings.store, "--store"))


def _with_flags(function: _Command, name: str) -> _Command:
    from foreshock.settings import OPTIONS, load_settings

    options = [option for option in OPTIONS if option.is_for(name) and option.has_flag]
    flags = [_flag(option, in_panel=len(options) > _MOST_WITHOUT_PANELS) for option in options]
    config = typer.Option("--config", envvar="FORESHOCK_CONFIG", metavar="FILE", help="A TOML file of options.")

    def invoke(config: Path | None, **arguments: Any) -> None:
        given = {parameter.name: arguments.pop(parameter.name) for parameter in flags}
        settings = load_settings(config, **{name: value for name, value in given.items() if value is not None})
        start_logging(settings.log_format)
        function(settings=settings, **arguments)

    own = [p for p in inspect.signature(function).parameters.values() if p.name != "settings"]
    parameters = [*own, *flags, _keyword("config", Annotated[Path | None, config])]
    invoke.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke


def _flag(option: "Option", in_panel: bool) -> inspect.Parameter:
    """Flags stay text, so that pydantic alone parses and checks a value, wherever it came from."""
    from foreshock.settings import flag

    kind: Any = bool if option.field.annotation is bool else list[str] if option.repeatable else str
    described = typer.Option(
        flag(option.key),
        help=option.field.description,
        metavar=option.metavar,
        show_default=option.shown_default or False,
        rich_help_panel=option.topic.value if in_panel else None,
    )
    return _keyword(option.key, Annotated[kind | None, described])


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
