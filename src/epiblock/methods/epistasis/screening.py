"""Find the pairs of a tile that could be hits, at a fraction of the cost of testing them."""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.normal_equations import Floats
from epiblock.kernels.panel import WIDTH, aligned_zeros, new_panel, new_tables
from epiblock.kernels.planes import Indices
from epiblock.kernels.scan import Grid, Slices, count_slices, screen_status, screen_trait
from epiblock.methods.epistasis.models import screen_of
from epiblock.methods.epistasis.tester import Bound
from epiblock.study.pairs import Tile

# A trait gets enough bits that all its rounding errors together are this many deviations long.
ROUNDING_DEVIATIONS = 0.2


class Marked(NamedTuple):
    """A screened tile: `marks[r]` has a bit for each column."""

    tile: Tile
    marks: NDArray[np.uint64]
    testable: int
    untestable: int

    @property
    def survivor_count(self) -> int:
        return int(np.bitwise_count(self.marks).sum())

    def survivors(self, most: int) -> Iterator[tuple[Indices, Indices]]:
        """The marked pairs in order, in lists of about `most` at the longest."""
        rows, words = np.nonzero(self.marks)
        marks = self.marks[rows, words]
        totals = np.cumsum(np.bitwise_count(marks), dtype=np.int64)
        cuts = np.searchsorted(totals, np.arange(most, totals[-1] if totals.size else 0, most))
        for start, stop in zip([0, *cuts], [*cuts, len(marks)]):
            bits = np.flatnonzero(
                np.unpackbits(marks[start:stop].view(np.uint8), bitorder="little")
            )
            at = start + bits // 64
            yield self.tile.rows[rows[at]], self.tile.columns[words[at] * 64 + bits % 64]


class Screener:
    """Screens tiles whose variants are rows of the bound genotypes. Threads may share it."""

    def __init__(self, bound: Bound, max_p: float) -> None:
        self._tester, self._packed, self._log_p = bound.tester, bound.packed, math.log(max_p)
        self._slices = None if bound.tester.is_status else _slice_trait(bound)
        self._own = threading.local()

    def screen(self, tile: Tile, near: Indices) -> Marked:
        packed, own = self._packed, self._own
        if not hasattr(own, "panel"):
            own.screen = screen_of(self._tester.coding, self._tester.is_status, self._log_p)
            own.panel, own.tables = new_panel(packed.group_words), new_tables(packed.group_words)
            own.scratch = (
                aligned_zeros((2, 4, WIDTH), np.int32),
                aligned_zeros((3, 4, WIDTH), np.float32),
            )
            if self._slices:
                own.tables = aligned_zeros((3, *own.tables.shape), np.int32)
                margins = aligned_zeros((len(self._slices.members) + 1, 1, 4, WIDTH), np.int32)
                own.scratch = margins, *own.scratch
        ids = np.full(-(-len(tile.columns) // WIDTH) * WIDTH, -1, np.int32)
        ids[: len(tile.columns)] = tile.columns
        marks = np.zeros((len(tile.rows), len(ids) // 16), np.uint16)
        data = packed.planes, packed.margins, packed.group_words
        rest: Any = Grid(*tile, near, ids), own.screen, own.panel, own.tables, *own.scratch, marks
        if self._slices:
            pairs, testable = screen_trait(*data, self._slices, *rest)
        else:
            pairs, testable = screen_status(*data, *rest)
        return Marked(tile, marks.view(np.uint64), testable, pairs - testable)


def round_trait(y: Floats, bits: int) -> tuple[Indices, int, float]:
    """Round to levels from 0 to under 2^bits; return them, the mean's level and their spacing."""
    step = float(np.ptp(y)) / (2**bits - 2)
    levels = np.rint((y - y.mean()) / step).astype(np.int64)
    return levels - levels.min(), -int(levels.min()), step


def _slice_trait(bound: Bound) -> Slices:
    y, planes = bound.tester.y, bound.packed.planes
    levels_wanted = np.ptp(y) / y.std() * math.sqrt(len(y) / 12) / ROUNDING_DEVIATIONS
    bits = min(math.ceil(math.log2(levels_wanted + 3)), 31 - len(y).bit_length())  # Sums are int32.
    levels, centre, step = round_trait(y, bits)
    error = np.linalg.norm(levels - centre - (y - y.mean()) / step)
    error += 1e-6 * 2**bits * math.sqrt(len(y))  # And float32's rounding of the sums.
    by_bit = bound.tester.by_bit(levels.astype(np.float64)).astype(np.int64)
    has_bit = by_bit >> np.arange(bits)[:, None] & 1 > 0
    members = np.packbits(has_bit, axis=1, bitorder="little").view(np.uint64)
    margins = np.empty((bits, len(planes), 1, 4), np.int32)
    count_slices(planes, members, margins)
    called, everyone = bound.by_code[:, 4] / step**2, bound.by_code[0, 5] / step**2 * (1 + 1e-6)
    return Slices(members, centre, float(error**2), margins, called.astype(np.float32), everyone)
