"""Products of packed genotypes with vectors: X'r and Xθ.

`planes` is as in `kernels/planes.py`, with a whole number of chunks of 512 samples. `fills[v]` is
the value of variant v's missing calls, or NaN if it has none.
"""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Indices, Words
from epiblock.kernels.simd import (
    Vector,
    convert,
    load,
    multiply_pairs,
    prefetch,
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
ROWS_PER_TILE = 32
WORDS_PER_TILE = 32

Floats = NDArray[np.float64]
Digits = NDArray[np.int16]
Sums = tuple[Vector, Vector, Vector, Vector]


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
def _codes(row: Words, word: int, only_missing: np.bool_) -> tuple[Vector, Vector]:
    """Two-bit codes of a chunk's even samples and of its odd ones, eight to a lane."""
    low = reinterpret(load(row, word, 8), np.uint16)
    high = reinterpret(load(row, row.shape[1] + word, 8), np.uint16)
    if only_missing:
        low, high = low & high, high ^ high
    return (low & 0x5555) | ((high << 1) & 0xAAAA), ((low >> 1) & 0x5555) | (high & 0xAAAA)


@inline
def _add_field(sums: Sums, codes: tuple[Vector, Vector], field: int, digits: Digits) -> Sums:
    even, odd, at = (codes[0] >> 2 * field) & 3, (codes[1] >> 2 * field) & 3, 128 * field
    return (
        sums[0] + multiply_pairs(even, load(digits, at, 32)),
        sums[1] + multiply_pairs(even, load(digits, at + 32, 32)),
        sums[2] + multiply_pairs(odd, load(digits, at + 64, 32)),
        sums[3] + multiply_pairs(odd, load(digits, at + 96, 32)),
    )


@inline
def _total(sums: Sums) -> int:
    upper, lower = convert(sums[0] + sums[2], np.int64), convert(sums[1] + sums[3], np.int64)
    return sum_lanes((upper << DIGIT_BITS) + lower)


@helper
def _dot_two(
    first: Words, second: Words, ahead: tuple[Words, Words], digits: Digits, only_missing: np.bool_
) -> tuple[int, int]:
    """Two variants' sums of code (3 if missing) times value, or of the missing calls' values."""
    words, zero = first.shape[1], splat(np.int32(0), 16)
    first_total = second_total = 0
    for start in range(0, words, 8 * CHUNKS_PER_SUM):
        first_sums = second_sums = zero, zero, zero, zero
        for word in range(start, min(words, start + 8 * CHUNKS_PER_SUM), 8):
            for row in ahead:
                prefetch(row, 2 * word)
                prefetch(row, 2 * word + 8)
            first_codes = _codes(first, word, only_missing)
            second_codes = _codes(second, word, only_missing)
            chunk = digits[128 * word :]
            for field in range(8):
                first_sums = _add_field(first_sums, first_codes, field, chunk)
                second_sums = _add_field(second_sums, second_codes, field, chunk)
        first_total += _total(first_sums)
        second_total += _total(second_sums)
    return first_total, second_total


@kernel
def correlate(
    planes: Words, fills: Floats, rows: Indices, digits: Digits, units: Floats, out: Floats
) -> None:
    """Set out[k, j] to variant rows[j] times the k-th vector from `split_digits`.

    The sums are of integers, so they are exact. Each genotype comes from memory only once.
    """
    last = rows.size - 1
    for start in range(0, rows.size, ROWS_PER_TILE):
        for k in range(units.size):
            for j in range(start, min(rows.size, start + ROWS_PER_TILE), 2):
                places = j, min(j + 1, last)
                first, second = planes[rows[j]], planes[rows[places[1]]]
                ahead = planes[rows[min(j + 4, last)]], planes[rows[min(j + 5, last)]]
                totals = missing = _dot_two(first, second, ahead, digits[k], np.bool_(False))
                if not (np.isnan(fills[rows[j]]) and np.isnan(fills[rows[places[1]]])):
                    missing = _dot_two(first, second, ahead, digits[k], np.bool_(True))
                for which in range(2):
                    fill = fills[rows[places[which]]]
                    mend = 0.0 if np.isnan(fill) else (fill - 3) * missing[which]
                    out[k, places[which]] = (totals[which] + mend) * units[k]


@kernel
def unpack(
    planes: Words, fills: Floats, rows: Indices, samples: Indices, scales: Floats, out: Floats
) -> None:
    """Set out[j, k] to variant rows[j] of samples[k], times scales[k]."""
    for j in range(rows.size):
        low, high, fill, own = planes[rows[j], 0], planes[rows[j], 1], fills[rows[j]], out[j]
        for k in range(samples.size):
            word, bit = np.uint64(samples[k] >> 6), samples[k] & 63
            code = (np.int64(low[word]) >> bit & 1) + 2 * (np.int64(high[word]) >> bit & 1)
            own[k] = scales[k] * (fill if code == MISSING else code)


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
