"""One solver for every loss and penalty: an augmented Lagrangian with semismooth Newton steps.

Three nested sets keep it fast. Newton steps move only the *working* variants. After each update
of the multipliers, the *candidates* are checked for any that should join them. Once the duality
gap over the candidates is small, a sweep over all variants certifies the fit or finds more.
"""

from typing import NamedTuple

import numpy as np

from epiblock.kernels import newton
from epiblock.kernels.newton import HINGE, SQUARED, Loss, Penalty
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import Columns, Design
from epiblock.methods.brsvm.objective import Objective, levels_of, penalty_value

FIRST_SIGMA, SIGMA_GROWTH, LAST_SIGMA = 3.0, 3.0, 1e5
RHO = 3.0
DAMP = 0.1
INNER = 0.1
CANDIDATE_LEVEL, WORKING_LEVEL = 0.7, 0.98
LEAST_GROWTH = 50
MOST_UPDATES, MOST_STEPS = 100, 50


class Solution(NamedTuple):
    rows: Indices  # Of the non-zero weights.
    weights: Floats
    fixed_weights: Floats
    scores: Floats
    loss: float
    strength: float = np.nan  # λ
    objective: float = np.nan
    gap: float = 1.0  # Relative to the objective.


class Solver:
    """Fits one training set, each λ from the last. Between `improve` and `certify` comes a sweep."""

    def __init__(
        self, design: Design, objective: Objective, y: Floats, shares: Floats, tolerance: float
    ) -> None:
        self.design, self.objective, self.y, self.shares = design, objective, y, shares
        self.tolerance = tolerance
        self.samples = np.count_nonzero(shares)
        mean = shares @ y
        # The size of a score, which makes the steps the same in any unit of a trait.
        self.scale = np.sqrt(shares @ (y - mean) ** 2) if objective.loss == SQUARED else 1.0
        self.fixed_weights = np.zeros(len(design.fixed))
        self.fixed_weights[0] = mean
        self.columns = Columns(design, np.empty(0, np.int64))
        self.candidates = self.columns.rows
        self.weights, self.multipliers = np.empty(0), np.empty(0)
        self.residuals = self.dual = np.zeros(len(y))
        self.correlations = np.zeros(len(design.genotypes.planes))
        self.strength, self.sigma, self.updates = 1.0, FIRST_SIGMA, 0
        self.improve()
        self.null = self.solution

    def begin(self, strength: float) -> bool:
        """Move on to another λ, and say whether the last solution will do."""
        rows, weights = self.solution.rows, self.solution.weights
        self.strength, self.sigma, self.updates = strength, FIRST_SIGMA, 0
        self.columns = Columns(self.design, rows)
        self.weights, self.multipliers = weights, self.correlations[rows]
        self.candidates = rows
        return self.certify(self.correlations)

    def improve(self) -> None:
        """Solve over the candidates."""
        penalty = self._penalty(self.candidates)
        while self.updates < MOST_UPDATES:
            self.updates += 1
            self._update_multipliers()
            self.dual = self.objective.balance(
                self.y, self.shares, self.design.fixed, self.residuals
            )
            correlations = self.design.genotypes.correlate(self.candidates, self.dual[None])[0]
            levels = levels_of(penalty, correlations, WORKING_LEVEL)
            self._bound(penalty, correlations, levels)
            if self.solution.gap <= self.tolerance:
                break
            if not self._widen(self.candidates, correlations, levels):
                self.sigma = min(LAST_SIGMA, self.sigma * SIGMA_GROWTH)

    def certify(self, correlations: Floats) -> bool:
        """Take X' `dual` for all variants, set the solution's gap, and say whether to stop."""
        self.correlations = correlations
        penalty = self._penalty(np.arange(len(correlations)))
        levels = levels_of(penalty, correlations, CANDIDATE_LEVEL)
        self._bound(penalty, correlations, levels)
        if self.solution.gap <= self.tolerance or self.updates >= MOST_UPDATES:
            return True
        self.sigma = max(FIRST_SIGMA, self.sigma / SIGMA_GROWTH**2)
        self._recruit(levels)
        return False

    def _penalty(self, rows: Indices) -> Penalty:
        return self.objective.penalty(self.design.block_starts, rows, self.strength)

    def _bound(self, penalty: Penalty, correlations: Floats, levels: Floats) -> None:
        bound = self.objective.lower_bound(
            self.y, self.shares, self.dual, penalty, correlations, levels
        )
        best = self.solution
        value = best.loss + penalty_value(self._penalty(best.rows), best.weights)
        # A degenerate hinge fit has weights that gain nothing, so no weights at all come first.
        if len(best.rows) and self.null.objective - bound <= self.tolerance * self.null.objective:
            best, value = self.null, self.null.objective
        gap = max(0.0, 1 - bound / value) if value else 0.0
        self.solution = best._replace(strength=self.strength, objective=value, gap=gap)

    def _recruit(self, levels: Floats) -> None:
        """Choose candidates and working variants from the entry levels of all."""
        room = 4 * len(self.weights) + 10 * LEAST_GROWTH
        strongest = _strongest(levels, CANDIDATE_LEVEL, room)
        self.candidates = np.union1d(self.candidates, strongest)
        self._widen(self.candidates, self.correlations[self.candidates], levels[self.candidates])

    def _widen(self, rows: Indices, correlations: Floats, levels: Floats) -> bool:
        """Add the strongest of `rows`, which include the working ones, if any should enter."""
        places = np.searchsorted(rows, self.columns.rows)
        outside = levels.copy()
        outside[places] = 0
        if not outside.max(initial=0) > 1:
            return False
        chosen = np.zeros(len(rows), np.bool_)
        chosen[places] = True
        chosen[_strongest(outside, WORKING_LEVEL, len(places) // 2 + LEAST_GROWTH)] = True
        weights, multipliers = np.zeros(len(rows)), correlations.copy()
        weights[places], multipliers[places] = self.weights, self.multipliers
        self.columns = Columns(self.design, rows[chosen])
        self.weights, self.multipliers = weights[chosen], multipliers[chosen]
        return True

    def _update_multipliers(self) -> None:
        """Minimise the augmented Lagrangian, move its multipliers, and set `solution`."""
        genotypes, fixed, rows = self.design.genotypes, self.design.fixed, self.columns.rows
        stiffness, rho = self.sigma / self.samples, RHO * self.sigma * self.strength / self.scale
        loss = Loss(self.objective.loss, self.y, self.shares, self.residuals, stiffness)
        penalty = self._penalty(rows)
        scores = genotypes.scores(rows, self.weights, self.fixed_weights @ fixed)
        values = self.weights + self.multipliers / rho
        residuals, sparse = np.empty_like(scores), np.empty_like(values)
        state = scores, values, residuals, sparse
        newton.search_line(loss, penalty, rho, 0.0, 0 * scores, 0 * values, *state)
        curvatures, factor = np.empty_like(scores), None
        for _ in range(MOST_STEPS):
            multipliers = rho * (values - sparse)
            pulls = genotypes.correlate(rows, residuals[None])[0] - multipliers
            descent = np.concatenate([fixed @ residuals, pulls])
            if factor is not None:
                moved = np.sum((multipliers - self.multipliers) ** 2) / rho
                if loss.kind == HINGE:
                    moved += np.sum((residuals - self.residuals) ** 2) / stiffness
                if _solve(factor, descent) @ descent <= INNER * moved + 1e-18 * self.scale**2:
                    break
            newton.loss_curvatures(loss, residuals, curvatures)
            hessian = self.columns.gram(curvatures)
            newton.add_penalty_hessian(penalty, rho, values, sparse, hessian)
            factor = _factorise(
                hessian, DAMP * np.abs(descent).max() / self.scale + 1e-9 * self.sigma
            )
            step = _solve(factor, descent)
            fixed_step, weight_step = step[: len(fixed)], step[len(fixed) :]
            score_step = genotypes.scores(rows, weight_step, fixed_step @ fixed)
            length = newton.search_line(
                loss, penalty, rho, -(step @ descent), score_step, weight_step, *state
            )
            self.fixed_weights = self.fixed_weights + length * fixed_step
            self.weights = self.weights + length * weight_step
        self.residuals, self.multipliers = residuals, rho * (values - sparse)
        scores = genotypes.scores(rows, sparse, self.fixed_weights @ fixed)
        value = self.objective.mean_loss(self.y, self.shares, scores)
        kept = np.flatnonzero(sparse)
        self.solution = Solution(rows[kept], sparse[kept], self.fixed_weights, scores, value)


def _strongest(levels: Floats, floor: float, room: int) -> Indices:
    """The places of the `room` highest levels above `floor`, and of any that tie with them."""
    places = np.flatnonzero(levels > floor)
    if len(places) > room:
        places = places[levels[places] >= np.partition(levels[places], -room)[-room]]
    return places


def _factorise(hessian: Floats, damping: float) -> Floats:
    while True:
        hessian.flat[:: len(hessian) + 1] += damping
        try:
            return np.linalg.cholesky(hessian)
        except np.linalg.LinAlgError:  # Rounding outweighed the damping.
            damping *= 10


def _solve(factor: Floats, values: Floats) -> Floats:
    solved = values.copy()
    newton.solve_cholesky(factor, solved)
    return solved
