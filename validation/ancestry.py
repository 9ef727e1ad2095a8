"""False interactions from ancestry, with and without adjustment.

    python validation/ancestry.py PREFIX COVARIATES

takes 1000 Genomes genotypes and a table with each sample's `super_pop`. No pair interacts, so each
figure should be 1: it is the number of pairs with P <= 0.01 over the nominal number.
"""

import sys
from pathlib import Path

import numpy as np

from epiblock.methods.epistasis.tester import LOG_P, Tester
from epiblock.runtime import log
from epiblock.study.coding import Coding
from epiblock.study.covariates import build_matrix, read_covariates
from epiblock.study.options import Input, Traits
from epiblock.study.sample_tables import read_sample_table
from epiblock.study.study import open_study

REPLICATES, PARTNERS, LEVEL = 300, 150, 0.01
LOG_ODDS = np.array([1.5, 0.5, -1.5, -0.5, 0.0])  # By super-population, alphabetically.


def main(prefix, table):
    log.quiet = True
    study = open_study(Input(Path(prefix)))
    source = read_covariates(
        read_sample_table(Path(table), study.fileset.samples), Traits(covar_name="super_pop"), None
    )
    population, matrix = (
        source[0].values.astype(int),
        build_matrix(source, study.samples, None).matrix,
    )
    print(
        "| Status depends on | Unadjusted | `--covar` | And `--covar-by-snp` |\n|---|---|---|---|"
    )
    for name, local_effect in (("population", 0), ("and on SNP1, in one population", 1)):
        rng, hits = np.random.default_rng(1), []
        for _ in range(REPLICATES):
            first = rng.choice(study.selected)
            others = study.selected[study.variants.contig != study.variants.contig[first]]
            genotypes = study.read(np.append(first, rng.choice(others, PARTNERS)))
            effect = local_effect * (population == 0) * (genotypes[0] - genotypes[0].mean())
            y = 1.0 * (LOG_ODDS[population] + effect + rng.logistic(size=len(population)) > 0)
            pairs = np.zeros(PARTNERS, np.int64), np.arange(1, PARTNERS + 1)
            testers = [
                Tester(Coding.genotypic, y, True, True, covariates, by_snp)
                for covariates, by_snp in ((None, False), (matrix, False), (matrix, True))
            ]
            log_p = [t.bind_genotypes(genotypes).test(*pairs).results[:, LOG_P] for t in testers]
            hits.append(np.mean(np.array(log_p) <= np.log(LEVEL), axis=1))
        print(
            f"| {name} |",
            *(f"{ratio:.2f} |" for ratio in np.mean(hits, axis=0) / LEVEL),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
