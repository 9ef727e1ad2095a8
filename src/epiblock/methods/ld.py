"""The windowed LD engine behind `tag` and `blocks`.

It walks along the variants a panel at a time, and holds only the genotypes that a window still
reaches. Here a variant is a place in that walk: 0, 1, 2...
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.ld import Floats, Tile, sum_r2
from epiblock.kernels.panel import WIDTH, Panel, load_panel, new_panel, new_tables
from epiblock.kernels.planes import Counts, Indices
from epiblock.runtime import resources
from epiblock.runtime.pool import ordered_map
from epiblock.study.genotypes import Packed
from epiblock.study.study import Study

Read = Callable[[slice], Packed]
Stops = NDArray[np.integer]
Advance = Callable[[float], None]
Result = TypeVar("Result")

# An r2 exactly on a threshold passes, despite rounding.
ROUNDING = 1e-12
# Adding this rounds an r2 to a multiple of 2^-30. Sums of those are exact, so equal partitions tie.
ROUNDER = 2.0**22
SMALLER_WINDOW = "use a smaller --window-kb or fewer variants (position 0 has no window)"
_PANELS_PER_READ = 8
_BYTES_PER_READ = 16 * resources.MEGABYTE


def reader(study: Study, variants: Indices) -> Read:
    return lambda part: study.packed(variants[part])


def chromosome_bounds(contig: NDArray[np.integer]) -> Indices:
    """Where each run of one contig starts, and then the total."""
    return np.r_[0, np.flatnonzero(contig[1:] != contig[:-1]) + 1, len(contig)]


def window_stops(bounds: Indices, bp: Indices, window_kb: float) -> Stops:
    """Variant i pairs with the later variants before `stops[i]`.

    An unknown position comes first on its chromosome, and pairs with all of it.
    """
    reach = round(min(window_kb * 1000, 2.0**62))
    stops = np.repeat(bounds[1:].astype(np.int32), np.diff(bounds))
    for chromosome in np.flatnonzero(bp[bounds[1:] - 1] - bp[bounds[:-1]] > reach):
        start, stop = bounds[chromosome : chromosome + 2]
        for first in range(start + np.searchsorted(bp[start:stop], 1), stop, 1 << 16):
            part = slice(first, min(first + (1 << 16), stop))
            stops[part] = start + np.searchsorted(bp[start:stop], bp[part] + reach, "right")
    return stops


def count_pairs(stops: Stops) -> int:
    return int(stops.sum()) - len(stops) * (len(stops) + 1) // 2


def widest_window(stops: Stops) -> int:
    """The most later variants that one pairs with, or a little more."""
    firsts = np.arange(0, len(stops), 64)
    return int((np.maximum.reduceat(stops, firsts) - firsts).max())


def window_bytes(stops: Stops, samples: int, near_rows: int = 0) -> int:
    """What a scan holds: its window of genotypes, and its tiles of r2."""
    window, tasks = widest_window(stops), 2 * resources.threads
    genotypes = 4 * (window + WIDTH) * (samples // 4 + 80)
    scratch = resources.threads * 192 * samples + tasks * min(window, near_rows) * 8 * WIDTH
    return genotypes + scratch


def require_window_memory(stops: Stops, samples: int, near_rows: int = 0) -> None:
    job = f"a window of {widest_window(stops):,} variants"
    resources.require_memory(window_bytes(stops, samples, near_rows), job, SMALLER_WINDOW)


def scan(
    read: Read, stops: Stops, work: Callable[[Tile, Panel, Counts], Result]
) -> Iterator[tuple[Tile, Result]]:
    """Yield each tile in order, with `work(tile, its loaded panel, room for tables)`."""
    scratch = threading.local()

    def run(tile: Tile) -> tuple[Tile, Result]:
        if not hasattr(scratch, "panel"):
            scratch.panel, scratch.tables = (
                new_panel(tile.group_words),
                new_tables(tile.group_words),
            )
        load_panel(tile.planes, tile.margins, tile.columns, scratch.panel)
        return tile, work(tile, scratch.panel, scratch.tables)

    return ordered_map(run, _tiles(read, stops))


def _tiles(read: Read, stops: Stops) -> Iterator[Tile]:
    held, variants, start, step = None, np.empty(0, np.int64), 0, WIDTH
    while start < len(stops):
        stop = min(start + step, len(stops))
        needed = stops[variants] > start
        held = _joined(held, needed, read(slice(start, stop)))
        variants = np.concatenate([variants[needed], np.arange(start, stop)])
        reach, usable = stops[variants].astype(np.int64), held.polymorphic()
        for first in range(start, stop, WIDTH):
            last = min(first + WIDTH, stop)
            columns = np.arange(first, last) + len(variants) - stop
            pairs_here = np.minimum(reach, last) > np.maximum(first, variants + 1)
            rows = np.flatnonzero(pairs_here & usable)
            ends = np.minimum(reach[rows], last) - first
            yield Tile(
                held.planes,
                held.margins,
                held.group_words,
                columns,
                rows,
                first,
                usable[columns],
                variants[rows],
                ends,
            )
        panels = _BYTES_PER_READ // (WIDTH * held.planes[0].nbytes)
        start, step = stop, WIDTH * min(max(1, panels), _PANELS_PER_READ)


def _joined(held: Packed | None, needed: NDArray[np.bool_], new: Packed) -> Packed:
    if held is None:
        return new
    rows = np.flatnonzero(needed)

    def join(old: NDArray[Any], more: NDArray[Any]) -> NDArray[Any]:
        both = np.empty((len(rows) + len(more), *more.shape[1:]), more.dtype)
        old.take(rows, axis=0, out=both[: len(rows)], mode="clip")  # Other modes copy twice.
        both[len(rows) :] = more
        return both

    planes, margins = join(held.planes, new.planes), join(held.margins, new.margins)
    return Packed(planes, margins, new.group_words, join(held.flipped, new.flipped))


class Band(NamedTuple):
    """The genotype r2 of `width` variants from `first` on, with those before them."""

    first: int
    width: int
    variants: Indices  # The earlier variants, and the sum of r2 of each with these.
    sums: Floats
    near: Floats  # (the last variants up to first + width, at least `width` columns).


def scan_r2(
    read: Read, stops: Stops, noise: float, depth: int = 0, rounder: float = ROUNDER
) -> Iterator[Band]:
    """Yield the r2 of all pairs in the windows; `near` holds every pair up to `depth` apart."""

    def work(tile: Tile, panel: Panel, tables: Counts) -> Band:
        width, sums = len(tile.columns), np.empty(len(tile.rows))
        before = tile.first - tile.variants[:1].min(initial=tile.first)
        # A row of exactly 4 kB would put a whole column in one set of the CPU's cache.
        near = np.zeros((width + min(depth, before) if depth else 0, WIDTH + 8))
        sum_r2(tile, panel, tables, max(0.0, noise - ROUNDING), rounder, sums, near)
        return Band(tile.first, width, tile.variants, sums, near)

    return (band for _, band in scan(read, stops, work))


def mean_r2_grid(read: Read, stops: Stops, step: int, height: int) -> Floats:
    """Cell (b, d) is the mean r2 between runs b and b + d of `step` variants, for d < height."""
    sizes = np.bincount(np.arange(len(stops)) // step)
    grid, depth = np.zeros((len(sizes), height)), step * height
    stops = np.minimum(stops, np.arange(len(stops)) + depth)
    for band in scan_r2(read, stops, 0.0, depth):
        stop = band.first + band.width
        rows, row_starts = np.unique(np.arange(stop - len(band.near), stop) // step, True)
        columns, column_starts = np.unique(np.arange(band.first, stop) // step, True)
        sums = np.add.reduceat(band.near[:, : band.width], column_starts, axis=1)
        sums, apart = np.add.reduceat(sums, row_starts), columns - rows[:, None]
        shown = (apart >= 0) & (apart < height)
        grid[rows[np.nonzero(shown)[0]], apart[shown]] += sums[shown]
    others = np.lib.stride_tricks.sliding_window_view(np.pad(sizes, (0, height - 1)), height)
    pairs = sizes[:, None] * others
    pairs[:, 0] = sizes * (sizes - 1) // 2
    return grid / np.where(pairs, pairs, np.nan)
