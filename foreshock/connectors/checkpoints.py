"""Checkpoints: a tree of JSON values, arrays and tables, as one object in the store."""

import io
import json
import logging
import struct
from contextlib import suppress
from typing import Any

import crc32c
import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.declared import Tree
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.store import Store
from foreshock.migrations import FORMAT, Kind, upgrade

_MAGIC = b"foreshock checkpoint"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sII")
"""The magic, the format, and the CRC-32C of the safetensors document that follows."""
_INDEX_SIZE = struct.Struct("<Q")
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
            self._store.write(f"{self._folder}{position:020}", *_pieces(tree))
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


def _pieces(tree: Tree) -> list[bytes | memoryview]:
    arrays: dict[str, NDArray[Any]] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        if isinstance(value, pl.DataFrame):
            arrays[name] = np.frombuffer(value.write_ipc(None, compression="lz4").getvalue(), np.uint8)
            return {"$table": name}
        if isinstance(value, np.ndarray):
            arrays[name] = np.asarray(value, order="C")
            return {"$array": name}
        raise TypeError(f"a checkpoint cannot hold {type(value)}")

    outline = json.dumps(tree, default=set_aside).encode()
    body, checksum = _as_safetensors(arrays | {"tree": np.frombuffer(outline, np.uint8)}), 0
    for piece in body:
        checksum = crc32c.crc32c(piece, checksum)
    return [_HEADER.pack(_MAGIC, FORMAT, checksum), *body]


def _as_safetensors(arrays: dict[str, NDArray[Any]]) -> list[bytes | memoryview]:
    """Views of the arrays, after their index. The library's writer makes two copies, and these can be gigabytes."""
    index, start = {}, 0
    for name, array in arrays.items():
        kind = "BOOL" if array.dtype == np.bool_ else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        index[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (start, start := start + array.nbytes)}
    text = json.dumps(index).encode()
    return [_INDEX_SIZE.pack(len(text)), text, *(array.reshape(-1).view(np.uint8).data for array in arrays.values())]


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
