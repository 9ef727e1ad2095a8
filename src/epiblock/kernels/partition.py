"""The dynamic programme that splits variants into contiguous blocks.

`best[k, end]` is the highest score of k blocks that end just before variant `end`, on top of the
score of all earlier chromosomes. With the number of blocks free there is one layer, which builds on
itself. A block scores the r2 within it, less `cohesion` for each of its pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.kernels.simd import load, splat, store
from epiblock.runtime.jit import helper, kernel

Floats = NDArray[np.float64]


class Programme(NamedTuple):
    bounds: Indices  # Chromosome c holds the variants from `bounds[c]` up to `bounds[c + 1]`.
    smallest: Indices  # The size limits on each chromosome.
    largest: Indices
    blocks: int  # On each chromosome; 0 if free.
    cohesion: float
    best: Floats  # (blocks + 1, variants + 1).
    sizes: NDArray[np.int32]  # The same shape: the size of the last block behind `best`.


@kernel
def extend(
    programme: Programme, chromosome: int, first: int, count: int, near: Floats, scores: Floats
) -> None:
    """Take in `count` more variants from `first` on, which lies on `chromosome`.

    `near` is their r2 with the variants before them (see `ld.sum_r2`). `scores` holds the score
    of a block from each of the latest variants up to the one in hand, and zeros for the new ones.
    """
    bounds, blocks, best, sizes = (
        programme.bounds,
        programme.blocks,
        programme.best,
        programme.sizes,
    )
    nearest, oldest = first + count - near.shape[0], first + count - scores.size
    lanes = np.empty(8)
    for column in range(count):
        end = first + column + 1
        chromosome += end > bounds[chromosome + 1]
        origin, stop = bounds[chromosome], bounds[chromosome + 1]
        smallest, largest = programme.smallest[chromosome], programme.largest[chromosome]
        earliest, gain = max(origin, end - largest), 0.0
        for start in range(end - 2, earliest - 1, -1):
            r2 = near[np.uint64(start - nearest), np.uint64(column)] if start >= nearest else 0.0
            gain += r2 - programme.cohesion
            scores[np.uint64(start - oldest)] += gain

        fewest = most = 0
        if blocks:
            fewest = max(-((origin - end) // largest), blocks - (stop - end) // smallest)
            most = min((end - origin) // smallest, blocks + (end - stop) // largest)
        for layer in range(fewest, most + 1):
            low, high, before = earliest, end - smallest + 1, max(0, layer - 1)
            if blocks:
                low = max(low, origin + before * smallest)
                high = min(high, origin + before * largest + 1)
            best[layer, end] = -np.inf
            if low < high:
                earlier, own = best[before, low:high], scores[low - oldest : high - oldest]
                place = _place_of_best_sum(earlier, own, lanes)
                best[layer, end], sizes[layer, end] = earlier[place] + own[place], end - low - place
        if end == stop:
            best[0, end] = best[blocks, end]


@helper
def _place_of_best_sum(left: Floats, right: Floats, lanes: Floats) -> int:
    """The last place where `left + right` is highest."""
    ragged, top = left.size % 16, -np.inf
    even = odd = splat(-np.inf, 8)
    for at in range(ragged, left.size, 16):
        even = max(even, load(left, at, 8) + load(right, at, 8))
        odd = max(odd, load(left, at + 8, 8) + load(right, at + 8, 8))
    store(lanes, 0, max(even, odd))
    for at in range(8):
        top = max(top, lanes[at])
    for at in range(ragged):
        top = max(top, left[at] + right[at])
    stop = left.size
    while stop > 8 and not load(left, stop - 8, 8) + load(right, stop - 8, 8) >= top:
        stop -= 8
    while left[stop - 1] + right[stop - 1] != top:
        stop -= 1
    return stop - 1


@kernel
def settled_bound(programme: Programme, frontier: int, depth: int, latest: int) -> int:
    """With the number of blocks free: a bound up to `latest` that no variant to come can move.

    A block that ends beyond `frontier` builds on one of the last `depth` partitions, so any bound
    that they all share is final.
    """
    is_bound, paths = np.zeros(frontier + 1, np.bool_), 0
    for end in range(frontier, 0, -1):
        if end > frontier - depth and programme.best[0, end] > -np.inf and not is_bound[end]:
            is_bound[end], paths = True, paths + 1
        if is_bound[end]:
            if paths == 1 and end <= min(latest, frontier - depth):
                return end
            start = end - programme.sizes[0, end]
            paths -= is_bound[start]
            is_bound[start] = True
    return 0


@kernel
def trace_back(programme: Programme, end: int, starts: Indices, inside: Floats) -> int:
    """List the best blocks before `end`, last first: where each starts, and the r2 within it."""
    found, layer = 0, programme.blocks
    while end > 0:
        size, before = int(programme.sizes[layer, end]), max(0, layer - 1)
        score = programme.best[layer, end] - programme.best[before, end - size]
        starts[found] = end - size
        inside[found] = score + programme.cohesion * (size * (size - 1) // 2)
        found, end, layer = found + 1, end - size, before or programme.blocks
    return found
