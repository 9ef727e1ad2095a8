"""One solver for every loss and penalty: an augmented Lagrangian with semismooth Newton steps.

Three nested sets keep it fast. Newton steps move only the *working* variants. After each update
of the multipliers, the *candidates* are checked for any that should join them. Once the duality
gap over the candidates is small, a sweep over all variants certifies the fit or finds more.
"""

from typing import NamedTuple

import numpy as np

from epiblock.kernels import newton
from epiblock.kernels.newton import HINGE, SQUARED, Loss, Penalty, PenaltyHessian
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import Design
from epiblock.methods.brsvm.hessian import Hessian
from epiblock.methods.brsvm.objective import Objective, levels_of, penalty_value

# These affect only the time taken. Sigma is how sharply the kinks of the objective are kept.
# For each kind of loss: the first sigma, its growth, and rho as a multiple of sigma x λ.
HINGE_PACE, SMOOTH_PACE = (15.0, 1.5, 16.0), (12.0, 2.5, 8.0)
LAST_SIGMA = 1e5
DAMPING = 0.1
INNER_ACCURACY = 0.03
CANDIDATE_LEVEL, WORKING_LEVEL = 0.75, 0.995
LEAST_CHANGE, LEAST_CANDIDATES = 50, 1000
MOST_UPDATES, MOST_STEPS = 200, 50


class Solution(NamedTuple):
    rows: Indices  # Of the non-zero weights.
    weights: Floats
    fixed_weights: Floats
    scores: Floats
    loss: float
    norm: float  # The penalty at λ = 1.
    cost: float  # Of the last Newton step, in floating-point operations.
    most_cost: float  # Of any Newton step at this λ.
    strength: float = np.nan  # λ
    objective: float = np.nan
    gap: float = 1.0  # Relative to the objective.


