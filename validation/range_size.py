"""How often `--by-range` rejects a true null, on ABCB1 x CYP19A1 of the sample data.

Twenty evenly spaced SNPs of each gene are used, so that a few thousand replicates take minutes.
"""

from pathlib import Path

import numpy as np

from epiblock.methods.epistasis.resampling import Resampler
from epiblock.methods.epistasis.tester import Tester, rank_normalise
from epiblock.runtime import log
from epiblock.study.coding import Coding
from epiblock.study.options import Input, Traits, WhichPairs
from epiblock.study.pairs import Tile
from epiblock.study.regions import choose_regions
from epiblock.study.study import open_study

SAMPLE = Path(__file__).parents[1] / "sample_data"
SNPS, REPLICATES, DRAWS = 20, 2000, 512
TILES = [Tile(np.arange(SNPS), SNPS + np.arange(SNPS), np.zeros(SNPS, np.int64))]


def size(genotypes, ancestry, samples, cases, main_effect, confounded, coding):
    rng, p = np.random.default_rng(1), []
    for replicate in range(REPLICATES):
        chosen = rng.permutation(len(ancestry))[:samples]
        own, covariates = genotypes[:, chosen], ancestry[chosen] if confounded else None
        liability = main_effect * (own[rng.integers(SNPS)] + own[SNPS + rng.integers(SNPS)])
        liability = liability + rng.logistic(size=samples)
        if confounded:
            liability += covariates[:, 0] / covariates[:, 0].std()
        if cases:
            y = 1.0 * (liability > np.quantile(liability, 1 - cases))
        else:
            y = rank_normalise(np.exp(liability / 2), covariates)
        bound = Tester(coding, y, bool(cases), True, covariates).bind_genotypes(own)
        p.append(Resampler(bound).test(TILES, DRAWS, [replicate]).p)
    return [np.mean(np.array(p) <= level) for level in (0.05, 0.01)]


def main():
    log.quiet = True
    study = open_study(Input(SAMPLE / "study"), Traits(covar=SAMPLE / "covariates.tsv"))
    genes = choose_regions(study, WhichPairs("ABCB1", "CYP19A1", SAMPLE / "genes.txt")).members
    genotypes = study.read(np.concatenate([g[:: len(g) // SNPS][:SNPS] for g in genes]))
    nulls = {"No effect": (0, False), "Main effects": (0.7, False), "And ancestry": (0.7, True)}
    print("| Samples | Phenotype | Test |", *(f"{name} |" for name in nulls))
    print("|---" * 6 + "|")
    for samples, cases, coding in [
        *((n, share, Coding.genotypic) for n in (400, 2504) for share in (0.5, 0.1, None)),
        (400, 0.5, Coding.additive),
        (400, 0.1, Coding.dominant),
    ]:
        kind = f"{cases:.0%} cases" if cases else "skewed trait"
        rates = (
            size(genotypes, study.covariates.matrix, samples, cases, *null, coding)
            for null in nulls.values()
        )
        print(
            f"| {samples:,} | {kind} | {coding} |",
            *(f"{a:.3f}, {b:.3f} |" for a, b in rates),
            flush=True,
        )


if __name__ == "__main__":
    main()
