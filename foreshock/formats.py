"""What the stored formats have in common."""

import json

from foreshock.errors import ForeshockError


def as_json(value: object) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode() + b"\n"


def refuse_newer(what: str, written_as: int, known: int, error: type[ForeshockError] = ForeshockError) -> None:
    if written_as > known:
        raise error(f"{what} has format {written_as}, newer than {known}; upgrade Foreshock")
