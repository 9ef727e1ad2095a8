"""Upper bounds on STAT for 512 tables at once, in float32 and without logarithms.

Any model without interaction fits no better than the best one, so its distance from the saturated
model bounds every test's STAT. The one used is built from each variant's own table. A 512-wide
array of "effects" holds it: for each genotype, an odds ratio or a difference of means.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.panel import WIDTH, aligned_zeros
from epiblock.kernels.planes import Counts
from epiblock.kernels.simd import convert, fma, load, splat, store
from epiblock.runtime.jit import helper, inline

STEP = 16
Singles = NDArray[np.float32]


class Screen(NamedTuple):
    # (2, 3, 3). Genotype g's effect is that of two pools, [0, g] and [1, g], of the genotypes.
    # This makes the effects take the form that the test's null model allows.
    pools: Singles
    thresholds: Singles  # By occupied cells, as `Model.df`: the least bound of a hit, or infinity.
    usual_cells: int  # A table that has these cells occupied may be given their threshold.
    merged: tuple[
        int, int
    ]  # The test counts the first genotype as the second, unless they are equal.
    bounds: Singles  # Filled by `bound_status` and `bound_trait`, as is the next.
    occupied: Counts


def new_screen(
    pools: Singles, thresholds: Singles, usual_cells: int, merged: tuple[int, int]
) -> Screen:
    filled = aligned_zeros((WIDTH,), np.float32), aligned_zeros((WIDTH,), np.int32)
    return Screen(pools, thresholds, usual_cells, merged, *filled)


@inline
def singles(array: Counts, at: int) -> Any:
    return convert(load(array, at, STEP), np.float32)


@helper
def find_effects(
    pools: Singles, base: Counts, cases: Counts, status: bool, lanes: int, effects: Singles
) -> None:
    """Fill (4, WIDTH) effects from (codes, WIDTH) margins. The last row is the overall level.

    For a status the margins are the controls and the cases. For a trait they are the counts and
    the sums.
    """
    one = splat(np.float32(1), STEP)
    for at in range(0, lanes, STEP):
        b0, b1, b2 = singles(base, at), singles(base, WIDTH + at), singles(base, 2 * WIDTH + at)
        c0, c1, c2 = singles(cases, at), singles(cases, WIDTH + at), singles(cases, 2 * WIDTH + at)
        overall = (c0 + c1 + c2 + 0.01) / (b0 + b1 + b2 + 0.01)
        store(effects, 3 * WIDTH + at, min(max(overall, 1e-4), 1e4) if status else overall)
        for code in range(3):
            effect = one if status else one - one
            for side in range(2):
                w0, w1, w2 = pools[side, code, 0], pools[side, code, 1], pools[side, code, 2]
                top, bottom = c0 * w0 + c1 * w1 + c2 * w2, b0 * w0 + b1 * w1 + b2 * w2
                level = (top + overall * 0.01) / (bottom + 0.01)
                # Any effects give a true bound, and these limits keep float32 in range.
                if status:
                    effect *= min(max(level / overall, 0.03), 30.0)
                else:
                    effect += level - overall
            store(effects, code * WIDTH + at, effect)


@helper
def merge_genotypes(tables: Counts, start: int, stop: int, screen: Screen) -> None:
    """Make (groups, 4, 4, WIDTH) tables 2 x 2 if the test does, which tightens the bound."""
    source, target = screen.merged
    for group in range(len(tables) if source != target else 0):
        for k in range(3):
            _move(tables[group, source, k], tables[group, target, k], start, stop)
        for k in range(3):
            _move(tables[group, k, source], tables[group, k, target], start, stop)


@inline
def _move(source: Counts, target: Counts, start: int, stop: int) -> None:
    for at in range(start, stop, STEP):
        store(target, at, load(target, at, STEP) + load(source, at, STEP))
        store(source, at, splat(np.int32(0), STEP))


@helper
def bound_status(
    controls: Counts,
    cases: Counts,
    row_effects: Singles,
    row_step: int,
    column_effects: Singles,
    start: int,
    stop: int,
    screen: Screen,
) -> None:
    """Bound lanes start..stop of (4, 4, WIDTH) tables. With `row_step` 0, all share one row.

    Each count adds O log(O / E) - O + E <= (O - E)^2 / (E + min(O, E)) to half the deviance.
    Multiplying through by 1 + odds leaves one division for a cell's two counts.
    """
    for at in range(start, stop, STEP):
        total, occupied = splat(np.float32(0), STEP), splat(np.int32(0), STEP)
        overall = load(column_effects, 3 * WIDTH + at, STEP)
        for a in range(3):
            row_odds = load(row_effects, a * WIDTH + at * row_step, STEP) * overall
            for b in range(3):
                cell = (4 * a + b) * WIDTH + at
                count = load(controls, cell, STEP) + load(cases, cell, STEP)
                occupied = occupied + occupied + min(count, 1)
                odds = row_odds * load(column_effects, b * WIDTH + at, STEP)
                surplus = singles(cases, cell) - singles(controls, cell) * odds
                twice = convert(max(count, 1), np.float32) * 2.0
                for_cases = fma(twice, odds, min(surplus, 0.0))
                for_controls = twice - max(surplus, 0.0)
                # For a cell of cases alone `for_controls` is the count, so neither is ever zero.
                bottom = for_cases * for_controls * (odds + 1.0)
                total = fma(surplus * surplus / bottom, for_cases + for_controls, total)
        store(screen.bounds, at, total + total)
        store(screen.occupied, at, occupied)


@helper
def bound_trait(
    counts: Counts,
    sums: Counts,
    row_effects: Singles,
    row_step: int,
    column_effects: Singles,
    spread: Singles,
    slack: float,
    start: int,
    stop: int,
    screen: Screen,
) -> None:
    """As `bound_status`, for DF times F, from sums of a trait that is centred and rounded.

    `spread` is at most each lane's sum of squares about the centre, before rounding. `slack` is
    at least the squared length of the rounding errors: (x + e)^2 <= 1.04 x^2 + 26 e^2.
    """
    for at in range(start, stop, STEP):
        distance = between = splat(np.float32(0), STEP)
        samples = occupied = splat(np.int32(0), STEP)
        overall = load(column_effects, 3 * WIDTH + at, STEP)
        for a in range(3):
            row_mean = load(row_effects, a * WIDTH + at * row_step, STEP) + overall
            for b in range(3):
                cell = (4 * a + b) * WIDTH + at
                count, total = load(counts, cell, STEP), singles(sums, cell)
                samples += count
                occupied = occupied + occupied + min(count, 1)
                mean = row_mean + load(column_effects, b * WIDTH + at, STEP)
                surplus = total - convert(count, np.float32) * mean
                inverse = 1.0 / convert(max(count, 1), np.float32)
                distance = fma(surplus * surplus, inverse, distance)
                between = fma(total * total, inverse, between)
        within = max(load(spread, at, STEP) - fma(between, 1.04, 26 * slack), 1e-3)
        store(
            screen.bounds,
            at,
            fma(distance, 1.04, 26 * slack) / within * convert(samples, np.float32),
        )
        store(screen.occupied, at, occupied)


@inline
def judge(screen: Screen, at: int) -> tuple[np.uint64, np.uint64]:
    """Masks of the 16 lanes from `at` that are testable, and of those that could be hits."""
    usual = screen.usual_cells
    everyone = np.uint64(0xFFFF)
    if (load(screen.occupied, at, STEP) & usual == usual) == everyone:
        # Not `>=`, so that a NaN could only ever keep a pair.
        return everyone, everyone ^ (load(screen.bounds, at, STEP) < screen.thresholds[usual])
    testable = hits = np.uint64(0)
    for lane in range(STEP):
        threshold = screen.thresholds[np.uint32(screen.occupied[np.uint64(at + lane)])]
        testable |= np.uint64(threshold < np.inf) << np.uint64(lane)
        hits |= np.uint64(not screen.bounds[np.uint64(at + lane)] < threshold) << np.uint64(lane)
    return testable, testable & hits
