"""Gather products of components into tiles, so that small problems share each kernel call."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from epiblock.kernels.cover import Flags
from epiblock.kernels.pair_lists import Claims, first_claims
from epiblock.kernels.pair_nmi import Links
from epiblock.kernels.panel import WIDTH
from epiblock.kernels.planes import Counts, Indices
from epiblock.methods.epitag.graph import Grid
from epiblock.methods.epitag.jobs import spans
from epiblock.methods.epitag.sides import Sides
from epiblock.runtime import resources

# A tile takes components until it has about this many column links, and links x links.
COLUMN_LINKS = 8 * WIDTH
TILE_LINKS = 1 << 20


class Pairs(NamedTuple):
    job: Indices
    first: Indices
    second: Indices


@dataclass(frozen=True)
class Problem:
    """Pairs of sides. If `within`, each side is paired with itself."""

    sides: Sides
    first: Indices
    second: Indices
    jobs: Indices
    within: bool
    claims: Claims | None  # None if no variant is in two ranges.

    @cached_property
    def _by_sides(self) -> tuple[Indices, Indices]:
        keys = self.second << 32 | self.first
        order = np.argsort(keys, kind="stable")
        return keys[order], self.jobs[order]

    def job_of(self, rows: Indices, columns: Indices) -> Indices:
        """The job that pairs each row side with each column side, or -1."""
        (rows, row_places), (columns, column_places) = (
            np.unique(sides, return_inverse=True) for sides in (rows, columns)
        )
        (keys, jobs), asked = self._by_sides, columns << 32 | rows[:, None]
        places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where(keys[places] == asked, jobs[places], -1)[row_places][:, column_places]

    def largest_tile(self) -> "Tile":
        """Of a problem with one pair of sides: the product of their largest components."""
        rows, columns = (self.sides.components_of(side) for side in (self.first, self.second))
        links = self.sides.component_links
        return Tile(self, rows[[links[rows].argmax()]], columns[[links[columns].argmax()]])

    def links_spanning(self, variants: Indices) -> Indices:
        """The links of the row components that a cut before each variant would split."""
        components = self.sides.components_of(self.first)
        ends = (np.searchsorted(variants, end[components], "right") for end in self.sides.extents)
        links = self.sides.component_links[components]
        opened, closed = (np.bincount(end, links, len(variants) + 1) for end in ends)
        return np.cumsum(opened - closed)[:-1].astype(np.int64)

    def tiles(self, low: int, high: int) -> Iterator["Tile"]:
        """Those that hold the pairs with a first variant from `low` up to `high`."""
        sides, keys = self.sides, self._by_sides[0]
        inside = (sides.members >= low) & (sides.members < high)
        wanted = np.logical_or.reduceat(inside, sides.starts[sides.component_starts[:-1]])
        # Unless ranges overlap, a pair within a side has its lower variant first.
        needed = (sides.extents[1] >= low) | (not self.within or self.claims is not None)
        columns = sides.components_of(np.unique(self.second))
        columns = columns[needed[columns]]
        # Where few rows need each column, a wide tile would be mostly holes.
        sparse = len(keys) < 4 * len(np.unique(self.second)) and len(keys) > 16
        size = min(TILE_LINKS, resources.spare_bytes() // (1024 * resources.threads))
        for group in self._groups(columns, WIDTH * 7 // 8 if sparse else COLUMN_LINKS):
            low, high = sides.component_side[group[[0, -1]]]
            partners = keys[slice(*np.searchsorted(keys, [low << 32, high + 1 << 32]))]
            rows = sides.components_of(np.unique(partners & 0xFFFFFFFF))
            if self.within:
                last_wanted = group[wanted[group]].max(initial=-1)
                rows = rows[
                    (rows <= group[-1]) & needed[rows] & (wanted[rows] | (rows <= last_wanted))
                ]
            else:
                rows = rows[wanted[rows]]
            for some in self._groups(rows, size // sides.component_links[group].sum() + 1):
                yield Tile(self, some, group)

    def _groups(self, components: Indices, limit: int) -> list[Indices]:
        """Runs of about `limit` links. A component that has more stands alone."""
        links = self.sides.component_links[components]
        run = (np.cumsum(links) - links) // limit
        breaks = np.flatnonzero((np.diff(run) > 0) | (links[1:] > limit)) + 1
        return np.split(components, breaks) if components.size else []

    def claim(self, job: Indices, first: Indices, second: Indices) -> tuple[Pairs, Flags]:
        """Turn pairs the right way round, and find those that no earlier job has."""
        if self.within:
            first, second = np.minimum(first, second), np.maximum(first, second)
        if self.claims is None:
            return Pairs(job, first, second), np.ones(len(job), np.bool_)
        claims = np.empty(len(job), np.int64)
        first_claims(self.claims, first, second, claims)
        turned = claims & 1 > 0
        pairs = Pairs(job, np.where(turned, second, first), np.where(turned, first, second))
        return pairs, claims >> 1 == job


class Nodes(NamedTuple):
    """A tile's pairs of slots, in the order of their first pairs of variants."""

    pairs: Pairs
    copies: Indices
    of_cell: Counts  # -1 where the row and the column make no pair.


