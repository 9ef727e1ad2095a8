"""The NMI of two pairs of variants, (A, B) and (C, D), for 512 choices of B and D at a time.

The 81-cell table is turned about: it crosses the *link* (A, C) with the link (B, D). A panel holds
512 links as nine planes, one for each joint genotype, and a sample missing at either end is in no
plane. A is counted against the panel once; each C then only needs the samples where it departs
from A, which in high LD are few.

Entropies are not divided by the number of samples, and are sums from a table of n log n in fixed
point. Such sums are exact, so equal tables give equal NMI, in whatever order their cells come.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.panel import WIDTH, Panel, aligned_zeros, list_members, new_panel, tally
from epiblock.kernels.planes import MISSING, Counts, Indices, Words, count_pair
from epiblock.kernels.proxies import Edges
from epiblock.kernels.simd import load, splat, store, sum_lanes, trailing_zeros
from epiblock.runtime.jit import helper, inline, kernel

STATES = 9
# The most words whose samples `tally` can count at once.
_CHUNK_WORDS = 63
# Adding this rounds an NMI to a multiple of 2^-34, and sums of those are exact in any order.
_ROUNDER = 2.0**18


class Calls(NamedTuple):
    """The genotypes of one group of samples."""

    planes: Words
    margins: Counts
    group_words: Indices
    n_log_n: Indices  # In units of 1 / `scale`.
    scale: float


class LinkPanel(NamedTuple):
    """512 links, and room to count against them. Every table is (STATES, WIDTH)."""

    panel: Panel  # Plane 3b + d marks the links with codes b and d at their two ends.
    totals: Counts
    by_code: Counts  # Three tables: the samples with each code at one variant.
    scratch: Counts  # Four tables.
    sums: Indices  # (4, WIDTH).
    nmi: NDArray[np.float64]
    pair: Counts


class Links(NamedTuple):
    """Links as places in a list of variants."""

    variants: Indices
    first: Indices
    second: Indices


def new_calls(planes: Words, margins: Counts, group_words: Indices) -> Calls:
    counts = np.arange(margins[0].sum() + 1)
    values = counts * np.log(np.maximum(counts, 1))
    scale = 2.0 ** (60 - math.ceil(math.log2(values[-1] + 2)))
    return Calls(planes, margins, group_words, np.rint(values * scale).astype(np.int64), scale)


def new_link_panel(group_words: Indices) -> LinkPanel:
    """Room for one panel: 576 bytes a sample. Each thread needs its own."""
    panel = new_panel(group_words)._replace(
        bits=aligned_zeros((STATES, int(group_words[-1]) * 64, 8), np.uint64),
        carriers=aligned_zeros((_CHUNK_WORDS * 64 + 32,), np.uint16),
        carries=aligned_zeros((_CHUNK_WORDS * 4 + 16, 8), np.uint64),
    )
    return LinkPanel(
        panel,
        aligned_zeros((STATES, WIDTH), np.int32),
        aligned_zeros((3, STATES, WIDTH), np.int32),
        aligned_zeros((4, STATES, WIDTH), np.int32),
        aligned_zeros((4, WIDTH), np.int64),
        aligned_zeros((WIDTH,), np.float64),
        np.zeros((1, 3, 3), np.int32),
    )


@kernel
def cross_planes(
    calls: Calls, links: Links, first_codes: int, second_codes: int, room: LinkPanel
) -> None:
    """Finish a panel whose links' ends have been loaded at planes 0 and 3."""
    bits = room.panel.bits
    size, zero = bits.shape[1] * 8, splat(np.uint64(0), 8)
    for at in range(0, size, 8):
        b1, b2 = load(bits, at, 8), load(bits, size + at, 8)
        d1, d2 = load(bits, 3 * size + at, 8), load(bits, 4 * size + at, 8)
        b3 = load(bits, 2 * size + at, 8) if first_codes == 3 else zero
        d3 = load(bits, 5 * size + at, 8) if second_codes == 3 else zero
        b0, d0 = (b1 | b2 | b3) ^ -1, (d1 | d2 | d3) ^ -1
        for b, plane in enumerate((b0, b1, b2)):
            store(bits, 3 * b * size + at, plane & d0)
            store(bits, (3 * b + 1) * size + at, plane & d1)
            store(bits, (3 * b + 2) * size + at, plane & d2)
    for lane in range(WIDTH):
        # `load_panel` fills the spare lanes with code 0.
        for state in range(STATES):
            room.totals[state, lane] = 0 if state else calls.n_log_n.size - 1
        if lane < links.first.size:
            first, second = links.variants[links.first[lane]], links.variants[links.second[lane]]
            count_pair(calls.planes, calls.margins, calls.group_words, first, second, room.pair)
            for state in range(STATES):
                room.totals[state, lane] = room.pair[0, state // 3, state % 3]


@kernel
def compare_links(
    calls: Calls,
    rows: Links,
    reach: Indices,
    columns: Links,
    nodes: Counts,
    least: float,
    room: LinkPanel,
    edges: Edges,
) -> int:
    """List the edges with an NMI of at least `least`, and return their number.

    Row link k, (A, C) with A <= C, meets the first `reach[k]` of the panel's `columns`, (B, D). An
    edge joins `nodes[A, B]` and `nodes[C, D]`; a negative node is no pair. Rows are sorted by A.
    """
    found, previous, wanted = 0, -1, False
    for row in range(rows.first.size):
        a, c, lanes = rows.first[row], rows.second[row], min(reach[row], columns.first.size)
        if a != previous:
            previous, wanted = a, False
            for b in columns.first:
                wanted |= nodes[a, b] >= 0
            if wanted:
                count_variant(calls, rows.variants[a], room)
        if not wanted:
            continue
        _link_nmi(calls, rows.variants[a], rows.variants[c], lanes, room)
        from_a, from_c = nodes[a], nodes[c]
        for at in range(0, lanes, 64):
            passed = load(room.nmi, at, 64) >= least
            while passed:
                lane = np.uint64(at + trailing_zeros(passed))
                passed &= passed - np.uint64(1)
                if lane < np.uint64(lanes):
                    b, d = np.uint64(columns.first[lane]), np.uint64(columns.second[lane])
                    one, other, end = from_a[b], from_c[d], np.uint64(found)
                    edges.earlier[end], edges.later[end] = one, other
                    edges.r2[end] = min(room.nmi[lane], 1.0) + _ROUNDER - _ROUNDER
                    found += ((one | other) >= 0) & (one != other) & ((a != c) | (b < d))
    return found


@helper
def count_variant(calls: Calls, variant: int, room: LinkPanel) -> None:
    """Fill `room.by_code`."""
    counts, skipped = calls.margins[variant, 0], 0
    for code in range(3):
        skipped = code if counts[code] > counts[skipped] else skipped
    whole, rest = room.totals, room.by_code[skipped]
    for code in range(4 if counts[MISSING] else 3):
        if code != skipped:
            cells = room.by_code[code] if code < MISSING else room.scratch[0]
            _count_class(calls.planes[variant], code, calls.planes[variant], code, room, cells)
            _subtract(whole, cells, rest)
            whole = rest


@inline
def _with_code(variant: Words, code: int, word: int) -> np.uint64:
    low = variant[0, np.uint64(word)] ^ np.uint64((code & 1) - 1)
    return low & (variant[1, np.uint64(word)] ^ np.uint64((code >> 1) - 1))


@helper
def _count_class(first: Words, a: int, second: Words, c: int, room: LinkPanel, out: Counts) -> None:
    """Count the samples with codes a and c at two variants, in each state of each link."""
    panel, words = room.panel, first.shape[1]
    for chunk in range(0, words, _CHUNK_WORDS):
        listed = 0
        for word in range(chunk, min(chunk + _CHUNK_WORDS, words)):
            members = _with_code(first, a, word) & _with_code(second, c, word) & panel.members[word]
            listed = list_members(members, word - chunk, listed, panel)
        if listed or not chunk:
            for state in range(STATES):
                tally(panel, state, chunk, listed, out[state], chunk > 0)


@inline
def _subtract(whole: Counts, part: Counts, rest: Counts) -> None:
    for at in range(0, STATES * WIDTH, 16):
        store(rest, at, load(whole, at, 16) - load(part, at, 16))


@helper
def _link_nmi(calls: Calls, first: int, second: int, lanes: int, room: LinkPanel) -> None:
    """Fill `room.nmi` for a link whose first end is in `room.by_code`."""
    one, other = calls.planes[first], calls.planes[second]
    cells, rest, pairs = room.scratch[0], room.scratch[1], room.scratch[2:]
    sums, sizes = room.sums, room.pair
    for at in range(0, 2 * STATES * WIDTH, 16):
        store(pairs, at, splat(np.int32(0), 16))
    for at in range(0, 3 * WIDTH, 8):
        store(sums, at, splat(np.int64(0), 8))
    count_pair(calls.planes, calls.margins, calls.group_words, first, second, sizes)
    for a in range(3):
        skipped, uncalled = 0, calls.margins[first, 0, a]
        for c in range(3):
            skipped = c if sizes[0, a, c] > sizes[0, a, skipped] else skipped
            uncalled -= sizes[0, a, c]
        whole = room.by_code[a]
        for c in range(4):
            if c != skipped and (sizes[0, a, c] if c < MISSING else uncalled):
                _count_class(one, a, other, c, room, cells)
                _subtract(whole, cells, rest)
                whole = rest
                if c < MISSING:
                    _add_class(calls.n_log_n, cells, a, c, lanes, pairs, sums)
        if sizes[0, a, skipped]:
            _add_class(calls.n_log_n, whole, a, skipped, lanes, pairs, sums)
    add_n_log_n(calls.n_log_n, pairs[0], lanes, sums[1])
    add_n_log_n(calls.n_log_n, pairs[1], lanes, sums[2])
    for at in range(0, lanes, 16):
        samples = load(pairs, at, 16)
        for state in range(1, STATES):
            samples += load(pairs, state * WIDTH + at, 16)
        store(cells, at, samples)
    for lane in range(lanes):
        sums[3, lane] = calls.n_log_n[np.uint32(cells[0, lane])]
    for lane in range(lanes):
        joint, left = sums[3, lane] - sums[0, lane], sums[3, lane] - sums[1, lane]
        right = sums[3, lane] - sums[2, lane]
        # NaN, and so no edge, where either pair is constant.
        room.nmi[lane] = (left + right - joint) / math.sqrt(float(left) * float(right))


@inline
def _add_to(table: Counts, at: int, counts: Any) -> None:
    store(table, at, load(table, at, 16) + counts)


@helper
def _add_class(
    n_log_n: Indices, cells: Counts, a: int, c: int, lanes: int, pairs: Counts, sums: Indices
) -> None:
    """Add a class of the row link to the joint entropy, and to the tables of the two pairs."""
    add_n_log_n(n_log_n, cells, lanes, sums[0])
    for at in range(0, lanes, 16):
        for k in range(3):
            with_b = load(cells, 3 * k * WIDTH + at, 16) + load(cells, (3 * k + 1) * WIDTH + at, 16)
            _add_to(
                pairs, (3 * a + k) * WIDTH + at, with_b + load(cells, (3 * k + 2) * WIDTH + at, 16)
            )
            with_d = load(cells, k * WIDTH + at, 16) + load(cells, (3 + k) * WIDTH + at, 16)
            _add_to(
                pairs,
                (STATES + 3 * c + k) * WIDTH + at,
                with_d + load(cells, (6 + k) * WIDTH + at, 16),
            )


@helper
def add_n_log_n(n_log_n: Indices, cells: Counts, lanes: int, out: Indices) -> None:
    """Add the sum of n log n over each lane's nine cells."""
    for lane in range(lanes):
        total = out[lane]
        for state in range(STATES):
            total += n_log_n[np.uint32(sum_lanes(load(cells, state * WIDTH + lane, 1)))]
        out[lane] = total
