"""What the stored formats have in common."""

import json

from foreshock.errors import ForeshockError


def as_json(value: object, indent: int | None = 1) -> bytes:
    return json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n"


def refuse_newer(what: str, written_as: int, known: int, error: type[ForeshockError] = ForeshockError) -> None:
    if written_as > known:
        raise error(f"{what} has format {written_as}, newer than {known}; upgrade Foreshock")
