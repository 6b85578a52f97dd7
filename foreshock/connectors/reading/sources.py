"""Finds the files that sources name, and opens each as the kind of table that it holds."""

import bz2
import glob
import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any

import polars as pl
from crc32c import crc32c

from foreshock.basics.errors import InputError
from foreshock.basics.text import matches
from foreshock.connectors.reading.formats.delimited import recognise_delimited
from foreshock.connectors.reading.formats.documents import avro_file, is_document, json_document, xes_file
from foreshock.connectors.reading.formats.frames import parquet_table
from foreshock.connectors.reading.formats.json_objects import recognise_json
from foreshock.connectors.reading.formats.lines import LineFormat, TextTable
from foreshock.connectors.reading.formats.partitions import with_folder_columns
from foreshock.connectors.reading.formats.text_logs import text_log
from foreshock.connectors.reading.rows import Table
from foreshock.settings.reading import Layout

_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh.1AY": bz2.open, b"\xfd7zXZ": lzma.open}
_PARQUET, _AVRO = b"PAR1", b"Obj\x01"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PIECE = 2**20
_DAMAGE = (
    *(EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pl.exceptions.ComputeError, pl.exceptions.PanicException),
)


class Source:
    """One file, which can be read several times and holds nothing open in between."""

    def __init__(self, name: str, cleanup: ExitStack, archive: "Source | None" = None) -> None:
        self.name, self._cleanup, self._archive = name, cleanup, archive
        self._copy: IO[bytes] | None = None
        self._reading: IO[bytes] | None = None
        with blaming(name):
            if name == "-":
                self._copy = self._copied(sys.stdin.buffer)
            elif not (archive or Path(name).is_file()):
                with Path(name).open("rb") as pipe:
                    self._copy = self._copied(pipe)
            with self._stored() as file:
                self._start, self._size = file.read(16), file.seek(0, os.SEEK_END)
        self._unpack = unpacker(self._start)

    def members(self, wanted: str = "*") -> list["Source"]:
        """The files in a zip, or else itself. A workbook is a zip too, but is one file."""
        if not self._start.startswith(_WORKBOOKS[0]):
            return [self]
        with blaming(self.name), self._stored() as file, zipfile.ZipFile(file) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & set(names):
                return [self]
            if not (names := sorted(n for n in names if matches(n, wanted) and not _is_bookkeeping(PurePath(n)))):
                raise InputError("this zip holds no such file")
        return [Source(f"{self.name}/{name}", self._cleanup, self) for name in names]

    @property
    def modified(self) -> datetime:
        path = Path((self._archive or self).name)
        return datetime.fromtimestamp(path.stat().st_mtime) if path.is_file() else datetime.now()

    def table(self, layout: Layout) -> Table:
        return with_folder_columns(self._table(layout), self.name)

    def start(self, encoding: str) -> str:
        """Enough of it to tell what kind of text it is. Nothing, if it is no text."""
        with self._unpacked() as stream:
            return "" if is_binary(start := stream.read(_PIECE)) else start.decode(encoding, "ignore")

    def _table(self, layout: Layout) -> Table:
        """By content, since names mislead and standard input has none."""
        text = "" if layout.is_text_log else self.start(layout.encoding)
        with self._unpacked() as stream:
            start = stream.read(4)
            stream.seek(0)
            if start == _PARQUET:
                is_plain = not (self._unpack or self._copy or self._archive)
                return parquet_table(Path(self.name) if is_plain else self._copied(stream))
            if start in _WORKBOOKS:
                from foreshock.connectors.reading.formats.workbooks import open_sheet

                return open_sheet(stream, layout)
            if start == _AVRO:
                return avro_file(self._unpacked)
            if re.match(r"(?s)[\s\ufeff]*(?:<[?!].{0,5000})?<log[\s>]", text):
                return xes_file(stream)
            if is_document(text):
                return json_document(stream, layout.encoding)
        return TextTable(self._unpacked, layout.encoding, lambda text: recognise_lines(text, self.name, layout))

    def share_read(self) -> float | None:
        """As far as it is known: only text is read from front to back."""
        return None if self._reading is None or self._reading.closed else self._reading.tell() / max(self._size, 1)

    def digest(self) -> bytes:
        """Tells changed content from the same. A checksum of each piece is far faster than hashing it all."""
        digest = hashlib.sha256()
        with self._stored() as file:
            while piece := file.read(_PIECE):
                digest.update(f"{len(piece)}:{crc32c(piece)};".encode())
        return digest.digest()

    @contextmanager
    def _stored(self) -> Iterator[IO[bytes]]:
        if self._archive:
            with self._archive._stored() as file, zipfile.ZipFile(file) as archive:
                try:
                    member = archive.open(self.name.removeprefix(f"{self._archive.name}/"))
                except RuntimeError:
                    raise InputError("it is locked, or packed by a rare method; unpack it first") from None
                with member:
                    yield member
        else:
            with Path(self.name).open("rb") if self._copy is None else io.BufferedReader(_Cursor(self._copy)) as file:
                yield file

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with self._stored() as file, self._unpack(file) if self._unpack else file as stream:
            outer, self._reading = self._reading, file
            try:
                yield stream
            finally:
                self._reading = outer

    def _copied(self, stream: IO[bytes]) -> IO[bytes]:
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        return copy


