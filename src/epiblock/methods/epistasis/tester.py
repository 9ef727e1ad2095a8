"""The exact test of any pairs of variants that are in memory.

tester = Tester(Coding.genotypic, y, is_status=True)
results = tester.bind(packed).test(first, second).results  # Packed in `tester.groups`.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.interaction import BETA, DF, LOG_P, SE, STAT, new_workspace
from epiblock.kernels.normal_equations import CELLS, Floats
from epiblock.kernels.pair_tables import count_pairs, sum_pairs, sum_variants
from epiblock.kernels.planes import Counts, Indices, Words
from epiblock.kernels.table_fit import fit_status_tables, fit_trait_tables
from epiblock.methods.epistasis.models import model_of
from epiblock.study.coding import Coding
from epiblock.study.genotypes import Packed

if TYPE_CHECKING:
    from epiblock.methods.epistasis.adjusted import Adjusted

__all__ = ["BETA", "DF", "LOG_P", "SE", "STAT", "Bound", "Tested", "Tester", "fit_tables"]


def fit_tables(tables: Counts, coding: Coding = Coding.genotypic, corrected: bool = True) -> Floats:
    """Test (pairs, 2, 3, 3) tables of controls and cases, coded on the counted alleles.

    The result has columns STAT, DF, LOG_P, BETA and SE, all NaN for an untestable pair.
    """
    results = np.empty((len(tables), 5))
    flat = np.ascontiguousarray(tables, np.int32).reshape(-1, 2, CELLS)
    fit_status_tables(flat, model_of(coding, True, corrected), new_workspace(CELLS), results)
    return results


def fit_sums(counts: Counts, sums: Floats, coding: Coding) -> Floats:
    """As `fit_tables`, from (pairs, 1, 3, 3) counts and (pairs, 10) sums of y and of its square."""
    results = np.empty((len(counts), 5))
    flat = np.ascontiguousarray(counts).reshape(-1, 1, CELLS)
    fit_trait_tables(flat, sums, model_of(coding, False), new_workspace(CELLS), results)
    return results


def rank_normalise(y: Floats, covariates: Floats | None = None) -> Floats:
    """The normal quantile of (rank - 1/2) / n, with tied values sharing their mean rank.

    With covariates the residuals of that are ranked again, since it is those that must have no
    outliers. Residuals of the raw trait would vary more where a skewed trait is high.
    """
    if covariates is not None and covariates.size:
        y = rank_normalise(y)
        scaled = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
        slopes = np.linalg.lstsq(scaled, y - y.mean(), rcond=1e-9)[0]
        y = np.round((y - (scaled * slopes).sum(axis=1)) / y.std(), 12)  # Rounding keeps ties.
    _, inverse, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(y)
    return np.asarray(np.array([*map(NormalDist().inv_cdf, shares.tolist())])[inverse])


class Tested(NamedTuple):
    tables: Counts  # (pairs, groups, 3, 3), on the counted alleles.
    sums: Floats | None  # For a trait: (pairs, 10), of `Tester.centred`.
    results: Floats  # (pairs, 5).
    screened_out: int  # Pairs that were not refitted with covariates, and so are NaN.


@dataclass(frozen=True, eq=False)
class Tester:
    """A test and the samples' phenotype. The last three fields matter only with covariates."""

    coding: Coding
    y: Floats
    is_status: bool
    corrected: bool = True
    covariates: Floats | None = None
    by_snp: bool = False
    screen_p: float | None = None

    @cached_property
    def groups(self) -> list[Indices]:
        """How to pack the genotypes, as places in `y`: controls and cases, or everyone."""
        if self.is_status:
            return [np.flatnonzero(self.y == 0), np.flatnonzero(self.y == 1)]
        return [np.arange(len(self.y))]

    def by_bit(self, values: NDArray[np.float64]) -> Floats:
        """Lay out a value or a row for each sample as the planes are, with zeros for padding."""
        parts = []
        for group in self.groups:
            parts += [values[group], np.zeros((-len(group) % 64, *values.shape[1:]))]
        return np.concatenate(parts)

    @cached_property
    def members(self) -> Words:
        """The bits of a plane that are samples."""
        is_sample = self.by_bit(np.ones(len(self.y))) > 0
        return np.packbits(is_sample, bitorder="little").view(np.uint64)

    @cached_property
    def centred(self) -> Floats:
        """The trait by bit, less its mean, which would cost the sums of squares their precision."""
        return self.by_bit(self.y - self.y.mean())

    @cached_property
    def adjusted(self) -> "Adjusted | None":
        if self.covariates is None or not self.covariates.size:
            return None
        from epiblock.methods.epistasis.adjusted import Adjusted

        return Adjusted(self, self.covariates)

    def bind_genotypes(self, genotypes: NDArray[np.int8]) -> "Bound":
        """Bind (variants, samples) A1 counts, whose samples are in the order of `y`."""
        sizes = [len(group) for group in self.groups]
        packed = Packed.empty(len(genotypes), sizes)
        packed.fill(0, np.take(genotypes, np.concatenate(self.groups), axis=1), sizes)
        return self.bind(packed)

    def bind(self, packed: Packed) -> "Bound":
        by_code = np.empty((0 if self.is_status else len(packed.planes), 6))
        if not self.is_status:
            sum_variants(packed.planes, self.centred, by_code)
        return Bound(self, packed, by_code)


@dataclass(frozen=True, eq=False)
class Bound:
    """A tester with genotypes. Variants are rows of `packed`. Threads may share it."""

    tester: Tester
    packed: Packed
    by_code: Floats

    def count(self, first: Indices, second: Indices) -> Counts:
        packed = self.packed
        tables = np.empty((len(first), len(self.tester.groups), 3, 3), np.int32)
        count_pairs(packed.planes, packed.margins, packed.group_words, first, second, tables)
        return tables

    def test(
        self, first: Indices, second: Indices, reverse: NDArray[np.bool_] | None = None
    ) -> Tested:
        """`reverse`, of shape (pairs, 2), marks where to count the allele that is not coded."""
        tester, packed = self.tester, self.packed
        first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
        tables, sums = self.count(first, second), None
        if not tester.is_status:
            sums = np.empty((len(first), CELLS + 1))
            sum_pairs(
                packed.planes, packed.margins, tester.centred, self.by_code, first, second, sums
            )
        if reverse is not None:
            grids: list[NDArray[Any]] = [tables]
            grids += [] if sums is None else [sums[:, :CELLS].reshape(-1, 1, 3, 3)]
            for cells in grids:
                for side in range(2):
                    cells[reverse[:, side]] = np.flip(cells[reverse[:, side]], axis=2 + side)
        if sums is None:
            results = fit_tables(tables, tester.coding, tester.corrected)
        else:
            results = fit_sums(tables, sums, tester.coding)
        if not tester.adjusted:
            return Tested(tables, sums, results, 0)

        skipped = results[:, LOG_P] > np.log(tester.screen_p or 1)
        refit = np.flatnonzero(~skipped & ~np.isnan(results[:, DF]))
        codes = np.zeros(len(first), np.int64) if reverse is None else reverse @ np.array([1, 2])
        results[skipped] = np.nan
        results[refit] = tester.adjusted.fit(packed, first[refit], second[refit], codes[refit])
        return Tested(tables, sums, results, int(skipped.sum()))
