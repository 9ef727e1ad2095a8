"""The greedy cover: choose tags in a sparse graph, so that every item is or neighbours a tag.

    cover = greedy_cover(Graph(starts, neighbours, weights))              # Carlson's bins.
    cover = refine(graph, greedy_cover(graph, any_item=True).tags)        # Fewer tags.

Time is linear in the edges, but for items that tie on their gain.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime.jit import helper, inline, kernel

Flags = NDArray[np.bool_]
Weights = NDArray[np.float64]

UNTAGGED = -1
# Weights are compared in these steps, so that rounding noise decides no tie.
_STEPS = 1e9
_ITEM_BITS = (1 << 32) - 1


class Graph(NamedTuple):
    """Item i's neighbours are `neighbours[starts[i] : starts[i + 1]]`, in any order.

    Every edge is listed from both ends, with a weight in 0..1. No item lists itself: each tags
    itself with weight 1.
    """

    starts: Indices
    neighbours: NDArray[np.int32]
    weights: Weights


class Cover(NamedTuple):
    tags: Indices  # In the order chosen. A tag is always its own tag.
    tag_of: Indices  # For each item; `UNTAGGED` if it and all its neighbours are forbidden.
    weights: Weights  # Of the edge from each item to its tag; NaN without one.


def greedy_cover(
    graph: Graph,
    *,
    any_item: bool = False,
    copies: Indices | None = None,
    forced: Indices | None = None,
    forbidden: Flags | None = None,
) -> Cover:
    """Take the item that tags most untagged items, give it those, and repeat.

    Ties go to the higher mean weight over those items (to 1e-9), then to the lowest index. Only an
    untagged item may become a tag, unless `any_item`, or unless forbidden items are left that no
    untagged item reaches. An item counts `copies` times. The `forced` items are the first tags,
    in the order given, even if `forbidden`.
    """
    items = graph.starts.size - 1
    cover = Cover(np.empty(items, np.int64), np.full(items, UNTAGGED), np.full(items, np.nan))
    chosen = _choose_tags(
        graph,
        np.ones(items, np.int64) if copies is None else copies,
        np.empty(0, np.int64) if forced is None else forced,
        np.zeros(items, np.bool_) if forbidden is None else forbidden,
        any_item,
        cover,
        np.empty((3, items), np.int64),
    )
    return cover._replace(tags=cover.tags[:chosen])


def refine(graph: Graph, tags: Indices, *, keep: int = 0) -> Cover:
    """Drop each tag that the others make redundant, and give every item to its best tag.

    Later tags are dropped first, and the first `keep` never. Of equally good tags (to 1e-9), an
    item gets the earliest.
    """
    items = graph.starts.size - 1
    cover = Cover(np.array(tags, np.int64), np.empty(items, np.int64), np.empty(items))
    left = _refine_tags(graph, cover.tags.size, keep, cover)
    return cover._replace(tags=cover.tags[:left])


@kernel
def _choose_tags(
    graph: Graph,
    copies: Indices,
    forced: Indices,
    forbidden: Flags,
    any_item: bool,
    cover: Cover,
    scratch: Indices,
) -> int:
    """Fill a cover that is all `UNTAGGED`, and count its tags."""
    items = graph.starts.size - 1
    gains, behind, heap = scratch[0], scratch[1], scratch[2]
    for item in range(items):
        gain = copies[item]
        for edge in range(graph.starts[item], graph.starts[item + 1]):
            gain += copies[graph.neighbours[edge]]
        gains[item] = gain
    chosen = 0
    for tag in forced:
        if cover.tag_of[tag] != tag:
            _take(graph, copies, tag, cover, gains)
            cover.tags[chosen] = tag
            chosen += 1
    # Gains only fall. Items wait in a list for the gain that they last had, and those that still
    # have the highest are taken from a heap: a mean changes only with its gain.
    highest = 0
    for item in range(items):
        highest = max(highest, gains[item])
    waiting = np.empty(highest + 1, np.int64)
    for tagged_too in range(1 if any_item else 0, 2):
        for gain in range(highest + 1):
            waiting[gain] = -1
        for item in range(items):
            if not forbidden[item]:
                behind[item], waiting[gains[item]] = waiting[gains[item]], item
        for gain in range(highest, 0, -1):
            size, following = 0, waiting[gain]
            while following >= 0:
                item, following = following, behind[following]
                if gains[item] < gain:
                    behind[item], waiting[gains[item]] = waiting[gains[item]], item
                elif tagged_too or cover.tag_of[item] == UNTAGGED:
                    mean = _untagged_weight(graph, copies, item, cover.tag_of) / gain
                    heap[size] = _in_steps(mean) << 32 | (_ITEM_BITS - item)
                    size += 1
            for at in range(size // 2 - 1, -1, -1):
                _sink(heap, at, heap[at], size)
            while size:
                item, size = _ITEM_BITS - (heap[0] & _ITEM_BITS), size - 1
                _sink(heap, 0, heap[size], size)
                if gains[item] < gain:
                    behind[item], waiting[gains[item]] = waiting[gains[item]], item
                elif tagged_too or cover.tag_of[item] == UNTAGGED:
                    _take(graph, copies, item, cover, gains)
                    cover.tags[chosen] = item
                    chosen += 1
    return chosen


@inline
def _in_steps(weight: float) -> int:
    return int(weight * _STEPS + 0.5)


@inline
def _sink(heap: Indices, at: int, key: int, size: int) -> None:
    """Place `key` at or below `at`."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[np.uint64(min(child + 1, size - 1))] > heap[np.uint64(child)]
        if key > heap[np.uint64(child)]:
            break
        heap[np.uint64(at)], at = heap[np.uint64(child)], child
    heap[at] = key


