"""Weighted least squares for eight pairs at once, one in each lane.

A `system` has shape (size + 1, size, LANES): the lower triangle of X'WX, and then the gradient as
a last row. A column that earlier ones already span is dropped, which is how empty cells,
separation and collinear covariates lose no pair.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.simd import fma, load, splat, store, where
from epiblock.runtime.jit import helper, inline

LANES = 8
CELLS = 9
# A pivot this small beside its diagonal entry is rounding error.
ALIASED = 1e-12

Floats = NDArray[np.float64]


@inline
def get(array: Floats, row: int) -> Any:
    return load(array, row * LANES, LANES)


@inline
def put(array: Floats, row: int, value: Any) -> None:
    store(array, row * LANES, value)


@inline
def zeros() -> Any:
    return splat(0.0, LANES)


@helper
def add_cells(
    design: Floats, columns: int, weights: Floats, residuals: Floats, offset: int, system: Floats
) -> None:
    """Write the part of a system that the cells' `columns` give, after `offset` other columns."""
    width, gradient = system.shape[1], offset + columns
    for i in range(columns):
        for j in range(i + 1):
            total = zeros()
            for cell in range(CELLS):
                total = fma(get(weights, cell), design[cell, i] * design[cell, j], total)
            put(system, (offset + i) * width + offset + j, total)
        total = zeros()
        for cell in range(CELLS):
            total = fma(get(residuals, cell), design[cell, i], total)
        put(system, gradient * width + offset + i, total)


@helper
def factor(system: Floats, size: int) -> None:
    """Factor as L D L' in place: L D goes below the diagonal, and 1 / D (0 if dropped) on it.

    Entry j of the last row becomes the gradient of column j given the columns before it.
    """
    width = system.shape[1]
    for j in range(size):
        diagonal = get(system, j * width + j)
        for k in range(j):
            multiplier = zeros() - get(system, j * width + k) * get(system, k * width + k)
            for i in range(j, size + 1):
                at = i * width
                put(system, at + j, fma(get(system, at + k), multiplier, get(system, at + j)))
        pivot = get(system, j * width + j)
        put(system, j * width + j, where(pivot > diagonal * ALIASED + 1e-200, 1.0 / pivot, 0.0))


@inline
def explained(system: Floats, size: int, start: int, stop: int) -> Any:
    """The sum of squares that columns start..stop of a factored system add to those before."""
    width, total = system.shape[1], zeros()
    for j in range(start, stop):
        gradient = get(system, size * width + j)
        total = fma(gradient * gradient, get(system, j * width + j), total)
    return total


@inline
def rank(system: Floats, start: int, stop: int) -> Any:
    total = zeros()
    for j in range(start, stop):
        total = where(get(system, j * system.shape[1] + j) > 0.0, total + 1.0, total)
    return total


@helper
def solve(system: Floats, size: int, solution: Floats) -> None:
    width = system.shape[1]
    for j in range(size - 1, -1, -1):
        total = get(system, size * width + j)
        for i in range(j + 1, size):
            total -= get(system, i * width + j) * get(solution, i)
        put(solution, j, total * get(system, j * width + j))
