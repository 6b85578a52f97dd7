"""Named objects in a folder or an S3 bucket, each written whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from filelock import FileLock

from foreshock.errors import ForeshockError, InputError

_UNFINISHED, _TRIES = ".unfinished", 25


class Store:
    """Names are relative paths that Foreshock makes up; users' text never becomes one."""

    def __init__(self, place: str | Path) -> None:
        self.place = str(place)
        self._local = "://" not in self.place
        if self._local:
            self._files, self._root = fsspec.filesystem("file"), Path(place).absolute().as_posix()
        elif not self.place.startswith("s3://"):
            raise InputError(f"{place} is neither a folder nor an s3:// address")
        else:
            try:
                # Other processes write here too, so listings must never come from a cache.
                self._files, self._root = fsspec.url_to_fs(self.place, use_listings_cache=False)
            except ImportError:
                raise InputError("an s3:// store needs the extra foreshock[s3]") from None

    def describe(self, name: str) -> str:
        return f"{self.place.rstrip('/')}/{name}".rstrip("/")

    def is_file(self, name: str) -> bool:
        return bool(self._files.isfile(self._path(name)))

    def read(self, name: str) -> bytes:
        data: bytes = self._files.cat_file(self._path(name))
        return data

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            raise ForeshockError(f"{self.describe(name)} is damaged: it is not JSON") from None

    def write(self, name: str, *pieces: bytes | memoryview) -> None:
        with writing_to(self.describe(name)):
            if self._local:
                with self._draft(name, *pieces) as draft:
                    draft.replace(self._path(name))
            else:
                self._files.pipe_file(self._path(name), b"".join(pieces))

    def create(self, name: str, data: bytes) -> bool:
        """Write only if the name is free, and say whether it was. Of two that race, one wins."""
        with writing_to(self.describe(name)), suppress(FileExistsError):
            if self._local:
                with self._draft(name, data) as draft:
                    _place_once(draft, Path(self._path(name)))
            else:
                self._put_once(name, data)
            return True
        return False

    def list(self, folder: str) -> list[str]:
        """The sorted names directly in a folder, without the folder's own."""
        try:
            paths = {path.rstrip("/") for path in self._files.ls(self._path(folder), detail=False)}
        except FileNotFoundError:
            return []
        # Consoles and sync tools mark a folder on S3 with an empty object of its name.
        paths -= set() if self._local else {self._path(folder)}
        return sorted(path.rpartition("/")[2] for path in paths if not path.endswith(_UNFINISHED))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def remove_drafts(self, folder: str) -> None:
        """Remove what killed writers left. A write that is under way there fails with `FileNotFoundError`."""
        for draft in Path(self._path(folder)).glob(f".*{_UNFINISHED}") if self._local else ():
            draft.unlink(missing_ok=True)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _put_once(self, name: str, data: bytes) -> None:
        for tries_left in reversed(range(_TRIES)):
            try:
                self._files.pipe_file(self._path(name), data, mode="create")
                return
            except OSError as error:
                code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
                if code == "PreconditionFailed":
                    raise FileExistsError from None
                # Another write to this name is under way, and may yet fail.
                if code != "ConditionalRequestConflict" or not tries_left:
                    raise
                time.sleep(0.2)

    @contextmanager
    def _draft(self, name: str, *pieces: bytes | memoryview) -> Iterator[Path]:
        """A hidden file beside the name. Whatever becomes of it is on the disk afterwards."""
        draft = Path(self._path(name)).with_name(f".{uuid.uuid4().hex}{_UNFINISHED}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()
        with suppress(OSError):  # Not every file system can sync a folder.
            folder = os.open(draft.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise ForeshockError(f"cannot write {place}: {error.strerror or error}") from None


def _place_once(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # Many network volumes have no hard links.
        with FileLock(path.with_name(f"lock{_UNFINISHED}")):
            if path.exists():
                raise FileExistsError from None
            draft.replace(path)
