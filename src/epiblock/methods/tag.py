"""Single-variant tags: Carlson's bins, as in Tagger.

No choice of tag looks beyond its connected component, so a component is settled and forgotten as
soon as the scan has left the windows of all its variants.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.components import find_roots, move_to_graph, new_graph
from epiblock.kernels.cover import UNTAGGED, Cover, Flags, Graph, greedy_cover
from epiblock.kernels.ld import Floats, Tile
from epiblock.kernels.panel import WIDTH, Panel
from epiblock.kernels.planes import Counts, Indices
from epiblock.kernels.proxies import Edges, find_proxies
from epiblock.kernels.proxy_screen import MOST_SINGLE_PAIRS, screen
from epiblock.methods import ld
from epiblock.runtime import resources
from epiblock.study.genotypes import Packed
from epiblock.study.ld_options import Measure, TagRules

# Components are settled once this many variants and edges have piled up.
_BACKLOG = 1 << 18
_BYTES_PER_EDGE = 64


class Tags(NamedTuple):
    """The result for consecutive variants."""

    first: int
    usable: Flags  # False for a monomorphic variant, which is its own tag.
    tag: Indices  # `UNTAGGED` where the variant and all its proxies are forbidden.
    r2: Floats


@dataclass
class Choice:
    """How tags are chosen among the proxies."""

    forced: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # Ascending.
    forbidden: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # Ascending.
    minimal_seconds: float | None = None  # For each component; None is the greedy choice.
    unproven: int = 0  # Counts the components that ran out of time.

    def cover(self, graph: Graph, roots: Indices, base: int, wanted: Flags) -> Cover:
        forced, barred = (
            listed[slice(*np.searchsorted(listed, [base, base + len(roots)]))] - base
            for listed in (self.forced, self.forbidden)
        )
        forced, forbidden = forced[wanted[forced]], ~wanted
        forbidden[barred] = True
        if self.minimal_seconds is None:
            return greedy_cover(graph, forced=forced, forbidden=forbidden)
        from epiblock.methods.minimal_tags import minimal_cover

        cover, unproven = minimal_cover(graph, roots, forced, forbidden, self.minimal_seconds)
        self.unproven += unproven
        return cover


def tagger_tags(
    packed: Packed,
    contig: NDArray[np.integer],
    bp: Indices,
    rules: TagRules = TagRules(),  # noqa: B008
    forbidden: Flags | None = None,
) -> Indices:
    """For each row of `packed`, the row of its tag. Rows may come in any order."""
    order = np.lexsort((bp, contig))
    stops = ld.window_stops(ld.chromosome_bounds(contig[order]), bp[order], rules.window_kb)
    choice = Choice() if forbidden is None else Choice(forbidden=np.flatnonzero(forbidden[order]))
    parts = stream_tags(lambda part: packed.take(order[part]), stops, rules, choice)
    found = np.concatenate([part.tag for part in parts])
    tags = np.empty_like(found)
    tags[order] = np.where(found == UNTAGGED, UNTAGGED, order[found])
    return tags


def stream_tags(
    read: ld.Read,
    stops: ld.Stops,
    rules: TagRules,
    choice: Choice,
    advance: ld.Advance = lambda _: None,
) -> Iterator[Tags]:
    """Yield every variant's tag, in order."""
    backlog = _Backlog(stops, choice)
    for tile, edges in scan_proxies(read, stops, rules):
        backlog.add(tile.usable, edges)
        if backlog.is_due():
            yield backlog.settle()
        advance(len(tile.columns))


def scan_proxies(
    read: ld.Read, stops: ld.Stops, rules: TagRules
) -> Iterator[tuple[Tile, list[Edges]]]:
    """Yield the pairs whose r2 reaches the threshold, a tile at a time."""
    haplotype, least = rules.ld == Measure.haplotype, rules.r2 - ld.ROUNDING

    def work(tile: Tile, panel: Panel, tables: Counts) -> list[Edges]:
        candidates = np.empty((len(tile.rows), WIDTH // 16), np.uint16)
        screen(tile, panel, haplotype, least, candidates)
        counts = np.bitwise_count(candidates.view(np.uint64)).sum(axis=1)
        room, parts = Edges.empty(64 * WIDTH), []
        for singly in (True, False):
            own = np.flatnonzero((counts > 0) & ((counts <= MOST_SINGLE_PAIRS) == singly))
            part = tile._replace(
                rows=tile.rows[own], variants=tile.variants[own], ends=tile.ends[own]
            )
            marked, row = candidates[own], 0
            while row < len(own):
                row, found = find_proxies(
                    part, marked, singly, row, panel, tables, haplotype, least, room
                )
                parts.append(room.front(found).copy())
        return parts

    return ld.scan(read, stops, work)


class _Backlog:
    """The variants that have been scanned but not yet yielded, and their unsettled edges."""

    def __init__(self, stops: ld.Stops, choice: Choice) -> None:
        self._stops, self._choice = stops, choice
        self._base = self._scanned = self._size = 0
        self._due = _BACKLOG
        self._edges, self._usable = [Edges.empty(0)], [np.empty(0, np.bool_)]
        self._settled, self._tag, self._r2 = self._usable[0], np.empty(0, np.int64), np.empty(0)

    def add(self, usable: Flags, edges: list[Edges]) -> None:
        self._usable.append(usable)
        self._edges += edges
        self._scanned += len(usable)
        self._size += len(usable) + sum(len(part.r2) for part in edges)
        resources.require_memory(
            self._size * _BYTES_PER_EDGE,
            f"a cluster of {self._size:,} or more linked pairs",
            f"raise --r2, or {ld.SMALLER_WINDOW}",
            so_far=True,
        )

    def is_due(self) -> bool:
        return self._size >= self._due or self._scanned == len(self._stops)

    def settle(self) -> Tags:
        """Choose tags in the finished components, and give up the variants before the others."""
        base, items = self._base, self._scanned - self._base
        edges, self._edges = Edges(*map(np.concatenate, zip(*self._edges))), []
        usable = np.concatenate(self._usable)
        roots, may_grow = np.empty(items, np.int64), np.zeros(items, np.bool_)
        find_roots(edges, base, roots)
        may_grow[roots[self._stops[base : self._scanned] > self._scanned]] = True
        finished = ~may_grow[roots]
        wanted = finished.copy()
        wanted[: len(self._settled)] &= ~self._settled

        graph = new_graph(items, edges)
        left = move_to_graph(edges, base, wanted, graph)
        cover = self._choice.cover(graph, roots, base, wanted)
        tag, r2 = np.where(cover.tag_of == UNTAGGED, UNTAGGED, cover.tag_of + base), cover.weights
        earlier = np.flatnonzero(self._settled)
        tag[earlier], r2[earlier] = self._tag[earlier], self._r2[earlier]

        done = items if finished.all() else int(finished.argmin())
        self._edges, self._usable = [edges.front(left).copy()], [usable[done:]]
        self._settled, self._tag, self._r2 = finished[done:], tag[done:], r2[done:]
        self._base, self._size = base + done, left + items - done
        # Waiting for as much again keeps the time linear when one component goes on and on.
        self._due = self._size + max(self._size, _BACKLOG)
        return Tags(base, usable[:done], tag[:done], r2[:done])
