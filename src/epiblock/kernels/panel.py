"""The counting kernel: the 3 x 3 tables of one variant against a panel of 512 others.

A panel is `planes` turned on its side: for each sample and code (1, 2, missing), one 512-bit
vector says which of the variants have that code. To count a row variant against them all, list
the samples in each of its rarer genotype classes and add up their vectors with carry-save adders.
That takes two instructions for a sample and 512 pairs, skips the samples of the commonest class
altogether, and needs no popcount instruction.

Column c of a panel is bit c // 64 of byte c % 64, because the counters then come out in order.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import MISSING, Counts, Indices, Words, first_bits
from epiblock.kernels.simd import (
    carry_save,
    compress,
    convert,
    cpu_has,
    load,
    popcount,
    reinterpret,
    splat,
    store,
)
from epiblock.runtime.jit import helper, inline, kernel

WIDTH = 512
# Samples are taken 2,048 at a time, so that their vectors stay in the L2 cache.
CHUNK_WORDS = 32
# Row b holds eight times the positions of the set bits of the byte b.
_BIT_OFFSETS = np.array(
    [([8 * bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)],
    np.uint16,
)
_HALF_WORD_OFFSETS = np.arange(32, dtype=np.uint16) * 8


class Panel(NamedTuple):
    bits: Words  # (3 codes, samples, 8 words).
    margins: Counts  # (groups, 4 codes, WIDTH); zero beyond the variants loaded.
    codes: Indices  # One element: 3 if any loaded variant has a missing call, else 2.
    members: Words  # The samples that `count_tables` counts: all, unless a caller swaps this.
    carriers: NDArray[np.uint16]  # Scratch: the offsets of the listed samples' vectors.
    carries: Words  # Scratch for `tally`.
    bit_offsets: NDArray[np.uint16]


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Like `np.zeros`, but starting on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def new_panel(group_words: Indices) -> Panel:
    """Room for one panel: 192 bytes a sample. Each thread needs its own."""
    groups, words = group_words.size - 1, int(group_words[-1])
    return Panel(
        aligned_zeros((3, words * 64, 8), np.uint64),
        aligned_zeros((groups, 4, WIDTH), np.int32),
        np.zeros(1, np.int64),
        np.zeros(words, np.uint64),
        aligned_zeros((CHUNK_WORDS * 64 + 32,), np.uint16),
        aligned_zeros((CHUNK_WORDS * 4 + 16, 8), np.uint64),
        _BIT_OFFSETS,
    )


def new_tables(group_words: Indices) -> Counts:
    """Room for `count_tables`: as many rows as it should be given at a time."""
    # A panel too large for the cache is best read for many rows before it moves on.
    rows = 1 if group_words[-1] <= 3 * CHUNK_WORDS else 32
    return aligned_zeros((rows, group_words.size - 1, 4, 4, WIDTH), np.int32)


@kernel
def load_panel(planes: Words, margins: Counts, columns: Indices, panel: Panel) -> None:
    """Fill the panel with 1 to `WIDTH` variants, given as indices into `planes`."""
    panel.codes[0] = 2
    word = 0
    for group in range(margins.shape[1]):
        counts = margins[columns[0], group]
        for left in range(counts[0] + counts[1] + counts[2] + counts[MISSING], 0, -64):
            panel.members[word] = first_bits(left)
            word += 1
        for code in range(4):
            for column in range(WIDTH):
                count = margins[columns[column], group, code] if column < columns.size else 0
                panel.margins[group, code, column] = count
                if code == MISSING and count:
                    panel.codes[0] = 3
    low, high, missing = panel.bits[0], panel.bits[1], panel.bits[2]
    words = planes.shape[2]
    for first_word in range(0, words, 4):
        last_word = min(first_word + 4, words)
        for column in range(WIDTH):
            bit, lane = column % 8 * 8 + column // 64, column % 64 // 8
            for word in range(first_word, last_word):
                used = column < columns.size
                low[word * 64 + bit, lane] = (
                    planes[columns[column], 0, word] if used else np.uint64(0)
                )
                high[word * 64 + bit, lane] = (
                    planes[columns[column], 1, word] if used else np.uint64(0)
                )
        for word in range(first_word, last_word):
            _transpose_words(low[word * 64 :])
            _transpose_words(high[word * 64 :])
        if panel.codes[0] == 3:
            for at in range(first_word * 512, last_word * 512, 8):
                both = load(low, at, 8) & load(high, at, 8)
                store(missing, at, both)
                store(low, at, load(low, at, 8) ^ both)
                store(high, at, load(high, at, 8) ^ both)


@inline
def _swap_bits(first: Any, second: Any, shift: int, mask: int) -> tuple[Any, Any]:
    difference = ((first >> shift) ^ second) & mask
    return first ^ (difference << shift), second ^ difference


@helper
def _transpose_words(block: Words) -> None:
    """Transpose the 64 x 64 bit matrix in each of the eight lanes of 64 vectors."""
    shift, mask = 32, 0xFFFFFFFF
    while shift:
        for base in range(0, 64, 2 * shift):
            for at in range(base * 8, (base + shift) * 8, 8):
                other = at + shift * 8
                first, second = _swap_bits(load(block, at, 8), load(block, other, 8), shift, mask)
                store(block, at, first)
                store(block, other, second)
        shift >>= 1
        mask ^= mask << shift


@helper
def count_tables(
    planes: Words,
    margins: Counts,
    group_words: Indices,
    rows: Indices,
    panel: Panel,
    tables: Counts,
) -> None:
    """Cross-tabulate each row variant with each variant of the panel.

    `tables[k, group, a, b, column]`, for a and b in 0..2, becomes the number of samples with code
    a at `rows[k]` and b at the column. Entries for the missing code are scratch.
    """
    codes = panel.codes[0]
    for group in range(group_words.size - 1):
        start, stop = group_words[group], group_words[group + 1]
        for chunk in range(start, max(stop, start + 1), CHUNK_WORDS):
            end = min(chunk + CHUNK_WORDS, stop)
            for k in range(rows.size):
                counts = margins[rows[k], group]
                skipped = _commonest(counts)
                for code in range(4 if counts[MISSING] else 3):
                    if code != skipped:
                        listed = _list_code(planes[rows[k]], code, chunk, end, panel)
                        for other in range(codes):
                            out = tables[k, group, code, other + 1]
                            tally(panel, other, chunk, listed, out, chunk > start)
        for k in range(rows.size):
            _complete(margins[rows[k], group], panel.margins[group], codes, tables[k, group])


@inline
def _commonest(counts: Counts) -> int:
    code = 1 if counts[1] > counts[0] else 0
    return 2 if counts[2] > counts[code] else code


@helper
def _list_code(variant: Words, code: int, start: int, stop: int, panel: Panel) -> int:
    """List the samples with a code in words start..stop."""
    flip_low = np.uint64(0) if code & 1 else ~np.uint64(0)
    flip_high = np.uint64(0) if code & 2 else ~np.uint64(0)
    listed = 0
    for word in range(stop - start):
        members = (variant[0, start + word] ^ flip_low) & (variant[1, start + word] ^ flip_high)
        listed = list_members(members & panel.members[start + word], word, listed, panel)
    return listed


@inline
def list_members(members: np.uint64, word: int, listed: int, panel: Panel) -> int:
    """Append the samples set in a chunk's `word`-th word to the list, and return its length."""
    if cpu_has("avx512vbmi2"):
        for shift in range(0, 64, 32):
            half = (members >> np.uint64(shift)) & np.uint64(0xFFFFFFFF)
            in_order = load(_HALF_WORD_OFFSETS, 0, 32) + (word * 512 + shift * 8)
            store(panel.carriers, listed, compress(half, in_order))
            listed += popcount(half)
    elif members:
        base = splat(np.uint16(word * 512), 8)
        for shift in range(0, 64, 8):
            byte = (members >> np.uint64(shift)) & np.uint64(255)
            offsets = load(panel.bit_offsets, byte * np.uint64(8), 8)
            store(panel.carriers, listed, offsets + base + shift * 8)
            listed += popcount(byte)
    return listed


