"""Finds the columns that the options name."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from foreshock.errors import InputError
from foreshock.settings.reading import Layout

_MOST_LISTED = 60


@dataclass(frozen=True)
class ChosenColumns:
    """The columns that make each part of an event. Without any, there is one key, or the label is its prefix."""

    key: tuple[str, ...]
    label: tuple[str, ...]
    time: tuple[str, ...]

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(self.key + self.label + self.time))

    @property
    def description(self) -> str:
        key = f"key {_joined(self.key)}" if self.key else "one key for all"
        label = f"label {_joined(self.label)}" if self.label else "one label for all"
        return f"{key}, {label}, time {_joined(self.time)}"


def named_columns(layout: Layout) -> ChosenColumns:
    """The columns as the options spell them. An empty name asks for no column."""
    key, label, time = layout.key or ("key",), layout.label or ("label",), layout.time or ("time",)
    named = ChosenColumns(*(tuple(filter(None, names)) for names in (key, label, time)))
    if not named.time:
        raise InputError("--time must name a column")
    if not named.label and not layout.label_prefix:
        raise InputError("--label must name a column, unless the config gives a label_prefix")
    return named


def has_columns(found: Sequence[str], layout: Layout) -> bool:
    named = named_columns(layout)
    return set(map(_folded, named.label + named.time + (named.key if layout.key else ()))) <= set(map(_folded, found))


def choose_columns(found: Sequence[str], layout: Layout) -> ChosenColumns:
    """The columns as the source spells them."""
    named = named_columns(layout)
    key = named.key if layout.key or _matches("key", found) else ()
    parts = {"--key": key, "--label": named.label, "--time": named.time}
    missing = [(flag, name) for flag, names in parts.items() for name in names if not _matches(name, found)]
    if missing:
        names = " or ".join(repr(name) for _, name in missing)
        flags = " and ".join(dict.fromkeys(flag for flag, _ in missing))
        raise InputError(
            f"there is no column {names}; choose with {flags}. The columns are: {listed(found)}. "
            "`foreshock inspect` suggests which to use"
        )
    return ChosenColumns(*(tuple(_only_match(name, found, flag) for name in names) for flag, names in parts.items()))


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:80]) for name in names if name]
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {len(shown) - _MOST_LISTED} more" * (len(shown) > _MOST_LISTED))


def _only_match(name: str, found: Sequence[str], flag: str) -> str:
    first, *others = _matches(name, found)
    if others:
        raise InputError(f"several columns match {name!r}: {listed([first, *others])}; rename one, or set {flag}")
    return first


def _matches(name: str, found: Sequence[str]) -> list[str]:
    return [c for c in found if c == name] or [c for c in found if _folded(c) == _folded(name)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _joined(names: Sequence[str]) -> str:
    return " + ".join(map(repr, names))
