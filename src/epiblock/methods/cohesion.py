"""The default cohesion of blocks. Rare variants add many pairs to a block, but little r2."""

from epiblock.study.genotypes import COMMON_MAF, count_genotypes, minor_frequency
from epiblock.study.ld_options import COMMON_COHESION
from epiblock.study.study import Study

MOST_VARIANTS_READ = 2000


def default_cohesion(study: Study) -> float:
    """Scale by the share of common variants, in tenths, so that a few rare ones change nothing."""
    step = -(-len(study.selected) // MOST_VARIANTS_READ)
    counts = count_genotypes(study.fileset, [study.samples], study.selected[::step])[:, 0]
    common = minor_frequency(counts) >= COMMON_MAF
    return COMMON_COHESION * (max(1, round(10 * float(common.mean()))) / 10)
