"""From a list of edges to connected components, and to the graph that `cover` takes."""

import numpy as np

from epiblock.kernels.cover import Flags, Graph
from epiblock.kernels.planes import Indices
from epiblock.kernels.proxies import Edges
from epiblock.runtime.jit import inline, kernel


@kernel
def find_roots(edges: Edges, base: int, roots: Indices) -> None:
    """Give each item the lowest item of its component. Item 0 is variant `base`."""
    for item in range(roots.size):
        roots[item] = item
    for edge in range(edges.r2.size):
        first = _root(roots, edges.earlier[edge] - base)
        second = _root(roots, edges.later[edge] - base)
        roots[max(first, second)] = min(first, second)
    for item in range(roots.size):
        roots[item] = roots[roots[item]]


@inline
def _root(roots: Indices, item: int) -> int:
    while roots[item] != item:
        roots[item] = roots[roots[item]]
        item = roots[item]
    return item


def new_graph(items: int, edges: Edges) -> Graph:
    """Room for `move_to_graph`."""
    ends = 2 * len(edges.r2)
    return Graph(np.zeros(items + 1, np.int64), np.empty(ends, np.int32), np.empty(ends))


@kernel
def move_to_graph(edges: Edges, base: int, wanted: Flags, graph: Graph) -> int:
    """Move the edges of the wanted components into a `new_graph`.

    The others close up at the front of `edges`; return how many they are.
    """
    starts = graph.starts
    for edge in range(edges.r2.size):
        if wanted[edges.earlier[edge] - base]:
            starts[edges.earlier[edge] - base] += 1
            starts[edges.later[edge] - base] += 1
    for item in range(wanted.size):
        starts[item + 1] += starts[item]
    left = 0
    for edge in range(edges.r2.size):
        earlier, later, r2 = edges.earlier[edge], edges.later[edge], edges.r2[edge]
        if wanted[earlier - base]:
            for item, other in ((earlier - base, later - base), (later - base, earlier - base)):
                starts[item] -= 1
                graph.neighbours[starts[item]], graph.weights[starts[item]] = other, r2
        else:
            edges.earlier[left], edges.later[left], edges.r2[left] = earlier, later, r2
            left += 1
    return left


@kernel
def mark_independent(graph: Graph, order: Indices, forbidden: Flags, chosen: Flags) -> None:
    """Choose items, trying them in `order`, of which no two could share a tag."""
    claimed = np.zeros(chosen.size, np.bool_)
    for item in order:
        neighbours = graph.neighbours[graph.starts[item] : graph.starts[item + 1]]
        free = not claimed[item]
        for other in neighbours:
            free &= not claimed[other]
        if free:
            chosen[item], claimed[item] = True, not forbidden[item]
            for other in neighbours:
                claimed[other] = not forbidden[other]
