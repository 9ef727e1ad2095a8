"""Prepare covariates for the adjusted tests."""

from typing import TYPE_CHECKING

import numpy as np

from epiblock.kernels.adjusted_fit import BLOCK, Samples, Sorted, fit_with_covariates
from epiblock.kernels.interaction import new_workspace
from epiblock.kernels.normal_equations import CELLS, LANES, Floats
from epiblock.kernels.panel import aligned_zeros
from epiblock.kernels.planes import Indices
from epiblock.methods.epistasis.models import model_of
from epiblock.runtime import log, resources
from epiblock.runtime.errors import DataError
from epiblock.study.genotypes import Packed

if TYPE_CHECKING:
    from epiblock.methods.epistasis.tester import Tester

STARTING_STEPS = 8
STARTING_RIDGE = 1e-3


class Adjusted:
    def __init__(self, tester: "Tester", covariates: Floats) -> None:
        y, is_status, by_snp = tester.y, tester.is_status, tester.by_snp
        model = model_of(tester.coding, is_status, tester.corrected)
        basis = self.basis = _orthogonal_basis(covariates)
        self._model = model
        self._extra = basis.shape[1] * (model.null_columns if by_snp else 1)
        if self._extra + CELLS >= len(y):
            raise DataError(
                f"{len(y):,} samples are too few for {self._extra:,} covariate terms. "
                "Choose fewer with --covar-name."
            )
        self.bytes_per_thread = 8 * len(y) * (self._extra + 12) + 128 * (self._extra + 12) ** 2
        resources.require_memory(
            self.bytes_per_thread * resources.threads, "fitting the covariates", "use fewer"
        )
        start = _starting_logits(basis, y) if is_status else np.zeros(len(y))
        values = tester.by_bit(np.column_stack([basis, y if is_status else y - y.mean(), start]))
        self._samples = Samples(
            np.vstack([values, values[:1] * 0]), tester.members, is_status, by_snp
        )

    def fit(
        self, packed: Packed, first: Indices, second: Indices, reversed_codes: Indices
    ) -> Floats:
        vectors, width = (
            len(self._samples.values) // LANES + CELLS,
            -(-self._extra // BLOCK) * BLOCK,
        )
        data = Sorted(
            np.zeros(CELLS + 1, np.int64),
            np.zeros(vectors * LANES, np.int64),
            aligned_zeros((vectors, width, LANES), np.float64),
            aligned_zeros((CELLS, width, LANES), np.float64),
            aligned_zeros((width + 1, width, LANES), np.float64),
            *aligned_zeros((6, vectors * LANES), np.float64),
        )
        work, results = new_workspace(self._extra + CELLS), np.empty((len(first), 5))
        pairs = first, second, reversed_codes
        fit_with_covariates(packed.planes, *pairs, self._samples, self._model, data, work, results)
        return results


def _orthogonal_basis(covariates: Floats) -> Floats:
    """Columns of unit variance that span the same models, without any that are collinear."""
    centred = covariates - covariates.mean(axis=0)
    left, sizes, _ = np.linalg.svd(centred / centred.std(axis=0), full_matrices=False)
    independent = sizes > sizes[0] * 1e-9
    if not independent.all():
        redundant = log.count(int((~independent).sum()), "column")
        log.info(f"The covariates are collinear: {redundant} add nothing, and cost no DF.")
    return np.asarray(left[:, independent] * np.sqrt(len(left)))


def _starting_logits(basis: Floats, y: Floats) -> Floats:
    """Roughly the covariates-only fit. Any start gives the same answer; this one saves steps."""
    design = np.column_stack([np.ones(len(y)), basis])
    coefficients = np.zeros(design.shape[1])
    ridge = STARTING_RIDGE * len(y)
    for _ in range(STARTING_STEPS):
        risk = (1 + np.tanh(design @ coefficients / 2)) / 2
        curvature = (design.T * (risk * (1 - risk))) @ design + ridge * np.eye(len(coefficients))
        step = np.linalg.solve(curvature, design.T @ (y - risk))
        coefficients += step / max(1, np.abs(design @ step).max() / 3)
    return np.asarray(design @ coefficients)
