"""Choose the tag pairs of a run, a band of jobs at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from epiblock.kernels.cover import UNTAGGED, Flags, Weights, greedy_cover, refine
from epiblock.kernels.pair_nmi import Links, new_calls
from epiblock.kernels.planes import Indices
from epiblock.methods.epitag import graph
from epiblock.methods.epitag.jobs import Band, Cut, Jobs
from epiblock.methods.epitag.sides import (
    BYTES_PER_LINK,
    Sides,
    find_twins,
    first_equal,
    prepare_sides,
)
from epiblock.methods.epitag.tiles import Problem, Tile
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError
from epiblock.runtime.pool import ordered_map
from epiblock.study.genotypes import Packed

# A job is cut into pieces of at least this many pairs, where memory allows.
PIECE_PAIRS = 1 << 21
_BYTES_PER_CELL = 160
_BYTES_PER_ROW = 90
# This many of the most strongly linked jobs are measured against memory before any work.
_JOBS_CHECKED = 64


@dataclass(frozen=True)
class Rules:
    tau: float = 0.75
    min_r2: float = 0.5
    paper: bool = False  # Algorithm 1: only untagged pairs become tags, and r2 has no floor.

    @property
    def floor(self) -> float:
        return 0.0 if self.paper else self.min_r2

    def remedy(self, too_many_edges: bool) -> str:
        """How to shrink a cluster. Tau thins its edges, but leaves its pairs and links."""
        fewer_links = "leave out --paper" if self.paper else "raise --min-r2"
        higher = "--maf or --tau" if too_many_edges else "--maf"
        return f"take smaller regions or a higher {higher}, or {fewer_links}"


class TagRows(NamedTuple):
    job: Indices
    first: Indices
    second: Indices
    size: Indices
    mean_nmi: Weights


class MapRows(NamedTuple):
    job: Indices
    first: Indices
    second: Indices
    tag_first: Indices  # `UNTAGGED` where only forbidden pairs are near.
    tag_second: Indices
    nmi: Weights
    either_way: Flags


Rows = TypeVar("Rows", TagRows, MapRows)


class Found(NamedTuple):
    tags: TagRows
    map: MapRows | None
    untagged: int


class Search:
    """Variants are rows of `packed`, which has one group of samples."""

    def __init__(
        self, packed: Packed, contig: Indices, jobs: Jobs, rules: Rules, forbidden: Flags
    ) -> None:
        self.packed, self.contig, self.jobs, self.rules = packed, contig, jobs, rules
        self.forbidden = forbidden
        self._calls = new_calls(packed.planes, packed.margins, packed.group_words)
        claims = jobs.claims(len(contig))
        self._claims = claims if np.diff(claims.starts).max() > 1 else None
        self._twins = find_twins(
            packed, contig, forbidden, first_equal(claims.ranges, claims.starts)
        )
        if rules.paper and forbidden.any():
            # A tagged pair may then become a tag after all, and leave its twins in their bin.
            self._twins = np.arange(len(contig))
        ends = [inside[[0, -1]] if inside.size else (0, -1) for inside in jobs.members]
        self._lowest, self._highest = np.array(ends).T
        self._problems = lru_cache(1)(self._list_problems)

    def run(
        self,
        start: Cut,
        stop: Cut,
        with_map: bool,
        advance: Callable[[float], None] = lambda _: None,
    ) -> Iterator[Found]:
        """Yield the rows in order. `advance` gets pairs, counted as by `count_pairs`."""
        for job in self._hardest_jobs(start, stop):
            for problem in self._problems(job, job + 1):
                self._require_memory(problem.largest_tile())
        most_pairs = resources.spare_bytes() // (4 * _BYTES_PER_ROW * (1 + with_map))
        for whole in self.jobs.bands(start, stop, most_pairs):
            for band in self._pieces(whole, most_pairs):
                yield self._run_band(band, with_map, advance)

    def _hardest_jobs(self, start: Cut, stop: Cut) -> list[int]:
        """Those likeliest not to fit: with the most linked components, and with the most pairs."""
        jobs, hardest = self.jobs, []
        if len(jobs) > 1:
            links = self._ranges.most_links(len(jobs.members))
            least = resources.spare_bytes() / (_BYTES_PER_CELL + graph.BYTES_PER_EDGE)
            hardest = jobs.heaviest(start, stop, links, _JOBS_CHECKED, least)
        return list(dict.fromkeys(hardest + jobs.heaviest(start, stop, jobs.sizes, 1)))

    def _pieces(self, band: Band, most_pairs: int) -> Iterator[Band]:
        """Cut a large job by its first variants, so that rows need not wait in memory.

        A component that spans a cut is solved twice, so cuts avoid them as far as memory allows.
        """
        if band.stop == band.start + 1 and not self.rules.paper:
            (first,), (second,) = self.jobs.ranges(band.start, band.stop)
            rows, width = self.jobs.members[first], max(1, self.jobs.sizes[second])
            rows = rows[(rows >= band.low) & (rows < band.high)]
            usual, most = (
                max(1, pairs // width) for pairs in (min(most_pairs, PIECE_PAIRS), most_pairs)
            )
            if width > 1 and len(rows) > usual:
                (problem,) = self._problems(band.start, band.stop)
                spanned = problem.links_spanning(rows)
                while len(rows) > usual and (len(rows) > most or not spanned[usual:].all()):
                    cut = usual + int(spanned[usual : most + 1].argmin())
                    yield band._replace(high=int(rows[cut]))
                    band, rows, spanned = (
                        band._replace(low=int(rows[cut])),
                        rows[cut:],
                        spanned[cut:],
                    )
        yield band

    def _run_band(self, band: Band, with_map: bool, advance: Callable[[float], None]) -> Found:
        problems = self._problems(band.start, band.stop)
        tiles = [tile for problem in problems for tile in problem.tiles(band.low, band.high)]
        work = np.array([np.prod(tile.link_counts, dtype=float) for tile in tiles])
        # A tile that is large for the band or for memory has all the threads to itself.
        alone = np.array([self._require_memory(tile) for tile in tiles]) * resources.threads
        alone = (alone > resources.spare_bytes()) | (work * resources.threads > work.sum())
        work *= self.jobs.count_pairs(*band.cuts) / max(1, work.sum())

        def solve(number: int) -> Found:
            return self._solve(tiles[number], band, with_map)

        parts = []
        for by_itself, run in groupby(range(len(tiles)), alone.__getitem__):
            numbers = list(run)
            for number, part in zip(numbers, (map if by_itself else ordered_map)(solve, numbers)):
                parts.append(part)
                advance(work[number])
        tags = _in_order([part.tags for part in parts], TagRows, by_variants=not self.rules.paper)
        pairs = _in_order([part.map for part in parts], MapRows, True) if with_map else None
        return Found(tags, pairs, sum(part.untagged for part in parts))

    @cached_property
    def _ranges(self) -> Sides:
        return self._prepare(self.jobs.members)

    def _prepare(self, sets: list[Indices]) -> Sides:
        return prepare_sides(self.packed, self.contig, self._twins, sets, self.rules.floor)

    def _list_problems(self, start: int, stop: int) -> list[Problem]:
        """Ranges that share a variant are worked on as one set, paired with itself."""
        members, sizes = self.jobs.members, self.jobs.sizes
        first, second = self.jobs.ranges(start, stop)
        jobs, filled = np.arange(start, stop), sizes[first] * sizes[second] > 0
        within = filled & (self._lowest[first] <= self._highest[second])
        within &= self._lowest[second] <= self._highest[first]
        unions = []
        for k in np.flatnonzero(within):
            union = np.union1d(members[first[k]], members[second[k]])
            within[k] = len(union) < sizes[first[k]] + sizes[second[k]]
            unions += [union] * int(within[k])

        problems, between = [], filled & ~within
        if between.any():
            sides = self._ranges, first[between], second[between]
            problems.append(Problem(*sides, jobs[between], False, self._claims))
        if unions:
            places = np.arange(len(unions))
            sides = self._prepare(unions), places, places
            problems.append(Problem(*sides, jobs[within], True, self._claims))
        return problems

    def _require_memory(self, tile: Tile) -> float:
        """Refuse a tile that will not fit, and return about what it needs."""
        row_links, column_links = tile.link_counts
        cells, comparisons = len(tile.rows) * len(tile.columns), row_links * column_links / 2
        needed: float = cells * _BYTES_PER_CELL + (row_links + column_links) * BYTES_PER_LINK
        shared = self.packed.planes.nbytes
        shared += resources.threads * graph.scratch_bytes(len(self._calls.n_log_n))
        edges = comparisons * graph.BYTES_PER_EDGE
        hopeless = shared + needed > resources.spare_bytes()
        if hopeless:
            edges = 0
        elif shared + needed + edges > resources.spare_bytes():
            edges *= self._sample_edges(tile)
        job = f"a cluster of {len(tile.rows):,} x {len(tile.columns):,} linked variants"
        remedy = self.rules.remedy(too_many_edges=not hopeless)
        with self._naming_ranges(tile):
            resources.require_memory(shared + needed + edges, job, remedy, so_far=hopeless)
        return needed + edges

    @contextmanager
    def _naming_ranges(self, tile: Tile) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            if not self.jobs.names or (job := tile.heaviest_job()) < 0:
                raise
            raise DataError(f"{self.jobs.describe(job)}, {error}") from error

    def _sample_edges(self, tile: Tile) -> float:
        sides, ends = tile.problem.sides, []
        # The larger the tile, the rarer its edges, and the more a wrong guess would cost.
        size = int(np.clip(np.prod(tile.link_counts, dtype=float) ** 0.5 / 50, 1024, 6144))
        for slots, seed in ((tile.rows, 1), (tile.columns, 2)):
            first, second = sides.links(slots)
            picked = np.random.default_rng(seed).permutation(len(first))[:size]
            picked.sort()
            ends.append(Links(sides.variant[slots], first[picked], second[picked]))
        return graph.share_of_edges(self._calls, ends[0], ends[1], self.rules.tau)

    def _solve(self, tile: Tile, band: Band, with_map: bool) -> Found:
        nodes = tile.nodes()
        (job, first, second), copies = nodes.pairs, nodes.copies
        remedy = self.rules.remedy(too_many_edges=True)
        with self._naming_ranges(tile):
            similar = graph.nmi_graph(self._calls, tile.grid(nodes), self.rules.tau, remedy)
        forbidden = self.forbidden[first] | self.forbidden[second]
        any_item = not self.rules.paper
        cover = greedy_cover(similar, any_item=any_item, copies=copies, forbidden=forbidden)
        if any_item:
            cover = refine(similar, cover.tags)
        del similar

        wanted, tagged = (first >= band.low) & (first < band.high), cover.tag_of != UNTAGGED
        tags = cover.tags[wanted[cover.tags]]
        tags = np.sort(tags) if any_item else tags
        size, total = (
            np.bincount(cover.tag_of + 1, weights, len(job) + 1)[tags + 1]
            for weights in (copies, copies * cover.weights)
        )
        rows = TagRows(job[tags], first[tags], second[tags], size.astype(np.int64), total / size)
        untagged = int(copies[wanted & ~tagged].sum())
        if not with_map:
            return Found(rows, None, untagged)
        pairs, node = tile.every_pair(nodes)
        kept = (pairs.first >= band.low) & (pairs.first < band.high)
        node = node[kept]
        tag = cover.tag_of[node]
        mapped = MapRows(
            pairs.job[kept],
            pairs.first[kept],
            pairs.second[kept],
            np.where(tag == UNTAGGED, UNTAGGED, first[tag]),
            np.where(tag == UNTAGGED, UNTAGGED, second[tag]),
            cover.weights[node],
            np.full(len(node), tile.problem.within),
        )
        return Found(rows, mapped, untagged)


def _in_order(parts: list[Any], kind: type[Rows], by_variants: bool) -> Rows:
    """Join rows, and sort them by job; within one, by their variants or as they are."""
    if not parts:
        return kind._make(np.empty(0, np.int64) for _ in kind._fields)
    job, first, second = (np.concatenate([part[k] for part in parts]) for k in range(3))
    order = np.lexsort((first << 32 | second, job) if by_variants else (job,))
    del job, first, second
    return kind._make(np.concatenate(column)[order] for column in zip(*parts))
