"""Where a fitted model is kept: a folder of its own, or one in a store."""

import re
from pathlib import Path

from foreshock.basics.errors import InputError
from foreshock.connectors.store import Store
from foreshock.streams.engine.fitted import DESCRIPTION, WEIGHTS, Fitted


def write_model(fitted: Fitted, store: Store, folder: str = "") -> None:
    """The description goes last, so a folder that has one is whole."""
    for name, data in fitted.files.items():
        store.write(folder + name, data)


def read_model(store: Store, folder: str = "") -> Fitted:
    where = store.describe(folder)
    try:
        files = {name: store.read(folder + name) for name in (WEIGHTS, DESCRIPTION)}
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{where} is not a saved model: it lacks {DESCRIPTION} or {WEIGHTS}") from None
    return Fitted.from_files(files, where)


def load_model(place: str | Path) -> Fitted:
    """A saved model; or of a store, such as a run's folder, the one that serves."""
    store = Store(place)
    if store.is_file(DESCRIPTION) or not (changes := store.list("serving")):
        return read_model(store)
    return read_model(store, folder_of(store.read_json(f"serving/{changes[-1]}")["version"]))


def folder_of(version: str) -> str:
    """In a store."""
    if not re.fullmatch(r"[0-9a-f]+", version):
        raise InputError(f"{version!r} is not a model version")
    return f"models/{version}/"


def save_model(fitted: Fitted, place: str | Path) -> None:
    write_model(fitted, check_model_folder(place))


def check_model_folder(place: str | Path) -> Store:
    """A model may replace a model, but nothing else."""
    store = Store(place)
    if store.is_file("") or (store.list("") and not store.is_file(WEIGHTS)):
        raise InputError(f"{place} exists and is not a saved model; choose a new folder")
    return store
