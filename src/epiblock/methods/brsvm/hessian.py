"""The Hessian on a working set of variants, and its factor."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels import cholesky, gram, newton, products
from epiblock.kernels.newton import PenaltyHessian
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import Design, aligned
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError

MOST_WORKING = 8192  # A Newton step takes time as the cube of this.
_REMEDY = "fit fewer at once, with a larger --lambda, a lower --max-nonzero or smaller blocks"
# Measured costs, in floating-point operations of a Cholesky factor, that choose how to solve: for
# an entry of a Gram matrix, for a genotype that is unpacked, and for one in an iterated solve.
GRAM_COST, UNPACK_COST, ITERATED_COST = 80, 140, 200
LEAST_VARIANTS, STRAIGHT_WEIGHTS = 200, 100
CURVATURE_DRIFT = 0.15  # How far a smooth loss's curvatures may move before a new Gram matrix.
MOST_ITERATIONS, STEP_ACCURACY = 200, 0.03

_rooms = threading.local()


def _scratch(name: str, shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """An array of 8-byte items that lasts until this thread next asks for the name.

    Fresh memory for each matrix would cost as much in page faults as the arithmetic does.
    """
    rooms, size = vars(_rooms), math.prod(shape)
    if name not in rooms or rooms[name].size < size:
        rooms[name] = aligned((size + size // 2,))
    return np.ndarray(shape, dtype, rooms[name])


def require_room(design: Design, variants: int) -> None:
    """Refuse a working set that is too large to solve."""
    job = f"fitting {variants:,} weights at once"
    if variants > MOST_WORKING:
        raise DataError(f"{job} is past the limit of {MOST_WORKING:,}: {_REMEDY}.")
    genotypes = design.genotypes
    columns = variants * (2 if genotypes.has_missing else 1)
    matrices = 8 * (columns**2 + 2 * variants**2) + columns * genotypes.length // 2
    resources.require_memory(genotypes.planes.nbytes + resources.threads * matrices, job, _REMEDY)


class Gram:
    """[fixed, X]' D [fixed, X] for some variants and a changing D. A thread holds one at a time."""

    def __init__(self, design: Design, rows: Indices) -> None:
        require_room(design, len(rows))
        self.design, self.rows = design, rows
        planes = design.genotypes.planes
        self.fills = design.genotypes.fills[rows]
        self.with_missing = not np.isnan(self.fills).all()
        count = -(-(1 + len(rows) * (1 + self.with_missing)) // gram.LANES)
        self.panels = _scratch("panels", (count, planes.shape[2] + 1, 2, gram.LANES), np.uint64)
        self.panels.fill(0)
        gram.fill_panels(planes, rows, self.with_missing, self.panels)
        self.sums = _scratch("sums", (count * gram.LANES,) * 2)
        self.weights: Floats | None = None

    def lower(self, weights: Floats, drift: float) -> Floats:
        """The lower triangle, with the last D if `weights` are within this share of it."""
        fixed = self.design.fixed
        if self.weights is None or np.abs(weights - self.weights).sum() > drift * weights.sum():
            self._multiply(weights)
        out = _scratch("lower", (len(fixed) + len(self.rows),) * 2)
        gram.assemble_gram(self.sums, self.fills, self.with_missing, out)
        if len(fixed) > 1:
            out[:, 1 : len(fixed)] = self.with_covariates.T
            out[1 : len(fixed), 0] = self.with_covariates[:, 0]
        return out

    def _multiply(self, weights: Floats) -> None:
        self.weights, pooled, fixed = weights, weights.copy(), self.design.fixed
        order = _scratch("order", (len(weights) + 64 * gram.LEVELS,), np.int64)
        levels = np.empty(gram.LEVELS + 1, np.int64), np.empty(gram.LEVELS)
        gram.pool_weights(pooled, pooled.max(), order, *levels)
        shape = len(self.panels), int(levels[0][-1]), 2, gram.LANES
        chosen = _scratch("chosen", shape, np.uint64)
        gram.multiply_panels(self.panels, order, *levels, chosen, self.sums)
        if len(fixed) > 1:
            weighted = fixed[1:] * pooled
            with_variants = self.design.genotypes.correlate(self.rows, weighted)
            self.with_covariates = np.hstack([weighted @ fixed.T, with_variants])


class Factor:
    """Solves with a lower triangle plus at least `damping` x I. A thread holds one at a time."""

    def __init__(self, lower: Floats, damping: float) -> None:
        strips = -(-len(lower) // cholesky.STRIP)
        self._upper = _scratch("upper", (strips, strips * cholesky.STRIP, cholesky.STRIP))
        while not cholesky.factorise(lower, damping, self._upper):  # Rounding outweighed it.
            damping *= 10
            assert 0 < damping < np.inf

    def solve(self, values: Floats) -> Floats:
        solved = np.zeros(self._upper.shape[1])
        solved[: len(values)] = values
        cholesky.solve(self._upper, solved)
        return solved[: len(values)]


class SampleFactor:
    """Solves with A'A + B by way of I + A B⁻¹ A' (Woodbury's identity), for an A of few rows."""

    def __init__(
        self,
        design: Design,
        rows: Indices,
        curvatures: Floats,
        penalty: PenaltyHessian,
        damping: float,
    ) -> None:
        genotypes, fixed, samples = design.genotypes, design.fixed, np.flatnonzero(curvatures > 0)
        scales = np.sqrt(curvatures[samples])
        self._penalty, self._damping = penalty, damping
        self._whitened = _scratch("lower", (len(fixed) + len(rows), len(samples)))
        self._whitened[: len(fixed)] = fixed[:, samples] * scales
        products.unpack(
            genotypes.planes, genotypes.fills, rows, samples, scales, self._whitened[len(fixed) :]
        )
        newton.whiten(penalty, damping, self._whitened)
        self._inner = Factor(self._whitened.T @ self._whitened, 1.0)

    def solve(self, values: Floats) -> Floats:
        solved = values.copy()
        newton.whiten(self._penalty, self._damping, solved.reshape(-1, 1))
        solved -= self._whitened @ self._inner.solve(solved @ self._whitened)
        newton.whiten(self._penalty, self._damping, solved.reshape(-1, 1))
        return solved


class Iteration:
    """Solves roughly, by conjugate gradients on the packed genotypes. It holds no matrix."""

    def __init__(
        self,
        design: Design,
        rows: Indices,
        curvatures: Floats,
        penalty: PenaltyHessian,
        damping: float,
    ) -> None:
        self._design, self._rows, self._curvatures = design, rows, curvatures
        self._starts, self._sizes = penalty.starts[:-1], np.diff(penalty.starts)
        self._own, self._along = penalty.own, penalty.along
        self._damping, self._means = damping, design.genotypes.means[rows]
        spreads = curvatures.sum() * design.genotypes.variances[rows] + self._own - self._along**2
        self._diagonal = np.append(design.fixed**2 @ curvatures, spreads) + damping
        self._enough = 0.0

    def _times(self, step: Floats) -> Floats:
        genotypes, fixed = self._design.genotypes, self._design.fixed
        weights = step[len(fixed) :]
        pulls = self._curvatures * genotypes.scores(self._rows, weights, step[: len(fixed)] @ fixed)
        along = np.add.reduceat(self._along * weights, self._starts).repeat(self._sizes)
        variants = genotypes.correlate(self._rows, pulls[None])[0]
        variants += self._own * weights - self._along * along
        return np.append(fixed @ pulls, variants) + self._damping * step

    def _guess(self, values: Floats) -> Floats:
        """Solve as if the centred predictors were uncorrelated."""
        guess, first = values.copy(), len(self._design.fixed)
        guess[first:] -= values[0] * self._means
        guess /= self._diagonal
        guess[0] -= guess[first:] @ self._means
        return guess

    def solve(self, values: Floats) -> Floats:
        solved, left, direction = np.zeros_like(values), values.copy(), self._guess(values)
        size = left @ direction
        # A second call only asks what the step left to gain, which takes few iterations.
        self._enough = self._enough or STEP_ACCURACY**2 * float(size)
        for _ in range(MOST_ITERATIONS):
            if size <= self._enough:
                break
            change = self._times(direction)
            length = size / (direction @ change)
            solved += length * direction
            left -= length * change
            guess, last = self._guess(left), size
            size = left @ guess
            direction = guess + size / last * direction
        return solved


class Hessian:
    """Solves with the Hessian of one working set, in whichever way is fastest."""

    def __init__(self, design: Design, rows: Indices, is_smooth: bool) -> None:
        self.design, self.rows, self.is_smooth = design, rows, is_smooth
        self.cost = 0.0  # Of the last factor.
        self._gram: Gram | None = None

    def factor(
        self, curvatures: Floats, penalty: PenaltyHessian, damping: float
    ) -> Factor | SampleFactor | Iteration:
        size, curved = float(len(self.rows)), float(np.count_nonzero(curvatures > 0))
        genotypes = self.design.genotypes
        direct = size**3 / 3 + GRAM_COST * (size * (1 + genotypes.has_missing)) ** 2
        over_samples = curved * size * (curved + UNPACK_COST) + curved**3 / 3
        iterated = np.inf  # The hinge loss curves so sharply that it would take countless steps.
        if self.is_smooth:
            # Large blocks curve their weights. Each weight left straight slows the iterations.
            straight = np.count_nonzero(penalty.own <= 2 * penalty.along**2)
            iterated = ITERATED_COST * (1 + straight / STRAIGHT_WEIGHTS) * size * genotypes.length
        self.cost = min(direct, over_samples, iterated) if size >= LEAST_VARIANTS else direct
        if self.cost != direct:
            form = SampleFactor if self.cost == over_samples else Iteration
            return form(self.design, self.rows, curvatures, penalty, damping)
        self._gram = self._gram or Gram(self.design, self.rows)
        lower = self._gram.lower(curvatures, CURVATURE_DRIFT if self.is_smooth else 0)
        newton.add_penalty_hessian(penalty, lower)
        return Factor(lower, damping)
