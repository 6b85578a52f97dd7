"""Keyword arguments are the command line's options, with underscores."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Self

import numpy as np

from foreshock.basics.errors import InputError
from foreshock.connectors.reading.in_memory import as_polars, is_frame
from foreshock.settings import OPTIONS, Settings, make_settings
from foreshock.settings.options import Topic

Options = dict[str, object]
_TABLES = "key_table", "topology", "incidents"


def keywords_of(user: str) -> list[str]:
    """Without those of reading, where they serve only to make events of a frame or a path."""
    takes_events = user not in ("read_events", "Monitor")
    elsewhere = (Topic.COMMAND, Topic.READING) if takes_events else ()
    return [option.key for option in OPTIONS if option.is_for(user) and option.topic not in elsewhere]


def split_reading(options: Mapping[str, object]) -> tuple[Options, Options]:
    """Those of `read_events`, and the rest."""
    reading = {name: options[name] for name in keywords_of("read_events") if name in options}
    return reading, {name: value for name, value in options.items() if name not in reading}


def settings_from(options: Mapping[str, object], user: str, base: Settings | None = None) -> Settings:
    """An option that would have no effect here is refused, rather than ignored."""
    names = keywords_of(user)
    if unknown := [name for name in options if name not in names]:
        raise InputError(f"there is no option {unknown[0]!r} here; the options are {', '.join(names)}")
    values = {name: _as_written(value) for name, value in options.items()}
    values |= {name: _TableFile.of(name, values[name]) for name in _TABLES if is_frame(values.get(name))}
    return base.changed(**values) if base else make_settings(**values)


def _as_written(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    if isinstance(value, timedelta | np.timedelta64):
        return f"{np.timedelta64(value) // np.timedelta64(1, 'us')}us"
    return str(value) if isinstance(value, tzinfo) else value


class _TableFile(str):
    """The path of a copy of a frame. The file lasts as long as the settings that hold it."""

    @classmethod
    def of(cls, option: str, frame: object) -> Self:
        path = cls(Path(folder := tempfile.mkdtemp(prefix="foreshock-"), f"{option}.parquet"))
        weakref.finalize(path, shutil.rmtree, folder, ignore_errors=True)
        as_polars(frame).write_parquet(path)
        return path
