"""Bookkeeping on lists of pairs, for `epitag`."""

from typing import NamedTuple

import numpy as np

from epiblock.kernels.cover import Flags, Graph, Weights
from epiblock.kernels.planes import Counts, Indices, Words, count_pair, genotype_r2
from epiblock.runtime.jit import inline, kernel


class Claims(NamedTuple):
    """Which ranges hold each variant, and what each ordered pair of ranges claims.

    A claim is twice the place of the pair of ranges in the job, plus 1 if they are reversed.
    """

    starts: Indices  # Variant v is in `ranges[starts[v] : starts[v + 1]]`.
    ranges: Indices
    offsets: Indices  # With no `keys`, ranges a < b have the place `offsets[a] + b - a - 1`.
    range_count: int
    keys: Indices  # a x `range_count` + b; ascending.
    claims: Indices


@kernel
def first_claims(table: Claims, first: Indices, second: Indices, out: Indices) -> None:
    """The lowest claim to each pair of variants, or -1."""
    for k in range(first.size):
        lowest = -1
        for a in table.ranges[table.starts[first[k]] : table.starts[first[k] + 1]]:
            for b in table.ranges[table.starts[second[k]] : table.starts[second[k] + 1]]:
                claim = _claim(table, a, b)
                if claim >= 0 and not 0 <= lowest <= claim:
                    lowest = claim
        out[k] = lowest


@inline
def _claim(table: Claims, a: int, b: int) -> int:
    if not table.keys.size:
        return -1 if a == b else 2 * (table.offsets[min(a, b)] + abs(a - b) - 1) + (a > b)
    key, low, high = a * table.range_count + b, 0, table.keys.size - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.keys[middle] < key else (low, middle)
    return table.claims[low] if table.keys[low] == key else -1


@kernel
def drop_repeated_edges(graph: Graph, seen_from: Counts) -> None:
    """Close up the graph in place. `seen_from` has a -1 for each item."""
    kept = start = 0
    for item in range(seen_from.size):
        for edge in range(start, graph.starts[item + 1]):
            other = graph.neighbours[edge]
            graph.neighbours[kept], graph.weights[kept] = other, graph.weights[edge]
            kept += seen_from[other] != item
            seen_from[other] = item
        start, graph.starts[item + 1] = graph.starts[item + 1], kept


@kernel
def counterpart_r2(
    planes: Words,
    margins: Counts,
    group_words: Indices,
    pairs: Indices,
    tags: Indices,
    either_way: Flags,
    out: Weights,
) -> None:
    """The r2 of each variant of a pair with its counterpart in the tag. All are (2, pairs).

    Where they may match `either_way` round, the way with the higher lower r2 counts.
    """
    table, r2 = np.empty((1, 3, 3), np.int32), np.empty(4)
    for k in range(either_way.size):
        for way in range(4):
            r2[way] = np.nan
            if tags[0, k] >= 0 and (way < 2 or either_way[k]):
                tag = tags[(way + way // 2) % 2, k]
                count_pair(planes, margins, group_words, pairs[way % 2, k], tag, table)
                r2[way] = genotype_r2(table)
        crossed = 2 if _lower(r2[2], r2[3]) > _lower(r2[0], r2[1]) else 0
        out[0, k], out[1, k] = r2[crossed], r2[crossed + 1]


@inline
def _lower(first: float, second: float) -> float:
    return min(first, second) if first + second >= 0 else -1.0