@inline
def _untagged_weight(graph: Graph, copies: Indices, item: int, tag_of: Indices) -> float:
    total = float(copies[item]) if tag_of[item] == UNTAGGED else 0.0
    for edge in range(graph.starts[item], graph.starts[item + 1]):
        if tag_of[graph.neighbours[edge]] == UNTAGGED:
            total += copies[graph.neighbours[edge]] * graph.weights[edge]
    return total


@helper
def _take(graph: Graph, copies: Indices, tag: int, cover: Cover, gains: Indices) -> None:
    first = graph.starts[tag]
    for edge in range(first - 1, graph.starts[tag + 1]):
        item = tag if edge < first else graph.neighbours[edge]
        if cover.tag_of[item] == UNTAGGED:
            cover.tag_of[item] = tag
            cover.weights[item] = 1.0 if edge < first else graph.weights[edge]
            lost = copies[item]
            gains[item] -= lost
            for onward in range(graph.starts[item], graph.starts[item + 1]):
                gains[graph.neighbours[onward]] -= lost
    cover.tag_of[tag], cover.weights[tag] = tag, 1.0


@kernel
def _refine_tags(graph: Graph, chosen: int, keep: int, cover: Cover) -> int:
    """Rework a cover from its first `chosen` tags, and count those left."""
    items, tags = graph.starts.size - 1, cover.tags
    reach = cover.tag_of  # For now, how many tags reach each item.
    for item in range(items):
        reach[item] = 0
    for at in range(chosen):
        _add_reach(graph, tags[at], np.int64(1), reach)
    for at in range(chosen - 1, keep - 1, -1):
        least = reach[tags[at]]
        for edge in range(graph.starts[tags[at]], graph.starts[tags[at] + 1]):
            least = min(least, reach[graph.neighbours[edge]])
        if least > 1:
            _add_reach(graph, tags[at], np.int64(-1), reach)
            tags[at] = UNTAGGED

    for item in range(items):
        cover.tag_of[item], cover.weights[item] = UNTAGGED, np.nan
    left = 0
    for at in range(chosen):
        tag = tags[at]
        if tag != UNTAGGED:
            tags[left] = tag
            left += 1
            cover.tag_of[tag], cover.weights[tag] = tag, 1.0
            for edge in range(graph.starts[tag], graph.starts[tag + 1]):
                item, weight = graph.neighbours[edge], graph.weights[edge]
                untagged = cover.tag_of[item] == UNTAGGED
                if untagged or _in_steps(weight) > _in_steps(cover.weights[item]):
                    cover.tag_of[item], cover.weights[item] = tag, weight
    return left


@helper
def _add_reach(graph: Graph, tag: int, step: np.int64, reach: Indices) -> None:
    reach[tag] += step
    for edge in range(graph.starts[tag], graph.starts[tag + 1]):
        reach[graph.neighbours[edge]] += step
