"""What the interaction tests share, with or without covariates: from fits to STAT, DF and P."""

import math
from typing import Any, NamedTuple

import numpy as np

from epiblock.kernels.distributions import log_chi_square_tail, log_f_tail
from epiblock.kernels.normal_equations import (
    CELLS,
    LANES,
    Floats,
    add_cells,
    explained,
    factor,
    get,
    put,
    rank,
    zeros,
)
from epiblock.kernels.panel import aligned_zeros
from epiblock.kernels.planes import Indices
from epiblock.kernels.simd import fma, where
from epiblock.runtime.jit import helper, inline

# The rows of a result. An untestable pair is NaN in all of them.
STAT, DF, LOG_P, BETA, SE = range(5)

# Newton stops when a step would gain less deviance than this.
CONVERGED = 1e-10
MOST_STEPS = 300
# A smaller STAT is what is left of a fit that is exact in the limit.
NEGLIGIBLE = 2e-8
# With a larger variance, BETA is on its way to infinity.
FINITE_VARIANCE = 1e6
# 1/6 would mend the mean of STAT. Its tail needs more: see validation/calibration.py.
COUNT_EXCESS = 0.23
LONE_EXCESS = 0.5
# A covariate costs one in n of a balanced study, whose weights p (1 - p) add up to n / 4.
COVARIATE_EXCESS = 0.25
# With --covar-by-snp, a genotype whose slopes rival its samples is close to being separated.
SEPARATION_EXCESS, SEPARATING_SHARE = 11.0, 1 / 3
ADDITIVE_EXCESS = 1.0  # The same where the classes share their slopes.


class Model(NamedTuple):
    """A test on the 3 x 3 table, whose cell 3 * a + b has genotypes a and b."""

    merged_cell: Indices  # Where each cell's samples go: dominant and recessive pool genotypes.
    design: Floats  # (cells, columns): main effects first, then the interaction.
    null_columns: int
    df: Indices  # By which cells are occupied, cell 0 being bit 8. Zero is untestable.
    corrected: bool  # Whether P gets the small-sample correction.


class Workspace(NamedTuple):
    """Arrays whose last axis is the lanes."""

    system: Floats
    step: Floats
    totals: Floats  # (cells, lanes), as are the next five.
    sums: Floats
    expected: Floats  # Cases under the null model.
    weights: Floats
    residuals: Floats
    logits: Floats
    moves: Floats
    results: Floats  # The rows of a result, and then one to spare.


def new_workspace(columns: int) -> Workspace:
    """For models of at least nine columns."""
    block = aligned_zeros((columns + 10, columns, LANES), np.float64)
    return Workspace(block[: columns + 1], *block[columns + 1 :])


@inline
def step_length(towards_zero: Any, away_from_zero: Any) -> Any:
    """The share of a Newton step that is sure to descend, given its largest moves of a logit.

    Curvature grows by at most e^d when a logit moves d towards zero, so d < 1.79 always descends.
    """
    return 1.0 / max(max(towards_zero * (1 / 1.5), away_from_zero * 0.1), 1.0)


@helper
def _inflation(model: Model, covariates: int, by_snp: bool, work: Workspace) -> Any:
    """After Williams: what small cells add to STAT, and the share of it that covariates add.

    A count with mean m adds about 1 / 6m to the deviance, until m is so small that it is nearly
    always zero. A cell's counts matter as far as only the interaction terms can fit them.
    """
    columns, width = model.design.shape[1], work.system.shape[1]
    information = zeros()
    for cell in range(CELLS):
        total, cases = get(work.totals, cell), get(work.expected, cell)
        weight = max(cases * (total - cases) / max(total, 1.0), 0.0)
        put(work.weights, cell, weight)
        information += weight
    saturated = columns == CELLS
    additive = not saturated and model.merged_cell[1] + model.merged_cell[2] == 3
    size = model.null_columns if saturated else columns
    add_cells(model.design, size, work.weights, work.residuals, 0, work.system)
    factor(work.system, size)
    excess = zeros()
    for cell in range(CELLS):
        null = full = zeros()  # The variance of the cell's logit under each model.
        for j in range(size):
            value = zeros() + model.design[cell, j]
            for k in range(j):
                value -= get(work.system, j * width + k) * get(work.step, k)
            put(work.step, j, value * get(work.system, j * width + j))
            full = fma(value, get(work.step, j), full)
            null = full if j < model.null_columns else null
        # Slopes that vary with the genotype are fitted in its class, however few that holds.
        crowding = min(null, 4.0) * (covariates * COVARIATE_EXCESS)
        null *= get(work.weights, cell)
        full = zeros() + 1.0 if saturated else full * get(work.weights, cell)
        if by_snp:
            gained = where(get(work.totals, cell) > 0.0, max(full - null, 0.0), 0.0)
            excess += gained * crowding * fma(crowding, ADDITIVE_EXCESS if additive else 0.0, 1.0)
        share = max(full * full - null * null, 0.0)
        total, cases = get(work.totals, cell), get(work.expected, cell)
        # In a cell of one or two samples, both means are small and yet one count is not zero.
        lone = get(work.weights, cell) * LONE_EXCESS / max(total * total * total, 1.0)
        excess += share * (_excess(cases) + _excess(total - cases) + lone)
    if by_snp:
        return excess, zeros() if additive else _separation(covariates, work)
    return excess, covariates * COVARIATE_EXCESS / max(information, 1.0)


