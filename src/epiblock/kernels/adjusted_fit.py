"""Interaction tests with covariates, from each pair's samples.

The samples are sorted by cell, so that a cell's genotype terms are one number, and only the
covariates need work for each sample. Here the lanes run over samples; the small linear algebra is
that of the table fits, with all lanes alike.
"""

from typing import Any, NamedTuple

import numpy as np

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
from epiblock.kernels.pair_tables import has_code
from epiblock.kernels.planes import Indices, Words
from epiblock.kernels.simd import fma, gather, load, sum_lanes, trailing_zeros, where
from epiblock.runtime.jit import helper, inline, kernel

# Columns are multiplied four by four, so there is always a multiple of four of them.
BLOCK = 4
# Samples are taken this many vectors at a time, so that their columns stay in the L1 cache.
RUN = 32


class Samples(NamedTuple):
    """A row for each bit of a plane, and one of zeros for padding."""

    # (bits + 1, covariates + 2): the covariates, then y, then the covariates-only model's logit.
    values: Floats
    members: Words  # The bits that are samples.
    is_status: bool
    by_snp: bool  # Whether each main effect gets a term with each covariate.


class Sorted(NamedTuple):
    """One pair's samples by cell, each cell padded to whole vectors."""

    starts: Indices  # Each cell's first vector, and then the total.
    order: Indices
    columns: Floats  # (vectors, padded columns, LANES).
    by_cell: Floats  # (cells, padded columns, LANES): weighted sums of the columns.
    products: Floats  # (padded columns + 1, padded columns, LANES), as a system.
    y: Floats
    present: Floats  # 1, or 0 for padding.
    logits: Floats
    weights: Floats
    residuals: Floats
    moves: Floats


@kernel
def fit_with_covariates(
    planes: Words,
    first: Indices,
    second: Indices,
    reversed_codes: Indices,
    samples: Samples,
    model: Model,
    data: Sorted,
    work: Workspace,
    out: Floats,
) -> None:
    """Fill (pairs, 5) results. Bits 0 and 1 of `reversed_codes` count the other allele instead."""
    covariates = samples.values.shape[1] - 2
    extra = covariates * model.null_columns if samples.by_snp else covariates
    columns = model.design.shape[1]
    for k in range(first.size):
        _sort(planes[first[k]], planes[second[k]], reversed_codes[k], samples, model, data, work)
        if not samples.is_status:
            squares = zeros()
            for vector in range(data.starts[CELLS]):
                put(data.weights, vector, get(data.present, vector))
                put(data.residuals, vector, get(data.y, vector))
                squares = fma(get(data.y, vector), get(data.y, vector), squares)
            _build_system(model.design, columns, extra, data, work)
            finish_trait(model, extra, zeros() + sum_lanes(squares), work, out[k:], 1)
            continue
        null = _fit(model.design, model.null_columns, extra, data, work)
        for cell in range(CELLS):
            put(work.expected, cell, get(work.sums, cell) - get(work.residuals, cell))
            if columns == CELLS:
                _settle_cell(cell, data, work)
        put(work.results, STAT, zeros() + (null - _fit(model.design, columns, extra, data, work)))
        finish_status(model, covariates, samples.by_snp, work, out[k:], 1)


