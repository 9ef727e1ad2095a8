"""Interaction tests without covariates, from each pair's table. Eight pairs are fitted at once.

A lane that has converged stays put, so no result depends on which pairs were fitted beside it.
"""

from typing import Any

from epiblock.kernels.elementary import exp, log
from epiblock.kernels.interaction import (
    BETA,
    CONVERGED,
    MOST_STEPS,
    SE,
    STAT,
    Model,
    Workspace,
    finish_status,
    finish_trait,
    step_length,
)
from epiblock.kernels.normal_equations import (
    CELLS,
    LANES,
    Floats,
    add_cells,
    explained,
    factor,
    get,
    put,
    solve,
    zeros,
)
from epiblock.kernels.planes import Counts
from epiblock.kernels.simd import fma, load, where
from epiblock.runtime.jit import helper, inline, kernel


@kernel
def fit_status_tables(tables: Counts, model: Model, work: Workspace, out: Floats) -> None:
    """Likelihood-ratio tests of (pairs, 2, 9) tables, controls first. `out` is (pairs, 5)."""
    columns = model.design.shape[1]
    for first in range(0, len(tables), LANES):
        lanes = min(LANES, len(tables) - first)
        _clear(work)
        for lane in range(lanes):
            for cell in range(CELLS):
                controls, cases = tables[first + lane, 0, cell], tables[first + lane, 1, cell]
                work.totals[model.merged_cell[cell], lane] += controls + cases
                work.sums[model.merged_cell[cell], lane] += cases
        cases, samples = zeros() + 0.5, zeros() + 1.0
        for cell in range(CELLS):
            cases, samples = cases + get(work.sums, cell), samples + get(work.totals, cell)
        for cell in range(CELLS):
            put(work.logits, cell, log(cases / (samples - cases)))
        deviance = _fit(model.design, model.null_columns, work)
        for cell in range(CELLS):
            put(work.expected, cell, get(work.sums, cell) - get(work.residuals, cell))
        if columns < CELLS:  # Otherwise the model is saturated, and its deviance is zero.
            deviance -= _fit(model.design, columns, work)
        put(work.results, STAT, deviance)
        finish_status(model, 0, False, work, out[first:], lanes)


@kernel
def fit_trait_tables(
    counts: Counts, sums: Floats, model: Model, work: Workspace, out: Floats
) -> None:
    """F tests from (pairs, 1, 9) counts and (pairs, 10) sums: y by cell, and then y squared."""
    for first in range(0, len(counts), LANES):
        lanes = min(LANES, len(counts) - first)
        _clear(work)
        for lane in range(lanes):
            for cell in range(CELLS):
                work.totals[model.merged_cell[cell], lane] += counts[first + lane, 0, cell]
                work.sums[model.merged_cell[cell], lane] += sums[first + lane, cell]
            work.moves[0, lane] = sums[first + lane, CELLS]
        add_cells(model.design, model.design.shape[1], work.totals, work.sums, 0, work.system)
        finish_trait(model, 0, load(work.moves, 0, LANES), work, out[first:], lanes)


@inline
def _clear(work: Workspace) -> None:
    for cell in range(CELLS):
        put(work.totals, cell, zeros())
        put(work.sums, cell, zeros())


@helper
def _fit(design: Floats, columns: int, work: Workspace) -> Any:
    """Run Newton's method from `work.logits`, and return the deviance.

    The last column's change of coefficient and its variance go to BETA and SE of the results.
    """
    last = zeros()
    for _ in range(MOST_STEPS):
        for cell in range(CELLS):
            odds = exp(get(work.logits, cell))
            control = 1.0 / (odds + 1.0)
            total, cases = get(work.totals, cell), get(work.sums, cell)
            put(work.weights, cell, total * odds * control * control)
            put(work.residuals, cell, (cases - (total - cases) * odds) * control)
        add_cells(design, columns, work.weights, work.residuals, 0, work.system)
        factor(work.system, columns)
        solve(work.system, columns, work.step)
        moving = explained(work.system, columns, 0, columns) > CONVERGED
        if not moving:
            break
        towards = away = zeros()
        for cell in range(CELLS):
            move = zeros()
            for j in range(columns):
                move = fma(get(work.step, j), design[cell, j], move)
            move = where(get(work.totals, cell) > 0.0, move, 0.0)
            put(work.moves, cell, move)
            outwards = where(get(work.logits, cell) > 0.0, move, zeros() - move)
            towards, away = max(towards, zeros() - outwards), max(away, outwards)
        length = where(moving, step_length(towards, away), 0.0)
        for cell in range(CELLS):
            put(work.logits, cell, fma(get(work.moves, cell), length, get(work.logits, cell)))
        last = fma(get(work.step, columns - 1), length, last)
    put(work.results, BETA, last + get(work.step, columns - 1))
    put(work.results, SE, get(work.system, (columns - 1) * (work.system.shape[1] + 1)))

    deviance = zeros()
    for cell in range(CELLS):
        odds = exp(get(work.logits, cell))
        cases = get(work.sums, cell)
        controls = get(work.totals, cell) - cases
        per_control = (odds + 1.0) / max(cases + controls, 1.0)
        deviance += cases * log(max(cases, 1.0) * per_control / odds)
        deviance += controls * log(max(controls, 1.0) * per_control)
    return deviance * 2.0
