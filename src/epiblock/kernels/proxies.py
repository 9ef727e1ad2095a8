"""Find the pairs of a tile whose r2, of genotypes or of haplotypes, reaches a threshold."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.ld import Floats, Tile, allele_sums, count_rows, genotype_r2s
from epiblock.kernels.panel import WIDTH, Panel
from epiblock.kernels.planes import Counts, count_pair
from epiblock.kernels.proxy_screen import Candidates
from epiblock.kernels.simd import convert, load, store, trailing_zeros
from epiblock.runtime.jit import helper, inline, kernel


class Edges(NamedTuple):
    earlier: NDArray[np.int32]
    later: NDArray[np.int32]
    r2: Floats

    @staticmethod
    def empty(size: int) -> "Edges":
        return Edges(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))

    def front(self, size: int) -> "Edges":
        return Edges(self.earlier[:size], self.later[:size], self.r2[:size])

    def copy(self) -> "Edges":
        return Edges(self.earlier.copy(), self.later.copy(), self.r2.copy())


@kernel
def find_proxies(
    tile: Tile,
    candidates: Candidates,
    singly: bool,
    start: int,
    panel: Panel,
    tables: Counts,
    haplotype: bool,
    least: float,
    edges: Edges,
) -> tuple[int, int]:
    """Work from row `start` until `edges` may fill. Return the next row and the edges found.

    The candidates are counted `singly`, or with all the rest of the panel.
    """
    found, lanes = 0, np.empty(8)
    pair = np.empty((tables.shape[1], 3, 3), np.int32)
    while start < tile.rows.size and found + tables.shape[0] * WIDTH <= edges.r2.size:
        if singly:
            _count_candidates(tile, start, candidates[start], pair, tables[0, 0])
        for k in range(1 if singly else count_rows(tile, start, panel, tables)):
            ends = tile.variants[start], tile.first
            found = _add_row(
                ends, candidates[start], tables[k, 0], haplotype, least, edges, found, lanes
            )
            start += 1
    return start, found


@helper
def _count_candidates(
    tile: Tile, row: int, candidates: Candidates, pair: Counts, table: Counts
) -> None:
    for part in range(candidates.size):
        bits = np.int64(candidates[part])
        while bits:
            column = 16 * part + trailing_zeros(bits)
            bits &= bits - 1
            first, second = tile.rows[row], tile.columns[column]
            count_pair(tile.planes, tile.margins, tile.group_words, first, second, pair)
            for a in range(3):
                for b in range(3):
                    table[a, b, column] = pair[0, a, b]
                    for group in range(1, pair.shape[0]):
                        table[a, b, column] += pair[group, a, b]


@helper
def _add_row(
    ends: tuple[int, int],
    candidates: Candidates,
    table: Counts,
    haplotype: bool,
    least: float,
    edges: Edges,
    found: int,
    lanes: Floats,
) -> int:
    """Append the edges of one row. `ends` are its variant and that of column 0."""
    for at in range(0, WIDTH, 8):
        passed = np.uint64(candidates[at // 16] >> (at & 8) & 255)
        if passed:
            values = _haplotype_r2_bounds(table, at) if haplotype else genotype_r2s(table, at)
            passed &= values >= least
            store(lanes, 0, values)
        while passed:
            column = at + trailing_zeros(passed)
            passed &= passed - np.uint64(1)
            r2 = haplotype_r2(table[:, :, column]) if haplotype else lanes[column - at]
            if r2 >= least:
                edges.earlier[found], edges.later[found] = ends[0], ends[1] + column
                edges.r2[found] = min(r2, 1.0)
                found += 1
    return found


@inline
def _haplotype_r2_bounds(table: Counts, at: int) -> Any:
    """For eight columns, the highest r2 that any phasing of the double heterozygotes gives."""
    n, x, y, _, _, xy = allele_sums(table, at)
    unphased = convert(load(table[1, 1], at, 8), np.float64)
    halfway = n * xy - x * y
    widest = max(halfway, 0.0 - halfway) + n * unphased
    return widest * widest / (x * (2.0 * n - x) * (y * (2.0 * n - y)))


@helper
def haplotype_r2(table: Counts) -> float:
    """The r2 of the most likely haplotype frequencies, from a 3 x 3 table."""
    n00 = float(2 * table[0, 0] + table[0, 1] + table[1, 0])
    n01 = float(2 * table[0, 2] + table[0, 1] + table[1, 2])
    n10 = float(2 * table[2, 0] + table[1, 0] + table[2, 1])
    n11 = float(2 * table[2, 2] + table[1, 2] + table[2, 1])
    unphased = float(table[1, 1])
    cis = _likeliest_cis(n00, n11, n01, n10, unphased) if unphased else 0.0
    d = (n00 + cis) * (n11 + cis) - (n01 + unphased - cis) * (n10 + unphased - cis)
    rows = (n00 + n01 + unphased) * (n10 + n11 + unphased)
    return d * d / (rows * ((n00 + n10 + unphased) * (n01 + n11 + unphased)))


@inline
def _likeliest_cis(a: float, b: float, c: float, d: float, unphased: float) -> float:
    """How many double heterozygotes are 00/11, beside haplotypes 00, 11, 01, 10 seen a, b, c, d.

    The likelihood peaks where a cubic (Hill 1974) rises through zero, at its lowest or highest
    root. Newton's method from the end of the range closes in on each from one side.
    """
    cubic = (
        a + b - c - d - 3 * unphased,
        a * b + (c + unphased) * (d + unphased) - unphased * (a + b),
        -unphased * a * b,
    )
    spread = math.sqrt(max(0.0, cubic[0] * cubic[0] - 6 * cubic[1]))
    crest, trough = (-cubic[0] - spread) / 6, (-cubic[0] + spread) / 6
    if trough > unphased or _value(cubic, trough) > 0:
        return _root(cubic, 0.0, 1.0)
    high = _root(cubic, unphased, -1.0)
    if crest < 0 or _value(cubic, crest) < 0:
        return high
    low = _root(cubic, 0.0, 1.0)
    seen = a, b, c, d, unphased
    return low if _log_likelihood(seen, low) > _log_likelihood(seen, high) else high


@inline
def _value(cubic: tuple[float, float, float], x: float) -> float:
    return ((2 * x + cubic[0]) * x + cubic[1]) * x + cubic[2]


@inline
def _root(cubic: tuple[float, float, float], x: float, direction: float) -> float:
    for _ in range(100):
        step = -_value(cubic, x) / ((6 * x + 2 * cubic[0]) * x + cubic[1])
        if not 0 < step * direction < math.inf:
            break
        x += step
        if step * direction < 1e-11:
            break
    return x


@inline
def _log_likelihood(seen: tuple[float, float, float, float, float], cis: float) -> float:
    a, b, c, d, unphased = seen
    trans = unphased - cis
    total = unphased * math.log((a + cis) * (b + cis) + (c + trans) * (d + trans))
    for count, share in ((a, cis), (b, cis), (c, trans), (d, trans)):
        total += count * math.log(count + share) if count else 0.0
    return total