@dataclass(frozen=True)
class Tile:
    problem: Problem
    row_components: Indices
    column_components: Indices

    @property
    def rows(self) -> Indices:
        return self.problem.sides.slots_of(self.row_components)

    @property
    def columns(self) -> Indices:
        return self.problem.sides.slots_of(self.column_components)

    @property
    def link_counts(self) -> tuple[int, int]:
        links = self.problem.sides.component_links
        return int(links[self.row_components].sum()), int(links[self.column_components].sum())

    def heaviest_job(self) -> int:
        """The job with the largest product of components here, or -1 if no job pairs them."""
        sides, rows, columns = self.problem.sides, self.row_components, self.column_components
        jobs = self.problem.job_of(sides.component_side[rows], sides.component_side[columns])
        links = np.outer(sides.component_links[rows].astype(float), sides.component_links[columns])
        return int(jobs.flat[(links * (jobs >= 0)).argmax()])

    def nodes(self) -> Nodes:
        problem, sides, rows, columns = self.problem, self.problem.sides, self.rows, self.columns
        jobs = problem.job_of(sides.side[rows], sides.side[columns])
        if problem.within:
            row_component, column_component = sides.component[rows, None], sides.component[columns]
            jobs[row_component > column_component] = -1
            jobs[(rows[:, None] == columns) & (sides.copies[columns] == 1)] = -1
        cells = np.flatnonzero(jobs >= 0)
        row, column = rows[cells // len(columns)], columns[cells % len(columns)]
        twins = row == column
        second = sides.members[sides.starts[column] + twins]
        pairs, own = problem.claim(jobs.ravel()[cells], sides.variant[row], second)
        copies = sides.copies[row] * (sides.copies[column] - twins) >> twins
        kept = np.flatnonzero(own)
        cells, numbers = cells[kept], np.arange(len(kept))
        if problem.within:
            keys = pairs.first[kept] << 32 | pairs.second[kept]
            _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
            kept = kept[firsts]
        of_cell = np.full(jobs.shape, -1, np.int32)
        of_cell.ravel()[cells] = numbers
        return Nodes(Pairs(*(values[kept] for values in pairs)), copies[kept], of_cell)

    def grid(self, nodes: Nodes) -> Grid:
        sides = self.problem.sides
        rows, columns = (
            Links(sides.variant[slots], *sides.links(slots)) for slots in (self.rows, self.columns)
        )
        shared = np.intersect1d(self.row_components, self.column_components).size > 0
        return Grid(rows, columns, nodes.of_cell, self.problem.within and shared)

    def every_pair(self, nodes: Nodes) -> tuple[Pairs, Counts]:
        """The pairs of variants, twins and all, and the node of each."""
        sides, ends = self.problem.sides, []
        for slots in (self.rows, self.columns):
            place = np.repeat(np.arange(len(slots)), sides.copies[slots])
            variant = sides.members[spans(sides.starts[slots], sides.starts[slots + 1])]
            ends.append((place, variant, sides.component[slots][place]))
        (row, first, row_component), (column, second, column_component) = ends
        node = nodes.of_cell[row][:, column]
        node[(row_component[:, None] == column_component) & (first[:, None] >= second)] = -1
        i, j = np.nonzero(node >= 0)
        node = node[i, j]
        return self.problem.claim(nodes.pairs.job[node], first[i], second[j])[0], node
