"""The NMI of two pairs of variants, (A, B) and (C, D), for 512 choices of B and D at a time.

The 81-cell table is turned about: it crosses the *link* (A, C) with the link (B, D). A panel holds
512 links as nine planes, one for each joint genotype, and a sample missing at either end is in no
plane. A is counted against the panel once; each C then only needs the samples where it departs
from A, which in high LD are few.

Entropies are not divided by the number of samples. Rough ones, with a known error, dismiss most
lanes. The others get sums from a table of n log n in fixed point. Those are exact, so equal tables
give equal NMI, in whatever order their cells come.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from epiblock.kernels.panel import WIDTH, Panel, aligned_zeros, list_members, new_panel, tally
from epiblock.kernels.planes import MISSING, Counts, Indices, Words, count_pair, first_bits
from epiblock.kernels.proxies import Edges
from epiblock.kernels.simd import (
    convert,
    fma,
    load,
    reinterpret,
    splat,
    store,
    sum_lanes,
    trailing_zeros,
)
from epiblock.runtime.jit import helper, inline, kernel

STATES = 9
_LEFT, _RIGHT, _SAMPLES = 81, 90, 99
# The cubic is within 0.00064 bits; the rest covers float32's rounding, in sums too.
ROUGH_ERROR = 0.001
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
    departures: Counts  # Nine tables: up to three classes of a link for each code at A.
    plan: Indices  # For each code at A: how many classes, the code at C left out, and theirs.
    block: Counts  # For 16 lanes: the cells, the two pairs' tables, and the samples.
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
        aligned_zeros((9, STATES, WIDTH), np.int32),
        np.zeros((3, 5), np.int64),
        aligned_zeros((_SAMPLES + 1, 16), np.int32),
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
        _count_departures(calls, rows.variants[a], rows.variants[c], room)
        from_a, from_c = nodes[a], nodes[c]
        for at in range(0, lanes, 16):
            used, passed = _fill_block(room, at, least)
            passed &= first_bits(lanes - at)
            while passed:
                lane = trailing_zeros(passed)
                passed &= passed - np.uint64(1)
                b, d = columns.first[np.uint64(at + lane)], columns.second[np.uint64(at + lane)]
                one, other, end = from_a[np.uint64(b)], from_c[np.uint64(d)], np.uint64(found)
                if (one | other) >= 0 and one != other and (a != c or b < d):
                    nmi = _exact_nmi(calls.n_log_n, room.block, used, lane)
                    edges.earlier[end], edges.later[end] = one, other
                    edges.r2[end] = min(nmi, 1.0) + _ROUNDER - _ROUNDER
                    found += nmi >= least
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
            cells = room.by_code[code] if code < MISSING else room.departures[0]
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
def _count_departures(calls: Calls, first: int, second: int, room: LinkPanel) -> None:
    """Count each class of a link but the largest for each code at its first end; see `plan`."""
    one, other, sizes, plan = calls.planes[first], calls.planes[second], room.pair, room.plan
    count_pair(calls.planes, calls.margins, calls.group_words, first, second, sizes)
    for a in range(3):
        skipped, uncalled, listed = 0, calls.margins[first, 0, a], 0
        for c in range(3):
            skipped = c if sizes[0, a, c] > sizes[0, a, skipped] else skipped
            uncalled -= sizes[0, a, c]
        for c in range(4):
            if c != skipped and (sizes[0, a, c] if c < MISSING else uncalled):
                _count_class(one, a, other, c, room, room.departures[3 * a + listed])
                plan[a, 2 + listed] = c
                listed += 1
        plan[a, 0], plan[a, 1] = listed, skipped


@inline
def rough_n_log_n(counts: Any, total: Any) -> Any:
    """Add n log2 n to a float32 total, with an error under `ROUGH_ERROR` x n."""
    n = convert(counts, np.float32)
    bits = reinterpret(n, np.int32)
    mantissa = reinterpret(bits & 0x7FFFFF | 0x3F800000, np.float32)
    # Read as an integer, a float is its logarithm but for a cubic in its mantissa.
    cubic = fma(fma(mantissa * 0.15825 - 1.05188, mantissa, 2.04789), mantissa, -128.153623)
    return fma(fma(convert(bits, np.float32), 2.0**-23, cubic), n, total)


@inline
def _keep(block: Counts, used: int, row: int, column: int, cells: Any, total: Any) -> Any:
    """Add three cells, one for each code at D, to `block` and to a rough sum."""
    left = (_LEFT + row) * 16
    store(block, left, load(block, left, 16) + cells[0] + cells[1] + cells[2])
    for d in range(3):
        right = (_RIGHT + column + d) * 16
        store(block, right, load(block, right, 16) + cells[d])
        store(block, (used + d) * 16, cells[d])
    return total + rough_n_log_n(
        cells[0], rough_n_log_n(cells[1], rough_n_log_n(cells[2], splat(np.float32(0), 16)))
    )


@inline
def _three(table: Counts, at: int) -> Any:
    return load(table, at, 16), load(table, at + WIDTH, 16), load(table, at + 2 * WIDTH, 16)


@inline
def _fill_block(room: LinkPanel, at: int, least: float) -> tuple[int, np.uint64]:
    """Put 16 lanes' tables in `room.block`. Return the cells used, and the lanes that may pass."""
    block, plan, zero = room.block, room.plan, splat(np.float32(0), 16)
    for row in range(_LEFT, _RIGHT + STATES):
        store(block, row * 16, splat(np.int32(0), 16))
    used, joint = 0, zero
    for a in range(3):
        for b in range(3):
            rest = _three(room.by_code, (a * STATES + 3 * b) * WIDTH + at)
            for k in range(plan[a, 0]):
                cells = _three(room.departures, ((3 * a + k) * STATES + 3 * b) * WIDTH + at)
                rest = rest[0] - cells[0], rest[1] - cells[1], rest[2] - cells[2]
                if plan[a, 2 + k] < MISSING:
                    joint = _keep(block, used, 3 * a + b, 3 * plan[a, 2 + k], cells, joint)
                    used += 3
            joint = _keep(block, used, 3 * a + b, 3 * plan[a, 1], rest, joint)
            used += 3
    left, right, samples = zero, zero, splat(np.int32(0), 16)
    for state in range(STATES):
        samples += load(block, (_LEFT + state) * 16, 16)
        left = rough_n_log_n(load(block, (_LEFT + state) * 16, 16), left)
        right = rough_n_log_n(load(block, (_RIGHT + state) * 16, 16), right)
    store(block, _SAMPLES * 16, samples)
    whole, error = rough_n_log_n(samples, zero), convert(samples, np.float32) * (2 * ROUGH_ERROR)
    shared = whole - left - right + joint + error + error
    product = max(whole - left - error, zero) * max(whole - right - error, zero)
    return used, shared * shared >= product * (least * least)


@inline
def _exact_nmi(n_log_n: Indices, block: Counts, used: int, lane: int) -> float:
    """NaN, and so no edge, where either pair is constant."""
    joint = left = right = n_log_n[np.uint32(block[_SAMPLES, lane])]
    for cell in range(0, used, STATES):
        joint -= _nine(n_log_n, block, cell, lane)
    left -= _nine(n_log_n, block, _LEFT, lane)
    right -= _nine(n_log_n, block, _RIGHT, lane)
    return (left + right - joint) / math.sqrt(float(left) * float(right))


@inline
def _nine(n_log_n: Indices, block: Counts, first: int, lane: int) -> int:
    total = 0
    for cell in range(STATES):
        total += n_log_n[np.uint32(sum_lanes(load(block, (first + cell) * 16 + lane, 1)))]
    return total
