"""Screen a tile of pairs: mark those whose bound could reach the threshold, and count the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bounds import (
    STEP,
    Screen,
    Singles,
    bound_status,
    bound_trait,
    find_effects,
    judge,
    merge_genotypes,
)
from epiblock.kernels.panel import WIDTH, Panel, count_tables, load_panel
from epiblock.kernels.planes import MISSING, Counts, Indices, Words
from epiblock.kernels.simd import load, popcount, splat, store
from epiblock.runtime.jit import helper, inline, kernel


class Grid(NamedTuple):
    """A tile's pairs, with variants as rows of `planes`."""

    rows: Indices
    columns: Indices
    first_column: Indices  # For each row, ascending: it pairs with the columns from this place on.
    near: Indices  # (rows, 2): and not with the variants from the first of these up to the second.
    column_ids: Counts  # `columns` again, padded to a whole panel with -1.


class Slices(NamedTuple):
    """A trait rounded to integers, as `centre` less than a sum of powers of two."""

    members: Words  # (bits, words): the samples whose value has each bit.
    centre: int
    slack: float  # At least the squared length of the rounding errors.
    margins: Counts  # (bits, variants, 1, 4): `margins` among each bit's members.
    called_squares: Singles  # For each variant, the sum of squares over its called samples.
    squares: float  # Over all samples.


@kernel
def screen_status(
    planes: Words,
    margins: Counts,
    group_words: Indices,
    grid: Grid,
    screen: Screen,
    panel: Panel,
    tables: Counts,
    row_margins: Counts,
    effects: Singles,
    marks: NDArray[np.uint16],
) -> tuple[int, int]:
    """Set bit c % 16 of `marks[r, c // 16]` for each possible hit. Count pairs, and testable ones.

    `row_margins` is (2, 4, WIDTH) scratch, and `effects` (2, 4, WIDTH).
    """
    counted = 0, 0
    for start in range(0, grid.columns.size, WIDTH):
        lanes, rows = _load(planes, margins, grid, start, panel)
        find_effects(screen.pools, panel.margins[0], panel.margins[1], True, lanes, effects[1])
        for first in range(0, rows, len(tables)):
            some = grid.rows[first : min(first + len(tables), rows)]
            count_tables(planes, margins, group_words, some, panel, tables)
            for k in range(some.size):
                _repeat(margins[some[k], 0], row_margins[0])
                _repeat(margins[some[k], 1], row_margins[1])
                find_effects(screen.pools, row_margins[0], row_margins[1], True, STEP, effects[0])
                begin = _first_lane(grid, first + k, start)
                merge_genotypes(tables[k], begin, lanes, screen)
                bound_status(
                    tables[k, 0], tables[k, 1], effects[0], 0, effects[1], begin, lanes, screen
                )
                counted = _mark(grid, first + k, start, lanes, screen, marks, counted)
    return counted


