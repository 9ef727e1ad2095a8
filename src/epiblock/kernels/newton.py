"""The pieces of one semismooth Newton step on the augmented Lagrangian of a penalised loss.

A sample's *residual* is minus the derivative of the weighted loss in its score. The hinge loss is
smoothed around the last multipliers (`anchors`) with the curvature `stiffness`. The penalty is
smoothed likewise, with the curvature `rho`. `docs/methods/brsvm.md` has the formulas.
"""

from typing import NamedTuple

import numpy as np

from epiblock.kernels.elementary import exp
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.kernels.simd import load, splat, store, sum_lanes
from epiblock.runtime.jit import helper, inline, kernel

HINGE, LOGISTIC, SQUARED = range(3)
MOST_TRIALS = 40


class Loss(NamedTuple):
    kind: int
    y: Floats  # 1 or -1, or a quantitative trait.
    shares: Floats  # Each sample's weight in the mean; 0 leaves it out.
    anchors: Floats
    stiffness: float


class Penalty(NamedTuple):
    """l1 |θ|₁ + the sum of block_weights[k] |θ_k|₂, or of its square."""

    starts: Indices  # Of the blocks, and then the total.
    block_weights: Floats
    l1: float
    squared: bool


class PenaltyHessian(NamedTuple):
    """In each block, diag(own) - along along'."""

    starts: Indices
    own: Floats
    along: Floats


@helper
def _residuals(loss: Loss, scores: Floats, out: Floats) -> None:
    y, shares, anchors = loss.y, loss.shares, loss.anchors
    if loss.kind == HINGE:
        for i in range(y.size):
            pull = y[i] * anchors[i] + loss.stiffness * (1 - y[i] * scores[i])
            out[i] = y[i] * min(max(pull, 0.0), shares[i])
    elif loss.kind == LOGISTIC:
        for i in range(0, y.size, 8):
            labels = load(y, i, 8)
            store(out, i, labels * load(shares, i, 8) / (exp(labels * load(scores, i, 8)) + 1.0))
    else:
        for i in range(y.size):
            out[i] = shares[i] * (y[i] - scores[i])


@kernel
def loss_curvatures(loss: Loss, residuals: Floats, out: Floats) -> None:
    y, shares = loss.y, loss.shares
    for i in range(y.size):
        pull = y[i] * residuals[i]
        if loss.kind == HINGE:
            out[i] = loss.stiffness if (pull > 0) & (pull < shares[i]) else 0.0
        elif loss.kind == LOGISTIC:
            out[i] = pull * (1 - pull / shares[i]) if shares[i] > 0 else 0.0
        else:
            out[i] = shares[i]


