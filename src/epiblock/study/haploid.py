"""Genotypes on X and Y as PLINK's r2 sees them: a male has one allele."""

import numpy as np

from epiblock.kernels.planes import Indices
from epiblock.study.genotypes import Packed, read_slices
from epiblock.study.study import Study


def read_haploid_males(study: Study, variants: Indices, on_y: bool, haplotypes: bool) -> Packed:
    """Pack variants of X, or of Y, where only males count. A heterozygous male is missing.

    For allele counts, a male has 0 or 1 of the minor allele. For `haplotypes` he stays a
    homozygote and everyone else is listed twice, which weighs all chromosomes alike.
    """
    is_male = study.fileset.samples.is_male[study.samples]
    males, others = study.samples[is_male], study.samples[~is_male & (not on_y)]
    samples = np.concatenate([males, others, others] if haplotypes else [males, others])
    packed = Packed.empty(len(variants), [len(samples)])
    for part in read_slices(len(variants), len(samples)):
        genotypes = study.fileset.read(samples, variants[part])
        of_males, of_others = genotypes[:, : len(males)], genotypes[:, len(males) :]
        of_males[of_males == 1] = -1
        if not haplotypes:
            excess_male, excess_other = (
                (calls == 2).sum(axis=1) - (calls == 0).sum(axis=1)
                for calls in (of_males, of_others)
            )
            a1_is_major = excess_male + 2 * excess_other > 0
            np.subtract(2, genotypes, genotypes, where=a1_is_major[:, None] & (genotypes >= 0))
            of_males[of_males == 2] = 1
        packed.fill(part.start, genotypes, [len(samples)])
    return packed
