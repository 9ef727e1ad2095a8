"""Genotypes at two bits each, a variant at a time.

`planes` is a uint64 array of shape (variants, 2, words), with sample s at bit s % 64 of word
s // 64. The two planes are the low and high bits of a code: 0, 1 or 2 copies of the variant's
coded allele, or 3 for a missing call. Samples come in groups (controls and cases, say), each
starting on a word of its own; `group_words` holds the groups' first words, and then the total.
Padding has code 0, so code 0 is never counted directly: it is what the other codes leave.

`margins` is an int32 array of shape (variants, groups, 4), with the samples of each code.
"""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.simd import load, popcount
from epiblock.runtime.jit import helper, inline, kernel

MISSING = 3

Words = NDArray[np.uint64]
Counts = NDArray[np.int32]
Indices = NDArray[np.int64]


@kernel
def pack(
    genotypes: NDArray[np.int8],
    group_sizes: Indices,
    minor: bool,
    planes: Words,
    margins: Counts,
    flipped: NDArray[np.bool_],
) -> None:
    """Fill `planes` and `margins` from (variants, samples) A1 counts, negative where missing.

    With `minor`, a variant whose A1 is the commoner allele is coded on A2 and marked `flipped`.
    """
    samples = genotypes.shape[1]
    tail = np.zeros(64, np.int8)
    for variant in range(genotypes.shape[0]):
        low, high = planes[variant, 0], planes[variant, 1]
        first = word = excess = 0
        for group in range(group_sizes.size):
            size = group_sizes[group]
            ones = twos = missing = 0
            for offset in range(0, size, 64):
                if offset + 64 <= size:
                    calls = load(genotypes, variant * samples + first + offset, 64)
                else:
                    for k in range(64):
                        tail[k] = genotypes[variant, first + offset + k] if offset + k < size else 0
                    calls = load(tail, 0, 64)
                absent = calls < 0
                low[word] = (calls == 1) | absent
                high[word] = (calls == 2) | absent
                ones += popcount(calls == 1)
                twos += popcount(calls == 2)
                missing += popcount(absent)
                word += 1
            zeros = size - ones - twos - missing
            counts = margins[variant, group]
            counts[0], counts[1], counts[2], counts[MISSING] = zeros, ones, twos, missing
            excess += twos - zeros
            first += size
        flipped[variant] = minor and excess > 0
        if flipped[variant]:
            word = 0
            for group in range(group_sizes.size):
                counts = margins[variant, group]
                counts[0], counts[2] = counts[2], counts[0]
                for offset in range(0, group_sizes[group], 64):
                    high[word] ^= ~low[word] & first_bits(group_sizes[group] - offset)
                    word += 1


@inline
def first_bits(count: int) -> np.uint64:
    """A word with its lowest `count` bits set; all of them from 64 on."""
    return ~np.uint64(0) if count >= 64 else (np.uint64(1) << np.uint64(count)) - np.uint64(1)


@helper
def count_pair(
    planes: Words, margins: Counts, group_words: Indices, first: int, second: int, table: Counts
) -> None:
    """Cross-tabulate two variants over the samples called at both.

    `table` has shape (groups, 3, 3): [group, code at first, code at second]. To count one variant
    against many, `panel.count_tables` is far faster.
    """
    for group in range(group_words.size - 1):
        start, stop = group_words[group], group_words[group + 1]
        low1, high1 = planes[first, 0, start:stop], planes[first, 1, start:stop]
        low2, high2 = planes[second, 0, start:stop], planes[second, 1, start:stop]
        n11 = n12 = n21 = n22 = lost1 = lost2 = lost3 = lost4 = both = 0
        if margins[first, group, MISSING] + margins[second, group, MISSING] == 0:
            for word in range(low1.size):
                n11 += popcount(low1[word] & low2[word])
                n12 += popcount(low1[word] & high2[word])
                n21 += popcount(high1[word] & low2[word])
                n22 += popcount(high1[word] & high2[word])
        else:
            for word in range(low1.size):
                gap1, gap2 = low1[word] & high1[word], low2[word] & high2[word]
                one1, two1 = low1[word] ^ gap1, high1[word] ^ gap1
                one2, two2 = low2[word] ^ gap2, high2[word] ^ gap2
                n11 += popcount(one1 & one2)
                n12 += popcount(one1 & two2)
                n21 += popcount(two1 & one2)
                n22 += popcount(two1 & two2)
                lost1 += popcount(one1 & gap2)
                lost2 += popcount(two1 & gap2)
                lost3 += popcount(gap1 & one2)
                lost4 += popcount(gap1 & two2)
                both += popcount(gap1 & gap2)
        rows, columns, cells = margins[first, group], margins[second, group], table[group]
        cells[1, 1], cells[1, 2], cells[2, 1], cells[2, 2] = n11, n12, n21, n22
        cells[1, 0] = rows[1] - lost1 - n11 - n12
        cells[2, 0] = rows[2] - lost2 - n21 - n22
        cells[0, 1] = columns[1] - lost3 - n11 - n21
        cells[0, 2] = columns[2] - lost4 - n12 - n22
        lost0 = columns[MISSING] - lost1 - lost2 - both
        cells[0, 0] = rows[0] - lost0 - cells[0, 1] - cells[0, 2]


@inline
def genotype_r2(table: Counts) -> float:
    """The squared correlation of allele counts in a (groups, 3, 3) table; NaN if one is fixed."""
    n = x = y = xx = yy = xy = 0
    for group in range(table.shape[0]):
        for a in range(3):
            for b in range(3):
                cell = table[group, a, b]
                n += cell
                x += a * cell
                y += b * cell
                xx += a * a * cell
                yy += b * b * cell
                xy += a * b * cell
    covariance = float(n * xy - x * y)
    return covariance * covariance / (float(n * xx - x * x) * float(n * yy - y * y))
