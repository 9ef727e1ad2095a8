"""Set the test samples aside, and learn from the others all that the models share."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from epiblock.kernels.planes import MISSING, Indices
from epiblock.kernels.products import Floats
from epiblock.kernels.slopes import slope_log_p
from epiblock.methods.blocks import block_bounds
from epiblock.methods.brsvm.design import Design, Genotypes
from epiblock.runtime import log, resources
from epiblock.runtime.errors import DataError
from epiblock.study.brsvm_options import Fitting
from epiblock.study.ranges import read_ranges
from epiblock.study.study import Study
from epiblock.study.tables import describe

FAMILY_ERROR = 0.05
# For each variant and solver: correlations, entry levels and their temporaries.
BYTES_PER_VARIANT = 40


@dataclass(frozen=True)
class Training:
    study: Study  # With the test samples.
    is_test: np.ndarray  # For each of `study.samples`.
    folds: Indices  # For each training sample.
    variants: Indices  # For each row of the design.
    block_names: list[str | None]
    design: Design

    @cached_property
    def is_status(self) -> bool:
        assert self.study.phenotype
        return self.study.phenotype.is_status

    @cached_property
    def y(self) -> Floats:
        """The training samples' trait; a case is 1 and a control 0."""
        return self.study.y[~self.is_test]

    def blocks_of(self, rows: Indices) -> list[str | None]:
        return [self.block_names[block] for block in self.design.blocks_of(rows)]

    @property
    def significant_log_p(self) -> float:
        return float(np.log(FAMILY_ERROR / len(self.variants)))

    def marginal_log_p(self, rows: Indices) -> Floats:
        """The t-test of each variant's own slope, over the training samples called there."""
        genotypes = self.design.genotypes
        centred = self.y - self.y.mean()
        powers = genotypes.padded(np.array([centred, centred**2]))
        sums = genotypes.filled_with(0.0).correlate(rows, powers)
        lost = genotypes.filled_with(1.0).correlate(rows, powers) - sums
        total, square = powers.sum(axis=1)[:, None] - lost
        counts, means = genotypes.counts[rows], genotypes.means[rows]
        called = genotypes.samples - counts[:, MISSING].astype(np.float64)
        spread_x = genotypes.samples * genotypes.variances[rows]
        spread_y = square - total**2 / called
        spread_y[(called < 3) | (spread_y < 1e-7 * powers[1].max())] = np.nan
        r2 = np.minimum(1 - 1e-15, (sums[0] - means * total) ** 2 / (spread_x * spread_y))
        log_p = np.empty(len(rows))
        slope_log_p(r2, called, log_p)
        return log_p


def prepare(study: Study, models: list[Fitting], blocks: Path | None, seed: int) -> Training:
    """`models` differ only in loss and penalty."""
    fitting, needs_blocks = models[0], any(model.penalty != "l1" for model in models)
    is_test, folds = _split(study, fitting, np.random.default_rng(seed))
    ranges = read_ranges(blocks, study.variants) if blocks else None
    # From here on no test sample is seen, not even by --maf or the search for monomorphs.
    seen = replace(
        study,
        samples=study.samples[~is_test],
        filter_samples=np.setdiff1d(study.filter_samples, study.samples[is_test]),
    ).filtered()
    variants = seen.selected
    resources.require_memory(
        len(variants) * (len(seen.samples) / 4 + 128 + BYTES_PER_VARIANT * (fitting.folds + 1)),
        f"holding {log.count(len(variants), 'variant')}",
        "use fewer, with --maf, --chr or --extract",
    )
    names: list[str | None]
    if blocks and ranges:
        variants, starts, names = _arrange(variants, ranges, blocks)
    elif needs_blocks:
        starts = block_bounds(seen)
        names = [f"B{number}" for number in range(1, len(starts))]
    else:
        starts, names = np.array([0, len(variants)]), [None]
    if blocks or needs_blocks:
        log.info(
            f"{log.count(len(variants), 'variant')} in {log.count(len(names), 'block')}, "
            f"the largest of {np.diff(starts).max():,}."
        )
    genotypes = Genotypes.read(study.fileset, seen.samples, variants)
    design = Design.of(genotypes, starts, study.covariates.matrix[~is_test])
    return Training(study, is_test, folds, variants, names, design)


def _split(study: Study, fitting: Fitting, rng: np.random.Generator) -> tuple[np.ndarray, Indices]:
    """Choose the test samples and deal the rest into folds, cases and controls apart."""
    assert study.phenotype
    strata = {"sample": np.arange(len(study.samples))}
    if study.phenotype.is_status:
        strata = {"control": np.flatnonzero(study.y == 0), "case": np.flatnonzero(study.y == 1)}
    folds = np.full(len(study.samples), -1)
    needed = 2 if fitting.lambda_ else max(3, fitting.folds)
    for noun, members in strata.items():
        kept = rng.permutation(members)[round(fitting.test_fraction * len(members)) :]
        if len(kept) < needed:
            raise DataError(
                f"{log.count(len(kept), noun)} would be left to train on, and {needed} are "
                f"needed. Lower --test-fraction{'' if fitting.lambda_ else ' or --folds'}."
            )
        folds[kept] = (np.count_nonzero(folds >= 0) + np.arange(len(kept))) % fitting.folds
    is_test = folds < 0
    if np.ptp(study.y[~is_test]) == 0:
        raise DataError("the training samples all have one value. Lower --test-fraction.")
    log.info(
        f"Training on {log.count(int((~is_test).sum()), 'sample')}, testing on {is_test.sum():,}."
    )
    return is_test, folds[~is_test]


def _arrange(
    variants: Indices, ranges: dict[str, Indices], path: Path
) -> tuple[Indices, Indices, list[str | None]]:
    """Order variants by block. One in several ranges joins the first; one in none stands alone."""
    members = np.concatenate(list(ranges.values()))
    owners = np.repeat(np.arange(len(ranges)), [len(inside) for inside in ranges.values()])
    used = np.isin(members, variants)
    if not used.any():
        raise DataError(f"no block of {describe(path)} holds a variant that is in use.")
    listed, firsts, repeats = np.unique(members[used], return_index=True, return_counts=True)
    blocks = len(ranges) + np.arange(len(variants))
    blocks[np.searchsorted(variants, listed)] = owners[used][firsts]
    if alone := len(variants) - len(listed):
        log.info(f"{log.count(alone, 'variant')} in no block of {describe(path)}: each is its own.")
    if shared := np.count_nonzero(repeats > 1):
        log.info(f"{log.count(int(shared), 'variant')} in several blocks: each joins the first.")
    present, sizes = np.unique(blocks, return_counts=True)
    names = list(ranges)
    return (
        variants[np.argsort(blocks, kind="stable")],
        np.append(0, np.cumsum(sizes)),
        [names[block] if block < len(names) else None for block in present],
    )
