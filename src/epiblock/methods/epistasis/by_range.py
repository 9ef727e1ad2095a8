"""--by-range: one test for each pair of genes or blocks."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.distance import near_spans
from epiblock.methods.epistasis.job import Job, Loaded, Piece, Render
from epiblock.methods.epistasis.resampling import Resampler
from epiblock.methods.epistasis.tester import Tester
from epiblock.output.columns import LogP
from epiblock.runtime import resources
from epiblock.runtime.pool import ordered_map
from epiblock.study.pairs import between
from epiblock.study.regions import Regions
from epiblock.study.study import Study

# By default the smallest possible P survives Bonferroni's correction with room to spare.
DRAWS_PER_TEST, FEWEST_DRAWS, MOST_DRAWS = 100, 10_000, 1_000_000
# Making the draws for a pair of ranges costs as much as this many pairs of variants.
OVERHEAD_PAIRS = 200
DRAWN_TRAIT_BYTES_PER_SAMPLE = 512


class ByRange(Job[tuple[int, int]]):
    def __init__(
        self,
        study: Study,
        regions: Regions,
        tester: Tester,
        max_p: float | None,
        gap_bp: int,
        most_draws: int | None,
        seed: int,
    ) -> None:
        super().__init__(study, tester)
        self._regions, self._gap_bp, self._seed = regions, gap_bp, seed
        self.names = ["RANGE1", "RANGE2", "TESTS", "SNP1", "SNP2", "MIN_P", "P"]
        self.max_p = max_p or 1.0
        self._sizes = np.array([len(inside) for inside in regions.members])
        self.largest_item = min(2 * int(self._sizes.max()), len(study.selected))
        self.thread_bytes += DRAWN_TRAIT_BYTES_PER_SAMPLE * len(study.samples)
        self.pairs = tests = 0
        for first, second in self._runs():
            self.pairs += int(self._pairs(first, second).sum())
            tests += len(first)
        self.size, self.most_tests = self.pairs + OVERHEAD_PAIRS * tests, tests
        self.most_draws = most_draws or min(max(DRAWS_PER_TEST * tests, FEWEST_DRAWS), MOST_DRAWS)

    def _runs(self) -> Iterator[tuple[Indices, Indices]]:
        """`Regions.pairs` as arrays, since a genome's genes make hundreds of millions."""
        if self._regions.listed is not None:
            yield tuple(np.array([*self._regions.pairs()]).T)
            return
        filled = np.flatnonzero(self._sizes)
        for k in range(1, len(filled)):
            yield np.full(len(filled) - k, filled[k - 1]), filled[k:]

    def _pairs(self, first: Indices, second: Indices) -> Indices:
        rows, columns = self._sizes[first], self._sizes[second]
        return np.where(first == second, rows * (rows - 1) // 2, rows * columns)

    def items(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        offset = 0
        for first, second in self._runs():
            costs = self._pairs(first, second) + OVERHEAD_PAIRS
            starts = offset + np.cumsum(costs) - costs
            inside = (starts >= start) & (starts < stop)
            yield from zip(first[inside].tolist(), second[inside].tolist())
            offset += int(costs.sum())

    def variants_of(self, item: tuple[int, int]) -> Iterable[Indices]:
        return [self._regions.members[k] for k in item]

    def work(self, loaded: Loaded, items: list[tuple[int, int]], render: Render) -> Iterator[Piece]:
        resampler, ids = Resampler(loaded.bound), self.study.variants.ids
        near = near_spans(self.study.variants, loaded.variants, self._gap_bp)

        def test(item: tuple[int, int]) -> Piece:
            members = [self._regions.members[k] for k in dict.fromkeys(item)]
            tiles = [*map(loaded.tile, between(members, [(0, len(members) - 1)]))]
            found = resampler.test(
                tiles, self.most_draws, (self._seed, *item), near if self._gap_bp else None
            )
            piece = Piece(None, int(self._pairs(*np.array(item))) + OVERHEAD_PAIRS)
            piece.tests = int(found.tests > 0)
            piece.skipped["the two ranges hold no testable pair of variants"] = 1 - piece.tests
            if found.p <= self.max_p or self.max_p == 1:
                best = [ids[loaded.variants[k]] if found.tests else None for k in found[1:3]]
                names = [self._regions.names[k] for k in item]
                row = dict(zip(self.names, ([value] for value in (*names, found.tests, *best))))
                p_values = {"MIN_P": found.least_log_p, "P": math.log(found.p)}
                piece.lines = render(row | {k: LogP(np.array([v])) for k, v in p_values.items()})
            return piece

        # With few pairs of ranges, the threads are better spent on each one's draws.
        return ordered_map(test, items) if len(items) > 4 * resources.threads else map(test, items)
