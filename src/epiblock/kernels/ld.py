"""r2 between each row of a tile and the columns of its panel.

Every pair uses the samples called at both variants. A variant that is fixed among them has an r2
of NaN, which passes no threshold.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.panel import WIDTH, Panel, count_tables
from epiblock.kernels.planes import Counts, Indices, Words, first_bits
from epiblock.kernels.simd import convert, load, splat, store, sum_lanes, where
from epiblock.runtime.jit import helper, inline, kernel

Floats = NDArray[np.float64]


class Tile(NamedTuple):
    """Up to `WIDTH` consecutive variants, and the earlier ones whose windows reach them."""

    planes: Words
    margins: Counts
    group_words: Indices
    columns: Indices  # Into `planes`, as is `rows`.
    rows: Indices
    first: int  # The variant in column 0.
    usable: NDArray[np.bool_]  # For each column, whether it is polymorphic. Every row is.
    variants: Indices  # The variant of each row; ascending.
    ends: Indices  # A row pairs with the columns after its own variant and before this one.


@helper
def count_rows(tile: Tile, start: int, panel: Panel, tables: Counts) -> int:
    """Count the next rows into `tables[:, 0]`, all groups together, and say how many they were."""
    rows = tile.rows[start : start + tables.shape[0]]
    count_tables(tile.planes, tile.margins, tile.group_words, rows, panel, tables)
    for k in range(rows.size):
        total = tables[k, 0]
        for group in range(1, tables.shape[1]):
            for at in range(0, 12 * WIDTH, 16):
                store(total, at, load(total, at, 16) + load(tables[k, group], at, 16))
    return rows.size


@inline
def allele_sums(table: Counts, at: int) -> tuple[Any, Any, Any, Any, Any, Any]:
    """For eight columns: the sums of 1, x, y, xx, yy and xy, with x the row's allele count."""
    n01, n02 = load(table[0, 1], at, 8), load(table[0, 2], at, 8)
    n11, n12 = load(table[1, 1], at, 8), load(table[1, 2], at, 8)
    n21, n22 = load(table[2, 1], at, 8), load(table[2, 2], at, 8)
    x1, x2 = load(table[1, 0], at, 8) + n11 + n12, load(table[2, 0], at, 8) + n21 + n22
    y1, y2 = n01 + n11 + n21, n02 + n12 + n22
    return (
        convert(load(table[0, 0], at, 8) + n01 + n02 + x1 + x2, np.float64),
        convert(x1 + 2 * x2, np.float64),
        convert(y1 + 2 * y2, np.float64),
        convert(x1 + 4 * x2, np.float64),
        convert(y1 + 4 * y2, np.float64),
        convert(n11 + 2 * (n12 + n21) + 4 * n22, np.float64),
    )


@inline
def genotype_r2s(table: Counts, at: int) -> Any:
    """The squared correlation of allele counts, for eight columns."""
    n, x, y, xx, yy, xy = allele_sums(table, at)
    covariance = n * xy - x * y
    return covariance * covariance / ((n * xx - x * x) * (n * yy - y * y))


@kernel
def sum_r2(
    tile: Tile,
    panel: Panel,
    tables: Counts,
    noise: float,
    rounder: float,
    sums: Floats,
    near: Floats,
) -> None:
    """Add up each row's genotype r2, counting anything below `noise` as zero.

    Adding and subtracting `rounder` puts each r2 on a grid. `near` starts as zeros, and gets the
    r2 of the last variants up to the tile's last column, a row for each.
    """
    nearest = tile.first + tile.columns.size - near.shape[0]
    spare = np.empty(near.shape[1])
    for start in range(0, tile.rows.size, tables.shape[0]):
        for k in range(count_rows(tile, start, panel, tables)):
            variant = tile.variants[start + k]
            r2 = near[variant - nearest] if variant >= nearest else spare
            begin, end = max(0, variant + 1 - tile.first), tile.ends[start + k]
            sums[start + k] = _sum_row(tables[k, 0], begin, end, noise, rounder, r2)


@helper
def _sum_row(
    table: Counts, begin: int, end: int, noise: float, rounder: float, r2: Floats
) -> float:
    total = splat(0.0, 8)
    for at in range(begin & -8, end, 8):
        values = genotype_r2s(table, at)
        inside = first_bits(end - at) & ~first_bits(max(0, begin - at))
        values = where((values >= noise) & inside, values + rounder - rounder, 0.0)
        store(r2, at, values)
        total += values
    return sum_lanes(total)
