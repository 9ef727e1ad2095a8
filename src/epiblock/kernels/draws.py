"""Screen pairs of variants under 512 null phenotypes at once.

The counting kernel is used the other way round: a panel's columns are the draws, and its planes
are the bits of their values (one for a status, eight for a trait). Tallying the samples in a cell
of a pair's table then gives that cell's sum in every draw, however few variants a gene has.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.bounds import (
    STEP,
    Screen,
    Singles,
    bound_status,
    bound_trait,
    find_effects,
    judge,
)
from epiblock.kernels.pair_tables import has_code
from epiblock.kernels.panel import CHUNK_WORDS, WIDTH, Panel, list_members, tally
from epiblock.kernels.planes import Counts, Indices, Words
from epiblock.kernels.simd import (
    convert,
    load,
    popcount,
    reinterpret,
    splat,
    store,
    trailing_zeros,
)
from epiblock.runtime.jit import helper, inline, kernel

_GOLDEN, _MIX_1, _MIX_2 = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_FIRST_STATES = np.arange(8, dtype=np.uint64) * _GOLDEN
_STRIDE = np.uint64(8 * int(_GOLDEN) % 2**64)


class Draws(NamedTuple):
    panel: Panel
    is_status: bool
    centre: int  # What to take from each value, to centre a trait.
    squares: Singles  # For a trait: each draw's mean square about the centre.
    sums: Counts  # (4, 4, WIDTH) scratch, as is the next.
    base: Counts  # The controls for a status, and the counts for a trait.
    tallied: Counts  # (WIDTH,) scratch.
    spread: Singles  # (WIDTH,) scratch.


@inline
def _uniform(state: Any) -> Any:
    """32 random 16-bit numbers from eight SplitMix64 states."""
    state = (state ^ (state >> 30)) * _MIX_1
    state = (state ^ (state >> 27)) * _MIX_2
    return reinterpret(state ^ (state >> 31), np.uint16)


@kernel
def draw_status(seed: np.uint64, risks: NDArray[np.uint16], bits: Words) -> None:
    """Make sample s a case in each draw with probability `risks[s]` / 65,536."""
    state = load(_FIRST_STATES, 0, 8) + seed
    for sample in range(risks.size):
        for word in range(8):
            low = _uniform(state) < risks[sample]
            high = _uniform(state + _STRIDE) < risks[sample]
            bits[0, sample, word] = low | high << np.uint64(32)
            state = state + _STRIDE + _STRIDE


@kernel
def draw_trait(
    seed: np.uint64, quantiles: NDArray[np.uint8], members: Words, draws: Draws, squares: Indices
) -> None:
    """Give each sample, in each draw, one of 65,536 `quantiles`; add up their centred squares."""
    state = load(_FIRST_STATES, 0, 8) + seed
    picks, values = np.empty(WIDTH, np.uint16), np.empty(WIDTH, np.uint8)
    bits = draws.panel.bits
    for sample in range(bits.shape[1]):
        if not members[sample >> 6] >> np.uint64(sample & 63) & np.uint64(1):
            continue
        for at in range(0, WIDTH, 32):
            store(picks, at, _uniform(state))
            state += _STRIDE
        for lane in range(WIDTH):
            values[lane] = quantiles[picks[lane]]
        for bit in range(8):
            for word in range(8):
                bits[bit, sample, word] = load(values, word * 64, 64) & (1 << bit) > 0
        for at in range(0, WIDTH, 8):
            centred = convert(load(values, at, 8), np.int64) - draws.centre
            store(squares, at, load(squares, at, 8) + centred * centred)


@helper
def _sum_cell(one: Words, two: Words, a: int, b: int, draws: Draws, out: Counts) -> int:
    """Sum each draw over the samples with code a at one variant and b at another; count them."""
    panel, count = draws.panel, 0
    for at in range(0, WIDTH, STEP):
        store(out, at, splat(np.int32(0), STEP))
    for chunk in range(0, one.shape[1], CHUNK_WORDS):
        listed = 0
        for word in range(chunk, min(chunk + CHUNK_WORDS, one.shape[1])):
            inside = panel.members[word] & has_code(one, word, a) & has_code(two, word, b)
            listed = list_members(inside, word - chunk, listed, panel)
        count += listed
        if listed and draws.is_status:
            tally(panel, 0, chunk, listed, out, True)
        elif listed:
            for bit in range(len(panel.bits)):
                tally(panel, bit, chunk, listed, draws.tallied, False)
                for at in range(0, WIDTH, STEP):
                    store(out, at, load(out, at, STEP) + (load(draws.tallied, at, STEP) << bit))
    if draws.centre:
        for at in range(0, WIDTH, STEP):
            store(out, at, load(out, at, STEP) - count * draws.centre)
    return count


@inline
def _fill_base(count: int, sums: Counts, is_status: bool, lanes: int, out: Counts) -> None:
    for at in range(0, lanes, STEP):
        counts = splat(np.int32(count), STEP)
        store(out, at, counts - load(sums, at, STEP) if is_status else counts)


@kernel
def sum_margins(
    planes: Words, variants: Indices, draws: Draws, screen: Screen, sums: Counts, effects: Singles
) -> None:
    """Fill each variant's (4, WIDTH) sums by code, and its effects."""
    base = draws.base[0]
    for k in range(variants.size):
        for code in range(4):
            own = planes[variants[k]]
            count = _sum_cell(own, own, code, code, draws, sums[k, code])
            _fill_base(count, sums[k, code], draws.is_status, WIDTH, base[code])
        find_effects(screen.pools, base, sums[k], draws.is_status, WIDTH, effects[k])