@helper
def _sort(
    one: Words,
    two: Words,
    reversed_codes: int,
    samples: Samples,
    model: Model,
    data: Sorted,
    work: Workspace,
) -> None:
    values, padding = samples.values, len(samples.values) - 1
    covariates, width = values.shape[1] - 2, data.columns.shape[1]
    count = 0
    for cell in range(CELLS):
        begin = count
        for source in range(CELLS):
            if model.merged_cell[source] != cell:
                continue
            a = 2 - source // 3 if reversed_codes & 1 else source // 3
            b = 2 - source % 3 if reversed_codes & 2 else source % 3
            for word in range(one.shape[1]):
                inside = samples.members[word] & has_code(one, word, a) & has_code(two, word, b)
                while inside:
                    data.order[count] = word * 64 + trailing_zeros(inside)
                    inside &= inside - np.uint64(1)
                    count += 1
        put(work.totals, cell, zeros() + (count - begin))
        while count % LANES:
            data.order[count] = padding
            count += 1
        data.starts[cell], data.starts[cell + 1] = begin // LANES, count // LANES
        total = zeros()
        for vector in range(begin // LANES, count // LANES):
            chosen = load(data.order, vector * LANES, LANES)
            rows = chosen * values.shape[1]
            for j in range(covariates):
                put(data.columns, vector * width + j, gather(values, rows + j))
            put(data.y, vector, gather(values, rows + covariates))
            put(data.logits, vector, gather(values, rows + covariates + 1))
            put(data.present, vector, where(chosen < padding, zeros() + 1.0, 0.0))
            total += get(data.y, vector)
        put(work.sums, cell, zeros() + sum_lanes(total))
        for term in range(1, model.null_columns if samples.by_snp else 1):
            for at in range(begin // LANES * width, count // LANES * width, width):
                for j in range(covariates):
                    product = get(data.columns, at + j) * model.design[cell, term]
                    put(data.columns, at + term * covariates + j, product)


@inline
def _derivatives(data: Sorted, vector: int) -> tuple[Any, Any]:
    odds, y = exp(get(data.logits, vector)), get(data.y, vector)
    control = get(data.present, vector) / (odds + 1.0)
    return odds * control * control, (y - (1.0 - y) * odds) * control


@helper
def _settle_cell(cell: int, data: Sorted, work: Workspace) -> None:
    """Start the saturated fit near its end, by fitting a cell's own level, which is cheap."""
    start, stop = data.starts[cell], data.starts[cell + 1]
    if work.sums[cell, 0] in (0.0, work.totals[cell, 0]):
        # A cell of one status is fitted exactly in the limit, and then adds nothing.
        for vector in range(start, stop):
            put(data.present, vector, zeros())
        return
    for _ in range(8):
        weights = residuals = zeros()
        for vector in range(start, stop):
            weight, residual = _derivatives(data, vector)
            weights, residuals = weights + weight, residuals + residual
        step = min(max(sum_lanes(residuals) / sum_lanes(weights), -1.5), 1.5)
        for vector in range(start, stop):
            put(data.logits, vector, get(data.logits, vector) + step)
        if abs(step) < 0.1:
            break


@helper
def _fit(design: Floats, columns: int, extra: int, data: Sorted, work: Workspace) -> float:
    """Run Newton's method from `data.logits`, and return the deviance, as the table fit does."""
    vectors, width, size = data.starts[CELLS], data.columns.shape[1], extra + columns
    last, gives_se = 0.0, columns == design.shape[1] < CELLS
    for _ in range(MOST_STEPS):
        for vector in range(vectors):
            weight, residual = _derivatives(data, vector)
            put(data.weights, vector, weight)
            put(data.residuals, vector, residual)
        _build_system(design, columns, extra, data, work)
        factor(work.system, size)
        solve(work.system, size, work.step)
        gain = explained(work.system, size, 0, size)
        if not gain > CONVERGED:
            break
        towards = away = zeros()
        for cell in range(CELLS):
            shared = zeros()
            for j in range(columns):
                shared = fma(get(work.step, extra + j), design[cell, j], shared)
            for vector in range(data.starts[cell], data.starts[cell + 1]):
                move = shared
                for j in range(extra):
                    move = fma(get(data.columns, vector * width + j), get(work.step, j), move)
                move *= get(data.present, vector)
                put(data.moves, vector, move)
                outwards = where(get(data.logits, vector) > 0.0, move, zeros() - move)
                towards, away = max(towards, zeros() - outwards), max(away, outwards)
        put(work.moves, 0, step_length(towards, away))
        length = 1.0
        for lane in range(LANES):
            length = min(length, work.moves[0, lane])
        for vector in range(vectors):
            put(data.logits, vector, fma(get(data.moves, vector), length, get(data.logits, vector)))
        last += work.step[size - 1, 0] * length
        # What a step leaves is about its gain times its largest move squared. Only SE needs more.
        largest = max(towards, away)
        if not gives_se and not gain * largest * largest > CONVERGED:
            break
    put(work.results, BETA, get(work.step, size - 1) + last)
    put(work.results, SE, get(work.system, (size - 1) * (work.system.shape[1] + 1)))

    total = zeros()
    for vector in range(vectors):
        against = get(data.logits, vector) * (1.0 - get(data.y, vector) * 2.0)
        total = fma(log(exp(against) + 1.0), get(data.present, vector), total)
    return float(2 * sum_lanes(total))


@helper
def _build_system(design: Floats, columns: int, extra: int, data: Sorted, work: Workspace) -> None:
    """Form the normal equations from the samples' weights and residuals."""
    width, stride = data.columns.shape[1], work.system.shape[1]
    for at in range((width + 1) * width):
        put(data.products, at, zeros())
    for cell in range(CELLS):
        weight = residual = zeros()
        for j in range(width):
            put(data.by_cell, cell * width + j, zeros())
        for start in range(data.starts[cell], data.starts[cell + 1], RUN):
            stop = min(start + RUN, data.starts[cell + 1])
            for vector in range(start, stop):
                weight += get(data.weights, vector)
                residual += get(data.residuals, vector)
            for i in range(0, width, BLOCK):
                _add_row(data, data.weights, start, stop, i, data.by_cell[cell])
                _add_row(data, data.residuals, start, stop, i, data.products[width])
                for j in range(0, i + 1, BLOCK):
                    _add_block(data, start, stop, i, j)
        put(work.weights, cell, zeros() + sum_lanes(weight))
        put(work.residuals, cell, zeros() + sum_lanes(residual))
    add_cells(design, columns, work.weights, work.residuals, extra, work.system)
    for j in range(extra):
        for i in range(j, extra):
            put(work.system, i * stride + j, zeros() + sum_lanes(get(data.products[i], j)))
        for i in range(columns):
            total = zeros()
            for cell in range(CELLS):
                total = fma(get(data.by_cell[cell], j), design[cell, i], total)
            put(work.system, (extra + i) * stride + j, zeros() + sum_lanes(total))
        gradient = sum_lanes(get(data.products[width], j))
        put(work.system, (extra + columns) * stride + j, zeros() + gradient)


@inline
def _four(array: Floats, row: int) -> Any:
    return get(array, row), get(array, row + 1), get(array, row + 2), get(array, row + 3)


@inline
def _put_four(array: Floats, row: int, four: Any) -> None:
    for k in range(BLOCK):
        put(array, row + k, four[k])


@inline
def _add_scaled(four: Any, scale: Any, to: Any) -> Any:
    return (
        fma(four[0], scale, to[0]),
        fma(four[1], scale, to[1]),
        fma(four[2], scale, to[2]),
        fma(four[3], scale, to[3]),
    )


@inline
def _add_row(data: Sorted, scales: Floats, start: int, stop: int, i: int, out: Floats) -> None:
    total = _four(out, i)
    for vector in range(start, stop):
        total = _add_scaled(_four(data.columns[vector], i), get(scales, vector), total)
    _put_four(out, i, total)


@inline
def _add_block(data: Sorted, start: int, stop: int, i: int, j: int) -> None:
    """Add the weighted products of columns i..i+4 and j..j+4."""
    out = data.products
    row0, row1 = _four(out[i], j), _four(out[i + 1], j)
    row2, row3 = _four(out[i + 2], j), _four(out[i + 3], j)
    for vector in range(start, stop):
        left, right = _four(data.columns[vector], i), _four(data.columns[vector], j)
        weight = get(data.weights, vector)
        row0, row1 = (
            _add_scaled(right, left[0] * weight, row0),
            _add_scaled(right, left[1] * weight, row1),
        )
        row2, row3 = (
            _add_scaled(right, left[2] * weight, row2),
            _add_scaled(right, left[3] * weight, row3),
        )
    _put_four(out[i], j, row0)
    _put_four(out[i + 1], j, row1)
    _put_four(out[i + 2], j, row2)
    _put_four(out[i + 3], j, row3)
