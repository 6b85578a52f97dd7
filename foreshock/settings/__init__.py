"""Every option, defined once. Flags beat `FORESHOCK_*` variables, which beat the config file."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr, ValidationError
from pydantic_core import ErrorDetails

from foreshock.basics.errors import InputError
from foreshock.settings.commands import CommandOptions
from foreshock.settings.delivery import SinkSettings
from foreshock.settings.discovery import Discovery
from foreshock.settings.fleet import FleetFiles
from foreshock.settings.kafka import Kafka
from foreshock.settings.listening import Listening
from foreshock.settings.muting import Muting
from foreshock.settings.options import declared_in
from foreshock.settings.parts import ProcessorSettings, TrainingSettings
from foreshock.settings.risk import Backtesting
from foreshock.settings.running import Running


class Settings(
    Backtesting,
    Listening,
    TrainingSettings,
    ProcessorSettings,
    SinkSettings,
    Running,
    Kafka,
    Discovery,
    Muting,
    FleetFiles,
    CommandOptions,
):
    """All groups in one, so that one config file serves every command."""

    _written: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def written(self) -> dict[str, Any]:
        """The values as the user wrote them, secrets included; `make_settings` takes them back."""
        return dict(self._written)

    def changed(self, **values: Any) -> "Settings":
        return make_settings(**self._written | values)


OPTIONS = declared_in(Settings)


def load_settings(config: Path | None = None, **given: Any) -> Settings:
    """The settings of a command."""
    keys = {f"foreshock_{option.key}": option.key for option in OPTIONS}
    variables = {keys[name.lower()]: value for name, value in os.environ.items() if name.lower() in keys}
    return make_settings(**(_read_config(config) if config else {}) | variables | given)


def make_settings(**values: Any) -> Settings:
    """Settings from these values alone, written as a user would write them."""
    try:
        settings = Settings(**values)
    except ValidationError as error:
        # The last complaint about a union such as `never|DURATION` is the one that helps.
        raise InputError(_complaint(error.errors(include_input=False)[-1])) from None
    settings._written = values
    return settings


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the config file {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in table.items()}


def _complaint(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return message
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        near = get_close_matches(name, Settings.model_fields, n=1)
        return f"there is no option {name!r}" + (f"; did you mean {near[0]!r}?" if near else "")
    return f"{flag(str(error['loc'][0]))}: {message[0].lower()}{message[1:]}"
