"""The greedy cover: choose tags in a sparse graph, so that every item is or neighbours a tag.

    cover = greedy_cover(Graph(starts, neighbours, weights))              # Carlson's bins.
    cover = refine(graph, greedy_cover(graph, any_item=True).tags)        # Fewer tags.

Time is linear in the edges, but for the heap and for tags that tie.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime.jit import helper, inline, kernel

Flags = NDArray[np.bool_]
Weights = NDArray[np.float64]

UNTAGGED = -1
# Weights are compared in these steps, so that rounding noise decides no tie.
_STEPS = 1e9
# A heap key is (items gained, mean weight); the mean is only worked out once it can matter.
_MEAN_BITS = 30
_UNKNOWN_MEAN = (1 << _MEAN_BITS) - 1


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
    chosen = choose_tags(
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
    left = refine_tags(graph, cover.tags.size, keep, cover)
    return cover._replace(tags=cover.tags[:left])


@kernel
def choose_tags(
    graph: Graph,
    copies: Indices,
    forced: Indices,
    forbidden: Flags,
    any_item: bool,
    cover: Cover,
    scratch: Indices,
) -> int:
    """`greedy_cover` for kernels: fill a cover that is all `UNTAGGED`, and count its tags."""
    items = graph.starts.size - 1
    gains, keys, heap = scratch[0], scratch[1], scratch[2]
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
    for tagged_too in range(1 if any_item else 0, 2):
        size = 0
        for item in range(items):
            if gains[item] and not forbidden[item]:
                keys[size], heap[size] = gains[item] << _MEAN_BITS | _UNKNOWN_MEAN, item
                size += 1
        for at in range(size // 2 - 1, -1, -1):
            _sink(keys, heap, at, size)
        # Gains only fall, and a mean changes only with its gain, so a stale key is too high.
        while size:
            item, gain = heap[0], gains[heap[0]]
            if gain == 0 or not (tagged_too or cover.tag_of[item] == UNTAGGED):
                size -= 1
                keys[0], heap[0] = keys[size], heap[size]
            elif keys[0] >> _MEAN_BITS != gain:
                keys[0] = gain << _MEAN_BITS | _UNKNOWN_MEAN
            elif keys[0] & _UNKNOWN_MEAN == _UNKNOWN_MEAN:
                total = _untagged_weight(graph, copies, item, cover.tag_of)
                keys[0] = gain << _MEAN_BITS | _in_steps(total / gain)
            else:
                _take(graph, copies, item, cover, gains)
                cover.tags[chosen] = item
                chosen += 1
            _sink(keys, heap, np.int64(0), size)
    return chosen


@inline
def _in_steps(weight: float) -> int:
    return int(weight * _STEPS + 0.5)


@helper
def _sink(keys: Indices, heap: Indices, at: Any, size: int) -> None:
    key, item = keys[at], heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and (
            keys[child + 1] > keys[child]
            or (keys[child + 1] == keys[child] and heap[child + 1] < heap[child])
        ):
            child += 1
        if key > keys[child] or (key == keys[child] and item < heap[child]):
            break
        keys[at], heap[at] = keys[child], heap[child]
        at = child
    keys[at], heap[at] = key, item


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
def refine_tags(graph: Graph, chosen: int, keep: int, cover: Cover) -> int:
    """`refine` for kernels: rework a cover from its first `chosen` tags, and count those left."""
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
