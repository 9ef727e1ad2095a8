"""The weighted Gram matrix X'DX of packed genotypes, by popcounts.

A column of values -1, 0 and 1 is two bit planes, "not zero" and "positive", and the product of
two such columns takes two popcounts. A variant is 1 + (its count less one, 0 if missing) +
(fill - 1) x (missing), so the columns are a constant, one for each variant, and where there are
missing calls another for each variant. `panels` has shape (columns / 8, words, 2, 8).
"""

import numpy as np

from epiblock.kernels.planes import Indices, Words
from epiblock.kernels.products import Floats
from epiblock.kernels.simd import Vector, convert, load, popcount, splat, store
from epiblock.runtime.jit import helper, inline, kernel

LANES = 8
# Samples are pooled into levels of weight, each a factor of sqrt(2) below the last.
LEVELS = 16


@kernel
def fill_panels(planes: Words, rows: Indices, with_missing: bool, panels: Words) -> None:
    """`panels` starts as zeros, and has a last word that stays so."""
    ones = ~np.uint64(0)
    for word in range(planes.shape[2]):
        panels[0, word, 0, 0] = panels[0, word, 1, 0] = ones
    for j in range(rows.size):
        low, high = planes[rows[j], 0], planes[rows[j], 1]
        panel, lane = panels[(1 + j) // LANES], (1 + j) % LANES
        for word in range(low.size):
            panel[word, 0, lane], panel[word, 1, lane] = ~low[word], high[word]
        if with_missing:
            panel, lane = panels[(1 + rows.size + j) // LANES], (1 + rows.size + j) % LANES
            for word in range(low.size):
                panel[word, 0, lane], panel[word, 1, lane] = low[word] & high[word], ones


@kernel
def pool_weights(
    weights: Floats, top: float, order: Indices, level_words: Indices, level_weights: Floats
) -> None:
    """Replace each positive weight by its level's mean, and list the samples level by level.

    `top` is the largest weight. Level k fills the words of 64 samples from `level_words[k]` up to
    `level_words[k + 1]`; the spare places of `order` point one past the last sample.
    """
    squares = np.empty(weights.size)
    for i in range(weights.size):
        squares[i] = (weights[i] * (0.99 / top)) ** 2
    levels = squares.view(np.int64)
    counts = np.empty(LEVELS, np.int64)
    for level in range(LEVELS):
        counts[level] = level_weights[level] = 0
    for i in range(weights.size):
        if weights[i] > 0:
            levels[i] = min(LEVELS - 1, 1022 - (levels[i] >> 52))  # From the binary exponent.
            counts[levels[i]] += 1
            level_weights[levels[i]] += weights[i]
    level_words[0] = 0
    for level in range(LEVELS):
        level_words[level + 1] = level_words[level] + (counts[level] + 63) // 64
        level_weights[level] /= max(1, counts[level])
        for place in range(64 * level_words[level] + counts[level], 64 * level_words[level + 1]):
            order[place] = weights.size
        counts[level] = 64 * level_words[level]
    for i in range(weights.size):
        if weights[i] > 0:
            weights[i] = level_weights[levels[i]]
            order[counts[levels[i]]] = i
            counts[levels[i]] += 1


@helper
def _gather(panel: Words, order: Indices, out: Words) -> None:
    for word in range(out.shape[0]):
        nonzero = positive = splat(np.uint64(0), LANES)
        for sample in order[64 * word : 64 * word + 64]:
            at, shift = 2 * LANES * (sample >> 6), sample & 63
            nonzero = nonzero + nonzero | (load(panel, at, LANES) >> shift) & 1
            positive = positive + positive | (load(panel, at + LANES, LANES) >> shift) & 1
        store(out, 2 * LANES * word, nonzero)
        store(out, 2 * LANES * word + LANES, positive)


@inline
def _count(
    sums: tuple[Vector, Vector], nonzero: Vector, positive: Vector, other: Words, lane: int
) -> tuple[Vector, Vector]:
    both = nonzero & other[0, lane]
    return sums[0] + popcount(both), sums[1] + popcount(both & (positive ^ other[1, lane]))


@inline
def _product(sums: tuple[Vector, Vector]) -> Vector:
    return convert(sums[0], np.float64) - 2 * convert(sums[1], np.float64)


@helper
def _four_rows(
    left: Words, lane: int, right: Words, level_words: Indices, level_weights: Floats, out: Floats
) -> None:
    """Multiply four columns of `left` by the panel `right`, into the top left corner of `out`."""
    zero = splat(np.uint64(0), LANES)
    total0 = total1 = total2 = total3 = splat(0.0, LANES)
    for level in range(LEVELS):
        if level_words[level] == level_words[level + 1]:
            continue
        sums0 = sums1 = sums2 = sums3 = zero, zero
        for word in range(np.uint64(level_words[level]), np.uint64(level_words[level + 1])):
            nonzero, positive = load(right[word], 0, LANES), load(right[word], LANES, LANES)
            sums0 = _count(sums0, nonzero, positive, left[word], lane)
            sums1 = _count(sums1, nonzero, positive, left[word], lane + 1)
            sums2 = _count(sums2, nonzero, positive, left[word], lane + 2)
            sums3 = _count(sums3, nonzero, positive, left[word], lane + 3)
        total0 += _product(sums0) * level_weights[level]
        total1 += _product(sums1) * level_weights[level]
        total2 += _product(sums2) * level_weights[level]
        total3 += _product(sums3) * level_weights[level]
    width = out.strides[0] // 8
    store(out, 0, total0)
    store(out, width, total1)
    store(out, 2 * width, total2)
    store(out, 3 * width, total3)


@kernel
def multiply_panels(
    panels: Words,
    order: Indices,
    level_words: Indices,
    level_weights: Floats,
    chosen: Words,
    products: Floats,
) -> None:
    """Fill the lower triangle of `products`. `chosen` is room for the listed samples' panels."""
    for row in range(panels.shape[0]):
        _gather(panels[row], order, chosen[row])
        for column in range(row + 1):
            for lane in range(0, LANES, 4):
                out = products[LANES * row + lane :, LANES * column :]
                _four_rows(chosen[row], lane, chosen[column], level_words, level_weights, out)


@kernel
def assemble_gram(products: Floats, fills: Floats, with_missing: bool, gram: Floats) -> None:
    """Turn `products` into the lower triangle of X'DX.

    X is the last `fills.size` columns of `gram`. Its first column is the constant 1.
    """
    size = fills.size
    first = gram.shape[0] - size
    gram[0, 0] = products[0, 0]
    sums, shifts = np.empty(size), np.empty(size)
    for j in range(size):
        shifts[j] = 0.0 if np.isnan(fills[j]) else fills[j] - 1
        sums[j] = products[1 + j, 0] + (
            shifts[j] * products[1 + size + j, 0] if with_missing else 0
        )
        gram[first + j, 0] = total = sums[j] + products[0, 0]
        row, called = gram[first + j][first:], products[1 + j][1:]
        for k in range(j + 1):
            row[k] = called[k] + sums[k] + total
        if with_missing:
            with_called, with_absent = (
                products[1 + size + j][1:],
                products[1 + size + j][1 + size :],
            )
            for k in range(j + 1):
                row[k] += shifts[j] * (with_called[k] + shifts[k] * with_absent[k])
                row[k] += shifts[k] * products[1 + size + k, 1 + j]
