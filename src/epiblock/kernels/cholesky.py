"""Cholesky factors H = U'U of the solver's Hessians, and their solves.

U is held in strips of 16 columns, `upper[strip, row, column % 16]`, padded with an identity.
numpy's own copies the matrix twice, and has no triangular solve.
"""

import numpy as np

from epiblock.kernels.products import Floats
from epiblock.kernels.simd import Vector, fma, load, splat, store, sum_lanes
from epiblock.runtime.jit import helper, inline, kernel

STRIP = 16


@inline
def _subtract(out: Floats, row: int, amount: Vector) -> None:
    store(out, STRIP * row, load(out, STRIP * row, STRIP) - amount)


@helper
def _eliminate(left: Floats, first: int, strip: Floats) -> None:
    """Take from 8 rows of a strip what all earlier rows explain. `left` has their own columns."""
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = splat(0.0, STRIP)
    lane = first % STRIP
    for at in range(first):
        row, factors = load(strip, STRIP * at, STRIP), left[at][lane:]
        sum0, sum1 = fma(row, factors[0], sum0), fma(row, factors[1], sum1)
        sum2, sum3 = fma(row, factors[2], sum2), fma(row, factors[3], sum3)
        sum4, sum5 = fma(row, factors[4], sum4), fma(row, factors[5], sum5)
        sum6, sum7 = fma(row, factors[6], sum6), fma(row, factors[7], sum7)
    for k, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
        _subtract(strip, first + k, total)


@kernel
def factorise(lower: Floats, damping: float, upper: Floats) -> bool:
    """Factor the lower triangle plus damping x I, and say whether it was positive definite."""
    for index in range(upper.shape[0]):
        strip, start = upper[index], STRIP * index
        for lane in range(STRIP):
            column, filled = start + lane, 0
            if column < lower.shape[0]:
                source, filled = lower[column], column + 1
                for row in range(filled):
                    strip[row, lane] = source[row]
            for row in range(filled, start + STRIP):
                strip[row, lane] = 0.0
            strip[column, lane] += damping if filled else 1.0
        for first in range(0, start + STRIP, 8):
            left = upper[first // STRIP]
            _eliminate(left, first, strip)
            for row in range(first, first + 8):
                lane, values = row % STRIP, load(strip, STRIP * row, STRIP)
                for earlier in range(first, row):
                    values = fma(load(strip, STRIP * earlier, STRIP), -left[earlier, lane], values)
                store(strip, STRIP * row, values)
                pivot = left[row, lane]
                if row >= start:
                    if not pivot > 0:
                        return False
                    pivot = np.sqrt(pivot)
                store(strip, STRIP * row, values * (1 / pivot))
    return True


@kernel
def solve(upper: Floats, values: Floats) -> None:
    """Solve H x = values in place. `values` is padded to whole strips."""
    for index in range(upper.shape[0]):
        strip, start = upper[index], STRIP * index
        even = odd = splat(0.0, STRIP)
        for row in range(0, start, 2):
            even = fma(load(strip, STRIP * row, STRIP), values[row], even)
            odd = fma(load(strip, STRIP * row + STRIP, STRIP), values[row + 1], odd)
        _subtract(values, index, even + odd)
        for lane in range(STRIP):
            values[start + lane] /= strip[start + lane, lane]
            for later in range(lane + 1, STRIP):
                values[start + later] -= strip[start + lane, later] * values[start + lane]
    for index in range(upper.shape[0] - 1, -1, -1):
        strip, start = upper[index], STRIP * index
        for lane in range(STRIP - 1, -1, -1):
            values[start + lane] /= strip[start + lane, lane]
            for earlier in range(lane):
                values[start + earlier] -= strip[start + earlier, lane] * values[start + lane]
        solved = load(values, start, STRIP)
        for row in range(start):
            values[row] -= sum_lanes(load(strip, STRIP * row, STRIP) * solved)
