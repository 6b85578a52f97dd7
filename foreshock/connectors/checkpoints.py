"""Checkpoints: a tree of JSON values, arrays and tables, as one object in the store."""

import io
import json
import logging
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import crc32c
import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.declared import Rows, Tree
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.store import Store
from foreshock.migrations import FORMAT, Kind, upgrade

_MAGIC = b"foreshock checkpoint"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
"""The magic, the format, and the CRC-32C of the safetensors document that follows."""
_INDEX_SIZE = struct.Struct("<Q")
_PIECE_BYTES = 2**22
KEPT = 3

logger = logging.getLogger(__name__)


class Checkpoints:
    """The latest few checkpoints of one owner, named by a position that only grows. Only the owner makes one."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._folder = store, f"checkpoints/{owner}/"
        store.remove_drafts(self._folder)

    def save(self, position: int, tree: Tree) -> None:
        # If a worker that has taken over removed the draft, this checkpoint is not needed.
        with suppress(FileNotFoundError):
            self._store.write_pieces(f"{self._folder}{position:020}", _pieces(tree))
        for name in self._store.list(self._folder)[:-KEPT]:
            self._store.remove(self._folder + name)

    def load(self) -> Tree | None:
        """The newest that is whole, or None if none was ever saved."""
        names = self._store.list(self._folder)
        for name in reversed(names):
            where = self._store.describe(self._folder + name)
            try:
                tree = decode("checkpoint", self._store.read(self._folder + name), where)
            except FileNotFoundError:
                return self.load()
            if tree is not None:
                return tree
            logger.warning("The checkpoint %s is damaged; trying the one before it.", where)
        if names:
            raise ForeshockError(
                f"every checkpoint in {self._store.describe(self._folder)} is damaged; "
                "restore that folder from a backup, or remove it to start from the beginning"
            )
        return None


def encode(tree: Tree) -> bytes:
    return b"".join(_pieces(tree))


def _pieces(tree: Tree) -> Iterator[bytes | memoryview]:
    arrays: dict[str, NDArray[Any] | Rows] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        if isinstance(value, pl.DataFrame):
            arrays[name] = np.frombuffer(value.write_ipc(None, compression="lz4").getvalue(), np.uint8)
            return {"$table": name}
        if isinstance(value, np.ndarray | Rows):
            arrays[name] = value
            return {"$array": name}
        raise TypeError(f"a checkpoint cannot hold {type(value)}")

    arrays["tree"], checksum = np.frombuffer(json.dumps(tree, default=set_aside).encode(), np.uint8), 0
    for piece in _as_safetensors(arrays):
        checksum = crc32c.crc32c(piece, checksum)
    yield _HEADER.pack(_MAGIC, FORMAT, checksum)
    yield from _as_safetensors(arrays)


def _as_safetensors(arrays: dict[str, NDArray[Any] | Rows]) -> Iterator[bytes | memoryview]:
    """The index, and then the arrays in pieces. The library's writer makes two copies, and these can be gigabytes."""
    index, start = {}, 0
    for name, array in arrays.items():
        kind = "BOOL" if array.dtype == np.bool_ else f"{array.dtype.kind.upper()}{8 * array.dtype.itemsize}"
        size = array.dtype.itemsize * math.prod(array.shape)
        index[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (start, start := start + size)}
    text = json.dumps(index).encode()
    yield _INDEX_SIZE.pack(len(text)) + text
    for array in arrays.values():
        rows = array if isinstance(array, Rows) else np.atleast_1d(array)
        step = 1 + _PIECE_BYTES // max(rows.dtype.itemsize * math.prod(rows.shape[1:]), 1)
        for first in range(0, rows.shape[0], step):
            yield np.ascontiguousarray(rows[first : first + step]).reshape(-1).view(np.uint8).data


def _array_in(body: memoryview, start: int, entry: dict[str, Any]) -> NDArray[Any]:
    """A copy of one array of a safetensors document. The library's reader would first need a copy of all of it."""
    (first, end), kind = entry["data_offsets"], entry["dtype"]
    dtype = np.dtype(np.bool_ if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}")
    return np.frombuffer(body[start + first : start + end], dtype).reshape(entry["shape"]).copy()


def decode(kind: Kind, data: bytes, where: str) -> Tree | None:
    """None if the bytes are damaged."""
    if len(data) < _HEADER.size:
        return None
    (magic, written_as, checksum), body = _HEADER.unpack_from(data), memoryview(data)[_HEADER.size :]
    if magic != _MAGIC or checksum != crc32c.crc32c(body):
        return None
    start = _INDEX_SIZE.size + _INDEX_SIZE.unpack_from(body)[0]
    index = json.loads(bytes(body[_INDEX_SIZE.size : start]))
    arrays = {name: _array_in(body, start, entry) for name, entry in index.items()}

    def put_back(value: dict[str, Any]) -> object:
        if value.keys() == {"$table"}:
            return pl.read_ipc(io.BytesIO(arrays[value["$table"]].tobytes()))
        return arrays[value["$array"]] if value.keys() == {"$array"} else value

    return upgrade(kind, json.loads(arrays["tree"].tobytes(), object_hook=put_back), written_as, where)
