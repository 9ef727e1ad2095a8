"""Split each chromosome into contiguous blocks of LD."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.ld import Floats
from epiblock.kernels.partition import Programme, extend, settled_bound, trace_back
from epiblock.kernels.planes import Indices
from epiblock.methods import ld
from epiblock.methods.block_limits import size_limits
from epiblock.methods.cohesion import default_cohesion
from epiblock.output.columns import Batch
from epiblock.runtime import log, resources
from epiblock.study.ld_options import COMMON_COHESION, BlockMethod, BlockRules
from epiblock.study.study import Study

COLUMNS = ("CHR", "BP1", "BP2", "BLOCK", "NSNPS", "FIRST", "LAST", "MEAN_R2", "CUT_R2")
# Small chromosomes are taken together up to this many variants, so that panels are full.
_VARIANTS_PER_STRETCH = 8192


class Blocks(NamedTuple):
    """Consecutive blocks."""

    bounds: Indices  # Block k is `study.selected[bounds[k] : bounds[k + 1]]`.
    inside: Floats  # The sum of r2 over its pairs.
    cut: Floats  # The sum of its r2 with later blocks.


@dataclass(frozen=True)
class Stretch:
    """Whole chromosomes that are split in one go. Variants count from its start."""

    read: ld.Read
    bounds: Indices
    stops: ld.Stops
    advance: ld.Advance

    def r2_with_later(self, stops: ld.Stops, noise: float, rounder: float = ld.ROUNDER) -> Floats:
        sums = np.zeros(len(stops))
        for band in ld.scan_r2(self.read, stops, noise, rounder=rounder):
            sums[band.variants] += band.sums
            self.advance(band.width if stops is self.stops else 0)
        return sums


def block_bounds(study: Study, rules: BlockRules = BlockRules()) -> Indices:  # noqa: B008
    """Block k is `study.selected[bounds[k] : bounds[k + 1]]`. Every selected variant is in one."""
    return joined(find_blocks(study, rules, measure=False)).bounds


def joined(parts: Iterable[Blocks]) -> Blocks:
    bounds, inside, cut = zip(*parts)
    stops = np.concatenate([part[1:] for part in bounds])
    return Blocks(np.append(0, stops), np.concatenate(inside), np.concatenate(cut))


def find_blocks(study: Study, rules: BlockRules, measure: bool = True) -> Iterator[Blocks]:
    """Yield the blocks in order. Without `measure`, only their bounds mean anything."""
    variants, selected = study.variants, study.selected
    bounds = ld.chromosome_bounds(variants.contig[selected])
    names = variants.chromosomes(selected[bounds[:-1]])
    smallest, largest = size_limits(rules, np.diff(bounds), names)
    stops = ld.window_stops(bounds, variants.bp[selected], rules.window_kb)
    optimal = rules.method == BlockMethod.optimal
    ld.require_window_memory(stops, len(study.samples), int(largest.max()) if optimal else 0)
    edges = _stretch_edges(bounds, rules)
    if optimal and rules.blocks:
        longest = int(np.diff(bounds[edges]).max())
        resources.require_memory(
            12 * (rules.blocks + 1) * longest,
            f"splitting {longest:,} variants into exactly {rules.blocks:,} blocks",
            "leave out --blocks",
        )
    if measure:
        log.info(
            f"Splitting {log.count(len(selected), 'variant')} on "
            f"{log.count(len(names), 'chromosome')}, with "
            f"{log.count(ld.count_pairs(stops), 'pair')} within {rules.window_kb:g} kb."
        )
    if optimal and not rules.blocks and rules.cohesion is None:
        rules = replace(rules, cohesion=default_cohesion(study))
        if rules.cohesion != COMMON_COHESION:
            log.info(f"Some variants are rare, so blocks get a cohesion of {rules.cohesion:g}.")
    with log.progress("Blocks", len(selected)) as advance:
        for first, last in pairwise(edges):
            start, stop = bounds[first], bounds[last]
            stops[start:stop] -= start
            stretch = Stretch(
                ld.reader(study, selected[start:stop]),
                bounds[first : last + 1] - start,
                stops[start:stop],
                advance,
            )
            if optimal:
                found = _optimal(stretch, rules, smallest[first:last], largest[first:last], measure)
            else:
                found = iter([_reverse_delete(stretch, rules, measure)])
            yield from (part._replace(bounds=part.bounds + start) for part in found)


def _stretch_edges(bounds: Indices, rules: BlockRules) -> list[int]:
    """The chromosomes at which stretches start, and then their number."""
    most = _VARIANTS_PER_STRETCH // (1 + (rules.blocks or 0) // 100)
    edges = [0]
    while edges[-1] < len(bounds) - 1:
        fitting = int(np.searchsorted(bounds, bounds[edges[-1]] + most, "right")) - 1
        edges.append(max(edges[-1] + 1, fitting))
    return edges


def _optimal(
    stretch: Stretch, rules: BlockRules, smallest: Indices, largest: Indices, measure: bool
) -> Iterator[Blocks]:
    """With K free, blocks are given up as they settle, and the programme moves on to `base`."""
    size, blocks, depth = len(stretch.stops), rules.blocks or 0, int(largest.max())
    cohesion = 0.0 if blocks else (rules.cohesion or 0.0) + ld.ROUNDER - ld.ROUNDER
    room = size if blocks else min(size, _VARIANTS_PER_STRETCH)
    best, sizes = np.zeros((blocks + 1, room + 1)), np.zeros((blocks + 1, room + 1), np.int32)
    programme = Programme(stretch.bounds, smallest, largest, blocks, cohesion, best, sizes)
    # Variants too far apart to share a block add only to the r2 that is cut.
    stops = stretch.stops if measure else np.minimum(stretch.stops, np.arange(size) + depth)
    base, later, scores = 0, np.zeros(room), np.empty(0)
    for band in ld.scan_r2(stretch.read, stops, rules.noise_r2, depth):
        if band.first + band.width > base + len(later):
            frontier = band.first - base
            summed = np.searchsorted(
                np.maximum.accumulate(stops[base : band.first]), band.first, "right"
            )
            done = settled_bound(programme, frontier, depth, int(summed))
            if done:
                yield _traced(programme, later[:done], base)
            more = max(_VARIANTS_PER_STRETCH, frontier - done)
            programme = programme._replace(
                bounds=programme.bounds - done,
                best=_moved(programme.best[0] - programme.best[0, done], done, more)[None],
                sizes=_moved(programme.sizes[0], done, more)[None],
            )
            base, later = base + done, _moved(later, done, more)
        later[band.variants - base] += band.sums
        scores = np.concatenate([scores[-depth:], np.zeros(band.width)])
        chromosome = int(np.searchsorted(stretch.bounds, band.first, "right")) - 1
        extend(programme, chromosome, band.first - base, band.width, band.near, scores)
        stretch.advance(band.width)
    yield _traced(programme, later[: size - base], base)


def _moved(values: NDArray[Any], done: int, more: int) -> NDArray[Any]:
    return np.pad(values[done:], (0, more))


def _traced(programme: Programme, later: Floats, base: int) -> Blocks:
    starts, inside = np.empty(len(later), np.int64), np.empty(len(later))
    found = trace_back(programme, len(later), starts, inside)
    starts, inside = starts[:found][::-1], inside[:found][::-1].copy()
    cut = np.add.reduceat(later, starts) - inside
    return Blocks(np.append(starts, len(later)) + base, inside, cut)


def _reverse_delete(stretch: Stretch, rules: BlockRules, measure: bool) -> Blocks:
    size = len(stretch.stops)
    links = stretch.r2_with_later(np.minimum(stretch.stops, np.arange(size) + 2), 0.0, 0.0)
    is_bound = np.zeros(size + 1, np.bool_)
    is_bound[stretch.bounds] = True
    for start, stop in pairwise(stretch.bounds.tolist()):
        own, cuts = links[start : stop - 1], is_bound[start + 1 : stop]
        if rules.blocks:
            cuts[np.argsort(own, kind="stable")[: rules.blocks - 1]] = True
        elif own.size:
            cuts[:] = own <= (1 - rules.tau) * np.median(own)
    bounds = np.flatnonzero(is_bound)
    if not measure:
        return Blocks(bounds, np.empty(0), np.empty(0))
    within = np.minimum(stretch.stops, np.repeat(bounds[1:], np.diff(bounds)))
    inside, later = (
        np.add.reduceat(stretch.r2_with_later(stops, rules.noise_r2), bounds[:-1])
        for stops in (within, stretch.stops)
    )
    return Blocks(bounds, inside, later - inside)


def block_rows(study: Study, blocks: Blocks, earlier: int) -> Batch:
    """The rows of `epiblock blocks`, numbered on from `earlier` blocks."""
    variants, sizes = study.variants, np.diff(blocks.bounds)
    firsts, lasts = study.selected[blocks.bounds[:-1]], study.selected[blocks.bounds[1:] - 1]
    pairs = np.where(sizes > 1, sizes * (sizes - 1) / 2, np.nan)
    return {
        "CHR": variants.chromosomes(firsts),
        "BP1": variants.bp[firsts],
        "BP2": variants.bp[lasts],
        "BLOCK": [f"B{number}" for number in range(earlier + 1, earlier + len(sizes) + 1)],
        "NSNPS": sizes,
        "FIRST": variants.ids.take(firsts),
        "LAST": variants.ids.take(lasts),
        "MEAN_R2": blocks.inside / pairs,
        "CUT_R2": blocks.cut,
    }


def describe(blocks: Blocks) -> str:
    sizes, inside, cut = np.diff(blocks.bounds), blocks.inside.sum(), blocks.cut.sum()
    share = f" ({cut / (cut + inside):.1%} of all r2)" if cut else ""
    spread = f"{sizes.min():,} to " if sizes.min() < sizes.max() else ""
    return (
        f"Found {log.count(len(sizes), 'block')} of {spread}{log.count(sizes.max(), 'variant')} "
        f"(median {np.median(sizes):,.10g}). The r2 between blocks sums to {cut:.2f}{share}."
    )
