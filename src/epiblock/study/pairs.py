"""The pairs of variants that regions stand for, each once, in the order of a fixed tile grid."""

from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.study.regions import Regions

# Changing this changes the order of rows, and so what a shard holds.
TILE_SIDE = 2048


class Tile(NamedTuple):
    """Variant `rows[k]` is paired with each of `columns[first_column[k]:]`."""

    rows: Indices
    columns: Indices
    first_column: Indices  # Ascending.

    @property
    def pairs(self) -> int:
        return len(self.rows) * len(self.columns) - int(self.first_column.sum())

    def part(self, top: int, bottom: int, left: int, right: int) -> "Tile":
        columns = self.columns[left:right]
        first_column = np.minimum(np.maximum(self.first_column[top:bottom] - left, 0), len(columns))
        return Tile(self.rows[top:bottom], columns, first_column)

    def listed(self, near: Indices | None = None) -> tuple[Indices, Indices]:
        """The pairs, row by row, less those whose second is in the first's `near` span."""
        rows, columns = np.nonzero(np.arange(len(self.columns)) >= self.first_column[:, None])
        first, second = self.rows[rows], self.columns[columns]
        if near is None:
            return first, second
        apart = (second < near[first, 0]) | (second >= near[first, 1])
        return first[apart], second[apart]


def whole_tiles(regions: Regions) -> list[Tile]:
    """The job as tiles of any size. No pair is in two, and no variant is paired with itself."""
    if regions.listed is None:
        return [_between_all(regions.members)]
    return list(between(regions.members, regions.pairs()))


def _between_all(members: list[Indices]) -> Tile:
    """Two variants are between ranges unless both lie in one and the same range, and no other."""
    owners = np.repeat(np.arange(len(members)), [len(inside) for inside in members])
    variants, first, counts = np.unique(
        np.concatenate(members), return_index=True, return_counts=True
    )
    group = np.where(counts == 1, owners[first], len(members) + np.arange(len(variants)))
    _, leader, group = np.unique(group, return_index=True, return_inverse=True)
    order = np.argsort(leader[group], kind="stable")
    leaders = leader[group][order]
    return Tile(variants[order], variants[order], np.searchsorted(leaders, leaders, "right"))


def between(members: list[Indices], listed: Iterable[tuple[int, int]]) -> Iterator[Tile]:
    """Tiles for listed pairs of sets. Overlapping sets are cut into parts that do not overlap."""
    variants = members[0] if len(members) == 1 else np.unique(np.concatenate(members))
    if len(variants) == sum(map(len, members)):
        parts = [[(number, inside)] for number, inside in enumerate(members)]
    else:
        parts = _cut_overlaps(members, variants)
    seen = set()
    for first, second in listed:
        for a, rows in parts[first]:
            for b, columns in parts[second]:
                if (key := (min(a, b), max(a, b))) not in seen:
                    seen.add(key)
                    skipped = np.arange(1, len(rows) + 1) if a == b else np.zeros_like(rows)
                    yield Tile(rows, columns, skipped)


def _cut_overlaps(members: list[Indices], variants: Indices) -> list[list[tuple[int, Indices]]]:
    """Number the variants by which sets they are in, and split each set by that number."""
    places = [np.searchsorted(variants, inside) for inside in members]
    labels, used = np.zeros(len(variants), np.int64), 1
    for inside in places:
        distinct, refined = np.unique(labels[inside], return_inverse=True)
        labels[inside] = used + refined
        used += len(distinct)
    return [
        [(label, own[labels[inside] == label]) for label in dict.fromkeys(labels[inside].tolist())]
        for own, inside in zip(members, places)
    ]


def grid_tiles(tiles: Iterable[Tile], start: int, stop: int) -> Iterator[Tile]:
    """Cut tiles to the grid, keeping the rows that begin among pairs start..stop of the job.

    Halving the longer side keeps neighbours together, so that any run of the job, such as a
    shard, needs few variants.
    """

    def walk(tile: Tile, offset: int) -> Generator[Tile, None, int]:
        height, width, end = len(tile.rows), len(tile.columns), offset + tile.pairs
        if end == offset or end <= start or offset >= stop:
            return end
        if max(height, width) > TILE_SIDE:
            half = (max(height, width) + 2 * TILE_SIDE - 1) // (2 * TILE_SIDE) * TILE_SIDE
            for low, high in ((0, half), (half, max(height, width))):
                corners = (low, high, 0, width) if height >= width else (0, height, low, high)
                offset = yield from walk(tile.part(*corners), offset)
        elif start <= offset and end <= stop:
            yield tile
        else:
            lengths = width - tile.first_column
            top, bottom = np.searchsorted(offset + np.cumsum(lengths) - lengths, [start, stop])
            if top < bottom:
                yield tile.part(top, bottom, 0, width)
        return end

    offset = 0
    for tile in tiles:
        offset = yield from walk(tile, offset)
