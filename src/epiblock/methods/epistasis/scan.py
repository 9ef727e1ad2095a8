"""Scan the pairs of regions: screen tile by tile, and test what is left."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.distance import CLOSE_BP, are_near, near_spans
from epiblock.methods.epistasis.job import UNTESTABLE, Job, Loaded, Piece, Render
from epiblock.methods.epistasis.models import LARGEST_SCREENED_P
from epiblock.methods.epistasis.report import Report
from epiblock.methods.epistasis.tester import LOG_P
from epiblock.runtime.pool import ordered_map
from epiblock.study.pairs import TILE_SIDE, Tile, grid_tiles, whole_tiles
from epiblock.study.regions import Regions
from epiblock.study.study import Study

# The default --max-p lets about this many null pairs through.
USUAL_ROWS = 100_000
# Loading a panel costs as much as screening 25 rows against it, or testing 500 pairs.
ROWS_PER_SCREEN, FEWEST_SCREENED_PAIRS, FEWEST_SCREENED_COLUMNS = 1024, 1000, 12


class Candidates(NamedTuple):
    """Pairs to test, as rows of the planes, and an account of those that need no test."""

    first: Indices
    second: Indices
    account: Piece


class Scan(Job[Tile]):
    def __init__(
        self, study: Study, regions: Regions, report: Report, max_p: float | None, gap_bp: int
    ) -> None:
        super().__init__(study, report.tester)
        self._tiles, self._report, self._gap_bp = whole_tiles(regions), report, gap_bp
        self.size = self.pairs = self.most_tests = sum(tile.pairs for tile in self._tiles)
        self.names = report.names
        self.max_p = max_p or min(1.0, USUAL_ROWS / max(1, self.pairs))
        self.largest_item = min(2 * TILE_SIDE, len(study.selected))
        # With covariates, only the unadjusted test of --screen has a bound.
        self._screen_p = (self.tester.screen_p or 1) if self.tester.adjusted else self.max_p

    def items(self, start: int, stop: int) -> Iterator[Tile]:
        return grid_tiles(self._tiles, start, stop)

    def variants_of(self, item: Tile) -> Iterable[Indices]:
        return item.rows, item.columns

    def work(self, loaded: Loaded, items: list[Tile], render: Render) -> Iterator[Piece]:
        candidates = _joined(self._candidates(loaded, items), self.pairs_per_task)
        return ordered_map(lambda some: self._test(loaded, some, render), candidates)

    def _candidates(self, loaded: Loaded, tiles: list[Tile]) -> Iterator[Candidates]:
        near = near_spans(self.study.variants, loaded.variants, self._gap_bp)
        screener = None
        if self._screen_p <= LARGEST_SCREENED_P and any(map(_is_worth_screening, tiles)):
            from epiblock.methods.epistasis.screening import Screener

            screener = Screener(loaded.bound, self._screen_p)

        def strips() -> Iterator[Tile]:
            for tile in tiles:
                width = len(tile.columns)
                screened = screener and _is_worth_screening(tile)
                height = ROWS_PER_SCREEN if screened else max(1, self.pairs_per_task // width)
                for top in range(0, len(tile.rows), height):
                    yield (
                        tile if height >= len(tile.rows) else tile.part(top, top + height, 0, width)
                    )

        def sift(strip: Tile) -> Iterable[Candidates]:
            tile, account = loaded.tile(strip), Piece(None, strip.pairs)
            if not (screener and _is_worth_screening(tile)):
                first, second = tile.listed(near if self._gap_bp else None)
                return _shared_out(first, second, account, self.pairs_per_task)
            marked = screener.screen(tile, near[tile.rows])
            account.tests = marked.testable - marked.survivor_count
            account.skipped[UNTESTABLE] = marked.untestable
            return _with_account(marked.survivors(self.pairs_per_task), account)

        for found in ordered_map(sift, strips()) if screener else map(sift, strips()):
            yield from found

    def _test(self, loaded: Loaded, candidates: Candidates, render: Render) -> Piece:
        first, second, piece = candidates
        if not first.size:
            return piece
        tested = loaded.bound.test(first, second)
        log_p = tested.results[:, LOG_P]
        untestable = int(np.isnan(log_p).sum()) - tested.screened_out
        piece.tests += len(first) - untestable
        piece.skipped[UNTESTABLE] += untestable
        if (kept := np.flatnonzero(log_p <= math.log(self.max_p))).size:
            rows = np.column_stack([first, second])
            pairs, flipped = loaded.variants[rows], loaded.bound.packed.flipped[rows]
            piece.lines = render(self._report.columns(pairs, flipped, tested, kept))
            piece.close_hits = int(are_near(self.study.variants, pairs[kept], CLOSE_BP).sum())
        return piece


def _is_worth_screening(tile: Tile) -> bool:
    width = len(tile.columns)
    return width >= FEWEST_SCREENED_COLUMNS and width * len(tile.rows) >= FEWEST_SCREENED_PAIRS


def _shared_out(first: Indices, second: Indices, account: Piece, most: int) -> Iterator[Candidates]:
    starts = range(0, max(1, len(first)), most)
    return _with_account(((first[k : k + most], second[k : k + most]) for k in starts), account)


def _with_account(lists: Iterable[tuple[Indices, Indices]], account: Piece) -> Iterator[Candidates]:
    for first, second in lists:
        yield Candidates(first, second, account)
        account = Piece(None, 0)


def _joined(stream: Iterable[Candidates], most: int) -> Iterator[Candidates]:
    """Join the lists of tiny tiles, for which a task's overhead would outweigh the tests."""
    held: list[Candidates] = []
    count = done = 0
    for candidates in stream:
        held.append(candidates)
        count, done = count + len(candidates.first), done + candidates.account.done
        if 2 * count >= most or done >= 1_000_000:
            yield _join(held)
            held, count, done = [], 0, 0
    if held:
        yield _join(held)


def _join(held: list[Candidates]) -> Candidates:
    firsts, seconds, accounts = zip(*held)
    account = Piece(None, sum(a.done for a in accounts), sum(a.tests for a in accounts))
    account.skipped = Counter({UNTESTABLE: sum(a.skipped[UNTESTABLE] for a in accounts)})
    return Candidates(np.concatenate(firsts), np.concatenate(seconds), account)
