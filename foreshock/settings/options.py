"""How an option is declared. Its flag, config key, variable, keyword and row in the manual all follow from that."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

Users = tuple[str, ...]
"""What takes an option: commands such as `run` or `mute add` (`mute` means all of its own), `Monitor`, `read_events`.

The Python functions that are named like a command take that command's options.
"""

STREAMS: Users = "run", "worker"
READERS: Users = "inspect", "convert", "run", "fit", "evaluate", "backtest", "discover", "produce", "read_events"


class Topic(StrEnum):
    """The panels of the help and the sections of the reference, in their order."""

    COMMAND = "Input and output"
    KAFKA = "Kafka topics"
    READING = "Reading the log"
    FLEET = "Describing the fleet"
    DISCOVERY = "Finding a graph"
    MODEL = "Learning a model"
    STREAM = "Running the stream"
    PAGING = "What deserves a page"
    RISK = "Failure risk"
    COUNTS = "Counts to come"
    RETRAINING = "Retraining"
    LIVE = "Live sources"
    DELIVERY = "Sending alerts"
    PAGE = "The live page"
    MUTES = "Mutes"
    CONNECTION = "Connecting to Kafka"


@dataclass(frozen=True)
class Use:
    """What the options of one group share."""

    topic: Topic
    users: Users = ()
    shapes_result: bool = True
    """Whether a run refuses to resume with another value."""


class Group(BaseModel):
    """Options that belong together. A group that declares any says what its `use` is."""

    # A validator is built on first use, since most groups are only ever bases of others.
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, coerce_numbers_to_str=True, defer_build=True
    )
    use: ClassVar[Use]


@dataclass(frozen=True)
class _Own:
    metavar: str | None
    also: Users
    only: Users | None
    shapes_result: bool | None


def option(
    default: Any,
    description: str,
    metavar: str | None = None,
    *,
    also: Users = (),
    only: Users | None = None,
    shapes_result: bool | None = None,
    **limits: Any,
) -> Any:
    """Declare an option, with its default written as a user would write it.

    `also` adds to the users of its group, and `only` replaces them. The metavar `CONFIG` means that it has no flag.
    """
    field = Field(default, description=description, **limits)
    field.metadata.append(_Own(metavar, also, only, shapes_result))
    return field


@dataclass(frozen=True)
class Option:
    """A declaration, with what its group and its type add."""

    name: str
    field: FieldInfo
    metavar: str | None
    topic: Topic
    users: Users
    shapes_result: bool

    @property
    def key(self) -> str:
        """As users write it."""
        return self.field.alias or self.name

    @property
    def has_flag(self) -> bool:
        return self.metavar != "CONFIG"

    @property
    def repeatable(self) -> bool:
        return get_origin(self.field.annotation) is tuple

    @property
    def shown_default(self) -> str:
        return str(self.field.default) if type(self.field.default) in (str, int, float) else ""

    def is_for(self, user: str) -> bool:
        return user in self.users or user.partition(" ")[0] in self.users


def declared_in(settings: type[Group]) -> list[Option]:
    """Every option of these groups, by topic."""
    groups = [group for group in settings.__mro__ if issubclass(group, Group)]
    options = []
    for name, field in settings.model_fields.items():
        use = next(group for group in reversed(groups) if name in group.model_fields).use
        own = next(item for item in field.metadata if isinstance(item, _Own))
        users = use.users + own.also if own.only is None else own.only
        shapes = "run" in users and (use.shapes_result if own.shapes_result is None else own.shapes_result)
        options.append(Option(name, field, own.metavar or _metavar(field.annotation), use.topic, users, shapes))
    return sorted(options, key=lambda option: list(Topic).index(option.topic))


def _metavar(annotation: Any) -> str | None:
    kinds = (annotation, *get_args(annotation))
    for kind in kinds:
        if get_origin(kind) is Literal:
            return "|".join(get_args(kind))
    return next((name for kind, name in [(int, "N"), (float, "NUMBER"), (Path, "PATH")] if kind in kinds), None)
