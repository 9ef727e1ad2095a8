"""Products of packed genotypes with vectors: X'r and Xθ.

`planes` is as in `kernels/planes.py`, with a whole number of chunks of 512 samples. `fills[v]` is
the value of variant v's missing calls, or NaN if it has none.
"""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices, Words
from epiblock.kernels.simd import (
    Vector,
    convert,
    load,
    multiply_pairs,
    reinterpret,
    splat,
    store,
    sum_lanes,
    where,
)
from epiblock.runtime.jit import helper, inline, kernel

CHUNK = 512
DIGIT_BITS = 15
# A lane grows by at most 16 x 2 x 3 x 2^14 a chunk, so this many fit in an int32.
CHUNKS_PER_SUM = 1024
ROWS_PER_TILE = 16
WORDS_PER_TILE = 32

Floats = NDArray[np.float64]
Digits = NDArray[np.int16]


@kernel
def split_digits(values: Floats, unit: float, digits: Digits) -> None:
    """Round values of at most 2^29 units to two 16-bit digits, in the order `correlate` reads.

    Sample 16 x lane + bit of a chunk goes to [bit, digit, lane].
    """
    whole = np.empty(CHUNK, np.int32)
    half = 1 << DIGIT_BITS - 1
    for start in range(0, values.size, CHUNK):
        chunk, out = values[start : start + CHUNK], digits[2 * start : 2 * (start + CHUNK)]
        for k in range(CHUNK):
            whole[k] = np.int32(np.rint(chunk[k] * (1 / unit)))
        for bit in range(16):
            for lane in range(32):
                value = whole[16 * lane + bit]
                upper = (value + half) >> DIGIT_BITS
                out[64 * bit + lane] = upper
                out[64 * bit + 32 + lane] = value - (upper << DIGIT_BITS)


@inline
def _dot(row: Words, digits: Digits, only_missing: bool) -> int:
    """The sum of a variant's codes (3 if missing) times the values, or that over missing calls."""
    words, total = row.shape[1], 0
    for first in range(0, words, 8 * CHUNKS_PER_SUM):
        upper0 = lower0 = upper1 = lower1 = splat(np.int32(0), 16)
        for word in range(first, min(words, first + 8 * CHUNKS_PER_SUM), 8):
            low = reinterpret(load(row, word, 8), np.uint16)
            high = reinterpret(load(row, words + word, 8), np.uint16)
            if only_missing:
                low, high = low & high, high ^ high
            even = (low & 0x5555) | ((high << 1) & 0xAAAA)
            odd = ((low >> 1) & 0x5555) | (high & 0xAAAA)
            for field in range(8):
                at = 128 * (word + field)
                codes0, codes1 = (even >> 2 * field) & 3, (odd >> 2 * field) & 3
                upper0 += multiply_pairs(codes0, load(digits, at, 32))
                lower0 += multiply_pairs(codes0, load(digits, at + 32, 32))
                upper1 += multiply_pairs(codes1, load(digits, at + 64, 32))
                lower1 += multiply_pairs(codes1, load(digits, at + 96, 32))
        upper, lower = convert(upper0 + upper1, np.int64), convert(lower0 + lower1, np.int64)
        total += sum_lanes((upper << DIGIT_BITS) + lower)
    return total


@kernel
def correlate(
    planes: Words, fills: Floats, rows: Indices, digits: Digits, units: Floats, out: Floats
) -> None:
    """Set out[k, j] to variant rows[j] times the k-th vector from `split_digits`.

    The sums are of integers, so they are exact. Each genotype comes from memory only once.
    """
    for first in range(0, rows.size, ROWS_PER_TILE):
        for k in range(units.size):
            for j in range(first, min(rows.size, first + ROWS_PER_TILE)):
                row, fill = planes[rows[j]], fills[rows[j]]
                total = float(_dot(row, digits[k], False))
                if not np.isnan(fill):
                    total += (fill - 3) * _dot(row, digits[k], True)
                out[k, j] = total * units[k]


@inline
def _add_where(bits: int, amount: Vector, sums: Vector) -> Vector:
    return where(bits, sums + amount, sums)


@helper
def _add_variant(
    low: NDArray[np.uint8], high: NDArray[np.uint8], weight: float, fill: float, out: Floats
) -> None:
    once, twice, mend = splat(weight, 8), splat(2 * weight, 8), splat((fill - 3) * weight, 8)
    if np.isnan(fill):
        for k in range(low.size):
            sums = _add_where(low[k], once, load(out, 8 * k, 8))
            store(out, 8 * k, _add_where(high[k], twice, sums))
    else:
        for k in range(low.size):
            sums = _add_where(low[k], once, load(out, 8 * k, 8))
            sums = _add_where(low[k] & high[k], mend, sums)
            store(out, 8 * k, _add_where(high[k], twice, sums))


@kernel
def add_scores(
    plane_bytes: NDArray[np.uint8], fills: Floats, rows: Indices, weights: Floats, out: Floats
) -> None:
    """Add weights[j] times variant rows[j] to `out`. `plane_bytes` is `planes` viewed as bytes."""
    for first in range(0, plane_bytes.shape[2], 8 * WORDS_PER_TILE):
        last = first + 8 * WORDS_PER_TILE
        for j in range(rows.size):
            if weights[j] != 0:
                row = plane_bytes[rows[j]]
                low, high = row[0][first:last], row[1][first:last]
                _add_variant(low, high, weights[j], fills[rows[j]], out[8 * first :])