@helper
def _separation(covariates: int, work: Workspace) -> Any:
    """What the smallest genotype class adds, when each has slopes of its own."""
    most = zeros()
    for code in range(3):
        row = column = zeros()
        for other in range(3):
            row += get(work.weights, 3 * code + other)
            column += get(work.weights, 3 * other + code)
        for weight in (row, column):
            most = max(most, where(weight > 1e-6, covariates * COVARIATE_EXCESS / weight, 0.0))
    most = min(most, SEPARATING_SHARE)
    return most * most * SEPARATION_EXCESS


@inline
def _excess(mean: Any) -> Any:
    return mean * mean / (mean * mean * mean + 2.0) * COUNT_EXCESS


@helper
def finish_status(
    model: Model, covariates: int, by_snp: bool, work: Workspace, out: Floats, lanes: int
) -> None:
    """Turn `work.results[STAT]`, BETA and its variance (in SE) into the first `lanes` results."""
    results = work.results
    if model.corrected:
        excess, share = _inflation(model, covariates, by_snp, work)
        put(results, SE + 1, excess)
        put(results, SE + 2, share)
    for lane in range(lanes):
        occupied = 0
        for cell in range(CELLS):
            occupied = 2 * occupied + (work.totals[cell, lane] > 0)
        df = model.df[occupied]
        stat = results[STAT, lane] if results[STAT, lane] > NEGLIGIBLE else 0.0
        inflation = 1 + results[SE + 1, lane] / max(df, 1) + results[SE + 2, lane]
        finite = model.design.shape[1] < CELLS and 0 < results[SE, lane] < FINITE_VARIANCE
        out[lane, STAT] = stat if df else math.nan
        out[lane, DF] = df if df else math.nan
        out[lane, LOG_P] = log_chi_square_tail(stat / inflation, df) if df else math.nan
        out[lane, BETA] = results[BETA, lane] if df and finite else math.nan
        out[lane, SE] = math.sqrt(results[SE, lane]) if df and finite else math.nan


@helper
def finish_trait(
    model: Model, offset: int, squares: Any, work: Workspace, out: Floats, lanes: int
) -> None:
    """The F test from `work.system`, which has `offset` columns before the model's."""
    system, results = work.system, work.results
    main, size = offset + model.null_columns, offset + model.design.shape[1]
    factor(system, size)
    residual_df = zeros() - rank(system, 0, size)
    for cell in range(CELLS):
        residual_df += get(work.totals, cell)
    gain, df = explained(system, size, main, size), rank(system, main, size)
    residual = squares - explained(system, size, 0, size)
    variance = where(residual > squares * 1e-12, residual / residual_df, math.nan)
    inverse = get(system, (size - 1) * system.shape[1] + size - 1)
    put(results, STAT, where(gain > squares * 1e-22, gain, 0.0) / (df * variance))
    put(results, DF, df)
    put(results, LOG_P, residual_df)
    put(results, BETA, get(system, size * system.shape[1] + size - 1) * inverse)
    put(results, SE, variance * inverse)
    for lane in range(lanes):
        stat, numerator, denominator = results[STAT, lane], results[DF, lane], results[LOG_P, lane]
        testable = numerator > 0 and denominator > 0 and stat >= 0
        out[lane, STAT] = stat if testable else math.nan
        out[lane, DF] = numerator if testable else math.nan
        out[lane, LOG_P] = log_f_tail(stat, numerator, denominator) if testable else math.nan
        out[lane, BETA] = results[BETA, lane] if testable else math.nan
        out[lane, SE] = math.sqrt(results[SE, lane]) if testable else math.nan