@kernel
def screen_trait(
    planes: Words,
    margins: Counts,
    group_words: Indices,
    slices: Slices,
    grid: Grid,
    screen: Screen,
    panel: Panel,
    tables: Counts,
    slice_margins: Counts,
    row_margins: Counts,
    effects: Singles,
    marks: NDArray[np.uint16],
) -> tuple[int, int]:
    """As `screen_status`. A cell's sum comes from counting it among each bit's members.

    `tables` stacks three from `new_tables`, and `slice_margins` is (bits + 1, 1, 4, WIDTH) scratch.
    """
    counted, bits = (0, 0), len(slices.members)
    counts, sums, part, column_sums = tables[0], tables[1], tables[2], slice_margins[bits, 0]
    spread = effects[2]
    for start in range(0, grid.columns.size, WIDTH):
        lanes, rows = _load(planes, margins, grid, start, panel)
        for lane in range(lanes):
            column = grid.columns[start + lane]
            spread[1, lane] = slices.called_squares[column] - slices.squares
            for code in range(4):
                column_sums[code, lane] = _sum_code(margins, slices, column, code)
                for bit in range(bits):
                    slice_margins[bit, 0, code, lane] = slices.margins[bit, column, 0, code]
        find_effects(screen.pools, panel.margins[0], column_sums, False, lanes, effects[1])
        for first in range(0, rows, len(counts)):
            some = grid.rows[first : min(first + len(counts), rows)]
            for bit in range(-1, bits):
                if bit < 0:
                    count_tables(planes, margins, group_words, some, panel, counts)
                else:
                    among = Panel(
                        panel.bits,
                        slice_margins[bit],
                        panel.codes,
                        slices.members[bit],
                        panel.carriers,
                        panel.carries,
                        panel.bit_offsets,
                    )
                    count_tables(planes, slices.margins[bit], group_words, some, among, part)
                for k in range(some.size):
                    for a in range(3):
                        for at in range(4 * a * WIDTH, (4 * a + 3) * WIDTH, STEP):
                            if bit < 0:
                                total = load(counts[k], at, STEP) * -slices.centre
                            else:
                                total = load(sums[k], at, STEP) + (load(part[k], at, STEP) << bit)
                            store(sums[k], at, total)
            for k in range(some.size):
                _repeat(margins[some[k], 0], row_margins[0])
                for code in range(3):
                    total = splat(np.int32(_sum_code(margins, slices, some[k], code)), STEP)
                    store(row_margins[1, code], 0, total)
                find_effects(screen.pools, row_margins[0], row_margins[1], False, STEP, effects[0])
                for at in range(0, lanes, STEP):
                    store(spread, at, load(spread[1], at, STEP) + slices.called_squares[some[k]])
                begin = _first_lane(grid, first + k, start)
                merge_genotypes(counts[k], begin, lanes, screen)
                merge_genotypes(sums[k], begin, lanes, screen)
                bound_trait(
                    counts[k, 0],
                    sums[k, 0],
                    effects[0],
                    0,
                    effects[1],
                    spread,
                    slices.slack,
                    begin,
                    lanes,
                    screen,
                )
                counted = _mark(grid, first + k, start, lanes, screen, marks, counted)
    return counted


@kernel
def count_slices(planes: Words, members: Words, out: Counts) -> None:
    """Fill `Slices.margins`."""
    for variant in range(len(planes)):
        low, high = planes[variant, 0], planes[variant, 1]
        for bit in range(len(members)):
            everyone = lows = highs = both = 0
            for word in range(low.size):
                among = members[bit, word]
                everyone += popcount(among)
                lows += popcount(among & low[word])
                highs += popcount(among & high[word])
                both += popcount(among & low[word] & high[word])
            counts = out[bit, variant, 0]
            counts[0], counts[MISSING] = everyone - lows - highs + both, both
            counts[1], counts[2] = lows - both, highs - both


@inline
def _sum_code(margins: Counts, slices: Slices, variant: int, code: int) -> int:
    total: int = -slices.centre * margins[variant, 0, code]
    for bit in range(len(slices.members)):
        total += slices.margins[bit, variant, 0, code] << bit
    return total


@inline
def _load(planes: Words, margins: Counts, grid: Grid, start: int, panel: Panel) -> tuple[int, int]:
    """Load the columns from `start`; return their number, and how many rows pair with any."""
    lanes, rows = min(WIDTH, grid.columns.size - start), 0
    while rows < grid.rows.size and grid.first_column[rows] < start + lanes:
        rows += 1
    if rows:
        load_panel(planes, margins, grid.columns[start : start + lanes], panel)
    return lanes, rows


@inline
def _repeat(counts: Counts, out: Counts) -> None:
    for code in range(3):
        store(out, code * WIDTH, splat(counts[code], STEP))


@inline
def _first_lane(grid: Grid, row: int, start: int) -> int:
    return max(0, int(grid.first_column[row]) - start) // STEP * STEP


@helper
def _mark(
    grid: Grid,
    row: int,
    start: int,
    lanes: int,
    screen: Screen,
    marks: NDArray[np.uint16],
    counted: tuple[int, int],
) -> tuple[int, int]:
    pairs, tests = counted
    for at in range(_first_lane(grid, row, start), lanes, STEP):
        ids = load(grid.column_ids, start + at, STEP)
        wanted = (ids >= 0) & ((ids < grid.near[row, 0]) | (ids >= grid.near[row, 1]))
        wanted &= ~np.uint64(0) << np.uint64(max(0, grid.first_column[row] - start - at))
        testable, hits = judge(screen, at)
        pairs += popcount(wanted)
        tests += popcount(testable & wanted)
        marks[row, (start + at) // STEP] = hits & wanted
    return pairs, tests