@inline
def _soft(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@inline
def _kept_share(penalty: Penalty, block: int, rho: float, values: Floats) -> float:
    """What the block norm's proximal map leaves of the soft-thresholded values."""
    weight = penalty.block_weights[block] / rho
    if penalty.squared or weight == 0:
        return 1 / (1 + 2 * weight)
    square = 0.0
    for j in range(penalty.starts[block], penalty.starts[block + 1]):
        square += _soft(values[j], penalty.l1 / rho) ** 2
    return max(0.0, 1 - weight / np.sqrt(square))


@helper
def _prox(penalty: Penalty, rho: float, values: Floats, out: Floats) -> None:
    for block in range(penalty.block_weights.size):
        kept = _kept_share(penalty, block, rho, values)
        for j in range(penalty.starts[block], penalty.starts[block + 1]):
            out[j] = kept * _soft(values[j], penalty.l1 / rho)


@kernel
def penalty_hessian(
    penalty: Penalty, rho: float, values: Floats, sparse: Floats, out: PenaltyHessian
) -> None:
    """Fill `out` with rho (I - the derivative of the proximal map)."""
    for block in range(penalty.block_weights.size):
        start, stop = penalty.starts[block], penalty.starts[block + 1]
        curvature = rho * (1 - _kept_share(penalty, block, rho, values))
        square = 0.0
        for j in range(start, stop):
            square += sparse[j] ** 2
            out.own[j] = rho if sparse[j] == 0 else curvature
        scale = np.sqrt(curvature / square) if square > 0 and not penalty.squared else 0.0
        for j in range(start, stop):
            out.along[j] = scale * sparse[j]


@kernel
def add_penalty_hessian(penalty: PenaltyHessian, hessian: Floats) -> None:
    """Add it to the last rows' lower triangle."""
    first = hessian.shape[0] - penalty.own.size
    for block in range(penalty.starts.size - 1):
        start = penalty.starts[block]
        for j in range(start, penalty.starts[block + 1]):
            row, part = hessian[first + j][first + start :], penalty.along[start : j + 1]
            row[j - start] += penalty.own[j]
            if penalty.along[j] != 0:
                for k in range(part.size):
                    row[k] -= penalty.along[j] * part[k]


@kernel
def whiten(penalty: PenaltyHessian, damping: float, rows: Floats) -> None:
    """Multiply `rows` by B^(-1/2), where B is the penalty's Hessian plus damping x I."""
    first, width = rows.shape[0] - penalty.own.size, rows.shape[1]
    for j in range(first):
        for k in range(width):
            rows[j, k] /= np.sqrt(damping)
    sums = np.empty(width)
    for block in range(penalty.starts.size - 1):
        start, stop = penalty.starts[block], penalty.starts[block + 1]
        curvature = 0.0
        for k in range(width):
            sums[k] = 0.0
        for j in range(start, stop):
            row, along = rows[first + j], penalty.along[j]
            scale = 1 / np.sqrt(damping + penalty.own[j])
            curvature += along**2
            for k in range(width):
                row[k] *= scale
                sums[k] += along * row[k]
        if curvature > 0:
            # The block norm is straight along the block's own weights: only damping acts there.
            stretch = (np.sqrt(1 + curvature / damping) - 1) / curvature
            for j in range(start, stop):
                row, amount = rows[first + j], stretch * penalty.along[j]
                for k in range(width):
                    row[k] += amount * sums[k]


@inline
def _dot(first: Floats, second: Floats) -> float:
    sums = splat(0.0, 32)
    for k in range(0, first.size, 32):
        sums += load(first, k, 32) * load(second, k, 32)
    return sum_lanes(sums)


@kernel
def search_line(
    loss: Loss,
    penalty: Penalty,
    rho: float,
    start_slope: float,
    score_step: Floats,
    value_step: Floats,
    scores: Floats,
    values: Floats,
    residuals: Floats,
    sparse: Floats,
) -> float:
    """Move `scores` and `values` along their steps to near the minimum, and return how far.

    `residuals` and `sparse` (the proximal map of `values`) are set for the new place. With a
    slope of 0, that is where they are.
    """
    target = 0.04 * start_slope  # Just short of the minimum, which guarantees a descent.
    near, near_slope, far, far_slope = 0.0, start_slope - target, 1.0, 0.0
    place, trial, last_side = 0.0, 1.0 if start_slope else 0.0, 0
    for _ in range(MOST_TRIALS):
        for i in range(scores.size):
            scores[i] += (trial - place) * score_step[i]
        for j in range(values.size):
            values[j] += (trial - place) * value_step[j]
        place = trial
        _residuals(loss, scores, residuals)
        _prox(penalty, rho, values, sparse)
        slope = -_dot(residuals, score_step) - target
        for j in range(values.size):
            slope += rho * (values[j] - sparse[j]) * value_step[j]
        if start_slope == 0 or abs(slope) <= -1.5 * target or (place == 1 and slope < 0):
            break
        # The Illinois rule: false position, halving the slope at an end that will not move.
        if slope > 0:
            far, far_slope = place, slope
            near_slope *= 0.5 if last_side > 0 else 1.0
        else:
            near, near_slope = place, slope
            far_slope *= 0.5 if last_side < 0 else 1.0
        last_side = 1 if slope > 0 else -1
        trial = near + (far - near) * max(0.1, near_slope / (near_slope - far_slope))
    return place


@kernel
def entry_levels(penalty: Penalty, floor: float, correlations: Floats, out: Floats) -> None:
    """For each variant, the multiple of the penalty below which its weight would leave zero.

    A block's level t solves |soft(c, t l1)|₂ = t x its weight. Levels up to `floor` are not exact.
    """
    for block in range(penalty.block_weights.size):
        part = correlations[penalty.starts[block] : penalty.starts[block + 1]]
        weight = penalty.block_weights[block]
        level = np.inf if penalty.squared or weight == 0 else floor
        while level < np.inf:
            total = square = 0.0
            for value in part:
                excess = max(0.0, abs(value) - level * penalty.l1)
                total += excess
                square += excess * excess
            norm = np.sqrt(square)
            if not norm > level * weight * (1 + 1e-13):
                break
            # The difference is convex and falling, so Newton's method climbs to its root.
            level += (norm - level * weight) / (weight + penalty.l1 * total / norm)
        for j in range(part.size):
            own = abs(part[j]) / penalty.l1 if penalty.l1 > 0 else np.inf
            out[penalty.starts[block] + j] = min(level, own)
