"""Named objects in a folder or an S3 bucket, each written whole or not at all."""

import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from filelock import FileLock

from foreshock.basics.errors import ForeshockError, InputError

_UNFINISHED, _TRIES = ".unfinished", 25
_ABSENT = FileNotFoundError, NotADirectoryError


class Store:
    """Names are relative paths that Foreshock makes up; users' text never becomes one.

    An object is absent only if the storage says so. Any other failure to read is an `OSError` that names it, and never
    a `ForeshockError`, which says that an object is there but damaged.
    """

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
        # fsspec's own `isfile` says no whatever went wrong.
        with suppress(*_ABSENT), _trying("read", self.describe(name)):
            return bool(self._files.info(self._path(name))["type"] == "file")
        return False

    def read(self, name: str) -> bytes:
        with _trying("read", self.describe(name)):
            data: bytes = self._files.cat_file(self._path(name))
        return data

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            raise ForeshockError(f"{self.describe(name)} is damaged: it is not JSON") from None

    def write(self, name: str, data: bytes | memoryview) -> None:
        self.write_pieces(name, [data])

    def write_pieces(self, name: str, pieces: Iterable[bytes | memoryview]) -> None:
        with writing_to(self.describe(name)):
            if self._local:
                with self._draft(name, pieces) as draft:
                    draft.replace(self._path(name))
            else:
                self._files.pipe_file(self._path(name), b"".join(pieces))

    def create(self, name: str, data: bytes) -> bool:
        """Write only if the name is free, and say whether it was. Of two that race, one wins."""
        with writing_to(self.describe(name)):
            if not self._local:
                return self._put_once(name, data)
            with self._draft(name, [data]) as draft:
                return _place_once(draft, Path(self._path(name)))

    def list(self, folder: str) -> list[str]:
        """The sorted names directly in a folder, without the folder's own."""
        try:
            with _trying("list", self.describe(folder), expected=(FileNotFoundError,)):
                paths = {path.rstrip("/") for path in self._files.ls(self._path(folder), detail=False)}
        except FileNotFoundError:
            return []
        # Consoles and sync tools mark a folder on S3 with an empty object of its name.
        paths -= set() if self._local else {self._path(folder)}
        return sorted(path.rpartition("/")[2] for path in paths if not path.endswith(_UNFINISHED))

    def remove(self, name: str) -> None:
        with suppress(*_ABSENT), _trying("remove", self.describe(name)):
            self._files.rm_file(self._path(name))

    def remove_folder(self, folder: str) -> None:
        with suppress(*_ABSENT), _trying("remove", self.describe(folder)):
            self._files.rm(self._path(folder), recursive=True)

    def remove_drafts(self, folder: str) -> None:
        """Remove what killed writers left. A write that is under way there fails with `FileNotFoundError`."""
        for draft in Path(self._path(folder)).glob(f".*{_UNFINISHED}") if self._local else ():
            draft.unlink(missing_ok=True)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _put_once(self, name: str, data: bytes, tries: int = _TRIES) -> bool:
        try:
            self._files.pipe_file(self._path(name), data, mode="create")
        except OSError as error:
            if isinstance(error, FileExistsError) or _s3_code(error) == "PreconditionFailed":
                return False
            # Another write to this name is under way, and may yet fail.
            if _s3_code(error) != "ConditionalRequestConflict" or tries == 1:
                raise
            time.sleep(0.2)
            return self._put_once(name, data, tries - 1)
        return True

    @contextmanager
    def _draft(self, name: str, pieces: Iterable[bytes | memoryview]) -> Iterator[Path]:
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


def writing_to(place: object) -> AbstractContextManager[None]:
    """A `FileNotFoundError` passes, since it may only mean that another writer has removed a draft."""
    return _trying("write", place, (FileNotFoundError,), ForeshockError)


@contextmanager
def _trying(
    verb: str, place: object, expected: tuple[type[OSError], ...] = _ABSENT, failure: type[Exception] = OSError
) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # s3fs reports a missing bucket as a missing object, and lets through errors of several libraries.
        absent = isinstance(error, expected) and _s3_code(error) != "NoSuchBucket"
        if absent or not (isinstance(error, OSError) or str(place).startswith("s3://")):
            raise
        raise failure(f"cannot {verb} {place}: {getattr(error, 'strerror', None) or error}") from None


def _s3_code(error: Exception) -> str | None:
    code: str | None = (getattr(error.__cause__, "response", None) or {}).get("Error", {}).get("Code")
    return code


def _place_once(draft: Path, path: Path) -> bool:
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # Many network volumes have no hard links.
        with FileLock(path.with_name(f"lock{_UNFINISHED}")):
            with suppress(FileNotFoundError):
                path.lstat()
                return False
            draft.replace(path)
    return True
