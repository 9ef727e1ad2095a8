"""Tables for a list of pairs."""

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.normal_equations import CELLS, Floats, zeros
from epiblock.kernels.planes import MISSING, Counts, Indices, Words, count_pair, genotype_r2
from epiblock.kernels.simd import load, sum_lanes, trailing_zeros, where
from epiblock.runtime.jit import helper, inline, kernel


@inline
def has_code(variant: Words, word: int, code: int) -> np.uint64:
    """The bits of a word, padding included, at which a variant's planes hold a code."""
    low = variant[0, word] if code & 1 else ~variant[0, word]
    return np.uint64(low & (variant[1, word] if code & 2 else ~variant[1, word]))


@kernel
def count_pairs(
    planes: Words,
    margins: Counts,
    group_words: Indices,
    first: Indices,
    second: Indices,
    tables: Counts,
) -> None:
    """Fill (pairs, groups, 3, 3) tables."""
    for k in range(first.size):
        count_pair(planes, margins, group_words, first[k], second[k], tables[k])


@kernel
def describe_tables(
    tables: Counts, merged_cell: Indices, samples: Indices, smallest: Indices, r2: Floats
) -> None:
    """Each table's size, its genotype r2, and its smallest cell among the genotypes seen."""
    cells = np.zeros((4, 4), np.int64)  # The last row and column are the margins.
    for k in range(len(tables)):
        for a in range(4):
            for b in range(4):
                cells[a, b] = 0
        for cell in range(CELLS):
            a, b = divmod(merged_cell[cell], 3)
            for group in range(tables.shape[1]):
                count = tables[k, group, cell // 3, cell % 3]
                cells[a, b] += count
                cells[a, 3] += count
                cells[3, b] += count
        samples[k] = smallest[k] = cells[0, 3] + cells[1, 3] + cells[2, 3]
        for a in range(3):
            for b in range(3):
                if cells[a, 3] and cells[3, b]:
                    smallest[k] = min(smallest[k], cells[a, b])
        r2[k] = genotype_r2(tables[k])


@kernel
def sum_pairs(
    planes: Words,
    margins: Counts,
    y: Floats,
    by_code: Floats,
    first: Indices,
    second: Indices,
    sums: NDArray[np.float64],
) -> None:
    """Fill (pairs, 10) sums over the samples called at both: y by cell, and then y squared.

    `y` has a value for each bit of a plane, zero for padding. `by_code` is from `sum_variants`.
    """
    for k in range(first.size):
        one, two, out = planes[first[k]], planes[second[k]], sums[k]
        rows, columns = by_code[first[k]], by_code[second[k]]
        n11 = n12 = n21 = n22 = zeros()
        for word in range(planes.shape[2]):
            one1, two1 = one[0, word] & ~one[1, word], one[1, word] & ~one[0, word]
            one2, two2 = two[0, word] & ~two[1, word], two[1, word] & ~two[0, word]
            m11, m12, m21, m22 = one1 & one2, one1 & two2, two1 & one2, two1 & two2
            for shift in range(0, 64, 8):
                values, bits = load(y, word * 64 + shift, 8), np.uint64(shift)
                n11 = where(m11 >> bits, n11 + values, n11)
                n12 = where(m12 >> bits, n12 + values, n12)
                n21 = where(m21 >> bits, n21 + values, n21)
                n22 = where(m22 >> bits, n22 + values, n22)
        out[4], out[5] = sum_lanes(n11), sum_lanes(n12)
        out[7], out[8] = sum_lanes(n21), sum_lanes(n22)
        out[1], out[2] = columns[1] - out[4] - out[7], columns[2] - out[5] - out[8]
        out[3], out[6] = rows[1] - out[4] - out[5], rows[2] - out[7] - out[8]
        out[0] = rows[0] - out[1] - out[2]
        out[CELLS] = rows[4] + columns[4] - rows[5]
        if margins[first[k], 0, MISSING] + margins[second[k], 0, MISSING]:
            _remove_missing(one, two, y, out)


@helper
def _remove_missing(one: Words, two: Words, y: Floats, out: Floats) -> None:
    """Take back the samples that the margins put in a cell although one call is missing."""
    for word in range(one.shape[1]):
        absent = (one[0, word] & one[1, word]) | (two[0, word] & two[1, word])
        while absent:
            bit = np.uint64(trailing_zeros(absent))
            absent &= absent - np.uint64(1)
            a = np.int64((one[0, word] >> bit & 1) + 2 * (one[1, word] >> bit & 1))
            b = np.int64((two[0, word] >> bit & 1) + 2 * (two[1, word] >> bit & 1))
            value = y[word * 64 + np.int64(bit)]
            if a == MISSING and b == MISSING:
                out[CELLS] += value * value  # It was taken away twice.
            elif b == MISSING:
                out[3 * a] -= value
            elif b:
                out[b] -= value
                out[0] += value


@kernel
def sum_variants(planes: Words, y: Floats, by_code: Floats) -> None:
    """Fill (variants, 6): y by code, then y squared over the called samples and over all."""
    everything = 0.0
    for value in y:
        everything += value * value
    for variant in range(len(planes)):
        total = ones = twos = absent = squares = zeros()
        for word in range(planes.shape[2]):
            low, high = planes[variant, 0, word], planes[variant, 1, word]
            for shift in range(0, 64, 8):
                values, bits = load(y, word * 64 + shift, 8), np.uint64(shift)
                total = where(~(low | high) >> bits, total + values, total)
                ones = where((low & ~high) >> bits, ones + values, ones)
                twos = where((high & ~low) >> bits, twos + values, twos)
                absent = where((low & high) >> bits, absent + values, absent)
                squares = where((low & high) >> bits, squares + values * values, squares)
        out = by_code[variant]
        out[0], out[1], out[2] = sum_lanes(total), sum_lanes(ones), sum_lanes(twos)
        out[3], out[4], out[5] = sum_lanes(absent), everything - sum_lanes(squares), everything