@kernel
def screen_draws(
    planes: Words,
    variants: Indices,
    margin_sums: Counts,
    effects: Singles,
    pairs: Indices,
    tables: Counts,
    draws: Draws,
    screen: Screen,
    undecided: NDArray[np.uint16],
    found: Counts,
    found_draws: Indices,
) -> tuple[int, int]:
    """Find the tables, in the `undecided` draws, that could pass the screen.

    `pairs` holds (pairs, 2) places in `variants`, and `tables` their (pairs, 3, 3) counts. Each
    find is (2, 9): controls and cases, or counts and sums. The work stops when `found` is nearly
    full; the result is the numbers of pairs done and of finds.
    """
    sums, base, count, lanes = draws.sums, draws.base, 0, 0
    for block in range(undecided.size):
        lanes = (block + 1) * STEP if undecided[block] else lanes
    for k in range(len(pairs)):
        if count + WIDTH > len(found):
            return k, count
        row, column = pairs[k, 0], pairs[k, 1]
        one, two, samples = planes[variants[row]], planes[variants[column]], 0
        for a in range(3):
            samples += tables[k, a, 0] + tables[k, a, 1] + tables[k, a, 2]
        codes = 3 if samples == _count_members(draws.panel.members) else 4
        for a in range(1, codes):
            for b in range(1, codes):
                _sum_cell(one, two, a, b, draws, sums[a, b])
        _complete(margin_sums[row], margin_sums[column], codes, lanes, sums)
        for a in range(3):
            for b in range(3):
                _fill_base(tables[k, a, b], sums[a, b], draws.is_status, lanes, base[a, b])
        if draws.is_status:
            bound_status(base, sums, effects[row], 1, effects[column], 0, lanes, screen)
        else:
            for at in range(0, lanes, STEP):
                store(draws.spread, at, load(draws.squares, at, STEP) * samples)
            spread = draws.spread
            bound_trait(base, sums, effects[row], 1, effects[column], spread, 0.0, 0, lanes, screen)
        for at in range(0, lanes, STEP):
            possible = judge(screen, at)[1] & np.uint64(undecided[at // STEP])
            while possible:
                lane = at + trailing_zeros(possible)
                possible &= possible - np.uint64(1)
                for a in range(3):
                    for b in range(3):
                        found[count, 0, 3 * a + b] = base[a, b, lane]
                        found[count, 1, 3 * a + b] = sums[a, b, lane]
                found_draws[count] = lane
                count += 1
    return len(pairs), count


@inline
def _count_members(members: Words) -> int:
    count = 0
    for word in range(members.size):
        count += popcount(members[word])
    return count


@helper
def _complete(rows: Counts, columns: Counts, codes: int, lanes: int, sums: Counts) -> None:
    """Derive the sums with code 0 at either variant from the variants' own."""
    for at in range(0, lanes, STEP):
        corner = load(rows[0], at, STEP)
        for code in range(1, codes):
            across, down = load(rows[code], at, STEP), load(columns[code], at, STEP)
            for other in range(1, codes):
                across -= load(sums[code, other], at, STEP)
                down -= load(sums[other, code], at, STEP)
            store(sums[code, 0], at, across)
            store(sums[0, code], at, down)
            corner -= down
        store(sums[0, 0], at, corner)
