"""Entropy bounds that rule out most comparisons of links before any 81-cell table is counted.

For Z = (A, B) and Z' = (C, D), I(Z; Z') <= H(Z') - max(H(C | Z), H(D | Z)), which needs only
three-way tables. Entropies are not divided by the number of samples, so none grows when samples are
left out, and leaving out m of n takes at most m (1 + log(k n / m)) from one of k states. That keeps
the bound true where calls are missing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.pair_nmi import (
    ROUGH_ERROR,
    STATES,
    Calls,
    LinkPanel,
    Links,
    count_variant,
    rough_n_log_n,
)
from epiblock.kernels.panel import WIDTH
from epiblock.kernels.planes import Counts, Indices, count_pair
from epiblock.kernels.simd import load, splat, store
from epiblock.runtime.jit import helper, kernel

Singles = NDArray[np.float32]

UNLINKED = 1 << 30
# Far more than float32 can lose in one bound, as a share of the entropies in it.
_MARGIN = np.float32(1e-4)


class Screen(NamedTuple):
    """Pairs are cells of a grid. Its variants are those of the rows, then those of the columns."""

    entropies: Singles  # Of each cell; NaN for one that is no pair.
    largest: Singles  # Of each row.
    # How many column links must be compared to include the link of two columns, or `UNLINKED`.
    ranks: Counts
    linked_rows: NDArray[np.bool_]
    offset: int  # Where the columns' variants start; 0 if they are the rows' too.
    single_loss: Singles  # What each variant's missing calls can take from a three-state entropy.
    pair_loss: Singles
    tau: np.float32


@kernel
def pair_entropies(calls: Calls, rows: Indices, columns: Indices, out: Singles) -> None:
    table = np.empty((1, 3, 3), np.int32)
    for i, first in enumerate(rows):
        for j, second in enumerate(columns):
            count_pair(calls.planes, calls.margins, calls.group_words, first, second, table)
            samples = total = 0
            for state in range(STATES):
                samples += table[0, state // 3, state % 3]
                total += calls.n_log_n[table[0, state // 3, state % 3]]
            out[i, j] = (calls.n_log_n[samples] - total) / calls.scale


@kernel
def extend_reach(
    calls: Calls, screen: Screen, pairs: Links, room: LinkPanel, given: Singles, reach: Counts
) -> None:
    """For the loaded pairs (A, B), raise `reach[A, C]` to the rank of each (B, D) that may be near.

    `given` is scratch of shape (WIDTH, variants).
    """
    lanes, zero, bounds = pairs.first.size, splat(np.float32(0), 16), np.empty(16, np.float32)
    for place, variant in enumerate(pairs.variants):
        count_variant(calls, variant, room)
        for at in range(0, lanes, 16):
            pair, triple = zero, zero
            for state in range(STATES):
                called = splat(np.int32(0), 16)
                for code in range(3):
                    cells = load(room.by_code, (code * STATES + state) * WIDTH + at, 16)
                    called, triple = called + cells, rough_n_log_n(cells, triple)
                pair = rough_n_log_n(called, pair)
            store(bounds, 0, (pair - triple - 2 * ROUGH_ERROR * calls.n_log_n.size) * math.log(2))
            for lane in range(16):
                given[at + lane, place] = bounds[lane]
    for lane in range(lanes):
        a, b = pairs.first[lane], pairs.second[lane] - screen.offset
        _reach_of_pair(screen, a, b, given[lane], reach[a])


@helper
def _reach_of_pair(screen: Screen, a: int, b: int, given: Singles, reach: Counts) -> None:
    zero, own, squared = np.float32(0), screen.entropies[a, b], screen.tau * screen.tau
    given_d, ranks = given[screen.offset :], screen.ranks[b]
    single_d, pair_d = screen.single_loss[screen.offset :], screen.pair_loss[screen.offset :]
    most_single = most_pair = zero
    for d in range(ranks.size):
        most_single, most_pair = max(most_single, single_d[d]), max(most_pair, pair_d[d])
    for c in range(reach.size):
        least_own, largest = own - screen.pair_loss[c] - _MARGIN * own, screen.largest[c]
        given_c, single_c = given[c], screen.single_loss[c]
        # The bound only loosens as the other pair's entropy grows, so try the row's largest first.
        shared = largest + _MARGIN * largest - max(zero, given_c - most_single)
        far = shared < 0 or shared * shared < squared * (least_own - most_pair) * largest
        if far or not screen.linked_rows[a, c]:
            continue
        # In one region, an edge is looked for only the way round that has the closer links, and
        # with the looser of those as the row link.
        square, entropies, needed = screen.offset == 0, screen.entropies[c], reach[c]
        row_rank = screen.ranks[a, c] if square else np.int32(UNLINKED - 1)
        crossed, straight = screen.ranks[a if square else b], not square or row_rank <= ranks[c]
        for d in range(ranks.size):
            other = entropies[d]
            unknown = max(zero, max(given_c - single_d[d], given_d[d] - single_c))
            shared = other + _MARGIN * other - unknown
            near = (shared >= 0) & (shared * shared >= squared * (least_own - pair_d[d]) * other)
            near &= (ranks[d] <= row_rank) & (straight | (row_rank <= crossed[d]))
            needed = max(needed, ranks[d] if near else np.int32(0))
        reach[c] = needed
