"""Stable hashes. Shards, the order of ties, record ids and checkpoints depend on them, so they never change."""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foreshock.basics.compiled import Floats, Hashes, Ints, compiled, step

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_FEW = 500
"""Python joins so many texts in the time that polars takes to start."""


def hash_texts(texts: pl.Series) -> Hashes:
    if len(texts) <= _FEW:
        encoded = [text.encode() for text in texts.to_list()]
        return _hash_slices(np.frombuffer(b"".join(encoded), np.uint8), np.array([*map(len, encoded)], np.int64))
    joined = np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8)
    return _hash_slices(joined, texts.str.len_bytes().to_numpy().astype(np.int64))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def places_in(known: Hashes, keys: Hashes) -> Ints:
    """Where each is among the sorted `known`, or -1."""
    if len(known) == 0:
        return np.full(len(keys), -1)
    places = np.minimum(known.searchsorted(keys), len(known) - 1)
    return np.where(known[places] == keys, places, -1)


def shards_of(keys: Hashes, shards: int) -> Hashes:
    """The high half picks the shard, since the low half picks a bucket within it."""
    return (keys >> np.uint64(32)) % np.uint64(shards)


@compiled
def number_hashes(hashes: Hashes) -> tuple[Ints, Ints]:
    """Number the distinct ones as they first come: each one's number, and where each number first came."""
    size = 2
    while size < 2 * len(hashes):
        size *= 2
    slots, numbers, firsts = np.full(size, -1, np.int32), np.empty(len(hashes), np.int64), np.empty(size, np.int64)
    count = 0
    for index in range(len(hashes)):
        slot = np.int64(hashes[index] & np.uint64(size - 1))
        while slots[slot] >= 0 and hashes[firsts[slots[slot]]] != hashes[index]:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, index
            count += 1
        numbers[index] = slots[slot]
    return numbers, firsts[:count]


def record_ids(subjects: pl.Series, keys: Hashes, times: Ints) -> pl.Series:
    """128-bit ids from what records are about. `subjects` has one text for each record, or one for all."""
    salts = np.broadcast_to(hash_texts(subjects), keys.shape)
    digits = _id_digits(keys ^ salts, np.ascontiguousarray(times).view(np.uint64))
    return pl.Series("id", digits.view("S32").ravel()).cast(pl.String)


def uniforms(seed: int, keys: Hashes, times: Ints, counters: Ints) -> Floats:
    """Random numbers in [0, 1) that are a function of these alone, whatever is drawn beside them."""
    return _uniforms(np.uint64(seed % 2**64), keys, times.astype(np.uint64), counters.astype(np.uint64))


@step
def _mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser, a bijection."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@compiled
def _hash_slices(joined: NDArray[np.uint8], lengths: Ints) -> Hashes:
    """FNV-1a of each text's UTF-8, mixed."""
    hashes = np.empty(len(lengths), np.uint64)
    start = 0
    for index in range(len(lengths)):
        value = np.uint64(0xCBF29CE484222325)
        for position in range(start, start + lengths[index]):
            value = (value ^ np.uint64(joined[position])) * np.uint64(0x100000001B3)
        hashes[index] = _mix(value)
        start += lengths[index]
    return hashes


@compiled
def _uniforms(seed: np.uint64, keys: Hashes, times: Hashes, counters: Hashes) -> Floats:
    draws = np.empty(len(keys))
    for index in range(len(keys)):
        bits = _mix(_mix(_mix(keys[index] ^ seed) ^ times[index]) ^ counters[index])
        draws[index] = (bits >> np.uint64(20)) / 2.0**44
    return draws


@compiled
def _id_digits(subjects: Hashes, times: Hashes) -> NDArray[np.uint8]:
    digits = np.empty((len(times), 32), np.uint8)
    for index in range(len(times)):
        high = _mix(subjects[index] ^ _mix(times[index]))
        low = _mix(times[index] ^ _mix(high))
        for place in range(16):
            shift = np.uint64(60 - 4 * place)
            digits[index, place] = _HEX[(high >> shift) & np.uint64(15)]
            digits[index, 16 + place] = _HEX[(low >> shift) & np.uint64(15)]
    return digits
