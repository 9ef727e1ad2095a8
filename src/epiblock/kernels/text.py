"""Columns of short strings: `buffer[starts[k]:ends[k]]` is the k-th."""

import numpy as np
from numpy.typing import NDArray

from epiblock.runtime.jit import inline, kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]


@kernel
def place(
    buffer: Bytes, starts: Offsets, ends: Offsets, terminator: int, cursors: Offsets, out: Bytes
) -> None:
    """Copy each string and a terminator to `out` at its own cursor, and advance the cursor."""
    for k in range(starts.size):
        cursor = cursors[k]
        for at in range(starts[k], ends[k]):
            out[np.uint64(cursor)] = buffer[np.uint64(at)]
            cursor += 1
        out[cursor] = terminator
        cursors[k] = cursor + 1


@inline
def _hash(buffer: Bytes, start: int, end: int) -> np.uint64:
    value = np.uint64(0xCBF29CE484222325)  # FNV-1a.
    for at in range(start, end):
        value = (value ^ buffer[np.uint64(at)]) * np.uint64(0x100000001B3)
    return value ^ (value >> np.uint64(29))


@inline
def same_bytes(left: Bytes, start: int, end: int, right: Bytes, other: int, other_end: int) -> bool:
    if end - start != other_end - other:
        return False
    while start < end and left[np.uint64(start)] == right[np.uint64(other)]:
        start += 1
        other += 1
    return start == end


@kernel
def hash_strings(buffer: Bytes, starts: Offsets, ends: Offsets, out: NDArray[np.uint64]) -> None:
    for k in range(starts.size):
        out[k] = _hash(buffer, starts[k], ends[k])


@kernel
def find_strings(
    keys: Bytes,
    key_starts: Offsets,
    key_ends: Offsets,
    buffer: Bytes,
    starts: Offsets,
    ends: Offsets,
    slots: NDArray[np.int32],
    out: Offsets,
) -> None:
    """For each string, write the index of the first equal key, or -1.

    `slots` is the hash table: all -1, and a power of two larger than the number of keys.
    """
    for k in range(key_starts.size):
        slot = _probe(keys, key_starts, key_ends, slots, keys, key_starts[k], key_ends[k])
        if slots[slot] < 0:
            slots[slot] = k
    for k in range(starts.size):
        out[k] = slots[_probe(keys, key_starts, key_ends, slots, buffer, starts[k], ends[k])]


@inline
def _probe(
    keys: Bytes,
    key_starts: Offsets,
    key_ends: Offsets,
    slots: NDArray[np.int32],
    buffer: Bytes,
    start: int,
    end: int,
) -> int:
    """The slot that holds the string, or else the empty one where it belongs."""
    mask = slots.size - 1
    slot = int(np.int64(_hash(buffer, start, end))) & mask
    while slots[slot] >= 0:
        key = slots[slot]
        if same_bytes(buffer, start, end, keys, key_starts[key], key_ends[key]):
            break
        slot = (slot + 1) & mask
    return slot