class Solver:
    """Fits one training set, each λ from the last. Between `improve` and `certify` is a sweep."""

    solution: Solution

    def __init__(
        self, design: Design, objective: Objective, y: Floats, shares: Floats, tolerance: float
    ) -> None:
        """Fit the fixed predictors alone. `shares` weigh the samples, and add up to 1."""
        self.design, self.objective, self.y, self.shares = design, objective, y, shares
        self.samples = int(np.count_nonzero(shares))
        # With balanced classes and no weights, the hinge loss is flat in the intercept. Starting
        # from the plain mean leaves it on the side of the larger class.
        mean = y[shares > 0].mean()
        # The size of a score, which makes the steps the same in any unit of a trait.
        self.scale = float(np.sqrt(shares @ (y - mean) ** 2) if objective.loss == SQUARED else 1)
        pace = HINGE_PACE if objective.loss == HINGE else SMOOTH_PACE
        self.first_sigma, self.growth, self.rho_per_sigma = pace
        self.fixed_weights = np.zeros(len(design.fixed))
        self.fixed_weights[0] = mean
        self.rows = self.candidates = np.empty(0, np.int64)
        self.weights, self.multipliers = np.empty(0), np.empty(0)
        self.residuals = self.dual = np.zeros(len(y))
        self.correlations = np.empty(0)
        self.strength, self.sigma, self.updates = self.scale, self.first_sigma, 0
        self.most_cost = 0.0
        self.tolerance = tolerance / 10  # Room is left for the empty model to pass at any λ.
        self.improve()
        self.null, self.tolerance = self.solution, tolerance
        self.earlier = self.residuals, 0.0  # The residuals a λ ago, and how far λ then fell.

    def begin(self, strength: float) -> bool:
        """Move on to another λ, and say whether the last solution will do."""
        self.rows = self.candidates = self.solution.rows
        self.weights = self.solution.weights
        self.multipliers = self.correlations[self.rows] * (strength / self.strength)
        (earlier, last_fall), fall = self.earlier, self.strength - strength
        self.earlier, self.most_cost = (self.residuals, fall), 0.0
        self.strength, self.sigma, self.updates = strength, self.first_sigma, 0
        if self.certify(self.correlations):
            return True
        if self.objective.loss == HINGE and 0 < fall < last_fall:
            # The residuals are piecewise linear in λ. Left as they were, they would make
            # thousands of variants enter and leave again where many samples lie on the margin.
            guess = self.residuals + (self.residuals - earlier) * (fall / last_fall)
            self.residuals = self.y * np.clip(self.y * guess, 0, self.shares)
        return False

    def improve(self) -> None:
        """Solve over the candidates."""
        genotypes, penalty = self.design.genotypes, self._penalty(self.candidates)
        last_rows = None
        while self.updates < MOST_UPDATES:
            if self.rows is not last_rows:
                hessian = Hessian(self.design, self.rows, self.objective.loss != HINGE)
                own_penalty = self._penalty(self.rows)
                scores = self._scores(self.weights, self.fixed_weights)
            self.updates += 1
            self._update_multipliers(hessian, own_penalty, scores)
            self.dual = self.objective.balance(
                self.y, self.shares, self.design.fixed, self.residuals
            )
            correlations = genotypes.correlate(self.candidates, self.dual[None])[0]
            levels = levels_of(penalty, correlations, WORKING_LEVEL)
            self._set_gap(penalty, correlations, levels)
            if self.solution.gap <= self.tolerance:
                break
            last_rows = self.rows
            if not self._revise(correlations, levels):
                self.sigma = min(LAST_SIGMA, self.sigma * self.growth)

    def certify(self, correlations: Floats) -> bool:
        """Take X' `dual` for all variants, set the solution's gap, and say whether to stop."""
        self.correlations = correlations
        penalty = self.objective.whole_penalty(self.design.block_starts, self.strength)
        levels = levels_of(penalty, correlations, CANDIDATE_LEVEL)
        self._set_gap(penalty, correlations, levels)
        if self.solution.gap <= self.tolerance or self.updates >= MOST_UPDATES:
            return True
        # Newton steps find new weights sooner with the kinks rounded off again.
        self.sigma = max(self.first_sigma, self.sigma / self.growth**3)
        # The further the fit is from its optimum, the less its levels say about the final ones.
        floor = min(CANDIDATE_LEVEL, 1 / levels.max(initial=1))
        strongest = _strongest(levels, floor, 3 * len(self.rows) + LEAST_CANDIDATES)
        self.candidates = np.union1d(self.candidates, strongest)
        self._revise(correlations[self.candidates], levels[self.candidates])
        return False

    def _penalty(self, rows: Indices) -> Penalty:
        return self.objective.penalty(self.design.block_starts, rows, self.strength)

    def _scores(self, weights: Floats, fixed_weights: Floats) -> Floats:
        return self.design.genotypes.scores(self.rows, weights, fixed_weights @ self.design.fixed)

    def _set_gap(self, penalty: Penalty, correlations: Floats, levels: Floats) -> None:
        bound = self.objective.lower_bound(
            self.y, self.shares, self.dual, penalty, correlations, levels
        )
        best = self.solution
        value = best.loss + self.strength * best.norm
        # A degenerate hinge fit has weights that gain nothing, so no weights at all come first.
        if len(best.rows) and self.null.loss - bound <= self.tolerance * self.null.loss:
            best, value = self.null, self.null.loss
        gap = abs(1 - bound / value) if value else 0.0
        self.solution = best._replace(strength=self.strength, objective=value, gap=gap)

    def _revise(self, correlations: Floats, levels: Floats) -> bool:
        """Renew the working set from the candidates' levels, and say whether any had to enter."""
        places = np.searchsorted(self.candidates, self.rows)
        outside = levels.copy()
        outside[places] = 0
        entering = bool(outside.max(initial=0) > 1)
        chosen = np.zeros(len(levels), np.bool_)
        if entering:
            chosen[places] = True
            chosen[_strongest(outside, WORKING_LEVEL, len(places) // 2 + LEAST_CHANGE)] = True
        else:
            chosen[places] = levels[places] > WORKING_LEVEL
            chosen[np.searchsorted(self.candidates, self.solution.rows)] = True
            if len(places) - np.count_nonzero(chosen) < max(LEAST_CHANGE, len(places) / 10):
                return False
        weights, multipliers = np.zeros(len(levels)), correlations / np.maximum(1, levels)
        weights[places], multipliers[places] = self.weights, self.multipliers
        self.rows = self.candidates[chosen]
        self.weights, self.multipliers = weights[chosen], multipliers[chosen]
        return entering

    def _update_multipliers(self, hessian: Hessian, penalty: Penalty, scores: Floats) -> None:
        """Minimise the augmented Lagrangian, move its multipliers, and set `solution`.

        `scores` are those of `weights`, and are kept so.
        """
        genotypes, fixed = self.design.genotypes, self.design.fixed
        rho = self.rho_per_sigma * self.sigma * self.strength / self.scale
        stiffness, is_hinge = self.sigma / self.samples, self.objective.loss == HINGE
        loss = Loss(self.objective.loss, self.y, self.shares, self.residuals, stiffness)
        values = self.weights + self.multipliers / rho
        residuals, sparse = np.empty_like(scores), np.empty_like(values)
        state = scores, values, residuals, sparse
        newton.search_line(loss, penalty, rho, 0.0, scores, values, *state)
        factor = None
        for _ in range(MOST_STEPS):
            multipliers = rho * (values - sparse)
            pulls = genotypes.correlate(self.rows, residuals[None])[0] - multipliers
            descent = np.concatenate([fixed @ residuals, pulls])
            if factor:
                # Stop when another step would gain little beside the multipliers' own move.
                moved = _square(multipliers - self.multipliers) / rho
                moved += _square(residuals - self.residuals) / stiffness if is_hinge else 0
                gain = factor.solve(descent) @ descent
                if gain <= INNER_ACCURACY * moved + 1e-18 * self.scale**2:
                    break
            curvatures = np.empty_like(scores)
            newton.loss_curvatures(loss, residuals, curvatures)
            damping = DAMPING * np.abs(descent).max() / self.scale + 1e-9 * self.sigma
            bends = PenaltyHessian(penalty.starts, np.empty_like(values), np.empty_like(values))
            newton.penalty_hessian(penalty, rho, values, sparse, bends)
            factor = hessian.factor(curvatures, bends, damping)
            self.most_cost = max(self.most_cost, hessian.cost)
            step = factor.solve(descent)
            fixed_step, weight_step = step[: len(fixed)], step[len(fixed) :]
            steps = self._scores(weight_step, fixed_step), weight_step
            length = newton.search_line(loss, penalty, rho, -float(step @ descent), *steps, *state)
            self.fixed_weights = self.fixed_weights + length * fixed_step
            self.weights = self.weights + length * weight_step
        self.residuals, self.multipliers = residuals, rho * (values - sparse)
        sparse_scores, kept = self._scores(sparse, self.fixed_weights), np.flatnonzero(sparse)
        self.solution = Solution(
            self.rows[kept],
            sparse[kept],
            self.fixed_weights,
            sparse_scores,
            self.objective.mean_loss(self.y, self.shares, sparse_scores),
            penalty_value(penalty, sparse) / self.strength,
            hessian.cost,
            self.most_cost,
        )


def _square(values: Floats) -> float:
    return float(values @ values)


def _strongest(levels: Floats, floor: float, room: int) -> Indices:
    """The places of the `room` highest levels above `floor`, and of any that tie with them."""
    places = np.flatnonzero(levels > floor)
    if len(places) > room:
        places = places[levels[places] >= np.partition(levels[places], -room)[-room]]
    return places
