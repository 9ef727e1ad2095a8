"""Sets of variants made ready for pairing: identical ones merged, the rest linked by r2."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.components import find_roots
from epiblock.kernels.planes import MISSING, Indices
from epiblock.kernels.proxies import Edges
from epiblock.methods.epitag.jobs import spans
from epiblock.methods.ld import chromosome_bounds
from epiblock.methods.tag import scan_proxies
from epiblock.output.columns import Text
from epiblock.runtime import resources
from epiblock.study.genotypes import Packed
from epiblock.study.ld_options import Measure, TagRules

BYTES_PER_LINK = 100


def first_equal(values: NDArray[np.generic], starts: Indices) -> Indices:
    """For each stretch of `values` from one start to the next, the first that equals it."""
    offsets = starts * values.itemsize
    stretches = Text(values.reshape(-1).view(np.uint8), offsets[:-1], offsets[1:])
    return stretches.index_in(stretches)


def find_twins(packed: Packed, *labels: NDArray[np.generic]) -> Indices:
    """For each variant, the first that has the same calls and labels.

    One with missing calls stays apart: a pair that they leave constant tags not even its twin.
    """
    steps = np.arange(len(packed.planes) + 1)
    same = first_equal(packed.planes, steps * packed.planes[0].size)
    may_merge = packed.polymorphic() & (packed.margins[:, 0, MISSING] == 0)
    keys = np.column_stack([np.where(may_merge, same, steps[:-1]), *labels])
    return first_equal(keys, steps * keys.shape[1])


@dataclass(frozen=True)
class Sides:
    """A *slot* is a set of twins in one side. Slots are ordered by component, then by variant.

    A pair can tag another only if their slots are linked, two and two. So each product of two
    components is a problem of its own.
    """

    members: Indices  # Slot s holds the variants `members[starts[s] : starts[s + 1]]`.
    starts: Indices
    side: Indices  # Of each slot.
    component: Indices  # Of each slot.
    # Slot s is linked to `targets[link_starts[s] : link_starts[s + 1]]`, itself among them. With no
    # floor on r2 there are no `targets`: a side is one component, and all its slots are linked.
    link_starts: Indices
    targets: Indices | None

    @cached_property
    def copies(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def variant(self) -> Indices:
        return self.members[self.starts[:-1]]

    @cached_property
    def component_starts(self) -> Indices:
        return np.r_[0, np.cumsum(np.bincount(self.component))]

    @cached_property
    def component_side(self) -> Indices:
        return self.side[self.component_starts[:-1]]

    @cached_property
    def component_links(self) -> Indices:
        return np.diff(self.link_starts[self.component_starts])

    @cached_property
    def extents(self) -> tuple[Indices, Indices]:
        """The lowest and the highest variant of each component."""
        starts = self.starts[self.component_starts[:-1]]
        return np.minimum.reduceat(self.members, starts), np.maximum.reduceat(self.members, starts)

    def most_links(self, sides: int) -> Indices:
        """For each of this many sides, the links of its largest component."""
        most = np.zeros(sides, np.int64)
        np.maximum.at(most, self.component_side, self.component_links)
        return most

    def components_of(self, sides: Indices) -> Indices:
        starts = np.searchsorted(self.component_side, sides)
        return spans(starts, np.searchsorted(self.component_side, sides, "right"))

    def slots_of(self, components: Indices) -> Indices:
        return spans(self.component_starts[components], self.component_starts[components + 1])

    def links(self, slots: Indices) -> tuple[Indices, Indices]:
        """The links in whole components, both ways round, as places in `slots`."""
        starts, stops = self.link_starts[slots], self.link_starts[slots + 1]
        first = np.repeat(np.arange(len(slots)), stops - starts)
        if self.targets is None:
            lowest = self.component_starts[self.component[slots]]
            targets = spans(lowest, lowest + stops - starts)
        else:
            targets = self.targets[spans(starts, stops)]
        return first, first + targets - slots[first]


def prepare_sides(
    packed: Packed, contig: Indices, twins: Indices, sets: list[Indices], min_r2: float
) -> Sides:
    """Side k is `sets[k]`. Twins must share their contig, and the sets that hold them."""
    members = np.concatenate(sets)
    side = np.repeat(np.arange(len(sets)), [len(inside) for inside in sets])
    order = np.lexsort((members, twins[members], contig[members], side))
    members, side = members[order], side[order]
    starts = np.r_[np.flatnonzero(members == twins[members]), len(members)]
    side, variant = side[starts[:-1]], members[starts[:-1]]
    if not min_r2:
        component = np.unique(side, return_inverse=True)[1]
        link_starts = np.r_[0, np.cumsum(np.bincount(component)[component])]
        return Sides(members, starts, side, component, link_starts, None)

    edges = _find_links(packed, variant, side * (contig.max() + 1) + contig[variant], min_r2)
    roots = np.empty(len(variant), np.int64)
    find_roots(edges, 0, roots)
    order, place = np.argsort(roots, kind="stable"), np.arange(len(roots))
    place[order] = np.arange(len(roots))
    first = np.concatenate([place[edges.earlier], place, place[edges.later]])
    second = np.concatenate([place[edges.later], place, place[edges.earlier]])
    return Sides(
        members[spans(starts[order], starts[order + 1])],
        np.r_[0, np.cumsum(np.diff(starts)[order])],
        side[order],
        np.unique(roots[order], return_inverse=True)[1],
        np.r_[0, np.cumsum(np.bincount(first))],
        np.sort(first * len(roots) + second) % len(roots),
    )


def _find_links(packed: Packed, variants: Indices, blocks: Indices, min_r2: float) -> Edges:
    bounds = chromosome_bounds(blocks)
    stops = np.repeat(bounds[1:], np.diff(bounds))
    rules = TagRules(r2=min_r2, ld=Measure.genotype)
    parts, found = [Edges.empty(0)], 0
    for _, edges in scan_proxies(lambda part: packed.take(variants[part]), stops, rules):
        parts += edges
        found += sum(len(part.r2) for part in edges)
        job = f"linking {found:,} or more pairs of variants"
        resources.require_memory(found * BYTES_PER_LINK, job, "raise --min-r2", so_far=True)
    return Edges(*map(np.concatenate, zip(*parts)))
