"""Keeps users' text as text, wherever it is shown or matched."""

import json
from fnmatch import fnmatchcase

LONGEST_MESSAGE = 160
"""Characters in an alert's sentence, unless the user's own names make it longer."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def matches(name: str, *globs: str) -> bool:
    """A name such as `error[1]` also matches itself, though as a glob it would not."""
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def printable(text: str) -> str:
    """For a terminal: control characters are spelled out, so that they cannot steer it."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_cell(text: str) -> str:
    """For CSV that people open: a leading apostrophe stops a spreadsheet from running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def amount(value: float) -> str:
    """Two significant figures, or a whole number; never an exponent."""
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:.2g}" if value >= 0.001 else "under 0.001"


def one_in(chance: float) -> str:
    return f"{float(f'{1 / chance:.2g}'):,.0f}"


def percent(chance: float) -> str:
    """A chance for people. It never rounds to certainty."""
    if not 0.001 <= chance <= 0.99:
        return "under 0.1%" if chance < 0.001 else "over 99%"
    return f"{chance:.0%}" if chance >= 0.0995 else f"{chance:.1%}"


def in_sentence(name: str) -> str:
    """A key or label, in quotes where it would otherwise read as a number or as several words."""
    return name if name[:1].isalpha() and " " not in name else f"'{name}'"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_json(value: object, indent: int | None = 1) -> bytes:
    return json.dumps(value, indent=indent, allow_nan=False).encode() + b"\n"
