"""Rule out pairs whose r2 cannot reach a threshold, from one cell of their table.

The double heterozygotes take a quarter of the work of a whole table to count. With the margins
they confine the sum of xy to a range, and that bounds both kinds of r2 from above. A missing call
counts as 0 in that sum, and may take any one sample away from the other variant's margins.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.ld import Tile
from epiblock.kernels.panel import CHUNK_WORDS, WIDTH, Panel, list_members, tally
from epiblock.kernels.planes import Counts, first_bits
from epiblock.kernels.simd import convert, load, popcount, splat
from epiblock.runtime.jit import helper, inline, kernel

# For each row of a tile, a bit for each column.
Candidates = NDArray[np.uint16]

# With more candidates than this, a row is counted against the whole panel.
MOST_SINGLE_PAIRS = 64
_ROWS_AT_ONCE = 16
# Covers the rounding of float32.
_SLACK = 1e-5


@kernel
def screen(tile: Tile, panel: Panel, haplotype: bool, least: float, candidates: Candidates) -> None:
    """Mark the pairs that are in a window and might reach `least`."""
    columns, usable = np.zeros((4, WIDTH), np.int32), np.zeros(WIDTH // 16, np.uint64)
    for column in range(tile.columns.size):
        usable[column // 16] |= np.uint64(tile.usable[column]) << np.uint64(column % 16)
        for group in range(panel.margins.shape[0]):
            for code in range(4):
                columns[code, column] += panel.margins[group, code, column]
    doubles = np.empty((_ROWS_AT_ONCE, WIDTH), np.int32)
    misses = 0
    for start in range(0, tile.rows.size, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, tile.rows.size)
        # Many missing calls, or no heterozygotes, make the bound too loose to pay for itself.
        pays = misses <= 2 * _ROWS_AT_ONCE + start // 2
        if pays:
            _count_doubles(tile, start, stop, panel, doubles)
        for row in range(start, stop):
            begin, end = max(0, tile.variants[row] + 1 - tile.first), tile.ends[row]
            own, left = _margins(tile.margins[tile.rows[row]]), 0
            for at in range(0, WIDTH, 16):
                bits = first_bits(max(0, end - at)) & ~first_bits(max(0, begin - at))
                bits &= usable[at // 16]
                if pays and bits:
                    both = load(doubles, (row - start) * WIDTH + at, 16)
                    bits &= _might_reach(own, columns, at, both, haplotype, least)
                candidates[row, at // 16] = bits
                left += popcount(bits)
            misses += left > MOST_SINGLE_PAIRS


@helper
def _count_doubles(tile: Tile, start: int, stop: int, panel: Panel, doubles: Counts) -> None:
    words = tile.planes.shape[2]
    for chunk in range(0, words, CHUNK_WORDS):
        for row in range(start, stop):
            low, high = (
                tile.planes[tile.rows[row], 0, chunk:],
                tile.planes[tile.rows[row], 1, chunk:],
            )
            listed = 0
            for word in range(min(CHUNK_WORDS, words - chunk)):
                listed = list_members(low[word] & ~high[word], word, listed, panel)
            tally(panel, 0, chunk, listed, doubles[row - start], chunk > 0)


@inline
def _margins(by_group: Counts) -> tuple[int, int, int, int]:
    zeros = ones = twos = missing = 0
    for group in range(by_group.shape[0]):
        zeros, ones = zeros + by_group[group, 0], ones + by_group[group, 1]
        twos, missing = twos + by_group[group, 2], missing + by_group[group, 3]
    return zeros, ones, twos, missing


@inline
def _might_reach(
    row: tuple[int, int, int, int],
    columns: Counts,
    at: int,
    doubles: Any,
    haplotype: bool,
    least: float,
) -> np.uint64:
    x0, x1 = splat(np.float32(row[0]), 16), splat(np.float32(row[1]), 16)
    x2, x_gaps = splat(np.float32(row[2]), 16), splat(np.float32(row[3]), 16)
    y0, y1 = _floats(columns[0], at), _floats(columns[1], at)
    y2, y_gaps = _floats(columns[2], at), _floats(columns[3], at)
    both, n = convert(doubles, np.float32), x0 + x1 + x2
    x, y, x_apart, y_apart = x1 + 2 * x2, y1 + 2 * y2, x1 - both, y1 - both

    # Counting the column's other allele turns the highest sum of xy into the lowest.
    most_xy = both + _most_beyond_doubles(x_apart, x2, y_apart, y2)
    least_xy = 2 * x * (1 - _SLACK) - both - _most_beyond_doubles(x_apart, x2, y_apart, y0 + y_gaps)
    least_x, least_y = max(x - 2 * y_gaps, 0), max(y - 2 * x_gaps, 0)
    widest = max(
        n * (1 + _SLACK) * most_xy - least_x * least_y,
        x * (1 + _SLACK) * y - max(n - y_gaps, 0) * max(least_xy, both),
    )
    if haplotype:
        widest += n * both
        x_spread = least_x * max(x1 + 2 * (x0 - y_gaps), 0)
        y_spread = least_y * max(y1 + 2 * (y0 - x_gaps), 0)
    else:
        x_spread, y_spread = _least_spread(x0, x1, x2, y_gaps), _least_spread(y0, y1, y2, x_gaps)
    return widest * widest >= x_spread * (least - _SLACK) * y_spread


@inline
def _floats(counts: Counts, at: int) -> Any:
    return convert(load(counts, at, 16), np.float32)


@inline
def _most_beyond_doubles(x_ones: Any, x_twos: Any, y_ones: Any, y_twos: Any) -> Any:
    """The highest sum of xy where no sample has 1 at both.

    Each partner has 2 at most, and no product is more than its twos would give at 2 apiece.
    """
    return 2 * min(min(x_ones + 2 * x_twos, y_ones + 2 * y_twos), x_twos + y_twos)


@inline
def _least_spread(zeros: Any, ones: Any, twos: Any, lost: Any) -> Any:
    """The least that n^2 times the variance can be, once `lost` samples are gone."""
    zeros, ones, twos = max(zeros - lost, 0), max(ones - lost, 0), max(twos - lost, 0)
    return (zeros + twos) * ones + 4 * zeros * twos
