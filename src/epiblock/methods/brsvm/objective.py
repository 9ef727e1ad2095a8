"""The objective, and the dual bound that certifies how near a fit is to its minimum."""

from dataclasses import dataclass

import numpy as np

from epiblock.kernels.newton import HINGE, LOGISTIC, SQUARED, Penalty, entry_levels
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats

LOSSES = {"hinge": HINGE, "logistic": LOGISTIC, "squared": SQUARED}
PROJECTIONS = 8
ROUNDING = 1e-13


@dataclass(frozen=True)
class Objective:
    """The weighted mean loss + λ Σ_k [(1 - alpha) √n_k |θ_k|₂ + alpha |θ_k|₁]."""

    loss: int
    alpha: float
    squared_norm: bool = False

    @property
    def is_ridge(self) -> bool:
        """Whether no λ gives any zeros."""
        return self.squared_norm and self.alpha == 0

    def penalty(self, block_starts: Indices, rows: Indices, strength: float) -> Penalty:
        """The penalty on some variants (ascending), with the others held at zero."""
        blocks = np.searchsorted(block_starts, rows, side="right")
        is_start = np.ones(len(rows) + 1, np.bool_)
        is_start[1:-1] = blocks[1:] != blocks[:-1]
        starts = np.flatnonzero(is_start)
        blocks = blocks[starts[:-1]]
        return self._penalty(starts, block_starts[blocks] - block_starts[blocks - 1], strength)

    def whole_penalty(self, block_starts: Indices, strength: float) -> Penalty:
        return self._penalty(block_starts, np.diff(block_starts), strength)

    def _penalty(self, starts: Indices, sizes: Indices, strength: float) -> Penalty:
        block_weights = strength * (1 - self.alpha) * np.sqrt(sizes)
        return Penalty(starts, block_weights, strength * self.alpha, self.squared_norm)

    def mean_loss(self, y: Floats, shares: Floats, scores: Floats) -> float:
        if self.loss == SQUARED:
            return float(shares @ (y - scores) ** 2 / 2)
        margins = y * scores
        if self.loss == HINGE:
            return float(shares @ np.maximum(0, 1 - margins))
        return float(shares @ (np.maximum(0, -margins) + np.log1p(np.exp(-np.abs(margins)))))

    def balance(self, y: Floats, shares: Floats, fixed: Floats, residuals: Floats) -> Floats:
        """Move residuals, within their bounds, until no fixed predictor correlates with them.

        Only such residuals give a true bound. Where none are found, the answer is all zeros.
        """
        for attempt in range(PROJECTIONS):
            excess = fixed @ residuals
            if np.abs(excess).max() <= ROUNDING * np.abs(residuals).sum():
                return residuals
            room = shares
            if self.loss != SQUARED:
                # Samples near a bound move least. Should too few be free, the rest join in.
                pulls = y * residuals
                room = pulls * (1 - pulls / np.maximum(shares, 1e-300)) + attempt * 1e-9 * pulls
            directions = fixed * room
            system = directions @ fixed.T
            system.flat[:: len(fixed) + 1] += 1e-15 * system.trace() + 1e-100
            residuals = residuals - np.linalg.solve(system, excess) @ directions
            if self.loss != SQUARED:
                residuals = y * np.minimum(np.maximum(y * residuals, 0), shares)
        return np.zeros_like(residuals)

    def lower_bound(
        self,
        y: Floats,
        shares: Floats,
        residuals: Floats,
        penalty: Penalty,
        correlations: Floats,
        levels: Floats,
    ) -> float:
        """The dual objective, from balanced residuals and their correlations with the variants."""
        bound = 0.0
        if not penalty.squared:
            residuals = residuals / levels.max(initial=1)
        elif len(correlations):
            excess = np.maximum(0, np.abs(correlations) - penalty.l1)
            bound = -float(_block_squares(penalty, excess) @ (0.25 / penalty.block_weights))
        if self.loss == HINGE:
            return bound + float(y @ residuals)
        ratios = residuals / np.maximum(shares, 1e-300)
        if self.loss == SQUARED:
            return bound + float(residuals @ (y - ratios / 2))
        u = np.clip(y * ratios, 1e-300, 1 - 1e-16)
        return bound - float(shares @ (u * np.log(u) + (1 - u) * np.log(1 - u)))


def penalty_value(penalty: Penalty, weights: Floats) -> float:
    if not len(weights):
        return 0.0
    squares = _block_squares(penalty, weights)
    norms = squares if penalty.squared else np.sqrt(squares)
    return float(penalty.l1 * np.abs(weights).sum() + penalty.block_weights @ norms)


def _block_squares(penalty: Penalty, values: Floats) -> Floats:
    return np.add.reduceat(values**2, penalty.starts[:-1])


def levels_of(penalty: Penalty, correlations: Floats, floor: float) -> Floats:
    """Above 1, a variant's weight should not be zero. Levels up to `floor` are not exact."""
    levels = np.empty(len(correlations))
    entry_levels(penalty, floor, correlations, levels)
    return levels
