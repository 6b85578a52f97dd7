"""Types of value that several options share."""

import re
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator

from foreshock.basics.durations import parse_duration


def _duration(value: object) -> int:
    return parse_duration(str(value))


def _positive_duration(value: object) -> int:
    if (nanoseconds := _duration(value)) == 0:
        raise ValueError("it must be longer than zero")
    return nanoseconds


def _several(value: object) -> object:
    return [value] if isinstance(value, str) else () if value is None else value


def _listen_address(value: object) -> tuple[str, int]:
    host, _, port = str(value).rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError(f"{value!r} is neither a port nor HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def _web_address(text: str) -> str:
    if not (re.fullmatch(r"https?://\S+", text) and text.isprintable()):
        raise ValueError("write an address that begins with https:// or http://, and has no spaces")
    return text


_Item = TypeVar("_Item")

Duration = Annotated[int, BeforeValidator(_duration)]
"""Written with a unit, held as nanoseconds."""
PositiveDuration = Annotated[int, BeforeValidator(_positive_duration)]
Repeatable = Annotated[tuple[_Item, ...], BeforeValidator(_several)]
"""A flag that can be given several times; a list or a single value in the config."""
WebAddress = Annotated[str, AfterValidator(_web_address)]
"""For people to click."""
ListenAddress = Annotated[tuple[str, int], BeforeValidator(_listen_address)]
"""Written `[HOST:]PORT`. Without a host it is loopback."""
