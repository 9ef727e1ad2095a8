"""A fileset with its filters applied, and its phenotype and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from epiblock.kernels.planes import Indices
from epiblock.runtime import log
from epiblock.runtime.errors import DataError, UsageError
from epiblock.study.covariates import Covariates, build_matrix, read_covariates
from epiblock.study.fileset import Fileset, open_fileset
from epiblock.study.filters import filter_by_genotypes, keep_where, select_samples, select_variants
from epiblock.study.genotypes import Packed, read_packed
from epiblock.study.options import Input, Traits
from epiblock.study.phenotype import LOUD_MISSING_SHARE, Phenotype, check_phenotype, read_phenotype
from epiblock.study.sample_tables import read_sample_table
from epiblock.study.variants import Variants


@dataclass(frozen=True)
class Study:
    fileset: Fileset
    flags: Input
    samples: Indices  # Those analysed, as rows of the .fam; ascending.
    selected: Indices  # The variants in use, as indices into `variants`; ascending.
    phenotype: Phenotype | None
    covariates: Covariates
    # As in PLINK, the genotype filters also count samples that lack a phenotype or covariate.
    filter_samples: Indices

    @property
    def variants(self) -> Variants:
        return self.fileset.variants

    @property
    def y(self) -> NDArray[np.float64]:
        """The phenotype of `samples`: a case is 1 and a control 0."""
        assert self.phenotype
        return self.phenotype.values[self.samples]

    @property
    def has_genotype_filters(self) -> bool:
        return any(limit is not None for limit in (self.flags.geno, self.flags.hwe, self.flags.maf))

    def narrowed(self, variants: Indices) -> "Study":
        """Keep only these of the selected variants, so that no other is ever read."""
        return replace(self, selected=self.among_selected(np.unique(variants)))

    def among_selected(self, variants: Indices) -> Indices:
        places = np.minimum(np.searchsorted(self.selected, variants), len(self.selected) - 1)
        return variants[self.selected[places] == variants]

    def filtered(self) -> "Study":
        """Read the selected variants once, to apply --geno, --hwe, --maf and drop monomorphs."""
        samples = self.filter_samples
        is_control = np.ones(len(samples), np.bool_)
        if self.flags.hwe is not None and (status := self.phenotype or _fam_status(self.fileset)):
            controls = status.values[samples] == 0
            if status.is_status and controls.any():
                is_control = controls
        if self.flags.hwe is not None:
            source = "" if self.phenotype else " of the .fam"
            used = log.count(int(is_control.sum()), "sample")
            log.info(
                f"--hwe uses {used}: {'all' if is_control.all() else 'the controls' + source}."
            )
        is_analysed = np.isin(samples, self.samples)
        kept = filter_by_genotypes(
            self.fileset, samples, self.selected, self.flags, is_control, is_analysed
        )
        return replace(self, selected=kept)

    def read(self, variants: Indices) -> NDArray[np.int8]:
        """A1 counts of shape (variants, samples), with -127 for a missing call."""
        return self.fileset.read(self.samples, variants)

    def packed(self, variants: Indices, groups: Sequence[Indices] | None = None) -> Packed:
        """Bit planes on the minor allele. `groups` hold rows of the .fam; by default, `samples`."""
        return read_packed(self.fileset, groups or [self.samples], variants)


def open_study(flags: Input, traits: Traits | None = None) -> Study:
    """Apply the filters up to --mind; `Study.filtered` applies the rest.

    With `traits` a phenotype is required, and samples without it or a covariate are dropped.
    """
    if flags.bfile is None:
        raise UsageError("--bfile PREFIX is required.")
    if traits:
        traits.check()
    fileset = open_fileset(flags.bfile, flags.chr_set)
    paths = dict.fromkeys(filter(None, (traits.pheno, traits.covar) if traits else ()))
    tables = {path: read_sample_table(path, fileset.samples) for path in paths}
    phenotype, covariates = None, []
    if traits:
        table = tables[traits.pheno] if traits.pheno else None
        phenotype = read_phenotype(fileset.samples, table, traits)
        if traits.covar:
            covariates = read_covariates(tables[traits.covar], traits, phenotype)

    selected = select_variants(fileset.variants, flags)
    samples = filter_samples = select_samples(fileset, selected, flags)
    if phenotype:
        check_phenotype(phenotype, samples, report=True)
        samples = samples[~np.isnan(phenotype.values[samples])]
        phenotyped = len(samples)
        for covariate in covariates:
            known = ~np.isnan(covariate.values[samples])
            samples = keep_where(samples, known, "sample", f"no value for {covariate.name}")
        if (lost := 1 - len(samples) / phenotyped) > LOUD_MISSING_SHARE:
            log.warn(f"{lost:.0%} of the samples lack a covariate and are dropped.")
        check_phenotype(phenotype, samples, report=False)
    if len(samples) < len(fileset.samples):
        log.info(f"Using {log.count(len(samples), 'sample')}.")
    matrix = build_matrix(covariates, samples, phenotype)
    return Study(fileset, flags, samples, selected, phenotype, matrix, filter_samples)


def _fam_status(fileset: Fileset) -> Phenotype | None:
    """For --hwe in commands that need no phenotype, and so must not fail on a strange one."""
    try:
        return read_phenotype(fileset.samples, None, Traits())
    except DataError:
        return None