@inline
def _add_four(ones: Any, twos: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any]:
    ones, first = carry_save(ones, a, b)
    ones, second = carry_save(ones, c, d)
    twos, carry = carry_save(twos, first, second)
    return ones, twos, carry


@inline
def _add_four_listed(ones: Any, twos: Any, bits: Words, carriers: Any, at: int) -> Any:
    return _add_four(
        ones,
        twos,
        load(bits, carriers[np.uint64(at)], 8),
        load(bits, carriers[np.uint64(at + 1)], 8),
        load(bits, carriers[np.uint64(at + 2)], 8),
        load(bits, carriers[np.uint64(at + 3)], 8),
    )


@helper
def tally(panel: Panel, plane: int, chunk: int, listed: int, out: Counts, add: bool) -> None:
    """For each column, count the listed samples that have code `plane + 1`.

    The list is of the chunk that starts at word `chunk`. The `WIDTH` counts replace `out`, or with
    `add` are added to it. Counters are bit-sliced: vector `s3` holds bit 3 of all 512.
    """
    bits, carriers, carries = panel.bits[plane, chunk * 64 :], panel.carriers, panel.carries
    zero = splat(np.uint64(0), 8)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
    whole = listed // 16
    for step in range(whole):
        s0, s1, a = _add_four_listed(s0, s1, bits, carriers, step * 16)
        s0, s1, b = _add_four_listed(s0, s1, bits, carriers, step * 16 + 4)
        s0, s1, c = _add_four_listed(s0, s1, bits, carriers, step * 16 + 8)
        s0, s1, d = _add_four_listed(s0, s1, bits, carriers, step * 16 + 12)
        s2, s3, sixteens = _add_four(s2, s3, a, b, c, d)
        store(carries, step * 8, sixteens)
    # Under 16 samples are left, so they carry into the sixteens once at most.
    sixteens = zero
    for at in range(whole * 16, listed, 2):
        second = load(bits, carriers[at + 1], 8) if at + 1 < listed else zero
        s0, carry = carry_save(s0, load(bits, carriers[at], 8), second)
        s1, carry = s1 ^ carry, s1 & carry
        s2, carry = s2 ^ carry, s2 & carry
        s3, sixteens = s3 ^ carry, sixteens | (s3 & carry)
    s4 = sixteens
    for at in range(whole * 8, whole * 8 + 24, 8):
        store(carries, at, zero)
    s8 = s9 = s10 = s11 = zero
    for at in range(0, whole * 8, 32):
        a, b = load(carries, at, 8), load(carries, at + 8, 8)
        s4, s5, carry = _add_four(
            s4, s5, a, b, load(carries, at + 16, 8), load(carries, at + 24, 8)
        )
        s6, carry = s6 ^ carry, s6 & carry
        s7, carry = s7 ^ carry, s7 & carry
        s8, carry = s8 ^ carry, s8 & carry
        s9, carry = s9 ^ carry, s9 & carry
        s10, s11 = s10 ^ carry, s11 | (s10 & carry)

    _store_bytes(carries, 0, s0, s1, s2, s3, s4, s5, s6, s7)
    if listed >= 256:
        _store_bytes(carries, 64, s8, s9, s10, s11, zero, zero, zero, zero)
    for at in range(0, WIDTH, 16):
        counts = convert(reinterpret(load(carries, at // 8, 2), np.uint8), np.int32)
        if listed >= 256:
            counts += convert(reinterpret(load(carries, 64 + at // 8, 2), np.uint8), np.int32) << 8
        store(out, at, counts + load(out, at, 16) if add else counts)


@inline
def _store_bytes(
    out: Words, at: int, s0: Any, s1: Any, s2: Any, s3: Any, s4: Any, s5: Any, s6: Any, s7: Any
) -> None:
    """Turn eight slices into 512 bytes: an 8 x 8 bit transposition within every byte."""
    s0, s4 = _swap_bits(s0, s4, 4, 0x0F0F0F0F0F0F0F0F)
    s1, s5 = _swap_bits(s1, s5, 4, 0x0F0F0F0F0F0F0F0F)
    s2, s6 = _swap_bits(s2, s6, 4, 0x0F0F0F0F0F0F0F0F)
    s3, s7 = _swap_bits(s3, s7, 4, 0x0F0F0F0F0F0F0F0F)
    _store_half(out, at, s0, s1, s2, s3)
    _store_half(out, at + 32, s4, s5, s6, s7)


@inline
def _store_half(out: Words, at: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    s0, s2 = _swap_bits(s0, s2, 2, 0x3333333333333333)
    s1, s3 = _swap_bits(s1, s3, 2, 0x3333333333333333)
    s0, s1 = _swap_bits(s0, s1, 1, 0x5555555555555555)
    s2, s3 = _swap_bits(s2, s3, 1, 0x5555555555555555)
    store(out, at, s0)
    store(out, at + 8, s1)
    store(out, at + 16, s2)
    store(out, at + 24, s3)


@helper
def _complete(row: Counts, columns: Counts, codes: int, table: Counts) -> None:
    """Derive the skipped row and the column of code 0 from the margins."""
    skipped = _commonest(row)
    first, second = (skipped + 1) % 3, (skipped + 2) % 3
    for code in range(1, codes + 1):
        for at in range(0, WIDTH, 16):
            rest = load(columns[code], at, 16)
            rest -= load(table[first, code], at, 16) + load(table[second, code], at, 16)
            if row[MISSING]:
                rest -= load(table[MISSING, code], at, 16)
            store(table[skipped, code], at, rest)
    for code in range(3):
        cells = table[code]
        for at in range(0, WIDTH, 16):
            rest = row[code] - load(cells[1], at, 16) - load(cells[2], at, 16)
            store(cells[0], at, rest - load(cells[MISSING], at, 16) if codes == 3 else rest)
