"""The Hessian on a working set of variants, and its factor."""

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels import cholesky, gram, newton, products
from epiblock.kernels.planes import Indices
from epiblock.kernels.products import Floats
from epiblock.methods.brsvm.design import Design, aligned
from epiblock.runtime import resources
from epiblock.runtime.errors import DataError

MOST_WORKING = 8192  # A Newton step takes time as the cube of this.
_REMEDY = "fit fewer at once, with a larger --lambda, a lower --max-nonzero or smaller blocks"
# With fewer curved samples than this for each variant, it is faster to solve over the samples.
FEW_SAMPLES, LEAST_VARIANTS = 0.4, 200

# The penalty, rho, and the values before and after its proximal map.
PenaltyAt = tuple[newton.Penalty, float, Floats, Floats]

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
        self, design: Design, rows: Indices, curvatures: Floats, at: PenaltyAt, damping: float
    ) -> None:
        genotypes, fixed, samples = design.genotypes, design.fixed, np.flatnonzero(curvatures > 0)
        scales = np.sqrt(curvatures[samples])
        self._at = at[0], at[1], at[2].copy(), at[3].copy()  # The line search moves them.
        self._damping = damping
        self._whitened = _scratch("lower", (len(fixed) + len(rows), len(samples)))
        self._whitened[: len(fixed)] = fixed[:, samples] * scales
        products.unpack(
            genotypes.planes, genotypes.fills, rows, samples, scales, self._whitened[len(fixed) :]
        )
        newton.whiten(*at, damping, self._whitened)
        self._inner = Factor(self._whitened.T @ self._whitened, 1.0)

    def solve(self, values: Floats) -> Floats:
        solved = values.copy()
        newton.whiten(*self._at, self._damping, solved.reshape(-1, 1))
        solved -= self._whitened @ self._inner.solve(solved @ self._whitened)
        newton.whiten(*self._at, self._damping, solved.reshape(-1, 1))
        return solved


class Hessian:
    """Factors the Hessian of one working set, in whichever form is smaller."""

    def __init__(self, design: Design, rows: Indices, drift: float) -> None:
        require_room(design, len(rows))
        self.design, self.rows, self.drift = design, rows, drift
        self._gram: Gram | None = None

    def factor(self, curvatures: Floats, at: PenaltyAt, damping: float) -> Factor | SampleFactor:
        size = len(self.rows)
        if size >= LEAST_VARIANTS and np.count_nonzero(curvatures > 0) < FEW_SAMPLES * size:
            return SampleFactor(self.design, self.rows, curvatures, at, damping)
        self._gram = self._gram or Gram(self.design, self.rows)
        lower = self._gram.lower(curvatures, self.drift)
        newton.add_penalty_hessian(*at, lower)
        return Factor(lower, damping)