class _Cursor(io.RawIOBase):
    """A place of its own in a file that has no name to open again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._place = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._place)
        self._place = self._file.seek(offset, whence)
        return self._place

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._place)
        piece = self._file.read(len(buffer))
        buffer[: len(piece)] = piece
        self._place += len(piece)
        return len(piece)


@contextmanager
def open_files(sources: Sequence[str]) -> Iterator[list[Source]]:
    with ExitStack() as cleanup:
        yield [file for name, wanted in _find_files(sources) for file in Source(name, cleanup).members(wanted)]


def _find_files(sources: Sequence[str]) -> list[tuple[str, str]]:
    """Each file once, in the order given, with a glob for its members. A name that exists is never taken as a glob."""
    found: dict[tuple[str, str], str] = {}
    for source in sources:
        with blaming(source):
            if archive := next(filter(Path.is_file, Path(source).parents), None):
                found.setdefault((os.path.realpath(archive), str(Path(source).relative_to(archive))), str(archive))
                continue
            names = [source] if source == "-" or Path(source).exists() else sorted(glob.glob(source, recursive=True))  # noqa: PTH207
            if not names:
                raise InputError("there is no such file")
            for file in chain.from_iterable(map(_files_in, names)):
                found.setdefault((os.path.realpath(file), "*"), file)
    if not found:
        raise InputError("name a file to read")
    return [(name, wanted) for (_, wanted), name in found.items()]


def recognise_lines(text: str, name: str, layout: Layout) -> LineFormat:
    if layout.is_text_log:
        return text_log(layout, text)
    named_json = {".jsonl", ".ndjson", ".json"} & {suffix.lower() for suffix in Path(name).suffixes[-2:]}
    if named_json or re.match(r'\s*\{\s*"', text):
        return recognise_json(text)
    return recognise_delimited(text, layout)


def unpacker(start: bytes) -> Callable[..., Any] | None:
    """What opens a compressed file that begins with these bytes."""
    return next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), None)


def is_binary(start: bytes) -> bool:
    return start.startswith((_PARQUET, _AVRO, *_WORKBOOKS)) or bool(unpacker(start))


def shown(name: str) -> str:
    return "standard input" if name == "-" else name


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes an `InputError` that names it."""
    try:
        yield
    except InputError as error:
        error.args = (f"{shown(name)}: {error}",)
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{shown(name)}: the file is damaged or cut short: {str(error).partition(chr(10))[0]}"
        ) from None
    except OSError as error:
        raise InputError(f"{shown(name)}: cannot read it: {error.strerror or error}") from None


def _files_in(name: str) -> list[str]:
    if name == "-" or not Path(name).is_dir():
        return [name]
    inside = (path.relative_to(name) for path in Path(name).rglob("*.parquet") if path.is_file())
    files = [str(name / path) for path in inside if not _is_bookkeeping(path)]
    if not files:
        raise InputError(f"this folder holds no Parquet files; for others write a glob, like '{Path(name, '*.csv')}'")
    return sorted(files)


def _is_bookkeeping(path: PurePath) -> bool:
    """Spark and macOS leave files under names like _temporary, .part.crc and __MACOSX."""
    return any(part.startswith((".", "_")) for part in path.parts)
