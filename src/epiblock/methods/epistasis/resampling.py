"""One p-value for a set of pairs: how often a null phenotype gives as small a smallest P.

The draws need no covariates, since each pair's P is uniform under its own null with or without
them, and the resampling only has to supply the dependence between the pairs. Main effects do
matter: where the two sides are in LD, pairs that only tag a causal variant seem to interact. So
the strongest on each side is kept in a drawn status, and is taken out of an observed trait.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bounds import Screen
from epiblock.kernels.draws import Draws, draw_status, draw_trait, screen_draws, sum_margins
from epiblock.kernels.normal_equations import CELLS, Floats
from epiblock.kernels.panel import WIDTH, aligned_zeros, new_panel
from epiblock.kernels.planes import Counts, Indices
from epiblock.methods.epistasis.main_effects import null_risks, without_main_effects
from epiblock.methods.epistasis.models import screen_of
from epiblock.methods.epistasis.tester import LOG_P, Bound, fit_sums, fit_tables
from epiblock.runtime.pool import ordered_map
from epiblock.study.pairs import Tile

# Drawing stops at this many smaller P (Besag and Clifford, 1991): a relative error of 14% at most.
ENOUGH = 50
TIE = 1e-9
# Each variant of a block takes 16 kB, and the blocks' margins are summed again for every batch.
BLOCK_SIDE = 128
FINDS = 2048

Observed = tuple[int, tuple[float, int, int]]  # The tests made; the least log P, and its pair.


class RangeResult(NamedTuple):
    tests: int
    first: int  # The best pair, as rows of the planes; -1 if none could be tested.
    second: int
    least_log_p: float
    p: float
    draws: int


class Block(NamedTuple):
    variants: Indices
    pairs: Indices  # (pairs, 2) places in `variants`.
    tables: Counts  # (pairs, 3, 3).


class Resampler:
    """Threads may share it. Variants are rows of the bound genotypes."""

    def __init__(self, bound: Bound) -> None:
        self._bound, self._tester = bound, bound.tester
        self._own = threading.local()
        self._centre = 0
        if not self._tester.is_status:
            from epiblock.methods.epistasis.screening import round_trait

            levels, self._centre, _ = round_trait(self._tester.y, 8)
            places = (2 * np.arange(1 << 16) + 1) * len(levels) >> 17
            self._quantiles = np.sort(levels)[places].astype(np.uint8)

    def test(
        self,
        tiles: Sequence[Tile],
        most_draws: int,
        seed: Sequence[int],
        near: Indices | None = None,
    ) -> RangeResult:
        """`near` gives, for each variant, the span of those that it is not paired with."""
        tests, (least_log_p, first, second) = self._observe(self._bound, tiles, near)
        if not tests:
            return RangeResult(0, -1, -1, math.nan, math.nan, 0)

        risks, to_beat = None, least_log_p
        if self._tester.is_status:
            risks = null_risks(self._bound, tiles)
        elif residual := without_main_effects(self._bound, tiles):
            to_beat = min(self._observe(residual, tiles, near)[1][0], 0.0)
        small = sum(tile.pairs for tile in tiles) <= 4 * BLOCK_SIDE**2
        blocks = list(self._blocks(tiles, near)) if small else None

        def batch(number: int) -> Indices:
            state = np.random.SeedSequence([*seed, number]).generate_state(1, np.uint64)[0]
            draws = self._draw(state, risks)
            lanes = min(WIDTH, most_draws - number * WIDTH)
            each = self._blocks(tiles, near) if blocks is None else iter(blocks)
            return number * WIDTH + self._beaten(draws, each, to_beat + TIE, lanes)

        beaten: list[int] = []
        for places in ordered_map(batch, range(-(-most_draws // WIDTH))):
            beaten += places.tolist()
            if len(beaten) >= ENOUGH:
                draws = beaten[ENOUGH - 1] + 1
                return RangeResult(tests, first, second, least_log_p, ENOUGH / draws, draws)
        p = (len(beaten) + 1) / (most_draws + 1)
        return RangeResult(tests, first, second, least_log_p, p, most_draws)

    @staticmethod
    def _pair_lists(
        tiles: Sequence[Tile], near: Indices | None
    ) -> Iterator[tuple[Indices, Indices]]:
        for tile in tiles:
            for top in range(0, len(tile.rows), BLOCK_SIDE):
                for left in range(0, len(tile.columns), BLOCK_SIDE):
                    part = tile.part(top, top + BLOCK_SIDE, left, left + BLOCK_SIDE)
                    first, second = part.listed(near)
                    if first.size:
                        yield first, second

    def _observe(self, bound: Bound, tiles: Sequence[Tile], near: Indices | None) -> Observed:
        def observe(pairs: tuple[Indices, Indices]) -> Observed:
            log_p = np.nan_to_num(bound.test(*pairs).results[:, LOG_P], nan=math.inf)
            best = np.argmin(log_p)
            return int((log_p < math.inf).sum()), (log_p[best], pairs[0][best], pairs[1][best])

        tests, best = 0, (math.inf, -1, -1)
        for found, least in ordered_map(observe, self._pair_lists(tiles, near)):
            tests, best = tests + found, min(best, least)
        return tests, best

    def _blocks(self, tiles: Sequence[Tile], near: Indices | None) -> Iterator[Block]:
        for first, second in self._pair_lists(tiles, near):
            variants, places = np.unique(np.column_stack([first, second]), return_inverse=True)
            tables = self._bound.count(first, second).sum(axis=1, dtype=np.int32)
            yield Block(variants, places.reshape(-1, 2), tables)

    def _draw(self, seed: np.uint64, risks: NDArray[np.uint16] | None) -> Draws:
        tester = self._tester
        if not hasattr(self._own, "draws"):
            bits = aligned_zeros(
                (1 if tester.is_status else 8, len(tester.members) * 64, 8), np.uint64
            )
            panel = new_panel(np.zeros(2, np.int64))._replace(bits=bits, members=tester.members)
            squares, spread = aligned_zeros((2, WIDTH), np.float32)
            sums, base = aligned_zeros((2, 4, 4, WIDTH), np.int32)
            scratch = sums, base, aligned_zeros((WIDTH,), np.int32), spread
            self._own.draws = Draws(panel, tester.is_status, self._centre, squares, *scratch)
            self._own.sums = aligned_zeros((2 * BLOCK_SIDE, 4, WIDTH), np.int32)
            self._own.effects = aligned_zeros((2 * BLOCK_SIDE, 4, WIDTH), np.float32)
        draws: Draws = self._own.draws
        if risks is not None:
            draw_status(seed, risks, draws.panel.bits)
        else:
            totals = np.zeros(WIDTH, np.int64)
            draw_trait(seed, self._quantiles, tester.members, draws, totals)
            # From the order of a panel's bits to that of its columns.
            draws.squares[:] = totals.reshape(64, 8).T.ravel() / len(tester.y)
        return draws

    def _beaten(self, draws: Draws, blocks: Iterator[Block], log_p: float, lanes: int) -> Indices:
        """The first ENOUGH of these draws in which some pair has a log P at most this."""
        screen: Screen = screen_of(self._tester.coding, self._tester.is_status, log_p)
        planes, margins = self._bound.packed.planes, (self._own.sums, self._own.effects)
        found, found_draws = np.empty((FINDS, 2, CELLS), np.int32), np.empty(FINDS, np.int64)
        beaten, undecided = np.zeros(WIDTH, np.bool_), np.arange(WIDTH) < lanes
        for variants, pairs, tables in blocks:
            sum_margins(planes, variants, draws, screen, *margins)
            while len(pairs) and undecided.any():
                mask = np.packbits(undecided, bitorder="little").view(np.uint16)
                done, count = screen_draws(
                    planes,
                    variants,
                    *margins,
                    pairs,
                    tables,
                    draws,
                    screen,
                    mask,
                    found,
                    found_draws,
                )
                pairs, tables, which = pairs[done:], tables[done:], found_draws[:count]
                beaten[which[self._log_p(found[:count], draws.squares[which]) <= log_p]] = True
                # Draws after the last one that is needed can no longer matter.
                undecided &= ~beaten & (np.cumsum(beaten) < ENOUGH)
            if not undecided.any():
                break
        return np.flatnonzero(beaten)[:ENOUGH]

    def _log_p(self, found: Counts, mean_squares: NDArray[np.float32]) -> Floats:
        if self._tester.is_status:
            return fit_tables(found, self._tester.coding, self._tester.corrected)[:, LOG_P]
        squares = mean_squares * found[:, 0].sum(axis=1)
        sums = np.column_stack([found[:, 1], squares])
        return fit_sums(found[:, 0], sums, self._tester.coding)[:, LOG_P]
