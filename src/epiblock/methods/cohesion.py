"""The default cohesion of blocks. Rare variants add many pairs to a block, but little r2."""

import numpy as np

from epiblock.study.genotypes import count_genotypes
from epiblock.study.ld_options import COMMON_COHESION
from epiblock.study.study import Study

COMMON_MAF = 0.05
MOST_VARIANTS_READ = 2000


def default_cohesion(study: Study) -> float:
    """Scale by the share of common variants, in tenths, so that a few rare ones change nothing."""
    step = -(-len(study.selected) // MOST_VARIANTS_READ)
    counts = count_genotypes(study.fileset, [study.samples], study.selected[::step])[:, 0]
    minor = 2 * np.minimum(counts[:, 0], counts[:, 2]) + counts[:, 1]
    common = minor / np.maximum(1, 2 * counts[:, :3].sum(axis=1)) >= COMMON_MAF
    return COMMON_COHESION * (max(1, round(10 * float(common.mean()))) / 10)
